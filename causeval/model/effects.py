"""What a report says of a rule's answers."""

from typing import Any, Literal

from causeval.model.base import Record


class EffectEvidence(Record):
    read_by: Literal["tests", "code", "judge"]
    judge: str | None = None
    """The model whose opinion it is."""
    applied: int = 0
    """Of the answers on the prompt as it is, how many the rule is known to apply to."""
    broken: int = 0
    """How many of those break it."""
    on_own_runs: bool = False
    """It rests on runs that lacked this rule alone."""
    check: dict[str, Any] | None = None
    """What tells an answer that keeps the rule, in the form of an eval's `expected`."""
    eval_id: str | None = None
    """The test on whose answers it was seen."""


class AssertionToAdd(Record):
    eval_id: str
    line: str
    """In the test's own language."""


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
