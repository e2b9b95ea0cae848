"""Counts and rates over checks, and the CI policy that reads them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from causeval.errors import ExitCode
from causeval.rubrics.config import CiPolicy
from causeval.rubrics.results import STATUSES, CaseResult, Check, Rates, Run, Spending, Summary


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def rates(checks: Iterable[Check]) -> Rates:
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


def summarise(cases: Sequence[CaseResult]) -> Summary:
    checks = [check for case in cases for check in case.checks]
    requests = [case.request for case in cases if case.request]
    latencies = sorted(request.latency_ms for request in requests)
    ranks = {"p50": 0.5, "p95": 0.95, "max": 1}
    return Summary(
        **dict(rates(checks)),
        case_count=len(cases),
        check_count=len(checks),
        case_errors=sum(case.error is not None for case in cases),
        critical_failures=sum(map(is_critical_failure, checks)),
        by_rubric={name: rates(group) for name, group in _by_rubric(checks).items()},
        usage=Spending(
            requests=sum(request.attempts for request in requests),
            input_tokens=sum(request.usage.input_tokens for request in requests),
            output_tokens=sum(request.usage.output_tokens for request in requests),
        ),
        latency_ms={"mean": ratio(sum(latencies), len(latencies))}
        | {
            name: latencies[math.ceil(rank * len(latencies)) - 1] if latencies else None for name, rank in ranks.items()
        },
    )


def is_critical_failure(check: Check) -> bool:
    return check.status == "fail" and check.severity == "critical"


def _by_rubric(checks: Iterable[Check]) -> dict[str, list[Check]]:
    groups = defaultdict(list)
    for check in checks:
        groups[check.rubric_id].append(check)
    return groups


def gate(run: Run, policy: CiPolicy) -> tuple[ExitCode, list[str]]:
    """The exit code, and each reason for it. Only required rubrics count."""
    checks = [check for check in run.checks if check.required]
    found = rates(checks)
    failures, errors = found.counts["fail"], found.counts["error"]
    critical = sum(map(is_critical_failure, checks))
    review, coverage = found.review_rate or 0, 1 if found.decided_coverage is None else found.decided_coverage
    unused = [name for name, group in _by_rubric(checks).items() if all(each.status == "skipped" for each in group)]
    failed = {
        f"Failed checks: {failures}, above ci.maxFailures ({policy.max_failures}).": failures > policy.max_failures,
        f"Critical failures: {critical}, above ci.maxCriticalFailures ({policy.max_critical_failures}).": (
            critical > policy.max_critical_failures
        ),
    }
    incomplete = {
        f"Checks with errors: {errors} (ci.allowErrors).": errors and not policy.allow_errors,
        f"Review rate: {review:.1%}, above ci.maxReviewRate ({policy.max_review_rate:.1%}).": (
            review > policy.max_review_rate
        ),
        f"Decided: {coverage:.1%}, below ci.minDecidedCoverage ({policy.min_decided_coverage:.1%}).": (
            coverage < policy.min_decided_coverage
        ),
        f"Required, but skipped on every case: {', '.join(unused)} (ci.allowSkippedRequired).": (
            unused and not policy.allow_skipped_required
        ),
        "The dataset is empty (ci.allowEmptyDataset).": not run.cases and not policy.allow_empty_dataset,
        "The judge was simulated (ci.allowSimulated).": run.simulated and not policy.allow_simulated,
    }
    reasons = [reason for reason, holds in (failed | incomplete).items() if holds]
    return ExitCode.FAILED if any(failed.values()) else ExitCode.INCOMPLETE if reasons else ExitCode.OK, reasons
