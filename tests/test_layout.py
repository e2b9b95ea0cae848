import ast
import re
from collections import defaultdict

from tests.support.project import REPOSITORY

PUBLIC_CLASS_OR_ALIAS = re.compile(r"^(?:class |(?=[A-Z]+[a-z]\w* = ))([A-Z]\w*)", re.MULTILINE)


def imported_names(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = file.relative_to(REPOSITORY).parts[: -node.level] if node.level else ()
            yield from (".".join(filter(None, [*package, node.module, alias.name])) for alias in node.names)


def test_tests_share_code_only_through_the_support_package():
    misplaced = [
        f"{file.relative_to(REPOSITORY)} imports {name}"
        for file in (REPOSITORY / "tests").rglob("*.py")
        for name in imported_names(file)
        if name.split(".")[0] in ("tests", "benchmarks") and not name.startswith("tests.support.")
    ]
    assert misplaced == []


def test_no_two_public_types_share_a_name():
    homes = defaultdict(list)
    for file in (REPOSITORY / "causeval").rglob("*.py"):
        for name in PUBLIC_CLASS_OR_ALIAS.findall(file.read_text(encoding="utf-8")):
            homes[name].append(file.relative_to(REPOSITORY).as_posix())
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}
