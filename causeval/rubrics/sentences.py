"""Split an answer where jeval does, so that labels such as `claim-support#s3` keep their meaning."""

import re

from causeval.model.prompt import Span

_MIN_LENGTH = 20
_ABBREVIATIONS = "mr mrs ms dr prof sr jr st vs etc no inc ltd co fig approx".split()
# A lone letter before the point covers initials, "e.g." and "i.e.".
_NOT_AN_END = "".join(rf"(?<!\b{word}\.)" for word in (*_ABBREVIATIONS, r"[^\W\d](?<!['’].)"))
_BREAK = re.compile(rf"(?<=[.!?]){_NOT_AN_END}(?=\s)", re.IGNORECASE)
_BULLET = re.compile(r"\s*(?:(?:[-*•]|\d{1,3}[.)])\s+)?")


def split_sentences(text: str, limit: int) -> list[Span]:
    """The spans of the sentences. A short piece joins a neighbour, and any past `limit` join the last sentence."""
    spans: list[Span] = []
    for start, end in _pieces(text):
        if spans and (min(end - start, spans[-1].end - spans[-1].start) < _MIN_LENGTH or len(spans) == limit):
            spans[-1] = Span(spans[-1].start, end)
        else:
            spans.append(Span(start, end))
    return spans


def _pieces(text: str) -> list[Span]:
    pieces = []
    for line in re.finditer(r"[^\r\n]+", text):
        bullet = _BULLET.match(text, *line.span())
        start = bullet.end() if bullet else line.start()
        for end in (*(found.end() for found in _BREAK.finditer(text, start, line.end())), line.end()):
            piece = text[start:end]
            if piece.strip():
                pieces.append(Span(end - len(piece.lstrip()), start + len(piece.rstrip())))
            start = end
    return pieces
