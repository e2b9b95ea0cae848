"""The shape of `causeval diff --json`."""

from typing import Literal

from pydantic import Field

from causeval.model.base import Notice, Record
from causeval.model.rules import Rule

NO_LINK = "No eval is linked to it."


class Words(Record):
    """A stretch of a reworded rule. Joining the kept and the added stretches gives the new wording."""

    kind: Literal["kept", "removed", "added"]
    text: str


class ChangedRule(Record):
    before: Rule
    after: Rule
    words: list[Words]


class WeakenedEval(Record):
    id: str
    deleted: bool
    lost_assertions: list[str]


class RemovedProtection(Record):
    """A removed rule whose removal a test was measured to detect."""

    rule: Rule
    detected_by: list[str]


class Loosening(Record):
    """A change to the config that makes a gate easier to pass."""

    key: str
    """The config key, such as `thresholds.minimumTraceCoverage`; or `config` for the whole file."""
    message: str
    rule_id: str | None = None


class Compared(Record):
    """One side of the comparison."""

    label: str
    """A report's path, a ref as it was typed, or `working tree`."""
    commit: str | None = None
    total_rules: int
    trace_coverage: float
    causal_coverage: float | None
    replayed: bool = False


class Changes(Record):
    """What a revision did to a prompt's rules and to their protection. Removed rules carry their old ids and lines."""

    schema_version: Literal[1] = 1
    before: Compared
    after: Compared
    evals_from: str | None = None
    """When refs are compared, the source of the evals that both prompts were judged against."""
    added: list[Rule]
    removed: list[Rule]
    changed: list[ChangedRule]
    unchanged: int
    new_uncovered: list[Rule]
    """Unprotected rules that were added, or that a rewording made high-risk. The most severe first."""
    newly_unprotected: list[Rule]
    """Rules that lost protection. The most severe first."""
    protected_removals: list[RemovedProtection] = Field(default_factory=list)
    """The removed rules that a test protected."""
    unproven: list[Rule] = Field(default_factory=list)
    """New high-risk rules whose only links are guesses from shared words, and rules whose detectors changed."""
    has_evidence: bool = True
    """False if the old side had neither a lock nor verdicts. A test that became weaker then goes unnoticed."""
    weakened_evals: list[WeakenedEval]
    loosened: list[Loosening] = Field(default_factory=list)
    notes: dict[str, str] = Field(default_factory=dict)
    """By new rule id, what protects a listed rule, or why nothing does. Prose, for people."""
    trace_delta: float
    causal_delta: float | None
    warnings: list[Notice] = Field(default_factory=list)
    failed_gates: list[str] = Field(default_factory=list)
    exit_code: int = 0
    """What the command exits with."""

    @property
    def gaps(self) -> list[Rule]:
        """The rules that this change leaves unprotected or unproven."""
        return self.new_uncovered + self.newly_unprotected + self.unproven
