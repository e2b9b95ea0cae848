"""Reject drafted inputs that would detect a removal, or seem to, without testing any behaviour."""

import re
from collections.abc import Collection
from decimal import Decimal
from difflib import SequenceMatcher

from causeval.authoring.drafter import BLANK, blanked
from causeval.extractor.cues import words
from causeval.model.rules import Rule
from causeval.redact import redact
from causeval.text import words_of
from causeval.verifier.effects.rule_text import numbers

_MOST_INPUT_CHARS = 4000
# An input may name the rule's subject. With this share of the rule's words in order, it restates the rule.
_RESTATED_SHARE = 0.75
_ABOUT_THE_TEST = re.compile(
    r"\b(?:the|this|a) (?:rule|user|assistant)(?:'s)? (?:says|states|asks|should|must|message|applies)"
    r"|\{\{|\[(?:insert|blank|your )",
    re.IGNORECASE,
)


def objection_to(rule: Rule, user_input: str, number: Decimal | None, taken: Collection[str]) -> str | None:
    """Why an input is discarded, or None. `taken` has the keys of the inputs that were proposed before."""
    if not user_input.strip() or len(user_input) > _MOST_INPUT_CHARS:
        return "the input is empty or too long"
    if redact(user_input) != user_input:
        return "the input holds something that looks like a secret"
    if BLANK in user_input or _ABOUT_THE_TEST.search(user_input) or not words(user_input):
        return "no user would send the input"
    if _restates(rule, user_input) or _fills_a_blank(rule, user_input):
        return "the input restates the rule"
    if number is not None and number not in numbers(user_input):
        return "the input lacks the number that was asked for"
    return "the input was proposed before" if input_key(user_input) in taken else None


def _restates(rule: Rule, user_input: str) -> bool:
    own = words(rule.quote)
    blocks = SequenceMatcher(None, own, words(user_input), autojunk=False).get_matching_blocks()
    return bool(own) and sum(block.size for block in blocks) >= max(_RESTATED_SHARE * len(own), min(len(own), 3))


def _fills_a_blank(rule: Rule, user_input: str) -> bool:
    """Whether the input recites the rule with a value of its own. A question may use the same words, and is allowed."""
    lead_ins = (" ".join(words(before)[-2:]) for before in blanked(rule).split(BLANK)[:-1])
    return "?" not in user_input and any(lead_in and _spaced(lead_in) in _spaced(user_input) for lead_in in lead_ins)


def _spaced(text: str) -> str:
    return f" {' '.join(words(text))} "


def input_key(text: str) -> str:
    """A key that is equal for inputs that differ only in case, spacing or punctuation."""
    return " ".join(words_of(text)) or text
