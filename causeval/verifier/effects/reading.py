"""What was found out about one rule's effect, before it takes its place in the report."""

from collections.abc import Sequence
from dataclasses import dataclass

from causeval.model.choices import Effect
from causeval.model.evals import Expected
from causeval.verifier.effects.answers import AnsweredTest, SeenAnswer


@dataclass(frozen=True)
class EffectReading:
    effect: Effect
    detail: str
    test: AnsweredTest | None = None
    with_rule: SeenAnswer | None = None
    without_rule: SeenAnswer | None = None
    expected: Expected | None = None
    """A check that tells an answer which keeps the rule from one which breaks it."""
    applied: int = 0
    """How many answers on the original prompt the rule is known to apply to."""
    broken: int = 0
    judge: str | None = None
    """The model whose opinion this is."""
    is_shown_by_tests: bool = False
    redundant_with: Sequence[str] = ()
