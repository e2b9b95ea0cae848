"""Cut a prompt's listings into the lines and marked pieces that the HTML report draws."""

from collections.abc import Iterator
from typing import NamedTuple

from causeval.model.report import Listing, Report


class MarkedText(NamedTuple):
    text: str
    rule_id: str | None = None
    opens: bool = False
    """Whether this piece starts the rule's quote, which may run on over several lines."""


class Line(NamedTuple):
    number: int | None
    """The line number in the file. None if it is the same as the previous line's, as inside a JSON string."""
    pieces: list[MarkedText]


class DrawnMessage(NamedTuple):
    file: str
    role: str
    lines: list[Line]


def drawn_messages(report: Report) -> list[DrawnMessage]:
    return [DrawnMessage(listing.file, listing.role, _lines(listing)) for listing in report.listings]


def _lines(listing: Listing) -> list[Line]:
    rows: list[list[MarkedText]] = [[]]
    for piece in _pieces(listing):
        first, *rest = piece.text.split("\n")
        if first or piece.opens:
            rows[-1].append(piece._replace(text=first))
        for text in rest:
            words = text.lstrip() if piece.rule_id else text
            parts = (MarkedText(text[: len(text) - len(words)]), MarkedText(words, piece.rule_id))
            rows.append([part for part in parts if part.text])
    if not rows[-1]:
        rows.pop()
    numbers = [None if now == before else now for before, now in zip([0, *listing.lines], listing.lines, strict=False)]
    return [Line(number, row) for number, row in zip(numbers, rows, strict=False)]


def _pieces(listing: Listing) -> Iterator[MarkedText]:
    done = 0
    for place in listing.places:
        # Two rules can overlap here, when a secret that spanned both was replaced by one mask.
        start, end = max(place.start, done), max(place.end, done)
        yield MarkedText(listing.text[done:start])
        yield MarkedText(listing.text[start:end], place.rule_id, opens=True)
        done = end
    yield MarkedText(listing.text[done:])
