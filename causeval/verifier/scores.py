"""Read a score as a pass or a failure, by whether it is below the usual one."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median_high

from causeval.model.evals import Outcome


def judged_by_score(outcome: Outcome, cutoff: float) -> Outcome:
    if outcome.status != "pass" or outcome.score is None or outcome.score >= cutoff:
        return outcome
    return replace(outcome, status="fail", detail=f"It scored {outcome.score:g}, below the usual {cutoff:g}")


def usual_score(outcomes: Sequence[Outcome]) -> float:
    return median_high(_scores(outcomes) or [-math.inf])


def best_cutoff(before: Sequence[Outcome], after: Sequence[Outcome]) -> float:
    """The cutoff score that best separates the two arms, however small the drop between them."""
    high, low = _scores(before), _scores(after)
    if not (high and low):
        return usual_score(before)
    return max(sorted(set(high)), key=lambda cutoff: _share_below(low, cutoff) - _share_below(high, cutoff))


def _share_below(scores: Sequence[float], cutoff: float) -> float:
    return sum(score < cutoff for score in scores) / len(scores)


def _scores(outcomes: Sequence[Outcome]) -> list[float]:
    return [outcome.score for outcome in outcomes if outcome.score is not None]
