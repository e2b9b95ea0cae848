"""Which characters go when rules are removed."""

from collections.abc import Iterable, Sequence

from causeval.model.prompt import Span
from causeval.model.rules import Occurrence

_BLANKS = " \t\xa0\u3000"
# Quote marks and emphasis around a clause are not content of their own.
_NOT_CONTENT = _BLANKS + "\n>*_"


def removal_spans(text: str, occurrences: Sequence[Occurrence]) -> list[Span]:
    """The clauses, the bullets and lead-ins that they leave empty, and the white space that set them apart."""
    gone = _merged(text, (each.cut for each in occurrences))
    # Inner frames come first: an emptied bullet can in turn empty its lead-in.
    frames = {frame for each in occurrences for frame in each.frames}
    for frame in sorted(frames, key=lambda frame: frame.scaffold.start, reverse=True):
        if _is_emptied(text, frame.content, gone):
            gone = _merged(text, (*gone, frame.scaffold))
    return _merged(text, (_with_spacing(text, span) for span in gone))


def _merged(text: str, spans: Iterable[Span]) -> list[Span]:
    """Sorted, with spans joined where they touch or only spaces part them."""
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and not text[merged[-1].end : span.start].strip(_BLANKS + "*_"):
            merged[-1] = Span(merged[-1].start, max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return merged


def _is_emptied(text: str, content: Span, gone: Sequence[Span]) -> bool:
    position = content.start
    for span in gone:
        if span.start < content.end and span.end > position:
            if text[position : span.start].strip(_NOT_CONTENT):
                return False
            position = span.end
    return not text[position : content.end].strip(_NOT_CONTENT)


def _with_spacing(text: str, span: Span) -> Span:
    line_start = text.rfind("\n", 0, span.start) + 1
    line_end = text.find("\n", span.end) % (len(text) + 1)
    before, after = text[line_start : span.start], text[span.end : line_end]
    if not (before + after).strip(_NOT_CONTENT):
        return Span(line_start, line_end + 1) if line_end < len(text) else Span(max(line_start - 1, 0), line_end)
    opens_item = bool(before.strip()) and not any(character.isalpha() for character in before)
    if opens_item and not after.strip() and text[line_end + 1 : line_end + 2] in tuple(_BLANKS):
        # The item goes on below, so its next line moves up to the bullet, unless that is a list of its own.
        rest = text[line_end + 1 :].partition("\n")[0]
        if rest.lstrip()[:1].isalpha():
            return Span(span.start, line_end + 1 + len(rest) - len(rest.lstrip()))
    if after.strip() and after[0] in _BLANKS and (not before or not before[-1].isalnum()):
        return Span(span.start, line_end - len(after.lstrip(_BLANKS)))
    if opens_item or after[:1].isalnum():
        return span
    return Span(line_start + len(before.rstrip(_BLANKS)), span.end)
