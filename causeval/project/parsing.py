"""Parse a project's Python, JavaScript and TypeScript. Nothing is ever run."""

import ast
import re
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from causeval.model.prompt import CHARACTER, Span

if TYPE_CHECKING:
    from tree_sitter import Language, Node

JAVASCRIPT_SUFFIXES = (".ts", ".tsx", ".js", ".jsx", ".mts", ".mjs", ".cts", ".cjs")
CODE_SUFFIXES = (".py", *JAVASCRIPT_SUFFIXES)

Character = tuple[str, int, int]
"""A character of a string's value, and the start and end of the source that stands for it."""

_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_ESCAPE_OR_CHARACTER = re.compile(
    r"\\u[dD][89abAB][\da-fA-F]{2}\\u[\da-fA-F]{4}|\\u\{[\da-fA-F]{1,6}\}|\\u[\da-fA-F]{4}|\\x[\da-fA-F]{2}|\\?\r\n|\\?.",
    re.DOTALL,
)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": "", "\r": ""}


def python_tree(source: str) -> ast.Module:
    """Raises SyntaxError for any source that this Python cannot parse."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (ValueError, RecursionError, MemoryError):
        raise SyntaxError("it cannot be parsed") from None


def syntax_tree(path: str, source: str) -> "Node":
    """Parse with tree-sitter. The tree's byte offsets are offsets in `source`, so read a node's text with `text_of`."""
    from tree_sitter import Parser

    one_byte_each = _NOT_ASCII.sub(lambda found: " " if found[0].isspace() else "_", source).encode()
    return Parser(_language(PurePosixPath(path).suffix.lower())).parse(one_byte_each).root_node


@cache
def _language(suffix: str) -> "Language":
    import tree_sitter_javascript as javascript
    import tree_sitter_python as python
    import tree_sitter_typescript as typescript
    from tree_sitter import Language

    usual = typescript.language_typescript if suffix.endswith("ts") else javascript.language
    return Language({".py": python.language, ".tsx": typescript.language_tsx}.get(suffix, usual)())


def span_of(node: "Node") -> Span:
    return Span(node.start_byte, node.end_byte)


def text_of(node: "Node | None", source: str) -> str:
    return source[node.start_byte : node.end_byte] if node else ""


def children_of(node: "Node | None") -> list["Node"]:
    """The node's children, without punctuation and comments."""
    return [child for child in node.named_children if child.type != "comment"] if node else []


def javascript_characters(source: str, span: Span, is_raw: bool = False) -> Iterator[Character]:
    """The value of a stretch of a JavaScript string. In a raw string, a backslash stands for itself."""
    for written in (CHARACTER if is_raw else _ESCAPE_OR_CHARACTER).finditer(source, *span):
        yield from ((character, *written.span()) for character in _unescaped(written[0]))


def _unescaped(written: str) -> str:
    if written[0] == "\r":
        return "\n"
    if written[0] != "\\" or len(written) == 1:
        return written
    if written[1] in "ux" and len(written) > 2:
        codes = "".join(chr(min(int(digits, 16), 0x10FFFF)) for digits in re.findall(r"[\da-fA-F]+", written))
        return codes.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _ESCAPED.get(written[1], written[1])
