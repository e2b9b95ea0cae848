"""The run file, in jeval's shape."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self

from pydantic import Field

from causeval.model.base import Record
from causeval.model.rubric_settings import RubricThresholds
from causeval.providers.judges.base import Ruling
from causeval.rubrics.config import Pricing

CheckStatus = Literal["pass", "fail", "review", "skipped", "error"]
RunMode = Literal["fixture", "live"]
STATUSES: tuple[CheckStatus, ...] = ("pass", "fail", "review", "skipped", "error")


class ChosenOption(Record):
    choice: str
    probabilities: dict[str, float]
    confidence: float | None = None
    """How strongly the probabilities favour one option. It never affects a verdict."""

    @classmethod
    def of(cls, ruling: Ruling) -> Self:
        return cls(choice=ruling.verdict, probabilities=ruling.probabilities or {}, confidence=ruling.confidence)


class Scores(Record):
    acceptable: float
    unacceptable: float


class JudgeError(Record):
    kind: str
    message: str


class AnswerPart(Record):
    """One sentence or one value of an answer."""

    id: str
    text: str
    start: int
    end: int
    status: CheckStatus
    outcome: str | None = None
    question_key: str | None = None
    scores: Scores | None = None
    reference_id: str | None = None
    """For a sentence that failed: the reference that shares most words with it."""


class RubricCheck(Record):
    case_id: str
    rubric_id: str
    rubric_version: str
    kind: str
    severity: str
    required: bool
    status: CheckStatus
    outcome: str | None = None
    reason: str
    rule: str | None = None
    criterion: str
    question_keys: list[str]
    answers: dict[str, ChosenOption] | None = None
    thresholds: RubricThresholds
    evidence: dict[str, Any]
    scores: Scores | None = None
    parts: list[AnswerPart] | None = None
    error: JudgeError | None = None


class TokenUsage(Record):
    input_tokens: int = 0
    output_tokens: int = 0


class JudgeRequest(Record):
    model: str
    simulated: bool
    probabilities_from: str | None = None
    """`jev`, `logprobs`, `samples` or `fixture`."""
    samples: int | None = None
    usage: TokenUsage = Field(default_factory=TokenUsage)
    attempts: int = 1
    """Calls made for this case: retries, samples and separate questions all count."""
    latency_ms: float = 0
    cost_usd: float | None = None


class CaseResult(Record):
    case_id: str
    started_at: str
    finished_at: str
    checks: list[RubricCheck]
    request: JudgeRequest | None = None
    error: JudgeError | None = None
    metadata: dict[str, Any] | None = None
    input_excerpt: str | None = None
    output_excerpt: str | None = None
    material: dict[str, Any] | None = Field(default=None, exclude_if=lambda value: value is None)
    """For a case with a check that failed or needs review: the policy, sources, turns, input and whole answer."""


class Rates(Record):
    """Counts and rates of checks.

    `pass_rate_decided` is a share of the checks that passed or failed, and the other rates are shares of those not
    skipped. A rate is None when there are no such checks.
    """

    counts: dict[CheckStatus, int]
    pass_rate_decided: float | None
    pass_rate_applicable: float | None
    decided_coverage: float | None
    review_rate: float | None
    error_rate: float | None


class RubricSpending(TokenUsage):
    requests: int = 0


class RubricSummary(Rates):
    case_count: int
    check_count: int
    case_errors: int
    critical_failures: int
    by_rubric: dict[str, Rates]
    usage: RubricSpending
    latency_ms: dict[str, float | None]


class JudgeName(Record):
    id: str
    model: str | None = None
    requested_model: str | None = None


class DatasetNote(Record):
    path: str | None = None
    fingerprint: str
    case_count: int
    provenance: str | None = None


class RubricNote(Record):
    id: str
    version: str
    fingerprint: str | None = None
    kind: str | None = None
    severity: str | None = None
    required: bool = True
    description: str | None = None


class RubricRun(Record):
    schema_version: Literal[1]
    run_id: str
    created_at: str
    mode: RunMode
    simulated: bool
    provider: JudgeName
    dataset: DatasetNote
    rubrics: list[RubricNote]
    thresholds: RubricThresholds
    settings: dict[str, Any] = Field(default_factory=dict)
    cost: dict[str, Any] | None = None
    labels: dict[str, str] | None = None
    """Tags from --label, such as a commit. They are not expected results."""
    cases: list[CaseResult]

    @property
    def checks(self) -> list[RubricCheck]:
        return [check for case in self.cases for check in case.checks]

    @property
    def summary(self) -> RubricSummary:
        """Worked out from the cases, so that it cannot disagree with them."""
        return summarise(self.cases)


class RubricEstimate(Record):
    cases: int
    requests: int
    questions: int
    input_tokens: int
    """An estimate: characters divided by four, for one request per case."""
    most_requests: int
    cost_usd: float | None
    """The cost if all of `most_requests` are made."""
    pricing: Pricing | None


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def rates(checks: Iterable[RubricCheck]) -> Rates:
    counts = Counter(check.status for check in checks)
    decided, applicable = counts["pass"] + counts["fail"], counts.total() - counts["skipped"]
    return Rates(
        counts={status: counts[status] for status in STATUSES},
        pass_rate_decided=ratio(counts["pass"], decided),
        pass_rate_applicable=ratio(counts["pass"], applicable),
        decided_coverage=ratio(decided, applicable),
        review_rate=ratio(counts["review"], applicable),
        error_rate=ratio(counts["error"], applicable),
    )


def summarise(cases: Sequence[CaseResult]) -> RubricSummary:
    checks = [check for case in cases for check in case.checks]
    requests = [case.request for case in cases if case.request]
    latencies = sorted(request.latency_ms for request in requests)
    ranks = {"p50": 0.5, "p95": 0.95, "max": 1}
    return RubricSummary(
        **dict(rates(checks)),
        case_count=len(cases),
        check_count=len(checks),
        case_errors=sum(case.error is not None for case in cases),
        critical_failures=sum(map(is_critical_failure, checks)),
        by_rubric={name: rates(group) for name, group in group_by_rubric(checks).items()},
        usage=RubricSpending(
            requests=sum(request.attempts for request in requests),
            input_tokens=sum(request.usage.input_tokens for request in requests),
            output_tokens=sum(request.usage.output_tokens for request in requests),
        ),
        latency_ms={"mean": ratio(sum(latencies), len(latencies))}
        | {
            name: latencies[math.ceil(rank * len(latencies)) - 1] if latencies else None for name, rank in ranks.items()
        },
    )


def is_critical_failure(check: RubricCheck) -> bool:
    return check.status == "fail" and check.severity == "critical"


def group_by_rubric(checks: Iterable[RubricCheck]) -> dict[str, list[RubricCheck]]:
    groups = defaultdict(list)
    for check in checks:
        groups[check.rubric_id].append(check)
    return groups
