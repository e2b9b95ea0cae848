"""Read a causeval.config.ts that is a plain object literal. Nothing in it is ever run."""

import ast
import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from causeval.errors import UsageError
from causeval.project.documents import Document, parse_yaml

if TYPE_CHECKING:
    from tree_sitter import Node

_VARIABLE = re.compile(r"""process\.env(?:\.(\w+)|\[["'](\w+)["']\])!?""")
_YAML_TO_WRITE = """\
prompt: prompts/system.md
evals: ["evals/**/*.yaml"]
provider:
  type: openai
  model: ${CAUSEVAL_MODEL}"""


def parse_typescript(name: str, source: str) -> Document:
    """Rewrite the literal as flow-style YAML, line for line, so that errors point into the source."""
    import tree_sitter_typescript
    from tree_sitter import Language, Parser

    program = Parser(Language(tree_sitter_typescript.language_typescript())).parse(source.encode()).root_node
    pieces, line = [], 0
    for node in _tokens(_exported(name, program)):
        try:
            pieces.append("\n" * (node.start_point.row - line) + f" {_as_yaml(node)}")
        except (SyntaxError, ValueError):
            raise _not_plain(name, node) from None
        line = node.start_point.row
    return parse_yaml(name, "".join(pieces))


def _exported(name: str, program: "Node") -> "Node":
    statements = [
        node
        for node in program.named_children
        if node.type != "comment" and not re.match(r"import\s+type\b", _text(node))
    ]
    if len(statements) != 1 or statements[0].type != "export_statement":
        raise _not_plain(name, (statements or [program])[0])
    value = statements[0].child_by_field_name("value")
    while value and value.type in ("as_expression", "satisfies_expression"):
        value = value.named_children[0]
    if not value or value.type != "object":
        raise _not_plain(name, statements[0])
    return value


def _tokens(literal: "Node") -> Iterator["Node"]:
    """Its punctuation, keys and values, in order."""
    waiting = [literal]
    while waiting:
        node = waiting.pop()
        if node.type in ("object", "array", "pair"):
            waiting += reversed(node.children)
        elif node.type != "comment":
            yield node


def _as_yaml(node: "Node") -> str:
    text = _text(node)
    match node.type, node.children:
        case "string" | "template_string", _:
            return json.dumps(_decode(node), ensure_ascii=False)
        case ("number", _) | ("unary_expression", [_, _]) if re.fullmatch(r"-?[\d_.eE-]+", text):
            return text.replace("_", "")
        case "{" | "}" | "[" | "]" | "," | ":" | "property_identifier" | "true" | "false" | "null" | "undefined", _ if (
            text
        ):
            return "null" if node.type == "undefined" else text
        case "binary_expression", [left, operator, default] if operator.type in ("??", "||"):
            return json.dumps(f"${{{_variable(left)}:-{_decode(default)}}}")
    return json.dumps(f"${{{_variable(node)}}}")


def _variable(node: "Node") -> str:
    if found := _VARIABLE.fullmatch(_text(node)):
        return found[1] or found[2]
    raise ValueError("not part of a literal")


def _decode(node: "Node") -> str:
    has_holes = any(part.type == "template_substitution" for part in node.children)
    if node.type not in ("string", "template_string") or has_holes or node.has_error:
        raise ValueError("not a plain string")
    body = re.sub(r'\\.|"', lambda found: '\\"' if found[0] == '"' else found[0], _text(node)[1:-1])
    return str(ast.literal_eval(f'"""{body}"""'))


def _text(node: "Node") -> str:
    return (node.text or b"").decode()


def _not_plain(name: str, node: "Node") -> UsageError:
    return UsageError(
        f"{name}:{node.start_point.row + 1}: causeval never runs this file, so it can only be "
        "`export default { ... }` with plain values and process.env.NAME. "
        f"Write a causeval.yaml instead, with the same keys:\n\n{_YAML_TO_WRITE}"
    )
