"""What changed between two runs."""

from causeval.model.base import Record
from causeval.rubrics.results import CheckStatus, RubricRun


class StatusChange(Record):
    case_id: str
    rubric_id: str
    before: CheckStatus
    after: CheckStatus
    reason: str


class RubricComparison(Record):
    schema_version: int = 1
    compatible: bool
    incompatibilities: list[str]
    warnings: list[str]
    compared: int
    unchanged: int
    new_failures: list[StatusChange]
    resolved_failures: list[StatusChange]
    new_reviews: list[StatusChange]
    new_errors: list[StatusChange]
    other_changes: list[StatusChange]


def compare(baseline: RubricRun, candidate: RubricRun) -> RubricComparison:
    before = {(check.case_id, check.rubric_id): check.status for check in baseline.checks}
    paired = [check for check in candidate.checks if (check.case_id, check.rubric_id) in before]
    buckets: dict[str, list[StatusChange]] = {name: [] for name in ("fail", "resolved", "review", "error", "other")}
    for check in paired:
        old, new = before[check.case_id, check.rubric_id], check.status
        if old != new:
            bucket = "resolved" if (old, new) == ("fail", "pass") else new if new in buckets else "other"
            change = StatusChange(
                case_id=check.case_id, rubric_id=check.rubric_id, before=old, after=new, reason=check.reason
            )
            buckets[bucket].append(change)
    incompatibilities = _incompatibilities(baseline, candidate)
    warnings = _warnings(baseline, candidate)
    unpaired = [check for check in candidate.checks if (check.case_id, check.rubric_id) not in before]
    if failing := sum(check.status == "fail" for check in unpaired):
        warnings.append(f"Failed checks that the baseline does not have, and so are not compared: {failing}.")
    return RubricComparison(
        compatible=not incompatibilities,
        incompatibilities=incompatibilities,
        warnings=warnings,
        compared=len(paired),
        unchanged=len(paired) - sum(map(len, buckets.values())),
        new_failures=buckets["fail"],
        resolved_failures=buckets["resolved"],
        new_reviews=buckets["review"],
        new_errors=buckets["error"],
        other_changes=buckets["other"],
    )


def _incompatibilities(baseline: RubricRun, candidate: RubricRun) -> list[str]:
    found = [f"One run is {baseline.mode} and the other {candidate.mode}."] if baseline.mode != candidate.mode else []
    before = {rubric.id: rubric for rubric in baseline.rubrics}
    for new in candidate.rubrics:
        old = before.get(new.id, new)
        if old.version != new.version:
            found.append(f"The rubric {new.id} went from version {old.version} to {new.version}.")
        elif old.fingerprint != new.fingerprint:
            found.append(f"The rubric {new.id} changed, though its version did not.")
    return found


def _warnings(baseline: RubricRun, candidate: RubricRun) -> list[str]:
    sides = {
        "datasets": (baseline.dataset.fingerprint, candidate.dataset.fingerprint),
        "providers": (baseline.provider.id, candidate.provider.id),
        "models": (baseline.provider.model, candidate.provider.model),
        "thresholds": tuple(f"{run.thresholds.pass_:g}/{run.thresholds.fail:g}" for run in (baseline, candidate)),
    }
    one_sided = {rubric.id for rubric in baseline.rubrics} ^ {rubric.id for rubric in candidate.rubrics}
    differences = [f"The {what} differ: {old} and {new}." for what, (old, new) in sides.items() if old != new]
    return differences + [f"Only one run has the rubric {name}." for name in sorted(one_sided)]
