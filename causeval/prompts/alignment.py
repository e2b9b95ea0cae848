"""Edit a text inside a source that causeval cannot parse, such as Go code or a request.

The text is aligned with the source word by word. Only characters that appear in both are ever cut, so the source keeps
its quotes, its operators and whatever it computes.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from causeval.model.edits import Edit, blanked, edits_between
from causeval.model.placeholders import POSSIBLE
from causeval.model.prompt import Passage, Span
from causeval.prompts.words import TextWords

_QUOTES = "\"'`"
_PIECE = re.compile(r"\s+|\S")


class Anchor(NamedTuple):
    """A word that appears in both the text and the source."""

    span: Span
    """The word's span in the text."""
    word: int
    """The index of the same word in the source."""


def aligned(text: str, anchors: Sequence[Anchor], source: TextWords, placeholders: Sequence[Span] = ()) -> Passage:
    """A passage that maps each character of the text to the source.

    A character that is not there gets an empty span.
    """
    places: dict[int, Span] = {}
    for span, word in anchors:
        start, end = source.spans[word]
        for offset in range(*span):
            inside = start + offset - span.start
            places[offset] = Span(inside, inside + 1) if end - start == span.end - span.start else Span(start, end)
    masked = blanked(text, placeholders, "\0")
    for before, after in pairwise([None, *anchors, None]):
        places.update(_gap_places(masked, before, after, source))
    written: list[Span] = []
    for offset in range(len(text)):
        end = written[-1].end if written else source.as_written(source.start_of(anchors[0].word))
        written.append(Span(*map(source.as_written, places[offset])) if offset in places else Span(end, end))
    extent = Span(min(span.start for span in written), max(span.end for span in written))
    return Passage.at("system", text, written, extent)


def _gap_places(
    text: str, before: Anchor | None, after: Anchor | None, source: TextWords
) -> Iterator[tuple[int, Span]]:
    """Places in the decoded source for the white space and the punctuation between two words."""
    start, end = before.span.end if before else 0, after.span.start if after else len(text)
    if before and after and after.word == before.word + 1:
        in_text = list(_PIECE.finditer(text, start, end))
        in_source = list(_PIECE.finditer(source.decoded, source.end_of(before.word), source.start_of(after.word)))
        if [piece[0].strip() for piece in in_text] == [piece[0].strip() for piece in in_source]:
            for piece, other in zip(in_text, in_source, strict=True):
                yield from _spread(Span(*piece.span()), Span(*other.span()), source.decoded)
            return
    if before:
        leading = _same_characters(text, range(start, end), source, source.end_of(before.word))
        yield from leading
        start += len(leading)
    if after:
        yield from _same_characters(text, range(end - 1, start - 1, -1), source, source.start_of(after.word) - 1)


def _spread(in_text: Span, in_source: Span, source: str) -> Iterator[tuple[int, Span]]:
    """Pair the characters one to one. The last character also takes any leftover source, such as indentation."""
    position = in_source.start
    for offset in range(*in_text):
        end = min(position + 1 + source.startswith("\r\n", position), in_source.end)
        yield offset, Span(position, in_source.end if offset == in_text.end - 1 else end)
        position = end


def _same_characters(text: str, offsets: range, source: TextWords, position: int) -> list[tuple[int, Span]]:
    """The places of the characters on which text and source agree, going forwards or backwards from a word."""
    same: list[tuple[int, Span]] = []
    safe_length = 0
    for offset in offsets:
        if position < 0 or source.decoded[position : position + 1] != text[offset]:
            break
        is_escaped = source.as_written(position + 1) - source.as_written(position) > 1
        # A bare line break may belong to the code, and a bare quote mark at the end may close the string.
        if text[offset] == "\n" and not is_escaped:
            break
        same.append((offset, Span(position, position + 1)))
        safe_length = len(same) if is_escaped or text[offset] not in _QUOTES else safe_length
        position += offsets.step
    return same[:safe_length]


def edits_in_source(passage: Passage, edits: Sequence[Edit]) -> list[Edit]:
    """Translate edits to an aligned passage into edits to its source. The source's placeholders are left unchanged."""
    placed: list[Edit] = []
    for outer, wording in (piece for edit in edits for piece in _between_placeholders(passage.text, edit)):
        for inner, new in edits_between(outer.of(passage.text), wording):
            start, end = outer.start + inner.start, outer.start + inner.end
            cuts = _merged_spans(Span(passage.starts[offset], passage.ends[offset]) for offset in range(start, end))
            added = POSSIBLE.sub("", new)
            if added and not cuts:
                at = passage.ends[start - 1] if start else passage.starts[0]
                cuts = [Span(at, at)]
            placed += [(cut, "" if number else added) for number, cut in enumerate(cuts)]
    return placed


def _between_placeholders(text: str, edit: Edit) -> list[Edit]:
    """Split the edit at placeholders, so that new text stays on its own side of each placeholder."""
    span, new = edit
    bounds = [span.start, *(at for found in POSSIBLE.finditer(text, *span) for at in found.span()), span.end]
    pieces = POSSIBLE.split(new)
    if 2 * len(pieces) != len(bounds):
        return [edit]
    return [(Span(start, end), piece) for start, end, piece in zip(bounds[::2], bounds[1::2], pieces, strict=True)]


def _merged_spans(spans: Iterator[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in sorted({span for span in spans if span.start < span.end}):
        touches = joined and span.start <= joined[-1].end
        joined.append(Span(joined.pop().start, span.end) if touches else span)
    return joined
