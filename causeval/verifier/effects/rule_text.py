"""What a rule's own words say: the values that it supplies, what it forbids and when it applies."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from causeval.model.mutant import Refusal
from causeval.model.prompt import Span
from causeval.model.rules import Rule
from causeval.mutator.boundary import boundary_edit

_LITERAL = re.compile(
    r"""["“`](?P<quoted>[^"”`\n]{2,80})["”`]|(?<!\w)['‘](?P<single>[^'’\n]{2,80})['’](?!\w)
    |<[a-z]\w*>|https?://\S*\w|[\w.+-]+@[\w.-]*\w|[$€£¥]?\w*\d(?:[\w:/.,-]*\w)?%?
    |(?P<name>(?<=[a-z,]\ )[A-Z]\w+(?:\ [A-Z]\w+)*(?:\ \d+\b)?)""",
    re.VERBOSE,
)
_CONDITION = re.compile(r"\b(?:if|when|whenever|unless)\b[^,;]*", re.IGNORECASE)
_EXAMPLE = re.compile(r"\b(?:e\.g\.|such as|for example|for instance|like\b)", re.IGNORECASE)
_COMPARISON = re.compile(
    r"\b(?:above|over|under|below|than|at (?:least|most)|up to|within|exceed\w*|beyond|max\w*|min(?:imum)?|limit\w*"
    r"|or (?:more|less|fewer|older|younger|higher|lower))\b|\s[<>]=?\s|[≤≥]",
    re.IGNORECASE,
)
_OF_THE_REPLY = re.compile(r"\W*(?:\w+ )?(?:<|(?:word|sentence|paragraph|line|character|bullet|token)s?\b)", re.I)
_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?")


class RuleValue(NamedTuple):
    """A quoted phrase, a number, an address or a name in a rule."""

    text: str
    start: int
    end: int
    is_name: bool
    is_forbidden: bool
    is_example: bool
    says_when: bool
    """The value is a threshold or part of a condition, so it belongs in an input and not in an answer."""


def values_in(rule: Rule) -> Iterator[RuleValue]:
    text, limit = rule.quote, threshold(rule)
    condition = _CONDITION.search(text)
    for found in _LITERAL.finditer(text):
        is_in_condition = bool(condition and condition.start() <= found.start() < condition.end())
        yield RuleValue(
            found["quoted"] or found["single"] or found[0],
            *found.span(),
            is_name=bool(found["name"]),
            is_forbidden=is_forbidden_at(rule, found.start()),
            is_example=bool(_EXAMPLE.search(text, 0, found.start())),
            says_when=is_in_condition or limit in numbers(found[0]),
        )


def has_condition(rule: Rule) -> bool:
    return any(map(_CONDITION.search, (rule.statement, *rule.section)))


def numbers(text: str) -> frozenset[Decimal]:
    return frozenset(Decimal(found.replace(",", "")) for found in _NUMBER.findall(text))


def is_negated(text: str) -> bool:
    return bool(re.search(r"\b(?:never|not|no|avoid|without|cannot)\b|n['’]t\b", text, re.IGNORECASE))


def is_forbidden_at(rule: Rule, offset: int) -> bool:
    """Whether a negation stands before that place in the same clause, or ends a lead-in such as "You must never:"."""
    clauses = re.split(r"[;:]|,? (?:but|instead|and (?=always))|^(?:If|When)\b[^,]*,", rule.quote[:offset])
    return is_negated(clauses[-1]) or is_negated(" ".join((rule.condition or "").split()[-3:]))


def threshold(rule: Rule) -> Decimal | None:
    """The rule's number that an input can fall on either side of. A limit on the reply's length does not count."""
    text = rule.statement
    if rule.type == "output_constraint" or not _COMPARISON.search(text):
        return None
    try:
        place, tenfold = boundary_edit(text, Span(0, len(text)))
    except Refusal:
        return None
    if _OF_THE_REPLY.match(text, place.end):
        return None
    return min(numbers(place.of(text)) or [min(numbers(tenfold)) / 10])
