"""Split a JavaScript or TypeScript file into parts, and tell whether one of its tests is skipped."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from causeval.changes.fingerprints.modules import ModulePart, ModuleParts
from causeval.model.prompt import Span
from causeval.project.parsing import children_of, span_of, syntax_tree, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

_WHOLE_MODULE = re.compile(
    r"""\b(\w+)(?:\s+from\s*|\s*=\s*(?:await\s+import|require)\()["'][^"'\n]*?([\w-]+)(?:\.\w+)?["']"""
)
_DECLARES_TESTS = re.compile(r"(?:describe|suite|it|test)\s*(?:\(|\.\s*(?!(?:before|after|use|extend|scoped))\w)")
_ONLY = re.compile(r"\w+(?:\s*\.\s*\w+)*?\s*\.\s*only\b")
_FUNCTIONS = ("function_declaration", "generator_function_declaration")
_FUNCTION_VALUES = ("arrow_function", "function_expression")


def read_module(name: str, source: str) -> ModuleParts:
    root = syntax_tree(name, source)
    return ModuleParts(
        parts=[part for node in children_of(root) for part in _parts_of(node, source)],
        maybe_modules=dict(_WHOLE_MODULE.findall(source)),
        cases=list(_cases(root, source)),
    )


def _parts_of(node: "Node", source: str) -> Iterator[ModulePart]:
    span = span_of(node)
    if node.type == "import_statement" and (names := _imported_names(node, source)):
        origin = text_of(node.child_by_field_name("source"), source)
        yield from (ModulePart(span, text.split()[-1], imported=f"{origin} {text}") for text in names)
        return
    is_default = any(child.type == "default" for child in node.children)
    declaration = node.child_by_field_name("declaration") or node
    if declaration.type == "lexical_declaration" and declaration.named_child_count == 1:
        declaration = declaration.named_children[0]
    value = declaration.child_by_field_name("value")
    is_function = declaration.type in _FUNCTIONS or bool(value and value.type in _FUNCTION_VALUES)
    name = text_of(declaration.child_by_field_name("name"), source)
    yield ModulePart(span, name if is_function and not is_default and re.fullmatch(r"\w+", name) else None)


def _imported_names(statement: "Node", source: str) -> list[str]:
    """The names that a statement imports.

    Empty if any has a `$`, since the search for mentions would miss that name.
    """
    names = [
        text_of(name, source)
        for clause in statement.named_children
        if clause.type == "import_clause"
        for child in children_of(clause)
        for name in (children_of(child) if child.type == "named_imports" else [child])
    ]
    return [] if any("$" in name for name in names) else names


def _cases(root: "Node", source: str) -> Iterator[Span]:
    """The span of each call that declares a test or a group of tests, with the comments above the call."""
    pending = [root]
    while pending:
        node = pending.pop()
        pending += node.named_children
        if node.type == "expression_statement" and _DECLARES_TESTS.match(source, node.start_byte):
            first = node
            while first.prev_named_sibling and first.prev_named_sibling.type == "comment":
                first = first.prev_named_sibling
            yield Span(first.start_byte, node.end_byte)


def other_cases(module: ModuleParts, source: str, test_source: str) -> list[Span]:
    """The spans of the file's other tests and groups. Empty if the test cannot be found in the file."""
    pattern = r"\s+".join(map(re.escape, test_source.split()))
    places = [found.start() for found in re.finditer(pattern, source)] if pattern else []
    return [span for span in module.cases if places and not any(span.start <= place < span.end for place in places)]


def is_skipped(module: ModuleParts, source: str, test_source: str) -> bool:
    """Whether `.only` picks other tests of the file. A test with `.skip` is not listed in the first place."""
    picked = {
        span for span in module.cases if _ONLY.match(re.sub(r"(?s)^(?:\s|//[^\n]*|/\*.*?\*/)+", "", span.of(source)))
    }
    return bool(picked) and picked <= set(other_cases(module, source, test_source))
