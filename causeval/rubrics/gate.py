"""Decide whether a run passes the project's CI policy."""

from causeval.errors import ExitCode
from causeval.rubrics.config import CiPolicy
from causeval.rubrics.results import RubricRun, group_by_rubric, is_critical_failure, rates


def gate(run: RubricRun, policy: CiPolicy) -> tuple[ExitCode, list[str]]:
    """The exit code, and each reason for it. Only required rubrics count."""
    checks = [check for check in run.checks if check.required]
    found = rates(checks)
    failures, errors = found.counts["fail"], found.counts["error"]
    critical = sum(map(is_critical_failure, checks))
    review, coverage = found.review_rate or 0, 1 if found.decided_coverage is None else found.decided_coverage
    unused = [
        name for name, group in group_by_rubric(checks).items() if all(check.status == "skipped" for check in group)
    ]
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
