"""Edits to texts. A mutant is stored as its edits, so a thousand mutants do not take a thousand copies of a prompt."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from os.path import commonprefix

from causeval.model.prompt import PromptTexts, Span
from causeval.text import WORD

Edit = tuple[Span, str]

# An escaped line break is not part of the word after it.
_TOKEN = re.compile(rf"\s*(?:\\[nrt]|{WORD.pattern}|\S)|\s+")


def apply(text: str, edits: Sequence[Edit]) -> str:
    pieces, position = [], 0
    for span, replacement in sorted(edits):
        pieces += [text[position : span.start], replacement]
        position = max(position, span.end)
    return "".join([*pieces, text[position:]])


def blanked(text: str, spans: Sequence[Span], filler: str) -> str:
    """The text with the filler for each character in the spans, so that offsets are kept. Spans may overlap."""
    characters = list(text) if spans else [text]
    for start, end in spans:
        characters[start:end] = filler * (end - start)
    return "".join(characters)


class EditedTexts(Mapping[str, str]):
    """The edited texts of prompt files, by name. A text is built each time that it is read."""

    def __init__(self, original: PromptTexts, edits: Mapping[str, Sequence[Edit]]) -> None:
        self._original = original
        self._edits = edits

    def __getitem__(self, name: str) -> str:
        text = self._original[name]
        return apply(text, self._edits[name]) if name in self._edits else text

    def __iter__(self) -> Iterator[str]:
        return iter(self._original)

    def __len__(self) -> int:
        return len(self._original)


def edits_between(old: str, new: str) -> list[Edit]:
    """Edits that turn one text into the other, and that split no word."""
    edits = []
    for lines, new_lines in _differences(old.splitlines(keepends=True), new.splitlines(keepends=True)):
        old_lines = lines.of(old)
        for span, replacement in _differences(_TOKEN.findall(old_lines), _TOKEN.findall(new_lines)):
            # A token starts with its white space, so "\nword" may replace " word".
            kept = len(commonprefix([span.of(old_lines)[::-1], replacement[::-1]]))  # noqa: RUF071 - not paths
            kept *= span.of(old_lines).split()[-1:] == replacement.split()[-1:]
            placed = Span(lines.start + span.start, lines.start + span.end - kept)
            edits.append((placed, replacement[: len(replacement) - kept]))
    return edits


def _differences(old: Sequence[str], new: Sequence[str]) -> Iterator[Edit]:
    starts = list(accumulate(map(len, old), initial=0))
    for change, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if change != "equal":
            yield Span(starts[start], starts[end]), "".join(new[new_start:new_end])
