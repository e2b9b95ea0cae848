"""Decide with few runs whether a difference is worth a trial. Most are noise, and a trial takes dozens of runs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from random import Random

from causeval.model.evals import Outcome
from causeval.verifier.counts import Counts
from causeval.verifier.effects.answers import SeenAnswer
from causeval.verifier.lab import Lab
from causeval.verifier.runs import Inquiry, Run
from causeval.verifier.versions.criteria import Criterion
from causeval.verifier.versions.labs import version_arms

USUAL_RUNS = 5
"""A test that fails half the time passes this many runs in a row 3 times in 100."""
RUNS_IF_ANSWERS_REPEAT = 2
MOST_RUNS = 40
MOST_LOST_RUNS = 1

# The pairs of pass rates, before and after, that make a fall of 50 points or more.
_FALLS = [(high / 20, low / 20) for high in range(10, 21) for low in range(high - 9)]
_ODDS_FOR_A_TRIAL = 30
_MISSED_AT_MOST = 0.05
# On prompts with unrelated edits, passes must lead by the first of these to clear a test, or failures by the second.
_LEAD_OF_PASSES, _LEAD_OF_FAILURES = 3, 4


def runs_needed(lab: Lab, eval_ids: Sequence[str]) -> Inquiry[int]:
    """Further runs show nothing new if a second run of the whole suite gave every answer again, word for word."""
    outcomes = yield [Run(lab.baseline, eval_id, repetition) for repetition in (1, 2) for eval_id in eval_ids]
    answers = [answer and answer.text for answer in map(SeenAnswer.of, outcomes)]
    seen = [(outcome.status, outcome.score, answer) for outcome, answer in zip(outcomes, answers, strict=True)]
    return RUNS_IF_ANSWERS_REPEAT if any(answers) and seen[: len(eval_ids)] == seen[len(eval_ids) :] else USUAL_RUNS


def could_miss(runs: int) -> float:
    """The least fall from a steady pass that this many runs show 19 times in 20. None under 50 points is sought."""
    return max(math.ceil(100 * (1 - _MISSED_AT_MOST ** (1 / runs))) / 100, 0.5)


class Sample:
    """The runs of one test on one version as it is written."""

    def __init__(self, lab: Lab, criterion: Criterion) -> None:
        self.lab, self.criterion = lab, criterion
        self.outcomes: list[Outcome] = []

    @property
    def has_errors(self) -> bool:
        return Counts.of(self.outcomes).lost > MOST_LOST_RUNS

    @property
    def lowest_score(self) -> float:
        return min((outcome.score for outcome in self.outcomes if outcome.score is not None), default=-math.inf)

    def judged(self, least_score: float) -> list[Outcome]:
        """If the test gives scores, a run with a lower one counts as a failure."""
        if not self.criterion.by_score:
            return self.outcomes
        return [self.criterion.judge(outcome, least_score) for outcome in self.outcomes]

    def add(self, runs: int = 1) -> Inquiry[None]:
        """A lost run is made up for."""
        wanted = Counts.of(self.outcomes).runs + runs
        while (missing := wanted - Counts.of(self.outcomes).runs) and not self.has_errors:
            first = len(self.outcomes) + 1
            outcomes = yield [Run(self.lab.baseline, self.criterion.eval_id, first + turn) for turn in range(missing)]
            self.outcomes += map(self.criterion.judge, outcomes)


def may_have_fallen(good: Sample, bad: Sample, runs: int) -> Inquiry[bool]:
    """Adds runs until a fall is likely, or as unlikely as in a test that passed all of `runs` runs."""
    while not (good.has_errors or bad.has_errors):
        high, low = (Counts.of(sample.judged(good.lowest_score)) for sample in (good, bad))
        if good.criterion.by_score and high.passes:
            # The run that has the lowest score passes by definition, so it is no evidence.
            high = replace(high, passes=high.passes - 1)
        odds, is_high_in_doubt = _odds_of_a_fall(high, low)
        if not 0.5**runs < odds < _ODDS_FOR_A_TRIAL or high.runs + low.runs > MOST_RUNS + runs:
            return odds > 1
        yield from (good if is_high_in_doubt else bad).add()
    return False


def fails_on_other_wordings(good: Sample, bad: Sample) -> Inquiry[bool]:
    """A test that fails every time may be failing by an accident of one wording. Then unrelated edits make it pass."""
    criterion, lead = bad.criterion, 0
    arms, draws = version_arms(good.lab, bad.lab, criterion), Random(0)
    for number in range(1, MOST_RUNS + 1):
        [outcome] = yield [Run(arms.draw(draws, number)[1], criterion.eval_id, number)]
        lead += 1 if criterion.judge(outcome, good.lowest_score).status == "pass" else -1
        if not -_LEAD_OF_FAILURES < lead < _LEAD_OF_PASSES:
            break
    return lead <= 0


@lru_cache(maxsize=4096)
def _odds_of_a_fall(high: Counts, low: Counts) -> tuple[float, bool]:
    """How much better the likeliest fall explains the counts than no change does.

    It also says whether the two explanations differ more about the first side, so that its next run tells more.
    """

    def likelihood(rates: tuple[float, float]) -> float:
        sides = zip(rates, (high, low), strict=True)
        return math.prod(rate**counts.passes * (1 - rate) ** counts.fails for rate, counts in sides)

    fall, common = max(_FALLS, key=likelihood), (high + low).rate
    return likelihood(fall) / likelihood((common, common)), fall[0] - common >= common - fall[1]
