"""Read a causeval.config.ts that is a plain object literal. Nothing in it is ever run."""

import ast
import json
import re

from causeval.errors import UsageError
from causeval.files import line_of
from causeval.project.documents import Document, parse_yaml

_STRING = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|`(?:[^`\\$\n]|\\.|\$(?!\{))*`"""
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?\*/", re.DOTALL)
_OPENING = re.compile(r"(?:\s*import\s+type\b[^;\n]*;?)*\s*export\s+default\s*(?=\{)")
_CLOSING = re.compile(r"\s*(?:(?:as|satisfies)\s+\w+\s*)*;?\s*\Z")
_TOKEN = re.compile(
    rf"""(?P<space>\s+)
    | process\.env(?:\.(?P<name>\w+)|\[["'](?P<indexed>\w+)["']\])!?
      (?:\s*(?:\?\?|\|\|)\s*(?P<default>{_STRING}))?
    | (?P<string>{_STRING})
    | (?P<key>[A-Za-z_$][\w$]*)(?=\s*:)
    | (?P<literal>(?:true|false|null|undefined)\b|-?(?:\d[\d_]*)?\.?\d+(?:e-?\d+)?)(?=\s*[,}}\]])
    | (?P<mark>[{{}}\[\],:])""",
    re.VERBOSE,
)
_YAML_TO_WRITE = """\
prompt: prompts/system.md
evals: ["evals/**/*.yaml"]
provider:
  type: openai
  model: ${CAUSEVAL_MODEL}"""


def parse_typescript(name: str, source: str) -> Document:
    """Rewrite the literal as flow-style YAML, line for line, so that errors point into the source."""
    source = _COMMENT.sub(lambda found: found[1] or _newlines(found[0]), source)
    opening = _OPENING.match(source)
    if not opening:
        raise _not_plain(name, source, len(source) - len(source.lstrip()))
    pieces, position, depth = [_newlines(opening[0])], opening.end(), 0
    while depth or position == opening.end():
        token = _TOKEN.match(source, position)
        try:
            pieces.append(_as_yaml(token))
        except (SyntaxError, ValueError):
            raise _not_plain(name, source, position) from None
        assert token
        depth += (token["mark"] == "{") - (token["mark"] == "}")
        position = token.end()
    if not _CLOSING.match(source, position):
        raise _not_plain(name, source, position)
    return parse_yaml(name, "".join(pieces))


def _as_yaml(token: re.Match[str] | None) -> str:
    if token is None:
        raise ValueError("not part of a literal")
    if variable := token["name"] or token["indexed"]:
        default = f":-{_decode(token['default'])}" if token["default"] else ""
        return json.dumps(f"${{{variable}{default}}}") + _newlines(token[0])
    if token["string"]:
        return json.dumps(_decode(token["string"]), ensure_ascii=False)
    if token["literal"]:
        return token["literal"].replace("_", "").replace("undefined", "null")
    return _newlines(token[0]) if token["space"] else f"{token[0]} "


def _decode(literal: str) -> str:
    body = re.sub(r'\\.|"', lambda found: '\\"' if found[0] == '"' else found[0], literal[1:-1])
    return str(ast.literal_eval(f'"{body}"'))


def _newlines(text: str) -> str:
    return "\n" * text.count("\n") + " "


def _not_plain(name: str, source: str, position: int) -> UsageError:
    return UsageError(
        f"{name}:{line_of(source, position)}: causeval never runs this file, so it can only be "
        "`export default { ... }` with plain values and process.env.NAME. "
        f"Write a causeval.yaml instead, with the same keys:\n\n{_YAML_TO_WRITE}"
    )
