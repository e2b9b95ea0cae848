"""Let Python 3.11 parse a project that is written for a later version."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from causeval.project.parsing import syntax_tree

if TYPE_CHECKING:
    from tree_sitter import Node


def without_newer_syntax(source: str) -> str:
    """The source with filler in place of the syntax that Python 3.12 added for types and f-string fields.

    Every character keeps its offset, and no literal outside a field changes.
    """
    characters = list(source)
    for start, end, filler in _fillers(syntax_tree("source.py", source), source, is_in_field=False):
        characters[start:end] = filler.ljust(end - start)
    return "".join(characters)


def _fillers(node: "Node", source: str, is_in_field: bool) -> Iterator[tuple[int, int, str]]:
    start, end = node.start_byte, node.end_byte
    if is_in_field and node.type in ("string", "concatenated_string", "comment"):
        yield start, end, "" if node.type == "comment" else "_"
        return
    if node.type == "type_alias_statement":
        yield start, end, "pass"
        return
    if node.type == "interpolation":
        yield from (
            (start + found.start(), start + found.end(), "") for found in re.finditer("[\r\n]", source[start:end])
        )
    if parameters := node.child_by_field_name("type_parameters"):
        yield parameters.start_byte, parameters.end_byte, ""
    for child in node.named_children:
        yield from _fillers(child, source, is_in_field or node.type == "interpolation")
