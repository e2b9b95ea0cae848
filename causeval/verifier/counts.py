"""Counts of passed, failed and lost runs, with their pass rate and its confidence interval."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from causeval.model.evals import Outcome

# 95% of a normal distribution lies within this many standard deviations of its mean.
_Z_95 = 1.959964
# Rates are ratios of small counts; this keeps 0.8 - 0.3 from missing 0.5.
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Counts:
    passes: int = 0
    fails: int = 0
    lost: int = 0

    @classmethod
    def of(cls, outcomes: Iterable[Outcome]) -> Self:
        statuses = [outcome.status for outcome in outcomes]
        return cls(statuses.count("pass"), statuses.count("fail"), statuses.count("no-evidence"))

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.passes + other.passes, self.fails + other.fails, self.lost + other.lost)

    @property
    def runs(self) -> int:
        return self.passes + self.fails

    @property
    def rate(self) -> float:
        return self.passes / self.runs

    def lost_as(self, passed: bool) -> "Counts":
        """The counts if every lost run had passed, or if every one had failed."""
        return Counts(self.passes + self.lost * passed, self.fails + self.lost * (not passed))

    def interval(self) -> tuple[float, float]:
        """The 95% Wilson interval of the pass rate."""
        if not self.runs:
            return 0.0, 1.0
        spread = _Z_95**2 / self.runs
        centre = (self.rate + spread / 2) / (1 + spread)
        half = math.sqrt(spread * self.rate * (1 - self.rate) + spread**2 / 4) / (1 + spread)
        return round(max(centre - half, 0), 4), round(min(centre + half, 1), 4)


def reaches(value: float, threshold: float) -> bool:
    return value >= threshold - _TOLERANCE
