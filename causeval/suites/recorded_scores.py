"""Find the score that a test recorded, among pytest's properties or in vitest's `task.meta`."""

import math
from collections.abc import Mapping
from contextlib import suppress
from statistics import fmean
from typing import Any


def recorded_score(properties: Mapping[str, Any]) -> float | None:
    """The number named `score`, or else the mean of those whose names end so, such as `relevance_score`."""
    scores = {}
    for name, value in properties.items():
        with suppress(TypeError, ValueError):
            if name.lower().endswith("score") and math.isfinite(float(value)):
                scores[name.lower()] = float(value)
    return scores.get("score", fmean(scores.values())) if scores else None
