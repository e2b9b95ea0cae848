"""Decode a text in code into characters with source positions. Computed parts become placeholders."""

import os
import re
from collections.abc import Sequence

from causeval.model.prompt import Span
from causeval.project.parsing import Character
from causeval.prompts.code import syntax
from causeval.prompts.code.outline import leaves
from causeval.prompts.code.syntax import Expression, Field

# Code that does not match this is shortened to its first name, so that no sentence ends inside a placeholder.
_SIMPLE = re.compile(r"[\w$.()\[\], ]{1,80}")
_FIRST_NAME = re.compile(r"""^[^\w"'`]*([\w.]*)""")
# When the code does not join a list where it is written, each item is read as a paragraph of its own.
_BETWEEN_ITEMS = "\n\n"


class Decoder:
    def __init__(self, source: str, placeholder_form: str) -> None:
        self._source, self._placeholder_form = source, placeholder_form
        self.placeholders: dict[str, Expression] = {}
        """The expression behind each placeholder, by the placeholder's text."""

    def characters(self, node: Expression) -> list[Character]:
        if isinstance(node, syntax.Quoted):
            return [
                character
                for unit in node.decode()
                for character in (self._field(unit) if isinstance(unit, Field) else [unit])
            ]
        has_literal = any(isinstance(leaf, syntax.Quoted) for leaf in leaves(node))
        if has_literal and isinstance(node, syntax.Trimmed):
            return _trimmed(self.characters(node.inner), node.how)
        if has_literal and isinstance(node, syntax.Items):
            return self._joined(node.items, _BETWEEN_ITEMS if node.separator is None else node.separator)
        return self._placeholder(node.locate(), node.locate().of(self._source), node)

    def _joined(self, parts: Sequence[Expression], separator: str) -> list[Character]:
        joined: list[Character] = []
        for number, part in enumerate(parts):
            if number:
                # The separator is not written between the items in the source, so it gets an empty span.
                at = joined[-1][2] if joined else part.locate().start
                joined += [(character, at, at) for character in separator]
            joined += self.characters(part)
        return joined

    def _field(self, field: Field) -> list[Character]:
        if not field.text:
            return self._placeholder(field.span, field.span.of(self._source).lstrip("$")[1:-1].strip(), field.value)
        self.placeholders[field.text] = field.value
        return [(character, at, at + 1) for at, character in enumerate(field.text, start=field.span.start)]

    def _placeholder(self, span: Span, code: str, value: Expression) -> list[Character]:
        if not _SIMPLE.fullmatch(code):
            code = "".join(_FIRST_NAME.findall(code)[:1]).rstrip(".") + "…"
        text = self._placeholder_form % code
        self.placeholders[text] = value
        return [(character, *span) for character in text]


def _trimmed(characters: list[Character], how: str) -> list[Character]:
    if how == "dedent":
        return _dedented(characters, 0)
    if how == "cleandoc":
        characters = _dedented(characters, 1)
    text = "".join(character[0] for character in characters)
    start = 0 if how == "rstrip" else len(text) - len(text.lstrip())
    return characters[start : len(text if how == "lstrip" else text.rstrip())]


def _dedented(characters: list[Character], skipped_lines: int) -> list[Character]:
    lines = list(re.finditer(r"(?m)^([ \t]*)(.*)\n?", "".join(character[0] for character in characters)))
    indents = [line[1] for line in lines[skipped_lines:] if line[2]]
    margin = len(os.path.commonprefix(indents))  # noqa: RUF071 - these are not paths
    kept: list[Character] = []
    for number, line in enumerate(lines):
        start = line.start() + margin if line[2] and number >= skipped_lines else line.end(1)
        kept += characters[start : line.end()]
    return kept
