"""The shapes of compare.json and prune.json."""

from typing import Literal

from pydantic import Field

from causeval.model.base import Notice, Record


class NamedRule(Record):
    rule_id: str | None
    """Null for a rule that the working tree no longer has."""
    file: str
    line: int
    text: str


class EditedRule(NamedRule):
    change: Literal["added", "removed", "reworded"]
    old_text: str | None = None
    """The earlier wording of a reworded rule."""


class RuleDecision(NamedRule):
    reason: str


class SideResult(Record):
    """The runs of one test on one version as it is written. For a score, a pass is the usual score or a better one."""

    passes: int
    runs: int
    answer: str | None = None


class ChangedResult(Record):
    eval_id: str
    before: SideResult
    after: SideResult
    detail: str | None = None
    cause: list[EditedRule] | None = None
    """The edits that were proven to cause the change: with them undone, the old result comes back."""
    protects: list[NamedRule] = Field(default_factory=list)
    """Where no edit is the cause of a regression, the rules that the test protects."""
    rule: NamedRule | None = None
    """Set if the result comes from checking this rule on the test's answers, and not from the test's own verdict."""
    now_always_fails: bool = False
    """Set on a noisy test that fails every run of the new text, though unrelated edits also change its result."""


class SuiteUsage(Record):
    """What one run of the suite took. Null stands for unknown."""

    tests: int
    calls: int | None
    tool_calls: int | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None


class UsagePair(Record):
    before: SuiteUsage
    after: SuiteUsage


class Version(Record):
    label: str
    models: list[str]


class CompareReport(Record):
    """The result of `causeval compare`."""

    schema_version: Literal[1] = 1
    before: Version
    after: Version
    compared: int
    """How many tests both sides have."""
    regressions: list[ChangedResult]
    improvements: list[ChangedResult]
    noise: list[ChangedResult]
    undecided: list[ChangedResult]
    """The tests that could not be compared, because of errors or a stop."""
    broken_rules: list[ChangedResult]
    """Rules that the answers kept before and break now, whether or not a test notices."""
    edits: list[EditedRule]
    only_before: list[str]
    only_after: list[str]
    least_runs: int
    """The fewest runs that a test had on the second side."""
    could_miss: float
    """A drop in a test's pass rate that is smaller than this goes unnoticed more than one time in 20."""
    usage: UsagePair
    executions: int
    warnings: list[Notice]
    exit_code: int


class PruneReport(Record):
    """The result of `causeval prune`."""

    schema_version: Literal[1] = 1
    models: list[str]
    """The models that the cut was tested on. It holds only for these."""
    cut: list[RuleDecision] = Field(default_factory=list)
    kept: list[RuleDecision]
    patch: str | None = None
    """The path of the patch. Null when nothing is cut."""
    tokens_saved_per_call: int = 0
    is_saving_measured: bool = False
    """False if the saving is estimated from the length of the text."""
    improvements: list[ChangedResult] = Field(default_factory=list)
    noise: list[ChangedResult] = Field(default_factory=list)
    usage: UsagePair | None = None
    """The suite's usage before and after the cut."""
    executions: int
    warnings: list[Notice]
    exit_code: int
