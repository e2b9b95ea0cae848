"""Estimate which rules a test needs, and how reliable the test is. This only steers the search, and proves nothing.

A pool is the set of rules that one run removes. A run fails if its pool holds a needed rule, or else because the test
is unreliable. A pass lowers the odds of each rule of its pool separately, and rules that were in the same failed pools
are treated as one group, so the work grows only linearly with the number of rules.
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
"""A steady test nearly always passes. A touchy test sometimes fails after an unrelated edit, and a brittle test mostly
does. An unstable test often fails even on the original prompt.
"""


class Behaviour(NamedTuple):
    """A kind of test, with its pass rates on the original prompt and after edits that remove no rule that it needs."""

    kind: EvalKind
    weight: float
    on_original: float
    on_edits: float
    tolerates: float = 1
    """The test mostly fails when more than this share of the rules is removed."""
    degrades: bool = False
    """Whether the test passes less often the more rules are removed."""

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
# Only steady and touchy tests can detect a removal. Their rows come first in BEHAVIOURS, and this is how many they are.
_DETECTORS = sum(behaviour.kind in ("steady", "touchy") for behaviour in BEHAVIOURS)
# The probability that a test passes without a rule that it needs. It is higher once that has happened before.
LUCKY_PASS = 0.06
_LUCKY_AGAIN = 0.2
# The more rules a run removes, the likelier it is that one removal hides the effect of another.
_HIDDEN_LOSS = 0.08
# The work can double with each failed run, so only this many are counted, those with the smallest pools first.
_MOST_FAILURES = 13


class PooledRun(NamedTuple):
    variant: Variant
    outcome: Outcome

    @property
    def passed(self) -> bool:
        """A run with no evidence does not count as a pass, since removing a rule can cause the error."""
        return self.outcome.status == "pass"


@dataclass(eq=False)
class Belief:
    """What the runs so far suggest about one test: which rules it needs, and how reliable it is."""

    eval_id: str
    odds: dict[str, float]
    """By rule id, the odds that the test needs the rule, counting its passes but not yet its failures."""
    rules: int
    """How many rules the test sends."""
    cleared: set[str] = field(default_factory=set)
    """The rules without which the test has passed."""
    runs: list[PooledRun] = field(default_factory=list)
    suspects: set[str] = field(default_factory=set)
    """The rules whose removal alone made the test fail. They explain earlier failed pools, and join no new pool."""
    settled: set[str] = field(default_factory=set)
    """The rules that the search skips for this test: they have had or await a trial, or the user rejects the link."""
    detects: set[str] = field(default_factory=set)
    refuted: set[str] = field(default_factory=set)
    """The rules for which a trial of this test ended without a detection."""
    shows_something: bool = False
    """The test detects no single rule, but notices a lost section, or a lost rule jointly with other tests."""
    usual_score: float = -math.inf
    """For a test whose result is a score, any score below this value counts as a failure."""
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
        """Recompute `needs` and `behaviours`. `weights` says how common each behaviour is in this suite."""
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
        # Each rule gets a pattern: a bit mask of the failed runs that removed the rule, which it could therefore
        # explain.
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
        """For each pattern and behaviour, the behaviour's weight times the probability of the failed runs.

        A pattern marks the failed runs that are assumed to have removed a needed rule.
        """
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
        """The expected information from removing `size` rules, if one of them is needed with probability `need`."""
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
    """For each pattern, the prior probability that exactly those failed runs removed a needed rule."""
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
