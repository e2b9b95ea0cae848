"""Find a pytest suite's tests in its source, running none of it."""

import ast
import glob
import os
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from importlib.util import decode_source
from pathlib import Path

from causeval.errors import UsageError
from causeval.files import shown
from causeval.model.base import Notice
from causeval.model.eval_ids import name_of
from causeval.model.evals import Eval
from causeval.project.evals import Suite
from causeval.suites.pytest.arguments import PytestArguments, Settings, find_settings, matches, parse

_SKIPPED_FOLDERS = "*.egg .* _darcs build CVS dist node_modules venv {arch}"
_MAX_SOURCE_CHARACTERS = 4000

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Mark = tuple[str, Sequence[ast.expr]]


def as_eval(test_id: str, doc: str, source: str, covers: Sequence[str], parameters: Mapping[str, str]) -> Eval:
    """Build a test's eval, the same whether it was read from source or collected by pytest, so that both compare."""
    values = {"source": source.strip()[:_MAX_SOURCE_CHARACTERS]} | ({"parameters": parameters} if parameters else {})
    return Eval(id=test_id, description=doc or None, covers=sorted(set(filter(None, covers))), vars=values)


def read_suite(words: list[str], folder: Path) -> tuple[Suite, list[Notice]]:
    settings = find_settings(parse(words, folder), folder)
    arguments = parse(settings.words("addopts") + words, folder)
    suite, tests, notices = Suite([]), {}, list[Notice]()
    for target in _search_paths(parse(words, folder).targets, settings, folder):
        path, _, names = target.partition("::")
        if not (folder / path).exists():
            raise UsageError(f"--pytest: {shown(folder / path)} does not exist. Check the path.")
        for file in _test_files(Path(os.path.normpath(folder / path)), folder, arguments, settings):
            suite.files.append(file)
            for test in _read(file, Path(os.path.relpath(file, folder)).as_posix(), settings, notices):
                is_named = not names or f"{name_of(test.case.id)}::".startswith(f"{names.split('[')[0]}::")
                if is_named and _is_selected(test, arguments):
                    tests[test.case.id] = test
    suite.evals = [test.case for test in tests.values()]
    return suite, notices


def _search_paths(targets: list[str], settings: Settings, folder: Path) -> list[str]:
    """Where pytest would look, from `folder`."""
    patterns = settings.words("testpaths") if settings.folder == folder else []
    configured = [path for pattern in patterns for path in sorted(glob.glob(pattern, root_dir=folder))]  # noqa: PTH207
    return targets or configured or ["."]


@dataclass(frozen=True)
class _Test:
    case: Eval
    marks: set[str]


def _is_selected(test: _Test, arguments: PytestArguments) -> bool:
    keywords = [word.lower() for word in (*test.case.id.replace("::", "/").split("/"), *test.marks)]
    return (
        not test.case.id.startswith(tuple(arguments.options.get("--deselect", ())))
        and matches(arguments.last("-k"), lambda word: any(word.lower() in keyword for keyword in keywords))
        and matches(arguments.last("-m"), test.marks.__contains__)
    )


def _test_files(start: Path, folder: Path, arguments: PytestArguments, settings: Settings) -> Iterator[Path]:
    if start.is_file():
        yield start
        return
    ignored = [*arguments.options.get("--ignore", ()), *arguments.options.get("--ignore-glob", ())]
    for path in sorted(start.iterdir()):
        if any(fnmatch(os.path.relpath(path, folder), os.path.normpath(pattern)) for pattern in ignored):
            continue
        if path.is_dir():
            is_skipped = any(
                fnmatch(path.name, pattern) for pattern in settings.words("norecursedirs", _SKIPPED_FOLDERS)
            )
            is_loop = start.resolve().is_relative_to(path.resolve())
            if not (is_skipped or is_loop or (path / "pyvenv.cfg").exists()) and os.access(path, os.R_OK):
                yield from _test_files(path, folder, arguments, settings)
        elif path.suffix == ".py" and any(
            path.match(pattern) for pattern in settings.words("python_files", "test_*.py *_test.py")
        ):
            yield path


def _read(file: Path, name: str, settings: Settings, notices: list[Notice]) -> list[_Test]:
    try:
        text = decode_source(file.read_bytes())
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError, OSError, RecursionError) as error:
        notices.append(Notice(code="tests-not-collected", message=f"{name} was left out. Mend it: {error}"))
        return []
    return list(_Module(text, tree, settings).tests(tree.body, name, []))


class _Module:
    def __init__(self, text: str, tree: ast.Module, settings: Settings) -> None:
        self._lines = text.split("\n")
        self._settings = settings
        self._constants = _assignments(tree.body)
        self._classes = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}

    def tests(self, body: Sequence[ast.stmt], prefix: str, outer: list[_Mark]) -> Iterator[_Test]:
        declared = _assignments(body).get("pytestmark")
        outer = outer + _marks(getattr(declared, "elts", [declared]) if declared else [])
        for node in body:
            if isinstance(node, ast.ClassDef) and self._is_test_class(node):
                members = [member for ancestor in self._lineage(node) for member in ancestor.body]
                yield from self.tests(members, f"{prefix}::{node.name}", outer + _marks(node.decorator_list))
            elif isinstance(node, _Function) and self._is_test(node):
                marks = outer + _marks(node.decorator_list)
                first = min(part.lineno for part in (node, *node.decorator_list))
                source = textwrap.dedent("\n".join(self._lines[first - 1 : node.end_lineno]))
                covers = [text for name, values in marks if name == "covers" for text in self._texts(values)]
                case = as_eval(f"{prefix}::{node.name}", ast.get_docstring(node) or "", source, covers, {})
                yield _Test(case, {name for name, _ in marks})
            elif isinstance(node, ast.If | ast.Try | ast.With):
                yield from self.tests(node.body, prefix, outer)

    def _is_test(self, node: _Function) -> bool:
        is_fixture = any(_name(decorator).endswith("fixture") for decorator in node.decorator_list)
        return not is_fixture and self._is_named(node.name, "python_functions", "test")

    def _is_test_class(self, node: ast.ClassDef) -> bool:
        is_unittest = any(
            _name(base).endswith("TestCase") for ancestor in self._lineage(node) for base in ancestor.bases
        )
        return is_unittest or self._is_named(node.name, "python_classes", "Test")

    def _is_named(self, name: str, key: str, default: str) -> bool:
        return any(name.startswith(pattern) or fnmatch(name, pattern) for pattern in self._settings.words(key, default))

    def _lineage(self, node: ast.ClassDef) -> list[ast.ClassDef]:
        """The class's ancestors in this file, followed by the class itself."""
        bases = filter(None, (self._classes.get(_name(base)) for base in node.bases))
        return [*(ancestor for base in bases if base.lineno < node.lineno for ancestor in self._lineage(base)), node]

    def _texts(self, values: Sequence[ast.expr]) -> Iterator[str]:
        for value in values:
            meant = self._constants.get(value.id, value) if isinstance(value, ast.Name) else value
            for element in getattr(meant, "elts", [meant]):
                if isinstance(element, ast.Constant) and isinstance(element.value, str):
                    yield element.value


def _assignments(body: Sequence[ast.stmt]) -> dict[str, ast.expr]:
    assignments = (node for node in body if isinstance(node, ast.Assign))
    return {target.id: node.value for node in assignments for target in node.targets if isinstance(target, ast.Name)}


def _name(node: ast.expr) -> str:
    return ast.unparse(node.func if isinstance(node, ast.Call) else node)


def _marks(decorators: Sequence[ast.expr]) -> list[_Mark]:
    named = ((_name(decorator).split("."), getattr(decorator, "args", ())) for decorator in decorators)
    return [(parts[-1], values) for parts, values in named if parts[-2:-1] == ["mark"]]
