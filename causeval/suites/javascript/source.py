"""Find the tests of vitest and jest in their source, running none of it."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from causeval.files import MEGABYTE, read_text
from causeval.model.eval_ids import TITLE_SEPARATOR, join
from causeval.model.evals import Eval
from causeval.project.parsing import JAVASCRIPT_SUFFIXES, syntax_tree, text_of
from causeval.project.tree import own_files
from causeval.suites.javascript.arguments import JavaScriptArguments
from causeval.suites.pytest.source import as_eval

if TYPE_CHECKING:
    from tree_sitter import Node

_TEST_FILE = re.compile(r"\.(?:test|spec|eval)\.\w+$|(?:^|/)__tests__/")
_CALLEE = re.compile(
    r"(?P<kind>describe|suite|it|test)(?P<modifiers>(?:\s*\.\s*\w+(?:<.*>)?(?:\(.*\)|`.*`)?)*)", re.DOTALL
)
_NOT_RUN = re.compile(r"\.\s*(?:skip|todo|extend)\b")
_FOR_EACH = re.compile(r"\.\s*(?:each|for)\b")
_EACH_VALUE = r"%[sdifjop#$]|\$[\w.#]+"
_COVERS = re.compile(r"(?://|\*)\s*@covers\s+(.+?)\s*(?:\*/)?$", re.MULTILINE)


@dataclass(frozen=True)
class WrittenTest:
    id: str
    pattern: str | None
    """What the ids of its cases match, if its title is computed."""
    source: str
    covers: Sequence[str]

    def as_eval(self, eval_id: str) -> Eval:
        return as_eval(eval_id, "", self.source, self.covers, {})


def test_files(arguments: JavaScriptArguments) -> list[Path]:
    """Those that the tools take by default, and those that the arguments name."""
    folder = arguments.folder.absolute()
    found = []
    for path in (path for path in own_files(folder) if path.name.endswith(JAVASCRIPT_SUFFIXES)):
        name = path.relative_to(folder).as_posix()
        is_picked = not arguments.paths or any(pattern.lower() in name.lower() for pattern in arguments.paths)
        if name in arguments.paths or (is_picked and _TEST_FILE.search(name)):
            found.append(path)
    return found


def read_tests(file: Path, root: Path) -> list[WrittenTest]:
    source = read_text(file, MEGABYTE).replace("\r\n", "\n")
    name = Path(os.path.relpath(file, root)).as_posix()
    return list(_File(name, source).tests(syntax_tree(name, source)))


def as_evals(tests: Sequence[WrittenTest], known_ids: Collection[str]) -> dict[str, Eval]:
    """A test with a computed title is one eval, unless a run or the lock has shown its cases."""
    evals: dict[str, Eval] = {}
    unclaimed = set(known_ids).difference(test.id for test in tests)
    for test in tests:
        cases = (
            [eval_id for eval_id in unclaimed if re.fullmatch(test.pattern, eval_id, re.DOTALL)] if test.pattern else []
        )
        evals |= {eval_id: test.as_eval(eval_id) for eval_id in sorted(cases) or [test.id] if eval_id not in evals}
    return evals


@dataclass(frozen=True)
class _File:
    name: str
    source: str

    def tests(self, root: "Node") -> Iterator[WrittenTest]:
        """Each node carries the titles of the suites around it, and their patterns."""
        pending: list[tuple[Node, tuple[tuple[str, str], ...]]] = [(root, ())]
        while pending:
            node, above = pending.pop()
            arguments = node.child_by_field_name("arguments") if node.type == "call_expression" else None
            callee = arguments and _CALLEE.fullmatch(text_of(node.child_by_field_name("function"), self.source))
            if not (arguments and callee and arguments.named_child_count > 1):
                pending += [(child, above) for child in reversed(node.named_children)]
            elif not _NOT_RUN.search(callee["modifiers"]):
                titles = (*above, self._title(arguments.named_children[0], bool(_FOR_EACH.search(callee["modifiers"]))))
                if callee["kind"] in ("describe", "suite"):
                    pending.append((arguments, titles))
                else:
                    yield self._test(node, titles)

    def _title(self, node: "Node", has_values: bool) -> tuple[str, str]:
        written = text_of(node, self.source)
        if node.type not in ("string", "template_string"):
            return written, ".*"
        holes = [*([r"\$\{.*?\}"] if node.type == "template_string" else []), *([_EACH_VALUE] if has_values else [])]
        title = re.sub(r"\\(.)", lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), written[1:-1])
        pieces = re.split("|".join(holes), title) if holes else [title]
        return title, ".*".join(map(re.escape, pieces))

    def _test(self, node: "Node", titles: Sequence[tuple[str, str]]) -> WrittenTest:
        test_id = join(self.name, TITLE_SEPARATOR.join(title for title, _ in titles))
        pattern = re.escape(join(self.name, "")) + re.escape(TITLE_SEPARATOR).join(pattern for _, pattern in titles)
        source = commented = text_of(node, self.source)
        comment = node.parent and node.parent.prev_named_sibling
        while comment and comment.type == "comment":
            commented += f"\n{text_of(comment, self.source)}"
            comment = comment.prev_named_sibling
        return WrittenTest(
            test_id, None if pattern == re.escape(test_id) else pattern, source, _COVERS.findall(commented)
        )
