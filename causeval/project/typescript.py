"""Read a causeval.config.ts that is a plain object literal. Nothing in it is ever run."""

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from causeval.errors import UsageError
from causeval.model.prompt import Span
from causeval.project.documents import Document, parse_yaml
from causeval.project.parsing import children_of, javascript_characters, syntax_tree, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

_VARIABLE = re.compile(r"""process\.env(?:\.(\w+)|\[["'](\w+)["']\])!?""")
_SAME_IN_YAML = ("{", "}", "[", "]", ",", ":", "property_identifier", "true", "false", "null")
_YAML_TO_WRITE = """\
prompt: prompts/system.md
evals: ["evals/**/*.yaml"]
provider:
  type: openai
  model: ${CAUSEVAL_MODEL}"""


def parse_typescript(name: str, source: str) -> Document:
    """Rewrite the literal as flow-style YAML, line for line, so that errors point into the source."""
    pieces, line = [], 0
    for node in _tokens(_exported(name, source)):
        try:
            pieces.append("\n" * (node.start_point.row - line) + f" {_as_yaml(node, source)}")
        except ValueError:
            raise _not_plain(name, node) from None
        line = node.start_point.row
    return parse_yaml(name, "".join(pieces))


def _exported(name: str, source: str) -> "Node":
    program = syntax_tree("config.ts", source)
    statements = [node for node in children_of(program) if not re.match(r"import\s+type\b", text_of(node, source))]
    if len(statements) != 1 or statements[0].type != "export_statement":
        raise _not_plain(name, (statements or [program])[0])
    value = statements[0].child_by_field_name("value")
    while value and value.type in ("as_expression", "satisfies_expression"):
        value = value.named_children[0]
    if not value or value.type != "object":
        raise _not_plain(name, statements[0])
    return value


def _tokens(literal: "Node") -> Iterator["Node"]:
    """The literal's punctuation, keys and values, in order."""
    waiting = [literal]
    while waiting:
        node = waiting.pop()
        if node.type in ("object", "array", "pair"):
            waiting += reversed(node.children)
        elif node.type != "comment":
            yield node


def _as_yaml(node: "Node", source: str) -> str:
    text = text_of(node, source)
    match node.type, node.children:
        case "string" | "template_string", _:
            return json.dumps(_string(node, source), ensure_ascii=False)
        case ("number", _) | ("unary_expression", [_, _]) if re.fullmatch(r"-?[\d_.eE-]+", text):
            return text.replace("_", "")
        case kind, _ if kind in _SAME_IN_YAML and not node.is_missing:
            return text
        case "undefined", _:
            return "null"
        case "binary_expression", [left, operator, default] if operator.type in ("??", "||"):
            reference = f"${{{_variable(left, source)}:-{_string(default, source)}}}"
            return json.dumps(reference, ensure_ascii=False)
    return json.dumps(f"${{{_variable(node, source)}}}")


def _variable(node: "Node", source: str) -> str:
    if found := _VARIABLE.fullmatch(text_of(node, source)):
        return found[1] or found[2]
    raise ValueError("not part of a literal")


def _string(node: "Node", source: str) -> str:
    has_substitutions = any(part.type == "template_substitution" for part in node.children)
    if node.type not in ("string", "template_string") or has_substitutions or node.has_error:
        raise ValueError("not a plain string")
    inside = Span(node.start_byte + 1, node.end_byte - 1)
    return "".join(character for character, _, _ in javascript_characters(source, inside))


def _not_plain(name: str, node: "Node") -> UsageError:
    return UsageError(
        f"{name}:{node.start_point.row + 1}: causeval never runs this file, so it can only be "
        "`export default { ... }` with plain values and process.env.NAME. "
        f"Write a causeval.yaml instead, with the same keys:\n\n{_YAML_TO_WRITE}"
    )
