"""What a test already asserts, and the expression in which its code holds the answer."""

import ast
import re
import textwrap
from collections.abc import Iterator
from typing import TypeGuard

from causeval.model.evals import Eval, SkillEval
from causeval.text import text_or_json

_UNKNOWN_SUBJECT = "answer"
_ASSERTING_LINE = re.compile(r"^\s*((?:await )?(?:self\.)?(?:assert|expect\().*)", re.MULTILINE)
_NAMES_OF_TEXT = ("text", "content", "answer", "reply", "response", "output", "output_text", "final_output")
_METHODS_OF_TEXT = ("lower", "upper", "casefold", "strip", "split", "splitlines", "startswith", "endswith")
_EXPECTS_TEXT = re.compile(
    r"expect\((.+?)(?:\.(?:toLowerCase|toUpperCase|trim)\(\)|\.length)*\)\s*(?:\.not)?(\.resolves)?\.to(?:Contain|Match)\("
)


def assertion_of(case: Eval) -> str | None:
    if isinstance(case, SkillEval):
        return case.description
    source = str(case.vars.get("source", ""))
    if statements := [node for node in _python_nodes(source) if isinstance(node, ast.Assert)]:
        return "\n".join(ast.get_source_segment(_dedented(source), node) or "" for node in statements)
    checks = (pair for own in case.checks for pair in own.model_dump(mode="json", exclude_defaults=True).items())
    stated = [f"{key}: {text_or_json(value)}" for key, value in checks]
    return "\n".join(stated or _ASSERTING_LINE.findall(source)) or source or None


def python_subject(source: str) -> str:
    """Guess which expression holds the answer in a Python test.

    That is a value which the test uses as text or names like an answer, or else the result of its last call, as text.
    """
    nodes = _python_nodes(source)
    checked = [node.test for node in nodes if isinstance(node, ast.Assert)]
    results = [
        target
        for node in reversed(nodes)
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call | ast.Await)
        for target in node.targets
        if isinstance(target, ast.Name)
    ]
    candidates = (
        *(text for test in checked for node in ast.walk(test) for text in _used_as_text(node)),
        *(node for node in nodes if _is_a_text_field(node)),
        *(test for test in checked if isinstance(test, ast.Call) and test.args and not results),
    )
    subject = next(iter(candidates), None)
    if subject is None:
        return f"str({results[0].id})" if results else _UNKNOWN_SUBJECT
    written = ast.get_source_segment(_dedented(source), subject) or ""
    text = ast.unparse(subject) if "\n" in written else written
    return text if isinstance(subject, ast.Name | ast.Attribute | ast.Call | ast.Subscript) else f"({text})"


def javascript_subject(source: str) -> str:
    if found := _EXPECTS_TEXT.search(source):
        return f"await {found[1]}" if found[2] else found[1]
    if field := re.search(rf"\b\w+(?:\.\w+)*\.(?:{'|'.join(_NAMES_OF_TEXT)})\b(?![(.])", source):
        return field[0]
    if results := re.findall(r"\b(?:const|let) (\w+) = await\b", source):
        return f"JSON.stringify({results[-1]})"
    return found[1] if (found := re.search(r"expect\((await .+?\))\)", source)) else _UNKNOWN_SUBJECT


def _dedented(source: str) -> str:
    """Dedent a test's source. Only its first line comes unindented, so the lines after a decorator need more work."""
    return re.sub(r"(?m)^[ \t]+(?=@|(?:async )?def test)", "", textwrap.dedent(source))


def _python_nodes(source: str) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(_dedented(source))))
    except (SyntaxError, ValueError, RecursionError):
        return []


def _used_as_text(node: ast.AST) -> Iterator[ast.expr]:
    match node:
        case ast.Compare(left=ast.Constant(str()), ops=[ast.In() | ast.NotIn()], comparators=[text]):
            yield _without_string_methods(text)
        case ast.Call(func=ast.Attribute(value=ast.Name("re")), args=[_, text, *_]):
            yield _without_string_methods(text)
        case ast.Call(func=ast.Attribute(value=text, attr=method)) if method in _METHODS_OF_TEXT:
            yield _without_string_methods(text)


def _without_string_methods(node: ast.expr) -> ast.expr:
    match node:
        case ast.Call(func=ast.Attribute(value=inner, attr=method)) if method in _METHODS_OF_TEXT:
            return _without_string_methods(inner)
    return node


def _is_a_text_field(node: ast.AST) -> TypeGuard[ast.expr]:
    match node:
        case ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(str(name))):
            return name in _NAMES_OF_TEXT
    return False
