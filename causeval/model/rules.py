"""Rules, their places in a prompt, and their links to evals."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from pydantic import Field

from causeval.errors import UsageError
from causeval.model.base import Record
from causeval.model.choices import LinkSource, RuleType, Severity
from causeval.model.prompt import Span
from causeval.text import first_few

_TYPOGRAPHY = str.maketrans("‘’“”–—", "''\"\"--")
_MARKUP = re.compile(r"^\s*>+|\*\*|`", re.MULTILINE)
_WRAP_IN_CJK = re.compile(r"(?<=[\u3000-\u9fff])\s+|\s+(?=[\u3000-\u9fff])")
_ID = re.compile(r"[Rr]?0*(\d{1,6})")

TWIN_MARK = "-"
"""When several prompts state one sentence, a rule's key is the sentence's key, this mark, and a hash of the prompt."""


@dataclass(frozen=True)
class Frame:
    """A bullet or a lead-in (`scaffold`) that is removed once all of its `content` has been removed."""

    scaffold: Span
    content: Span


@dataclass(frozen=True)
class Occurrence:
    """One place where a rule is stated. Spans count characters of the passage's text."""

    file: str
    passage: int
    quote: Span
    cut: Span
    """What removal deletes: the quote and, in a split sentence, the words that join it to the rest."""
    frames: tuple[Frame, ...]
    """The bullets and lead-ins around the rule, the innermost first."""


class Source(Record):
    file: str
    line_start: int
    line_end: int
    exact_quote: str


class Rule(Record):
    id: str
    stable_key: str
    type: RuleType
    severity: Severity
    condition: str | None
    source: Source
    repeats: list[Source] = Field(default_factory=list)
    """Further places that state the same rule. They are removed together."""
    section: list[str] = Field(default_factory=list)
    """The headings and tags above its source, the outermost first."""
    skill: str | None = None
    """The folder of the Agent Skill that it belongs to."""
    ignored: bool = False
    accepted_risk: str | None = None

    @property
    def quote(self) -> str:
        """The rule's exact words, on one line."""
        return " ".join(self.source.exact_quote.split())

    @property
    def statement(self) -> str:
        return f"{self.condition} {self.quote}" if self.condition else self.quote

    @property
    def sentence_key(self) -> str:
        """The stable key that the rule would have if no other prompt stated the same sentence."""
        return self.stable_key.partition(TWIN_MARK)[0]

    @property
    def is_high_risk(self) -> bool:
        return self.severity in ("high", "critical")


class Link(Record):
    rule_id: str
    eval_id: str
    confidence: float
    source: LinkSource

    @property
    def is_unproven(self) -> bool:
        """Whether it is guessed from shared words, or was measured before its rule, its eval or the model changed."""
        return self.source in ("lexical", "stale")


def normalise(text: str) -> str:
    """Drop what re-wrapping or re-styling changes. Stable keys hash this, so it must never change."""
    text = unicodedata.normalize("NFKC", _MARKUP.sub("", text)).translate(_TYPOGRAPHY).casefold()
    return " ".join(_WRAP_IN_CJK.sub("", text).split()).rstrip(".!:;,。 ")


def is_rule_id(reference: str) -> bool:
    return bool(_ID.fullmatch(reference.strip()))


class RuleFinder:
    """Resolves what users write to name a rule: a stable key, or a quote that singles one out."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._by_id = {rule.id: rule for rule in rules}
        self._by_key: dict[str, list[Rule]] = {}
        for rule in rules:
            for key in {rule.stable_key, rule.sentence_key}:
                self._by_key.setdefault(key, []).append(rule)
        self._texts = [(rule, normalise(rule.quote), normalise(rule.statement)) for rule in rules]
        self._by_text: dict[str, list[Rule]] = {}
        for rule, quote, statement in self._texts:
            for text in {quote, statement}:
                self._by_text.setdefault(text, []).append(rule)

    def matches(self, reference: str) -> list[Rule]:
        if keyed := self._by_key.get(reference.strip()):
            return keyed
        wanted = normalise(reference)
        if not wanted:
            return []
        return self._by_text.get(wanted) or [rule for rule, _, whole in self._texts if wanted in whole]

    def find(self, reference: str) -> Rule | None:
        found = self.matches(reference)
        return found[0] if len(found) == 1 else None

    def find_all(self, reference: str) -> list[Rule]:
        """The rules for the one sentence that the reference names: one rule for each prompt that holds the sentence."""
        found = self.matches(reference)
        return found if len({rule.sentence_key for rule in found}) == 1 else []

    def require_all(self, reference: str) -> list[Rule]:
        return ([] if is_rule_id(reference) else self.find_all(reference)) or [self.require(reference)]

    def require(self, reference: str) -> Rule:
        """The one rule that the reference names, or a UsageError. An id such as R03 or r3 is accepted too."""
        if number := _ID.fullmatch(reference.strip()):
            if rule := self._by_id.get(f"R{int(number[1]):02d}"):
                return rule
            held = f"{len(self._by_id)} ({first_few(list(self._by_id), 8)})" if self._by_id else "none"
            raise UsageError(f"There is no rule {reference}: the prompts of this run have {held}. See `causeval scan`.")
        if rule := self.find(reference):
            return rule
        raise UsageError(self.why_unmatched(reference))

    def why_unmatched(self, reference: str) -> str:
        if found := self.matches(reference):
            listed = "; ".join(f'{rule.id} "{rule.quote}" ({rule.stable_key})' for rule in found[:3])
            return f'"{reference}" matches {len(found)} rules: {listed}. Quote more, or use a stable key.'
        nearest = get_close_matches(normalise(reference), self._by_text, n=1, cutoff=0)
        if not nearest:
            return f'"{reference}" matches no rule.'
        rule = self._by_text[nearest[0]][0]
        return f'"{reference}" matches no rule. Correct the quote. The nearest is {rule.id} "{rule.quote}"'
