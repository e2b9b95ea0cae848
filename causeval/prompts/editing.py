"""Apply edits to a message in its file, by trying ways to write them until the file parses to the wanted text."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise, product

from causeval.errors import UsageError
from causeval.model.edits import Edit, apply
from causeval.model.prompt import Passage, PromptFile, Span

# How much text stays on each side of an edit when it is checked.
_MARGIN = 100
_WORD_START = re.compile(r"(?<![!-~])\w")

PassageEdits = Mapping[int, Sequence[Edit]]
"""The edits to each passage, by the passage's index."""
Escape = Callable[[str], str]
Parse = Callable[[str, str], PromptFile]
"""Takes a prompt's name and its file's text."""


def in_double_quotes(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _whole_lines(source: str, passage: Passage, span: Span) -> list[Span]:
    """The span in the file. Whole lines include their indentation, which YAML leaves out of the decoded text."""
    start, end = passage.in_file(span)
    line_start = source.rfind("\n", 0, start) + 1 if source[end - 1] == "\n" else start
    return [Span(line_start if source[line_start:start].isspace() else start, end)]


def _up_to_next(source: str, passage: Passage, span: Span) -> list[Span]:
    return [Span(passage.starts[span.start], passage.starts[min(span.end, len(passage.text) - 1)])]


def _from_previous(source: str, passage: Passage, span: Span) -> list[Span]:
    return [Span(passage.ends[max(span.start - 1, 0)], passage.ends[span.end - 1])]


def _each_character(source: str, passage: Passage, span: Span) -> list[Span]:
    """One span for each character, so that source between them stays, such as the quotes of adjacent literals."""
    return [Span(passage.starts[index], passage.ends[index]) for index in range(*span)]


# YAML folds lines in several ways, so the layout around a span can belong to either side.
_PLACEMENTS = (_whole_lines, _up_to_next, _from_previous, _each_character)


def carry_into_file(
    file: PromptFile, edits: PassageEdits, parse: Parse, escapes: Sequence[Escape]
) -> list[Edit] | None:
    cuts, file_cuts = _distant_cuts(parse, file, edits)
    unchanged = apply(file.text, file_cuts)
    wanted = [
        apply(passage.text, [*edits.get(index, ()), *cuts.get(index, ())])
        for index, passage in enumerate(file.passages)
    ]
    # An exact match is tried first. A folded YAML scalar may need other white space around the gap.
    for normalise in (str.rstrip, str.split):
        for place, escape in product(_PLACEMENTS, escapes):
            placed = [
                (piece, "" if number else escape(new))
                for index in edits
                for span, new in edits[index]
                for number, piece in enumerate(place(file.text, file.passages[index], span))
            ]
            text = apply(file.text, placed + file_cuts)
            if text != unchanged and reads_as(parse, file, text, wanted, normalise):
                return placed
    return None


def _distant_cuts(parse: Parse, file: PromptFile, edits: PassageEdits) -> tuple[PassageEdits, list[Edit]]:
    """Cuts that drop text far from the edits, given twice: as edits to the passages, and as edits to the file.

    Parsing all of a long prompt once for each of its rules would take quadratic time.
    """
    cuts = {
        index: [(span, "") for span in _stretches_between(passage.text, edits.get(index, ()))]
        for index, passage in enumerate(file.passages)
    }
    file_cuts = [
        (Span(passage.starts[span.start], passage.starts[span.end]), "")
        for index, passage in enumerate(file.passages)
        for span, _ in cuts[index]
    ]
    left = [apply(passage.text, cuts[index]) for index, passage in enumerate(file.passages)]
    # A cut can itself break the file, as when it joins Python literals of different kinds.
    if file_cuts and reads_as(parse, file, apply(file.text, file_cuts), left, str):
        return cuts, file_cuts
    return {}, []


def _stretches_between(text: str, edits: Sequence[Edit]) -> Iterator[Span]:
    """The long stretches far from any edit, each from the start of one word to the start of another."""
    kept = [Span(0, 0), *sorted(span for span, _ in edits), Span(len(text), len(text))]
    for earlier, later in pairwise(kept):
        if later.start - earlier.end > 4 * _MARGIN:
            first = _WORD_START.search(text, earlier.end + _MARGIN, later.start)
            last = _WORD_START.search(text, later.start - 2 * _MARGIN, later.start - _MARGIN)
            if first and last and first.start() < last.start():
                yield Span(first.start(), last.start())


def reads_as(
    parse: Parse, file: PromptFile, text: str, wanted: Sequence[str], normalise: Callable[[str], object]
) -> bool:
    """Whether the file's new text parses to the `wanted` passages and adds no code. `normalise` is applied first."""
    try:
        changed = parse(file.name, text)
    except UsageError:
        return False
    return changed.code <= file.code and [
        normalise(passage.text) for passage in changed.passages if passage.text.strip()
    ] == [normalise(text) for text in wanted if text.strip()]
