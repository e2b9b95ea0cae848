"""Work out which characters to delete when rules are removed."""

import re
from collections.abc import Iterable, Sequence

from causeval.model.edits import Edit
from causeval.model.mutant import Refusal
from causeval.model.prompt import Span
from causeval.model.rules import Occurrence
from causeval.mutator.target import Target

_BLANKS = " \t\xa0\u3000"
# Quote marks and emphasis around a clause are not content of their own.
_NOT_CONTENT = _BLANKS + "\n>*_"
_CONTENT = re.compile(f"[^{_NOT_CONTENT}]")
_SEPARATING_TEXT = re.compile(f"[^{_BLANKS}*_]")
# How much of the line on each side decides a clause's spacing.
_NEARBY = 400


def removal_edits(target: Target) -> list[Edit]:
    spans = _removal_spans(target.text, target.places)
    spans = target.variables.outside(target.text, spans)
    return [(span, "") for span in spans]


def whole_removal_edits(target: Target) -> list[Edit]:
    """Remove rules from a prompt that the user will keep. Raises Refusal if a variable would lose its sentence."""
    spans = _removal_spans(target.text, target.places)
    if target.variables.outside(target.text, spans) != spans:
        raise Refusal("it holds a variable, which would be left without its sentence")
    return [(span, "") for span in spans]


def _removal_spans(text: str, occurrences: Sequence[Occurrence]) -> list[Span]:
    """The clauses, the bullets and lead-ins that they leave empty, and the white space that set them apart."""
    is_gone = bytearray(len(text))
    gone = []

    def take(span: Span) -> None:
        gone.append(span)
        is_gone[span.start : span.end] = b"\1" * (span.end - span.start)

    for occurrence in occurrences:
        take(occurrence.cut)
    # Inner frames come first: an emptied bullet can in turn empty its lead-in.
    frames = {frame for occurrence in occurrences for frame in occurrence.frames}
    for frame in sorted(frames, key=lambda frame: frame.scaffold.start, reverse=True):
        if all(is_gone[found.start()] for found in _CONTENT.finditer(text, *frame.content)):
            take(frame.scaffold)
    return _merged(text, (_with_spacing(text, span) for span in _merged(text, gone)))


def _merged(text: str, spans: Iterable[Span]) -> list[Span]:
    """Sorted, with spans joined where they touch or have only spaces between them."""
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and not _SEPARATING_TEXT.search(text, merged[-1].end, span.start):
            merged[-1] = Span(merged[-1].start, max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return merged


def _with_spacing(text: str, span: Span) -> Span:
    before = text[max(span.start - _NEARBY, 0) : span.start].rpartition("\n")[2]
    after = text[span.end : span.end + _NEARBY].partition("\n")[0]
    line_start, line_end = span.start - len(before), span.end + len(after)
    if len(before + after) < _NEARBY and not (before + after).strip(_NOT_CONTENT):
        return Span(line_start, line_end + 1) if line_end < len(text) else Span(max(line_start - 1, 0), line_end)
    opens_item = bool(before.strip()) and not any(character.isalpha() for character in before)
    if (
        opens_item
        and not after.strip()
        and len(after) < _NEARBY
        and text[line_end + 1 : line_end + 2] in tuple(_BLANKS)
    ):
        # The item continues on the next line, which moves up to the bullet unless it starts a list of its own.
        rest = text[line_end + 1 :].partition("\n")[0]
        if rest.lstrip()[:1].isalpha():
            return Span(span.start, line_end + 1 + len(rest) - len(rest.lstrip()))
    if after.strip() and after[0] in _BLANKS and (not before or not before[-1].isalnum()):
        return Span(span.start, span.end + len(after) - len(after.lstrip(_BLANKS)))
    if opens_item or after[:1].isalnum():
        return span
    return Span(span.start - len(before) + len(before.rstrip(_BLANKS)), span.end)
