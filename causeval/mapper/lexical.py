"""Rank evals for a rule by the weighted share of its words that they use."""

import heapq
import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from causeval.extractor.terms import terms
from causeval.mapper.overlap import Overlap
from causeval.model.evals import Eval, SkillEval
from causeval.model.rules import Rule

# An eval that shares this fraction of a rule's word weights gets a confidence of 0.70, the default for a credible link.
_CREDIBLE_SHARE = 0.35
# A long rule is judged by only this many of its most distinctive words, since no eval repeats all of its words.
_DISTINCTIVE_WORDS = 6
_MAX_CONFIDENCE = 0.95


def _eval_text(case: Eval) -> str:
    expected = case.expected
    if isinstance(case, SkillEval):
        # All statements of a skill's case share its input, and their ids hold the skill's name, so neither helps.
        return case.description or ""
    return "\n".join(
        (
            case.id,
            case.description or "",
            case.input or "",
            expected.behavior or "",
            *(message.content for message in case.messages),
            *(turn.input for turn in case.turns),
            *case.tags,
            *case.covers,
            *map(str, case.vars.values()),
            *_literals(case),
            *(
                re.sub(r"\\\w", " ", pattern)
                for check in case.checks
                for pattern in check.must_match + check.must_not_match
            ),
            "json" if expected.json_ or expected.json_schema is not None else "",
            json.dumps(case.context, ensure_ascii=False) if case.context else "",
        )
    )


def _literals(case: Eval) -> list[str]:
    calls = [call.name for check in case.checks for call in check.must_call + check.must_not_call]
    return [text for check in case.checks for text in check.must_contain + check.must_not_contain] + calls


def rank(rules: Sequence[Rule], evals: Sequence[Eval], keep: int) -> dict[str, list[tuple[str, float]]]:
    """For each rule id, up to `keep` (eval id, confidence), the best first."""
    evals_with: defaultdict[str, int] = defaultdict(int)
    for index, case in enumerate(evals):
        for term in terms(_eval_text(case)):
            evals_with[term] |= 1 << index
    rule_terms = [terms(rule.statement) for rule in rules]
    rules_with = Counter(term for terms in rule_terms for term in terms)
    checked = _checked_phrases(evals)
    ranked = {}
    for rule, own in zip(rules, rule_terms, strict=True):
        # A word that many rules or many evals use says little about this pair.
        weights = {
            term: _rarity(rules_with[term], len(rules)) * _rarity(evals_with[term].bit_count(), len(evals))
            for term in own
        }
        total = sum(heapq.nlargest(_DISTINCTIVE_WORDS, weights.values()))
        # One shared word shows only a common topic, so it counts half.
        overlap = Overlap(
            {term: weights[term] / total for term in sorted(own)}, evals_with, halves_single_word=len(own) > 2
        )
        shares = overlap.best(keep)
        # An eval that checks for a phrase which only one rule contains is about that rule.
        for term in (term for term in own if rules_with[term] == 1):
            for index, phrase in checked.get(term, ()):
                if phrase <= own:
                    shares[index] = max(overlap.share_of(index), _CREDIBLE_SHARE)
        best = heapq.nlargest(keep, shares, key=lambda index: (shares[index], -index))
        ranked[rule.id] = [(evals[index].id, _confidence(shares[index])) for index in best]
    return ranked


def _checked_phrases(evals: Sequence[Eval]) -> dict[str, list[tuple[int, set[str]]]]:
    """For each term, the evals that check for a phrase with that term, as the eval's index and the phrase's terms."""
    checked: defaultdict[str, list[tuple[int, set[str]]]] = defaultdict(list)
    for index, case in enumerate(evals):
        for phrase in map(terms, _literals(case)):
            for term in phrase:
                checked[term].append((index, phrase))
    return checked


def _rarity(count: int, among: int) -> float:
    return 1 - 0.6 * math.log(max(count, 1)) / math.log(among + 3)


def _confidence(share: float) -> float:
    if share < _CREDIBLE_SHARE:
        return math.floor(70 * share / _CREDIBLE_SHARE) / 100
    return round(0.70 + (_MAX_CONFIDENCE - 0.70) * (min(share, 1) - _CREDIBLE_SHARE) / (1 - _CREDIBLE_SHARE), 2)
