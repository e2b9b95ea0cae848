"""What the counts of a trial say about a test's true pass rates.

The trial uses this to size its bets, to judge how large a drop is and to stop early. A wrong estimate costs runs, but
the bet stays fair.
"""

from functools import lru_cache
from typing import Literal, NamedTuple, get_args

from causeval.verifier.counts import Counts, reaches

Hypothesis = Literal["detects", "blind", "unclear", "touchy", "unstable"]
"""The test detects the change, misses it (`blind`), drops by an amount between the two thresholds (`unclear`), also
fails on unrelated edits (`touchy`), or fails too often before the change (`unstable`).
"""

# Each kind of test, as its pass rate on the prompt as it is, its pass rate after unrelated edits, and a weight.
_STEADY = ((1, 1, 0.6), (0.94, 0.94, 0.35), (0.87, 0.87, 0.05))
_TOUCHY = ((1, 0.7, 0.65), (0.94, 0.65, 0.35))
_BRITTLE = ((1, 0.45, 0.8), (1, 0, 0.2))
_FLAKY = ((0.7, 0.7, 0.25), (0.5, 0.5, 0.35), (0.25, 0.25, 0.15), (0, 0, 0.25))
# The share of a test's passes that remains after a change that has an effect, and a weight.
_REMAINING = ((0, 0.6), (0.18, 0.24), (0.4, 0.04), (0.7, 0.12))
# No outcome gets a probability of zero, so that one surprising run cannot rule a hypothesis out.
_LEAST_PROBABILITY = 0.007


class Assumptions(NamedTuple):
    """The thresholds of a verdict, and the prior probabilities that the test is flaky, touchy or brittle."""

    stable_rate: float | None
    """The lowest acceptable pass rate before the change. None accepts any rate, and makes the drops relative to it."""
    detection_drop: float
    miss_drop: float
    flaky: float = 0.12
    touchy: float = 0.03
    brittle: float = 0.02
    effect: float = 0.5
    """The probability that the change has any effect."""


class Tally(NamedTuple):
    baseline: Counts
    mutant: Counts
    control: Counts
    trial: Counts


class Posterior(NamedTuple):
    probability: dict[Hypothesis, float]
    control_rate: float
    """`control_rate` and `trial_rate` are the expected pass rates on the two arms, if the test detects the change."""
    trial_rate: float


@lru_cache(maxsize=20_000)
def posterior(tally: Tally, assumed: Assumptions) -> Posterior:
    weights: dict[Hypothesis, float] = dict.fromkeys(get_args(Hypothesis), 0)
    control_rate = trial_rate = 0.0
    changes = [(1, 1 - assumed.effect), *((remaining, share * assumed.effect) for remaining, share in _REMAINING)]
    steady = 1 - assumed.flaky - assumed.touchy - assumed.brittle
    kinds = (_STEADY, steady), (_TOUCHY, assumed.touchy), (_BRITTLE, assumed.brittle), (_FLAKY, assumed.flaky)
    for original, edited, prior in ((*row[:2], row[2] * share) for rows, share in kinds for row in rows):
        kind_weight = prior * _likelihood(tally.baseline, original) * _likelihood(tally.control, edited)
        # A touchy test is one that unrelated edits can make fail. Such a failure repeats on the same text, so only the
        # first failure on the mutant counts as evidence.
        exact = tally.mutant if original == edited or tally.mutant.passes else Counts(0, min(tally.mutant.fails, 1))
        for remaining, share in changes:
            weight = share * kind_weight * _likelihood(exact + tally.trial, edited * remaining)
            hypothesis = _hypothesis(original, edited, remaining, assumed)
            weights[hypothesis] += weight
            if hypothesis == "detects":
                control_rate += weight * _clamped(edited)
                trial_rate += weight * _clamped(edited * remaining)
    total, detects = sum(weights.values()), weights["detects"] or 1
    shares = {hypothesis: weight / total for hypothesis, weight in weights.items()}
    return Posterior(shares, _clamped(control_rate / detects), _clamped(trial_rate / detects))


def _hypothesis(original: float, edited: float, remaining: float, assumed: Assumptions) -> Hypothesis:
    if not (original and reaches(original, assumed.stable_rate or 0)):
        return "unstable"
    drop = (1 - remaining) * (original if assumed.stable_rate else 1)
    # A test that most edits fail would fail without the rule whether it needs it or not.
    if reaches(drop, assumed.detection_drop) and edited > original / 2:
        return "detects"
    if edited < original:
        return "touchy"
    return "blind" if reaches(assumed.miss_drop, drop) else "unclear"


def _clamped(rate: float) -> float:
    return min(max(rate, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)


def _likelihood(counts: Counts, rate: float) -> float:
    return _clamped(rate) ** counts.passes * (1 - _clamped(rate)) ** counts.fails
