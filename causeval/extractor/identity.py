"""Which statements are one rule, and the key that names it from one run to the next.

Users keep these keys in their config, so what goes into the hash must not change.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from causeval.extractor.clauses import Clause
from causeval.files import digest
from causeval.model.rules import normalise

# Titles made only of these words say what kind of rule follows, not when it applies.
_GENERAL = frozenset(
    """a about above absolute additional again all always and are basic basics be behavior behaviour below
    boundaries checklist closing communication constraints core critical essential final finally
    follow following format formatting general global guardrails guidance guidelines hard here identity important
    in instruction instructions intro introduction keep key main mind most must note notes of once other output
    overview persona please points policies policy principles prompt purpose recap remember reminder
    reminders requirements response responses restrictions role rule rules should strict style
    summary system task the these things to tone top very voice warning you your""".split()
)
# A prohibition under one of these titles holds everywhere. Any other rule is narrowed by the title:
# "Escalate" under Security is not "Escalate" under Refunds.
_CONCERNS = frozenset(("confidentiality", "privacy", "safety", "security"))
_PROHIBITS = re.compile(r"\b(?:never|not|don't)\b", re.IGNORECASE)


def _specific(titles: Sequence[str], general: frozenset[str]) -> tuple[str, ...]:
    return tuple(
        title
        for title in map(normalise, titles)
        if not all(word in general or word.isdigit() for word in re.findall(r"\w+", title))
    )


def stable_keys(statements: Sequence[tuple[Clause, str]]) -> list[str]:
    """The key of each statement, given as its clause and its quote. Statements with the same key are one rule."""
    same_words: defaultdict[tuple[str, tuple[str, ...]], list[int]] = defaultdict(list)
    for index, (clause, quote) in enumerate(statements):
        lead_in = _specific([nearest.text for nearest in clause.lead_ins[:1]], _GENERAL | _CONCERNS)
        # Long runs of spaces would make `normalise` slow.
        same_words[normalise(re.sub(r"[^\S\n]+", " ", quote)), lead_in].append(index)
    keys = [""] * len(statements)
    for words, indexes in same_words.items():
        scopes = [_scope(statements[index][0]) for index in indexes] if len(indexes) > 1 else [()]
        # A sentence that appears under "Refunds" and again under "Reminders" is one rule that holds everywhere.
        broadest = min(scopes, key=len)
        is_one_rule = len({scope for scope in scopes if scope != broadest}) <= 1 and all(
            scope[: len(broadest)] == broadest for scope in scopes
        )
        shared = _shared_length(scopes)
        for index, scope in zip(indexes, scopes, strict=True):
            keys[index] = digest(*words, () if is_one_rule else scope[shared:])[:16]
    return keys


def _scope(clause: Clause) -> tuple[str, ...]:
    above = sorted((*clause.lead_ins[1:], *clause.outer_items), key=lambda outer: outer.span)
    general = _GENERAL | _CONCERNS if _PROHIBITS.search(clause.text) else _GENERAL
    return _specific(clause.titles + [outer.text[:200] for outer in above], general)


def _shared_length(scopes: Sequence[tuple[str, ...]]) -> int:
    """How many leading titles all the scopes share. Such titles, like the prompt's own, do not tell scopes apart."""
    levels = zip(*scopes, strict=False)
    return next((depth for depth, titles in enumerate(levels) if len(set(titles)) > 1), min(map(len, scopes)))
