"""Find dates, times, amounts and durations in English text, each in a form that can be compared."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from string import digits
from typing import NamedTuple

from causeval.rubrics.rubric import ValueKind


class ValueReading(NamedTuple):
    core: str
    """An amount, a month and day, or a time of day."""
    qualifier: str | None = None
    """The amount's currency or unit, or the date's year."""


Facts = list[list[ValueReading]]
"""The facts in a value, each as a list of possible readings. A range has two facts; 3/4/2026 has two readings."""


@dataclass(frozen=True)
class StatedValue:
    kind: ValueKind
    start: int
    end: int
    facts: Facts


_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
).split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_WORD_VALUES = dict(zip(_SMALL + _TENS, [*range(20), *range(20, 100, 10)], strict=True))
_SCALES = {"k": 10**3, "thousand": 10**3, "m": 10**6, "million": 10**6, "bn": 10**9, "billion": 10**9}
_CURRENCIES = {"$": "usd", "dollar": "usd", "€": "eur", "euro": "eur", "£": "gbp", "pound": "gbp"}
_UNITS = {"sec": "second", "min": "minute", "hr": "hour", "working day": "business day"}

_START = r"(?<!\w)(?<!\d[.,])"
_DIGITS = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?"
_WORDS = rf"(?=[efnostz])(?:(?:{'|'.join(_TENS)})(?:[- ](?:{'|'.join(_SMALL[1:10])}))?|{'|'.join(_SMALL)})\b"
_COUNT = rf"(?:{_DIGITS}|{_WORDS})"
_AMOUNT = rf"(?:\d+,\d\d(?!\d)|{_DIGITS})"
_SCALE = r"(?P<scale>k\b|m\b|bn\b|\s(?:thousand|million|billion)\b)?"
_TO = r"(?:\s?[-–—]\s?|\s(?:to|or)\s)"
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_NTH = r"(?:st|nd|rd|th)?"
_DAYS = rf"(?P<low>{_DAY}){_NTH}(?:[-–](?P<high>{_DAY}){_NTH})?\b(?!:\d)"
_YEAR = r"(?:,?\s(?P<year>(?:1[6-9]|2[01])\d\d)\b)?"
_CLOCK = r"(?:1[0-2]|0?[1-9])(?:[:.][0-5]\d)?"
_UNIT = r"(?P<unit>second|sec|minute|min|hour|hr|(?:business|working)[ -]day|day|week|month|year)s?"


def _number(text: str, scale: str | None = None) -> str:
    words = re.split("[- ]", text.casefold())
    if words[0] in _WORD_VALUES:
        text = str(sum(_WORD_VALUES[word] for word in words))
    plain = re.sub(r",(?=\d\d$)", ".", text).replace(",", "")
    return f"{(Decimal(plain) * _SCALES.get((scale or '').strip().casefold(), 1)).normalize():f}"


def _ends(found: re.Match[str]) -> list[str]:
    return [end for end in (found["low"], found.groupdict().get("high")) if end]


def _date(month: int, day: int, year: str | None) -> list[ValueReading]:
    is_real = 1 <= month <= 12 and 1 <= day <= 31
    return [ValueReading(f"{month}-{day}", year and (year if len(year) == 4 else f"20{year}"))] if is_real else []


def _iso_date(found: re.Match[str]) -> Facts:
    return [_date(int(found["month"]), int(found["day"]), found["year"])]


def _named_date(found: re.Match[str]) -> Facts:
    month = _MONTHS.index(found["month"].casefold()[:3]) + 1
    return [_date(month, int(day), found["year"]) for day in _ends(found)]


def _numeric_date(found: re.Match[str]) -> Facts:
    first, second = int(found["first"]), int(found["second"])
    return [_date(first, second, found["year"]) + _date(second, first, found["year"])]


def _clock(text: str, half: str | None) -> list[ValueReading]:
    written, _, minutes = text.replace(".", ":").partition(":")
    hour = int(written)
    if half:
        hours = [hour % 12 + (12 if half.lower() == "p" else 0)]
    else:
        # "9:30" may mean morning or evening, but "09:30" means morning.
        hours = [hour] if written.startswith("0") or hour > 12 else [hour, (hour + 12) % 24]
    return [ValueReading(f"{hour}:{minutes or '00'}") for hour in hours]


def _twelve_hour_time(found: re.Match[str]) -> Facts:
    opening = [_clock(found["low"], None)] if found["low"] else []
    return [*opening, _clock(found["high"], found["half"])]


def _money(found: re.Match[str]) -> Facts:
    sign = found["currency"].casefold().removesuffix("s")
    return [[ValueReading(_number(end, found["scale"]), _CURRENCIES.get(sign, sign))] for end in _ends(found)]


def _duration(found: re.Match[str]) -> Facts:
    unit = found["unit"].casefold().replace("-", " ")
    return [[ValueReading(_number(end), _UNITS.get(unit, unit))] for end in _ends(found)]


def _plain(found: re.Match[str]) -> Facts:
    return [[ValueReading(_number(end))] for end in _ends(found)]


def _with_range(count: str) -> str:
    return rf"(?:(?P<between>\bbetween\s)|{_START})(?P<low>{count})(?:(?(between)\sand\s|{_TO})(?P<high>{count}))?"


_PATTERNS: list[tuple[ValueKind, str, Callable[[re.Match[str]], Facts]]] = [
    ("date", r"(?<![\w-])(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)(?:T(?=\d)|\b)", _iso_date),
    # In "5 may apply" the word is a verb.
    (
        "date",
        rf"{_START}(?<!:){_DAYS}\s(?:of\s)?(?!(?-i:may)){_MONTH}(?!\s\d\d?\b(?![:.]\d|\s?[ap]\.?m)){_YEAR}",
        _named_date,
    ),
    ("date", rf"\b{_MONTH}\.?\s{_DAYS}{_YEAR}", _named_date),
    ("date", rf"{_START}(?P<first>\d\d?)([/.])(?P<second>\d\d?)\2(?P<year>\d{{4}}|\d\d)\b(?!\.\d)", _numeric_date),
    (
        "time",
        rf"{_START}(?<!:)(?:(?P<low>{_CLOCK}){_TO})?(?P<high>{_CLOCK})\s?(?P<half>[ap])(?:m\b|\.m\b\.?)",
        _twelve_hour_time,
    ),
    (
        "time",
        r"(?<![\w:])(?P<low>(?:2[0-3]|[01]?\d):[0-5]\d)(?::[0-5]\d(?:\.\d+)?(?:[+-]\d\d:\d\d)?)?(?!\d)",
        lambda found: [_clock(found["low"], None)],
    ),
    (
        "money",
        rf"(?P<currency>[$€£]|\b(?:usd|eur|gbp))\s?(?P<low>{_AMOUNT})(?:[-–](?P<high>{_AMOUNT}))?{_SCALE}",
        _money,
    ),
    (
        "money",
        rf"{_with_range(f'(?:{_AMOUNT}|{_WORDS})')}{_SCALE}\s?(?P<currency>[$€£]|(?:usd|eur|gbp|dollars?|euros?|pounds?)\b)",
        _money,
    ),
    ("percent", rf"{_with_range(_COUNT)}\s?(?:%|per\s?cent\b)", _plain),
    ("duration", rf"{_with_range(_COUNT)}[\s-]?(?:calendar\s)?{_UNIT}\b", _duration),
    ("number", rf"{_START}(?!one\b)(?!(?<![^\n])\d+[.)]\s)(?P<low>{_COUNT}){_NTH}\b", _plain),
]
# A text can hold a value of a kind only if it has one of these signs.
# Looking for them first is many times faster than trying every pattern on every text.
_SIGNS: dict[ValueKind, list[str]] = {
    "date": [*_MONTHS, "/", *(mark + digit for mark in "-." for digit in digits)],
    "time": [*(f":{digit}" for digit in "012345"), "am", "pm", "a.m", "p.m"],
    "money": [*_CURRENCIES, *_CURRENCIES.values()],
    "percent": ["%", "cent"],
    "duration": "sec min hour hr day week month year".split(),
    "number": [*digits, *_WORD_VALUES],
}
_COMPILED = [(kind, re.compile(pattern, re.IGNORECASE | re.ASCII), read) for kind, pattern, read in _PATTERNS]
_UNIT_IN_KEY = re.compile(rf"(?<![a-z]){_UNIT}: (?P<low>{_DIGITS})$", re.IGNORECASE | re.ASCII | re.MULTILINE)


def find_values(text: str) -> list[StatedValue]:
    """The values in the order of the text. Where two patterns overlap, the one that is listed first wins."""
    text, values = re.sub("[\u00a0\u2009\u202f]", " ", text), []
    lowered = text.lower()
    possible = {kind for kind, signs in _SIGNS.items() if any(sign in lowered for sign in signs)}
    for kind, pattern, read in (entry for entry in _COMPILED if entry[0] in possible):
        kept, position = [], 0
        for found in pattern.finditer(text):
            if all(facts := read(found)):
                values.append(StatedValue(kind, *found.span(), facts))
                kept += [text[position : found.start()], "\0" * len(found[0])]
                position = found.end()
        text = "".join(kept) + text[position:]
    return sorted(values, key=lambda value: value.start)


def durations_in_fields(text: str) -> Iterator[StatedValue]:
    """Durations whose unit is in a field's name, as in `duration minutes: 45`."""
    for found in _UNIT_IN_KEY.finditer(text):
        yield StatedValue("duration", *found.span(), _duration(found))
