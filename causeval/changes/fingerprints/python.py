"""Split a Python file into parts, and tell whether one of its tests is skipped."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate

from causeval.changes.fingerprints.modules import ModulePart, ModuleParts
from causeval.model.prompt import Span
from causeval.project.imports import python_imports
from causeval.project.parsing import python_tree

_Function = ast.FunctionDef | ast.AsyncFunctionDef
# Python and pytest call these functions, even if no code of the project names them.
_CALLED_BY_TOOLS = re.compile(r"__\w+__|pytest_?\w+|(?:setup|teardown)(?:_\w+)?|(?:setUp|tearDown)\w*")
# Any other decorator may register its function somewhere, as an agent's @tool does.
_INERT_DECORATOR = re.compile(r"(?:[\w.]*\.)?(?:mark\.[\w.]+|fixture|lru_cache|cache|(?:async)?contextmanager)")
_SKIPS = re.compile(r"(?:[\w.]*\.)?(?:skip|xfail|expectedFailure)")
_SKIPS_IF = re.compile(r"(?:[\w.]*\.)?skip[iI]f")


@lru_cache(maxsize=64)
def _tree(source: str) -> ast.Module | None:
    """None if the syntax is broken, or newer than this Python's."""
    with suppress(SyntaxError):
        return python_tree(source)
    return None


def read_module(source: str) -> ModuleParts:
    tree = _tree(source)
    if tree is None:
        return ModuleParts([ModulePart(Span(0, len(source)))])
    line_starts = [0, *accumulate(map(len, re.findall(r"[^\r\n]*(?:\r\n?|\n|$)", source)))]

    def span_of(node: ast.stmt) -> Span:
        first = min(line.lineno for line in (node, *getattr(node, "decorator_list", ())))
        return Span(line_starts[first - 1], line_starts[node.end_lineno or first])

    def parts_of(node: ast.stmt) -> Iterator[ModulePart]:
        span = span_of(node)
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from _import_parts(node, span)
        elif isinstance(node, _Function):
            is_test = node.name.startswith("test")
            yield ModulePart(span, node.name if is_test or _runs_only_by_name(node) else None, is_test)
        elif isinstance(node, ast.ClassDef) and _holds_tests(node):
            yield ModulePart(Span(span.start, span_of(node.body[0]).start), node.name, is_test=True)
            for member in node.body:
                name = member.name if isinstance(member, _Function) and member.name.startswith("test") else node.name
                yield ModulePart(span_of(member), name, is_test=True)
        else:
            constant = _constant_name(node)
            yield ModulePart(span, constant, is_constant=constant is not None)

    maybe_modules = {alias: name.rpartition("/")[2] for _, name, alias in python_imports(source)}
    return ModuleParts([part for node in tree.body for part in parts_of(node)], maybe_modules)


def _import_parts(node: ast.Import | ast.ImportFrom, span: Span) -> Iterator[ModulePart]:
    origin = "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else ""
    for alias in node.names:
        # These imports always count, since their use cannot be seen from a name that they bind.
        always = alias.name == "*" or origin == "__future__" or ("." in alias.name and not alias.asname)
        name = None if always else alias.asname or alias.name
        yield ModulePart(span, name, imported=f"{origin} {alias.name} {alias.asname or ''}")


def _runs_only_by_name(function: _Function) -> bool:
    decorators = function.decorator_list
    # A fixture with `autouse` or another `name` runs without being named.
    keywords = {keyword.arg for call in decorators if isinstance(call, ast.Call) for keyword in call.keywords}
    is_inert = all(_INERT_DECORATOR.fullmatch(_callee(decorator)) for decorator in decorators)
    return is_inert and keywords.isdisjoint({"autouse", "name"}) and not _CALLED_BY_TOOLS.fullmatch(function.name)


def _holds_tests(node: ast.ClassDef) -> bool:
    return node.name.startswith("Test") or any(_callee(base).endswith("TestCase") for base in node.bases)


def _constant_name(node: ast.stmt) -> str | None:
    if not (isinstance(node, ast.Assign) and len(node.targets) == 1 and isinstance(node.targets[0], ast.Name)):
        return None
    has_call = any(isinstance(inner, ast.Call) for inner in ast.walk(node.value))
    return None if has_call or _CALLED_BY_TOOLS.fullmatch(node.targets[0].id) else node.targets[0].id


def _callee(node: ast.expr) -> str:
    return ast.unparse(node.func if isinstance(node, ast.Call) else node)


def is_skipped(source: str, names: Sequence[str]) -> bool:
    """Whether a test is skipped unconditionally. `names` holds the test's classes and then its function."""
    tree = _tree(source)
    return tree is not None and _skips(tree.body, names)


def _skips(body: Sequence[ast.stmt], names: Sequence[str]) -> bool:
    marks: list[ast.expr] = []
    for node in body:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            marks.append(node.value)
        elif isinstance(node, ast.Assign) and "pytestmark" in map(ast.unparse, node.targets):
            marks += getattr(node.value, "elts", [node.value])
        elif isinstance(node, _Function | ast.ClassDef) and list(names[:1]) == [node.name]:
            marks += node.decorator_list
            if _skips(node.body, names[1:]):
                return True
    return any(map(_is_skip, marks))


def _is_skip(node: ast.expr) -> bool:
    """Whether a mark or a call skips the test. An expected failure counts too, since it cannot fail the suite."""
    callee, arguments = _callee(node), getattr(node, "args", [])
    if _SKIPS_IF.fullmatch(callee) or (callee.endswith("mark.xfail") and arguments):
        return any(isinstance(condition, ast.Constant) and condition.value is True for condition in arguments[:1])
    is_of_test_tool = callee.startswith(("pytest.", "unittest.", "mark.")) or "." not in callee
    return callee == "self.skipTest" or (is_of_test_tool and bool(_SKIPS.fullmatch(callee)))
