"""The shape of a scenario report."""

from typing import Any, Literal

from pydantic import Field

from causeval.errors import ExitCode
from causeval.model.base import Notice, Record

ScenarioStatus = Literal["passed", "failed", "error", "skipped"]


class StepCheck(Record):
    expectation: dict[str, Any]
    passed: bool
    detail: str
    """What was found."""

    def is_about(self, key: str) -> bool:
        level = self.expectation
        while key not in level and "not" in level:
            level = level["not"] or {}
        return key in level


class StepResult(Record):
    name: str
    description: str | None = None
    run: str | None = None
    """The command, with captures filled in and other placeholders as they were written."""
    http: dict[str, Any] | None = None
    """The request, with captures filled in. Headers are listed by name only."""
    exit_code: int | None = None
    status: int | None = None
    stdout: str = ""
    stderr: str = ""
    duration_ms: int = 0
    checks: list[StepCheck] = Field(default_factory=list)
    captures: dict[str, str] = Field(default_factory=dict)
    passed: bool = True
    allow_failure: bool = False
    timed_out: bool = False
    fault: str | None = None
    """A code, when the step or one of its checks could not be carried out."""
    error: str | None = None

    @property
    def action(self) -> str:
        return f"{self.http['method']} {self.http['url']}" if self.http else self.run or ""

    @property
    def why_failed(self) -> str:
        return self.error or "; ".join(check.detail for check in self.checks if not check.passed)


class CriterionGrade(Record):
    id: str
    criterion: str
    weight: float
    score: float | None
    """From 0 to 1. None when the judge could not tell."""
    reason: str = ""
    confidence: float | None = None
    probabilities: dict[str, float] | None = None


class Judgement(Record):
    judge: str
    model: str | None
    simulated: bool
    """Whether the mock judge gave this verdict, without reading anything."""
    threshold: float
    score: float
    """The weighted mean, in which a criterion that the judge could not grade counts as 0."""
    passed: bool | None
    """None when criteria that the judge could not grade could change the verdict."""
    grades: list[CriterionGrade]


class ScenarioResult(Record):
    id: str
    product: str
    claim: str
    tags: list[str] = Field(default_factory=list)
    mode: str = "steps"
    scenario_hash: str
    status: ScenarioStatus
    reason: str | None = None
    fault: str | None = None
    """A code, when the status says nothing about the claim: a time limit, a failed setup, a judge's error."""
    timed_out: bool = False
    duration_ms: int = 0
    setup: list[StepResult] = Field(default_factory=list)
    steps: list[StepResult] = Field(default_factory=list)
    teardown: list[StepResult] = Field(default_factory=list)
    agent_summary: str | None = None
    judgement: Judgement | None = None
    workdir: str | None = None
    """The work folder, if it was kept."""
    frozen: str | None = None
    """For --freeze: a scenario that repeats what the agent did."""

    @property
    def is_simulated(self) -> bool:
        return bool(self.judgement and self.judgement.simulated)


class ScenarioTarget(Record):
    ref: str
    commit: str


class Totals(Record):
    total: int
    passed: int
    failed: int
    errors: int
    skipped: int
    simulated: int


class ScenarioReport(Record):
    schema_version: Literal[1] = 1
    kind: Literal["scenarios"] = "scenarios"
    causeval_version: str
    run_id: str
    started_at: str
    duration_ms: int
    target: ScenarioTarget | None = None
    passed: bool
    summary: Totals
    scenarios: list[ScenarioResult]
    warnings: list[Notice] = Field(default_factory=list)

    @property
    def exit_code(self) -> ExitCode:
        return ExitCode.FAILED if self.summary.failed else ExitCode.OK if self.passed else ExitCode.INCOMPLETE


def totals(results: list[ScenarioResult]) -> Totals:
    statuses = [result.status for result in results]
    return Totals(
        total=len(results),
        passed=statuses.count("passed"),
        failed=statuses.count("failed"),
        errors=statuses.count("error"),
        skipped=statuses.count("skipped"),
        simulated=sum(result.is_simulated for result in results),
    )
