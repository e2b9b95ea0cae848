"""What a test already asserts, and the expression in which its code holds the answer."""

import ast
import json
import re
import textwrap
from collections.abc import Iterator

from causeval.model.evals import Eval, SkillEval

_UNKNOWN_SUBJECT = "answer"
_ASSERTING_LINE = re.compile(r"^\s*((?:await )?(?:self\.)?(?:assert|expect\().*)", re.MULTILINE)
_CHANGES_TEXT = ("lower", "upper", "casefold", "strip", "split", "splitlines", "startswith", "endswith", "count")
_EXPECTS_TEXT = re.compile(
    r"expect\((.+?)(?:\.(?:toLowerCase|toUpperCase|trim)\(\)|\.length)*\)\s*(?:\.not)?(\.resolves)?\.to[A-Z]"
)


def assertion_of(case: Eval) -> str | None:
    if isinstance(case, SkillEval):
        return case.description
    source = str(case.vars.get("source", ""))
    if statements := [node for node in _python_nodes(source) if isinstance(node, ast.Assert)]:
        return "\n".join(ast.get_source_segment(_dedented(source), node) or "" for node in statements)
    checks = (pair for own in case.checks for pair in own.model_dump(mode="json", exclude_defaults=True).items())
    stated = [
        f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}" for key, value in checks
    ]
    return "\n".join(stated or _ASSERTING_LINE.findall(source)) or source or None


def python_subject(source: str) -> str:
    """What the test's assertions look into, or else the last name that it gives to a call's result."""
    nodes = _python_nodes(source)
    asserted = (part for node in nodes if isinstance(node, ast.Assert) for part in _looked_into(node.test))
    assigned = (
        node.targets[0]
        for node in reversed(nodes)
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call | ast.Await)
    )
    subject = next(asserted, None) or next((target for target in assigned if isinstance(target, ast.Name)), None)
    if subject is None:
        return _UNKNOWN_SUBJECT
    written = ast.get_source_segment(_dedented(source), subject) or ""
    text = ast.unparse(subject) if "\n" in written else written
    return text if isinstance(subject, ast.Name | ast.Attribute | ast.Call | ast.Subscript) else f"({text})"


def javascript_subject(source: str) -> str:
    if found := _EXPECTS_TEXT.search(source):
        return f"await {found[1]}" if found[2] else found[1]
    return next(reversed(re.findall(r"\b(?:const|let) (\w+) = await\b", source)), _UNKNOWN_SUBJECT)


def _dedented(source: str) -> str:
    """A method's source has lost the indentation of its first line alone, which shows after a decorator."""
    return re.sub(r"(?m)^[ \t]+(?=@|(?:async )?def test)", "", textwrap.dedent(source))


def _python_nodes(source: str) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(_dedented(source))))
    except (SyntaxError, ValueError, RecursionError):
        return []


def _looked_into(node: ast.expr) -> Iterator[ast.expr]:
    match node:
        case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[container]):
            yield from _looked_into(node.left if isinstance(container, ast.List | ast.Tuple | ast.Set) else container)
        case ast.Compare(left=inner) | ast.UnaryOp(operand=inner) | ast.BoolOp(values=[inner, *_]):
            yield from _looked_into(inner)
        case ast.Call(func=ast.Name("any" | "all"), args=[ast.GeneratorExp(elt=inner) | ast.ListComp(elt=inner)]):
            yield from _looked_into(inner)
        case ast.Call(func=ast.Name("len" | "isinstance" | "bool"), args=[inner, *_]):
            yield from _looked_into(inner)
        case ast.Call(func=ast.Attribute(value=ast.Name("re")), args=[_, inner, *_]):
            yield from _looked_into(inner)
        case ast.Call(func=ast.Attribute(value=inner, attr=method)) if method in _CHANGES_TEXT:
            yield from _looked_into(inner)
        case ast.Call(args=arguments) if any(isinstance(argument, ast.Name) for argument in arguments):
            # In `is_polite(reply)` the answer is the argument, which an assignment names.
            if isinstance(node.func, ast.Name) and re.match("is_|has_|check|judge|grade|contains", node.func.id):
                return
            yield node
        case ast.Name() | ast.Attribute() | ast.Call() | ast.Subscript() | ast.Await():
            yield node
