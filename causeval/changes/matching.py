"""Match the rules of one revision to those of the next. A doubtful pair counts as one removed and one added rule."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache

from causeval.changes.words import plain_words
from causeval.extractor.terms import terms
from causeval.model.rules import Rule, normalise

RulePair = tuple[Rule, Rule]
"""A rule before and after a change."""
_Place = tuple[str | None, str | None]
"""The new ids of the nearest unchanged rules above and below."""

# Similarity runs from 0 to 1. A pair needs at least this much, and this lead over any competing pair.
_MIN_LIKENESS, _CLEAR_LEAD = 0.6, 0.02
# Enough to break a tie between equally alike rules.
_SAME_PLACE_BONUS = 0.05
_CONDITION_WEIGHT = 0.25
# A rule counts as split off another if this share of its words was in that rule, and both parts have this many words.
_MIN_SHARED = 0.9
_MIN_PART_WORDS = 4
# Without these two limits, matching a wholly rewritten prompt would take quadratic time.
_MAX_CANDIDATES = 12
_COMMON_WORD_USES = 200


@dataclass(frozen=True)
class Matching:
    unchanged: list[RulePair]
    changed: list[RulePair]
    added: list[Rule]
    removed: list[Rule]

    @property
    def pairs(self) -> list[RulePair]:
        return self.unchanged + self.changed


def match_rules(before: Sequence[Rule], after: Sequence[Rule]) -> Matching:
    by_key = {rule.stable_key: rule for rule in before}
    earlier = {rule.id: by_key[rule.stable_key] for rule in after if rule.stable_key in by_key}
    old_places = _places(before, {old.id: new_id for new_id, old in earlier.items()})
    new_places = _places(after, {new_id: new_id for new_id in earlier})

    def left_over() -> tuple[list[Rule], list[Rule]]:
        taken = {old.id for old in earlier.values()}
        return [rule for rule in before if rule.id not in taken], [rule for rule in after if rule.id not in earlier]

    def is_same_place(old: Rule, new: Rule) -> bool:
        return any(one == other for one, other in zip(old_places[old.id], new_places[new.id], strict=True))

    def nearness(old: Rule, new: Rule) -> int:
        return 2 * (old.source.file == new.source.file) + is_same_place(old, new)

    # A key also changes when a heading or a second prompt starts or stops telling two equal sentences apart.
    same_words = defaultdict(list)
    for old in left_over()[0]:
        same_words[normalise(old.statement)].append(old)
    for least_nearness in (3, 2, 1, 0):
        for new in left_over()[1]:
            twins = same_words[normalise(new.statement)]
            if twin := next((old for old in twins if nearness(old, new) >= least_nearness), None):
                twins.remove(twin)
                earlier[new.id] = twin
    unchanged = set(earlier)

    scored = [
        (_likeness(old, new) + _SAME_PLACE_BONUS * is_same_place(old, new), old, new)
        for old, new in _candidates(*left_over())
    ]
    earlier |= {new.id: old for old, new in _best_pairs(scored)}
    removed, added = left_over()
    pairs = [(earlier[new.id], new) for new in after if new.id in earlier]
    return Matching(
        unchanged=[pair for pair in pairs if pair[1].id in unchanged],
        changed=[pair for pair in pairs if pair[1].id not in unchanged],
        added=added,
        removed=removed,
    )


def split_origins(matching: Matching) -> Iterator[RulePair]:
    """Each added rule whose words nearly all came, in order, from a longer rule that is now changed or gone."""
    found = set()
    for old, new in _candidates([*matching.removed, *(old for old, _ in matching.changed)], matching.added):
        whole, part = _features(old.statement)[0], _features(new.quote)[0]
        if new.id in found or not _MIN_PART_WORDS <= len(part) <= len(whole) - _MIN_PART_WORDS:
            continue
        shared = sum(run.size for run in SequenceMatcher(None, whole, part).get_matching_blocks())
        if shared >= _MIN_SHARED * len(part):
            found.add(new.id)
            yield old, new


def _places(rules: Sequence[Rule], anchors: dict[str, str]) -> dict[str, _Place]:
    def nearest(ordered: Sequence[Rule]) -> dict[str, str | None]:
        found, last = {}, None
        for rule in ordered:
            found[rule.id] = last = anchors.get(rule.id, last)
        return found

    above, below = nearest(rules), nearest(rules[::-1])
    return {rule.id: (above[rule.id], below[rule.id]) for rule in rules}


def _candidates(before: Sequence[Rule], after: Sequence[Rule]) -> Iterator[RulePair]:
    users = defaultdict(list)
    for index, old in enumerate(before):
        for word in _vocabulary(old):
            users[word].append(index)
    for new in after:
        shared: Counter[int] = Counter()
        for word in _vocabulary(new):
            if len(users[word]) <= _COMMON_WORD_USES:
                shared.update(dict.fromkeys(users[word], _COMMON_WORD_USES // max(len(users[word]), 1)))
        yield from ((before[index], new) for index, _ in shared.most_common(_MAX_CANDIDATES))


def _vocabulary(rule: Rule) -> list[str]:
    words, topics = _features(rule.statement)
    return sorted({*words, *(f"about {topic}" for topic in topics)})


def _best_pairs(scored: Sequence[tuple[float, Rule, Rule]]) -> Iterator[RulePair]:
    """The pairing with the highest total similarity. A pair is dropped if an unpaired rule fits about as well."""
    if not any(score >= _MIN_LIKENESS for score, _, _ in scored):
        return
    # networkx takes a while to load, and most comparisons find no reworded rule.
    import networkx

    graph: networkx.Graph[tuple[str, str]] = networkx.Graph()
    for score, old, new in scored:
        graph.add_edge(("old", old.id), ("new", new.id), weight=score, pair=(old, new))
    alike = networkx.Graph([edge for edge in graph.edges(data=True) if edge[2]["weight"] >= _MIN_LIKENESS])
    # Squared, so that one close pair counts for more than two loose ones.
    for _, _, edge in alike.edges(data=True):
        edge["gain"] = round(1000 * (edge["weight"] - _MIN_LIKENESS)) ** 2 + 1
    chosen = networkx.max_weight_matching(alike, weight="gain")
    paired = {end for ends in chosen for end in ends}
    for ends in chosen:
        rivals = [edge["weight"] for end in ends for rival, edge in graph[end].items() if rival not in paired]
        if graph.edges[ends]["weight"] - max(rivals, default=0) >= _CLEAR_LEAD:
            yield graph.edges[ends]["pair"]


def _likeness(old: Rule, new: Rule) -> float:
    """The similarity of two rules. A shared lead-in does not count, or the items of one list would all look alike."""
    quotes = _text_likeness(old.quote, new.quote)
    if normalise(old.condition or "") == normalise(new.condition or ""):
        return quotes
    conditions = _text_likeness(old.condition or "", new.condition or "")
    apart = (1 - _CONDITION_WEIGHT) * quotes + _CONDITION_WEIGHT * conditions
    # A sentence may have become a lead-in and an item, or the reverse.
    return apart if old.condition and new.condition else max(apart, _text_likeness(old.statement, new.statement))


def _text_likeness(before: str, after: str) -> float:
    """Half of the similarity comes from the sequence of words, and half from the topics that they share."""
    (old_words, old_topics), (new_words, new_topics) = _features(before), _features(after)
    wording = SequenceMatcher(None, old_words, new_words).ratio()
    topics = len(old_topics) + len(new_topics)
    return (wording + 2 * len(old_topics & new_topics) / topics) / 2 if topics else wording


@lru_cache(maxsize=4096)
def _features(text: str) -> tuple[list[str], set[str]]:
    # A rule whose number changed is still the same rule, so all numbers count as one topic.
    return plain_words(text), terms(re.sub(r"\d+(?:[.,]\d+)*", "0", text))
