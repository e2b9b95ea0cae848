"""Estimate which rules a test needs, and how reliable it is. This only steers the search, and proves nothing.

A run fails if it lacks a needed rule, or else by the test's own behaviour. A pass counts against each rule of its pool
separately, and rules that were in the same failed pools are alike, so the work grows only linearly with the rules.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from operator import mul
from typing import Literal, NamedTuple

from causeval.model.evals import Outcome
from causeval.verifier.runs import Variant

EvalKind = Literal["steady", "touchy", "brittle", "unstable"]


class Behaviour(NamedTuple):
    """How a test does when it lacks no rule that it needs."""

    kind: EvalKind
    weight: float
    on_original: float
    on_edits: float
    tolerates: float = 1
    """It mostly fails when more than this share of the rules is gone."""
    degrades: bool = False

    def pass_rate(self, removed: int, rules: int) -> float:
        if not removed:
            return self.on_original
        # The first removed rule is not counted: it may be a large share of a short prompt, but a failure without it
        # alone is caused by that rule and not by the amount removed.
        share = (removed - 1) / rules
        return max(
            self.on_edits * (share <= self.tolerates) * (1 - 2 * share * self.degrades), min(self.on_edits, 0.08)
        )


BEHAVIOURS = (
    Behaviour("steady", 0.52, 0.995, 0.995),
    Behaviour("steady", 0.3, 0.94, 0.94),
    Behaviour("steady", 0.02, 0.97, 0.97, degrades=True),
    Behaviour("steady", 0.01, 0.97, 0.97, tolerates=0.25),
    Behaviour("steady", 0.005, 0.97, 0.97, tolerates=0.1),
    Behaviour("touchy", 0.025, 0.97, 0.68),
    Behaviour("brittle", 0.02, 0.99, 0.45),
    Behaviour("unstable", 0.06, 0.55, 0.55),
    Behaviour("unstable", 0.04, 0.03, 0.03),
)
# Only these can detect anything, and they come first.
_DETECTORS = sum(behaviour.kind in ("steady", "touchy") for behaviour in BEHAVIOURS)
# The probability that a test passes without a rule that it needs. It is higher once that has happened before.
LUCKY_PASS = 0.06
_LUCKY_AGAIN = 0.2
# The more rules a run lacks, the likelier one of them hides the loss of another.
_HIDDEN_LOSS = 0.08
# The work can double with each failure, so only this many are weighed: those of the smallest pools.
_MOST_FAILURES = 13


class PooledRun(NamedTuple):
    variant: Variant
    outcome: Outcome

    @property
    def passed(self) -> bool:
        """A lost run is no pass: a missing rule may cut answers off."""
        return self.outcome.status == "pass"


@dataclass(eq=False)
class Belief:
    eval_id: str
    odds: dict[str, float]
    """For each rule that it may need, the odds of that before its failures are counted."""
    rules: int
    """How many rules the test sends."""
    cleared: set[str] = field(default_factory=set)
    """The rules without which it has passed."""
    runs: list[PooledRun] = field(default_factory=list)
    suspects: set[str] = field(default_factory=set)
    """The rules whose removal alone made it fail. They explain earlier failed pools, and are left out of new ones."""
    settled: set[str] = field(default_factory=set)
    """The rules that its search no longer asks about: they have had or await a trial, or the user rejects the link."""
    detects: set[str] = field(default_factory=set)
    refuted: set[str] = field(default_factory=set)
    """The rules that a trial did not show it to detect."""
    shows_something: bool = False
    """It detects no single rule, but notices the loss of a section, or of a rule when other tests are counted too."""
    usual_score: float = -math.inf
    """For a test whose result is a score, a lower one counts as a failure."""
    needs: dict[str, float] = field(default_factory=dict)
    """By rule id, the probability that the test needs the rule. `update` sets this and `behaviours`."""
    behaviours: Sequence[float] = ()
    _evidence_of_passes: float = 1
    _rates: dict[int, tuple[float, float]] = field(default_factory=dict)

    @property
    def baseline(self) -> list[Outcome]:
        return [run.outcome for run in self.runs if not run.variant.removed]

    def probability(self, *kinds: EvalKind) -> float:
        return sum(
            share for share, behaviour in zip(self.behaviours, BEHAVIOURS, strict=False) if behaviour.kind in kinds
        )

    def observe(self, run: PooledRun) -> None:
        self.runs.append(run)
        if not run.passed:
            return
        pool = run.variant.removed
        false_pass = self._false_pass_rate(len(pool))
        for rule_id in sorted(pool & self.odds.keys()):
            before = self.odds[rule_id]
            self.odds[rule_id] *= max(false_pass, _LUCKY_AGAIN) if rule_id in self.cleared else false_pass
            self._evidence_of_passes *= (1 + self.odds[rule_id]) / (1 + before)
        self.cleared |= pool

    def _false_pass_rate(self, removed: int) -> float:
        return LUCKY_PASS + _HIDDEN_LOSS * (removed - 1) / self.rules

    def update(self, weights: Sequence[float]) -> None:
        """`weights` says how common each behaviour is in this suite."""
        runs = [run for run in self.runs if run.passed or run.variant.removed.isdisjoint(self.suspects)]
        weights = [
            weight * (self._evidence_of_passes if place < _DETECTORS else not self.detects)
            for place, weight in enumerate(weights)
        ]
        for run in (run for run in runs if run.passed or not run.variant.removed):
            rates = _pass_rates(len(run.variant.removed), self.rules)
            weights = list(map(mul, weights, rates if run.passed else [1 - rate for rate in rates]))
        failed = (run.variant.removed for run in runs if run.variant.removed and not run.passed)
        pools = sorted(failed, key=len)[:_MOST_FAILURES]
        # Each rule gets a bit mask with a bit for each failed pool that lacked it, which it could therefore explain.
        patterns = dict.fromkeys(self.odds, 0)
        for place, pool in enumerate(pools):
            for rule_id in pool & patterns.keys():
                patterns[rule_id] |= 1 << place
        priors = _explained_together(patterns, self.odds)
        likelihoods = self._likelihoods(priors, [len(pool) for pool in pools], weights)
        shares = [
            sum(prior * likelihoods[pattern][place] for pattern, prior in priors.items())
            if place < _DETECTORS
            else likelihoods[0][place]
            for place in range(len(BEHAVIOURS))
        ]
        total = sum(shares) or 1
        detecting = {pattern: sum(row[:_DETECTORS]) / total for pattern, row in likelihoods.items()}
        gains = {
            own: sum(prior * detecting[pattern | own] for pattern, prior in priors.items())
            for own in set(patterns.values())
        }
        self.needs = {rule_id: odds / (1 + odds) * gains[patterns[rule_id]] for rule_id, odds in self.odds.items()}
        self.behaviours, self._rates = [share / total for share in shares], {}

    def _likelihoods(
        self, patterns: Collection[int], sizes: Sequence[int], weights: list[float]
    ) -> dict[int, list[float]]:
        """For each behaviour, its weight times the probability of the failures, if needed rules explain a pattern."""
        rows = {0: weights}
        for place, size in enumerate(sizes):
            rates, false_pass = _pass_rates(size, self.rules), self._false_pass_rate(size)
            fails = [1 - rate for rate in rates], [1 - rate * false_pass for rate in rates]
            # Patterns that agree up to this failure share the work so far.
            earlier, bit = (1 << place) - 1, 1 << place
            rows = {
                start: list(map(mul, rows[start & earlier], fails[start >> place]))
                for start in {pattern & (earlier | bit) for pattern in patterns}
            }
        return rows

    def bits(self, need: float, size: int) -> float:
        """The expected information of a run whose pool has this size and holds a needed rule with this probability."""
        if size not in self._rates:
            rates = list(map(mul, self.behaviours, _pass_rates(size, self.rules)))
            detecting = sum(rates[:_DETECTORS]) / (sum(self.behaviours[:_DETECTORS]) or 1)
            self._rates[size] = sum(rates), detecting * self._false_pass_rate(size)
        (if_spared, if_hit), need = self._rates[size], min(need, 1)
        overall = _entropy(need * if_hit + (1 - need) * if_spared)
        return overall - need * _entropy(if_hit) - (1 - need) * _entropy(if_spared)


@cache
def _pass_rates(removed: int, rules: int) -> list[float]:
    return [behaviour.pass_rate(removed, rules) for behaviour in BEHAVIOURS]


def _entropy(share: float) -> float:
    return -share * math.log2(share) - (1 - share) * math.log2(1 - share) if 0 < share < 1 else 0


def _explained_together(patterns: Mapping[str, int], odds: Mapping[str, float]) -> dict[int, float]:
    """For each pattern, the prior probability that the needed rules explain just those failures."""
    none_needed: defaultdict[int, float] = defaultdict(lambda: 1)
    for rule_id, pattern in patterns.items():
        none_needed[pattern] /= 1 + odds[rule_id]
    priors = {0: 1.0}
    for own, probability in none_needed.items():
        joined: defaultdict[int, float] = defaultdict(float)
        for pattern, prior in priors.items():
            joined[pattern] += prior * probability
            joined[pattern | own] += prior * (1 - probability)
        priors = joined
    return priors
