"""What a method found out about one rule, and its form in the report."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from causeval.model.choices import Classification
from causeval.model.config import Causal
from causeval.model.evals import Outcome
from causeval.model.report import CausalResult, Confounder, EvalTally, Evidence, RunRecord
from causeval.redact import excerpt
from causeval.verifier.counts import Counts

_MAX_STORED_OUTPUT = 4000
_MISSED_CONFOUNDERS = [
    Confounder(kind="model-prior", detail="The model may behave this way without being told."),
    Confounder(kind="possible-redundancy", detail="Another rule may ask for the same behaviour."),
]


@dataclass
class Comparison:
    """One eval's outcomes with the rule and without it, in order of repetition."""

    eval_id: str
    baseline: list[Outcome] = field(default_factory=list)
    mutant: list[Outcome] = field(default_factory=list)

    @property
    def counts(self) -> tuple[Counts, Counts]:
        return Counts.of(self.baseline), Counts.of(self.mutant)


@dataclass
class Finding:
    classification: Classification
    reason: str | None = None
    undecided: bool = False
    comparisons: Sequence[Comparison] = ()
    killed_by: Sequence[str] = ()


def lost_runs_reason(comparisons: Sequence[Comparison]) -> str:
    outcomes = [outcome for each in comparisons for outcome in (*each.baseline, *each.mutant)]
    lost = [outcome for outcome in outcomes if outcome.status == "no-evidence"]
    causes = {outcome.fault: outcome.detail or "" for outcome in reversed(lost)}
    return f"{len(lost)} of {len(outcomes)} runs gave no evidence: " + "; ".join(reversed(causes.values()))


def unstable_reason(comparisons: Sequence[Comparison]) -> str:
    def describe(eval_id: str, baseline: Counts) -> str:
        if not baseline.passes:
            return f"{eval_id} always fails on the original prompt (0 of {baseline.runs} runs passed)"
        return f"{eval_id} passes only sometimes on the original prompt ({baseline.passes} of {baseline.runs} runs)"

    return "; ".join(describe(each.eval_id, each.counts[0]) for each in comparisons)


def to_result(rule_id: str, linked: Sequence[str], diff: str, finding: Finding, settings: Causal) -> CausalResult:
    baseline = sum((each.counts[0] for each in finding.comparisons), Counts())
    mutant = sum((each.counts[1] for each in finding.comparisons), Counts())
    return CausalResult(
        rule_id=rule_id,
        classification=finding.classification,
        mapped_eval_ids=list(linked),
        killed_by=list(finding.killed_by),
        diff=diff,
        interpretation=_interpret(finding, baseline, mutant, settings),
        reason=finding.reason,
        undecided=finding.undecided,
        confounders=_MISSED_CONFOUNDERS if finding.classification == "pseudo-covered" else [],
        per_eval=[_tally(each) for each in finding.comparisons],
        evidence=Evidence(
            baseline_pass_rate=baseline.rate if baseline.runs else None,
            mutant_pass_rate=mutant.rate if mutant.runs else None,
            effect=baseline.rate - mutant.rate if baseline.runs and mutant.runs else None,
            thresholds=settings.verdict_thresholds(),
            runs=[record for each in finding.comparisons for record in _records(each)],
        ),
    )


def _interpret(finding: Finding, baseline: Counts, mutant: Counts, settings: Causal) -> str:
    if finding.classification == "uncovered":
        return "No eval is linked to this rule, so nothing would notice its loss."
    if finding.reason:
        return f"{finding.reason.rstrip('.')}."
    names = ", ".join(each.eval_id for each in finding.comparisons)
    changed = "without it" if settings.mutation_type == "removal" else "with it changed"
    return (
        f"{names} passed {baseline.passes} of {baseline.runs} runs with the rule "
        f"and {mutant.passes} of {mutant.runs} {changed}."
    )


def _tally(comparison: Comparison) -> EvalTally:
    baseline, mutant = comparison.counts
    return EvalTally(
        eval_id=comparison.eval_id,
        baseline_passes=baseline.passes,
        baseline_runs=baseline.runs,
        baseline_lost=baseline.lost,
        baseline_interval=baseline.interval(),
        mutant_passes=mutant.passes,
        mutant_runs=mutant.runs,
        mutant_lost=mutant.lost,
        mutant_interval=mutant.interval(),
    )


def _records(comparison: Comparison) -> list[RunRecord]:
    return [
        to_record(outcome, side, repetition)
        for side, outcomes in (("baseline", comparison.baseline), ("mutant", comparison.mutant))
        for repetition, outcome in enumerate(outcomes, start=1)
    ]


def to_record(outcome: Outcome, side: str, repetition: int) -> RunRecord:
    return RunRecord(
        eval_id=outcome.eval_id,
        side=side,
        repetition=repetition,
        status=outcome.status,
        output=outcome.output and excerpt(outcome.output, _MAX_STORED_OUTPUT),
        detail=outcome.detail,
        score=outcome.score,
    )
