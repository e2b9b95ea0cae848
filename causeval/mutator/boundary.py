"""Multiply a clause's threshold by ten, if the clause has exactly one."""

import re
from decimal import Decimal

from causeval.model.edits import Edit
from causeval.model.mutant import Refusal
from causeval.model.placeholders import TEMPLATE_TAG
from causeval.model.prompt import Span
from causeval.mutator.target import Target

_NOT_PROSE = re.compile(rf"{TEMPLATE_TAG}|<[^\W\d][^<>]*>|https?://\S+|`[^`]*`", re.DOTALL)
_NUMERAL = re.compile(r"(?<![A-Za-z_#\d])(?<![A-Za-z]-)\d+(?:[.,:/-]\d+)*(?![\d_]|(?:st|nd|rd|th)\b|[A-Za-z]+\d)")
_AMOUNT = re.compile(r"(?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?")
_SPELLED = "one two three four five six seven eight nine ten".split()
_SPELLED_LIMIT = re.compile(
    rf"\b(?:at most|at least|up to|than|within|exactly|maximum of|under|over)\s+(once|twice|{'|'.join(_SPELLED)})\b",
    re.IGNORECASE,
)


def boundary_edits(target: Target) -> list[Edit]:
    return [boundary_edit(target.text, place.quote) for place in target.places]


def boundary_edit(text: str, quote: Span) -> Edit:
    clause = _NOT_PROSE.sub(lambda found: " " * len(found[0]), quote.of(text))
    numerals = list(_NUMERAL.finditer(clause))
    spelled = list(_SPELLED_LIMIT.finditer(clause))
    if len(numerals) + len(spelled) != 1:
        amount = "more than one number" if numerals or spelled else "no number"
        raise Refusal(f"the boundary mutation needs exactly one threshold, and the rule has {amount}")
    found, group = (numerals[0], 0) if numerals else (spelled[0], 1)
    place = Span(quote.start + found.start(group), quote.start + found.end(group))
    return place, _times_ten(found[group].lower())


def _times_ten(number: str) -> str:
    if number in ("once", "twice"):
        return "10 times" if number == "once" else "20 times"
    if number in _SPELLED:
        return str(10 * (_SPELLED.index(number) + 1))
    if not _AMOUNT.fullmatch(number) or not (value := Decimal(number.replace(",", ""))):
        raise Refusal(f"{number} is not a threshold that can be multiplied by ten")
    return format(value * 10, ",f" if "," in number else "f")
