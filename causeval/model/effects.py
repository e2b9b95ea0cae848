"""What a report says about a rule's effect on the model's answers."""

from typing import Any, Literal

from causeval.model.base import Record


class EffectEvidence(Record):
    read_by: Literal["tests", "code", "judge"]
    judge: str | None = None
    """The judge's model, if a judge read the answers."""
    applied: int = 0
    """How many answers on the original prompt the rule is known to apply to."""
    broken: int = 0
    """How many of those answers break the rule."""
    on_own_runs: bool = False
    """Whether the evidence comes from runs that lacked only this rule."""
    check: dict[str, Any] | None = None
    """The check that an answer passes if it keeps the rule, in the form of an eval's `expected`."""
    eval_id: str | None = None
    """The test whose answers showed the effect."""


class AssertionToAdd(Record):
    eval_id: str
    line: str
    """The assertion, in the test's own language."""


class SideBySide(Record):
    """One test's answers with a rule and without it."""

    eval_id: str
    input: str | None
    with_rule: str
    without_rule: str | None
    also_removed: list[str]
    """The ids of the first few other rules that the second answer lacked."""
    also_removed_count: int
    assertion: str | None
    """What the test checks now."""
