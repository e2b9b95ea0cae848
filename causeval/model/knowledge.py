"""What one verification passes to the next. Rules and evals have the ids of the present run.

The lock stores this knowledge, and leaves out whatever is out of date. Only the detections still have to be checked
again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Steadiness = Literal["steady", "unsteady", "failing"]
"""How an eval does on the original prompt. An eval that has always passed is steady."""


@dataclass(frozen=True)
class EvalKnowledge:
    cleared: frozenset[str] = frozenset()
    """The rules that the eval was seen to pass without. It need not be run without them again."""
    steadiness: Steadiness = "steady"


@dataclass(frozen=True)
class Knowledge:
    detectors: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each covered rule, the evals that detected its removal. They are rechecked before they count again."""
    evals: Mapping[str, EvalKnowledge] = field(default_factory=dict)
    """An eval that is new or was edited has no entry."""
    held: frozenset[str] = frozenset()
    """Rules that pooled runs must keep although no eval detects them, as when most tests fail without the rule."""
    most_removed: int | None = None
    """The most rules that one run can lack before most tests fail, if the search found a limit."""


@dataclass(frozen=True)
class Prior(Knowledge):
    """The knowledge that a run starts from. A first run starts from `Prior()`."""

    touched: frozenset[str] = frozenset()
    """Covered rules that were reworded, or whose detectors were edited. A short recheck is not enough for them."""
    settled: frozenset[str] = frozenset()
    """Rules whose verdict of "not covered" still holds.

    Their links need no new trial, and the lock supplies the verdict unless the method runs the rule's own mutant.
    """
    rotation: int | None = None
    """A number that differs from run to run, and picks which earlier misses are tested again. With None, none are."""
