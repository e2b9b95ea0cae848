"""Combine declared links with guessed ones."""

from collections.abc import Iterator, Sequence
from itertools import islice

from causeval.mapper import lexical
from causeval.mapper.by_model import judge_pairs
from causeval.model.base import Notice
from causeval.model.config import Config
from causeval.model.evals import Eval, by_skill
from causeval.model.rules import Link, Rule, RuleFinder
from causeval.providers.analyst import Analyst

Pair = tuple[str, str]
"""A rule id and an eval id."""

# Weaker guesses would only fill the report.
_WORTH_LISTING = 0.35


def link(
    rules: Sequence[Rule], evals: Sequence[Eval], config: Config, analyst: Analyst | None
) -> tuple[list[Link], list[Notice]]:
    finder = RuleFinder(rules)
    notices: list[Notice] = []
    declared, undeclared = _declared_by_evals(evals, finder, notices)
    eval_order = {case.id: index for index, case in enumerate(evals)}
    declared |= set(_overridden("mappings", config.overrides.mappings, finder, eval_order, notices))
    rejected = set(_overridden("rejectedMappings", config.overrides.rejected_mappings, finder, eval_order, notices))

    links = [Link(rule_id=rule, eval_id=case, confidence=1, source="declared") for rule, case in declared - rejected]
    for own_rules, own_evals in by_skill(rules, undeclared):
        links += _guess(own_rules, own_evals, declared | rejected, config, analyst)
    rule_order = {rule.id: index for index, rule in enumerate(rules)}
    links.sort(key=lambda link: (rule_order[link.rule_id], -link.confidence, eval_order[link.eval_id]))
    return links, notices


def rejected_pairs(rules: Sequence[Rule], config: Config) -> set[Pair]:
    finder = RuleFinder(rules)
    return {
        (rule.id, eval_id)
        for reference, eval_ids in config.overrides.rejected_mappings.items()
        for rule in finder.find_all(reference)
        for eval_id in eval_ids
    }


def _declared_by_evals(
    evals: Sequence[Eval], finder: RuleFinder, notices: list[Notice]
) -> tuple[set[Pair], list[Eval]]:
    """The links that evals declare, and the evals whose links are still to be guessed."""
    declared, undeclared = set(), []
    for case in evals:
        found = {quote: finder.find_all(quote) for quote in case.covers}
        declared |= {(rule.id, case.id) for rules in found.values() for rule in rules}
        unmatched = [quote for quote, rules in found.items() if not rules]
        for quote in unmatched:
            message = f'In eval "{case.id}", covers: {finder.why_unmatched(quote)}'
            notices.append(Notice(code="covers-unmatched", message=message))
        if unmatched or not case.covers:
            undeclared.append(case)
    return declared, undeclared


def _overridden(
    section: str, pairs: dict[str, list[str]], finder: RuleFinder, known: dict[str, int], notices: list[Notice]
) -> Iterator[Pair]:
    for reference, eval_ids in pairs.items():
        rules = finder.find_all(reference)
        problems = [f'no eval has the id "{eval_id}".' for eval_id in eval_ids if eval_id not in known]
        for problem in problems if rules else [finder.why_unmatched(reference)]:
            notices.append(Notice(code="override-unmatched", message=f"overrides.{section}: {problem}"))
        for rule in rules:
            yield from ((rule.id, eval_id) for eval_id in eval_ids if eval_id in known)


def _guess(
    rules: Sequence[Rule], evals: Sequence[Eval], settled: set[Pair], config: Config, analyst: Analyst | None
) -> list[Link]:
    keep = config.mapping.candidates_per_rule
    ranked = lexical.rank(rules, evals, keep)
    floor = min(_WORTH_LISTING, config.thresholds.mapping_confidence)
    links: dict[Pair, Link | None] = {
        (rule_id, eval_id): Link(rule_id=rule_id, eval_id=eval_id, confidence=confidence, source="lexical")
        for rule_id, candidates in ranked.items()
        for eval_id, confidence in candidates
        if confidence >= floor
    }
    if analyst:
        by_id = {case.id: case for case in evals}
        pairs = []
        for rule in (rule for rule in rules if not rule.ignored):
            # If too few evals share a word with the rule, others are added, since the model may still see a link.
            candidates = dict.fromkeys([*(eval_id for eval_id, _ in ranked[rule.id]), *islice(by_id, keep)])
            pairs += [
                (rule, by_id[eval_id]) for eval_id in islice(candidates, keep) if (rule.id, eval_id) not in settled
            ]
        links |= judge_pairs(pairs, analyst, config.mapping.max_pairs_per_request)
    return [link for pair, link in links.items() if link and pair not in settled]
