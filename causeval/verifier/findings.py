"""What a method found out about one rule, and its form in the report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from causeval.model.choices import Classification
from causeval.model.config import Causal
from causeval.model.evals import Outcome
from causeval.model.report import CausalResult, Confounder, EvalTally, Evidence, RunRecord
from causeval.mutator.kinds import mutation_words
from causeval.redact import excerpt
from causeval.verifier.counts import Counts
from causeval.verifier.trial import TrialResult

_MOST_STORED_CHARS = 4000
# It takes about this many clean runs to rule out a pass rate of 85%. With fewer, the report adds a caveat.
_RUNS_TO_SEE_A_SMALL_DROP = 20
_MISSED_CONFOUNDERS = [
    Confounder(kind="model-prior", detail="The model may behave this way without being told."),
    Confounder(kind="possible-redundancy", detail="Another rule may ask for the same behaviour."),
]
_POOLED_CONFOUNDER = Confounder(
    kind="pooled",
    detail="Some evals met this removal only together with others, one of which may hide this rule's loss.",
)


@dataclass
class OutcomesByArm:
    """One eval's outcomes with the rule and without it, in order of repetition."""

    eval_id: str
    baseline: list[Outcome] = field(default_factory=list)
    mutant: list[Outcome] = field(default_factory=list)
    others: list[tuple[str, str, Outcome]] = field(default_factory=list)
    """All other runs, such as pooled and randomised ones, each as its side, its variant's label and its outcome."""

    @classmethod
    def of(cls, trial: TrialResult) -> "OutcomesByArm":
        """Group the outcomes of a trial of one test by arm."""
        drawn = [
            (str(run.side), run.variant.label, run.outcome) for run in trial.runs if run.side in ("control", "trial")
        ]
        return cls(trial.eval_ids[0], trial.outcomes("baseline"), trial.outcomes("mutant"), drawn)

    def count_on(self, side: str) -> Counts:
        return Counts.of(self.on_side(side))

    def on_side(self, side: str) -> list[Outcome]:
        return [outcome for own, _, outcome in self.others if own == side]

    @property
    def counts(self) -> tuple[Counts, Counts]:
        return Counts.of(self.baseline), Counts.of(self.mutant)


@dataclass
class Finding:
    classification: Classification
    reason: str | None = None
    undecided: bool = False
    """Whether errors or the budget prevented a verdict."""
    comparisons: Sequence[OutcomesByArm] = ()
    killed_by: Sequence[str] = ()
    """The evals that are credited with detecting the mutation. Such a detection is called a kill."""
    blind: Sequence[str] = ()
    """The stable evals that missed the removal."""
    passed_once: Sequence[str] = ()
    """The evals that passed one run on the mutant, and were not run again because another eval detected it."""
    brittle: dict[str, str] = field(default_factory=dict)
    """By eval id, why its kill was not credited."""
    text_coupled: list[str] = field(default_factory=list)
    wording_guards: Sequence[str] = ()
    """Evals that call no model, and fail because they read the prompt. They are not credited."""
    observations: list[str] = field(default_factory=list)
    """Sentences for the report about the effects that `beyond_pairs.py` found."""
    harms: list[str] = field(default_factory=list)
    """The evals that fail with the rule and pass without it."""
    combines_rates: bool = False
    """Whether the reported pass rates combine all the evals, and not only the evals that decided the verdict."""
    pooled: bool = False
    """Whether the miss rests on runs that removed other rules too."""


def lost_runs_reason(comparisons: Sequence[OutcomesByArm]) -> str:
    outcomes = [outcome for comparison in comparisons for outcome in (*comparison.baseline, *comparison.mutant)]
    outcomes += [outcome for comparison in comparisons for _, _, outcome in comparison.others]
    lost = [outcome for outcome in outcomes if outcome.status == "no-evidence"]
    if not lost:
        return "Too few runs were allowed to reach a verdict"
    causes = {outcome.fault: outcome.detail or "" for outcome in reversed(lost)}
    return f"{len(lost)} of {len(outcomes)} runs gave no evidence: " + "; ".join(reversed(causes.values()))


def unstable_reason(comparisons: Sequence[OutcomesByArm]) -> str:
    def describe(eval_id: str, baseline: Counts) -> str:
        if not baseline.passes:
            return f"{eval_id} always fails on the original prompt (0 of {baseline.runs} runs passed)"
        return f"{eval_id} passes only sometimes on the original prompt ({baseline.passes} of {baseline.runs} runs)"

    return "; ".join(describe(comparison.eval_id, comparison.counts[0]) for comparison in comparisons)


def to_result(rule_id: str, linked: Sequence[str], diff: str, finding: Finding, settings: Causal) -> CausalResult:
    deciding = [
        comparison for comparison in finding.comparisons if comparison.eval_id in (*finding.killed_by, *finding.blind)
    ]
    if finding.combines_rates or not deciding:
        deciding = list(finding.comparisons)
    baseline = sum((comparison.counts[0] for comparison in deciding), Counts())
    mutant = sum((comparison.counts[1] for comparison in deciding), Counts())
    return CausalResult(
        rule_id=rule_id,
        classification=finding.classification,
        mapped_eval_ids=list(dict.fromkeys((*linked, *finding.killed_by))),
        killed_by=list(finding.killed_by),
        diff=diff,
        interpretation=" ".join([_interpret(finding, deciding, baseline, mutant, settings), *finding.observations]),
        harms=finding.harms,
        reason=finding.reason,
        undecided=finding.undecided,
        pooled=finding.pooled,
        confounders=_confounders(finding),
        per_eval=[_tally(comparison) for comparison in finding.comparisons],
        evidence=Evidence(
            baseline_pass_rate=baseline.rate if baseline.runs else None,
            mutant_pass_rate=mutant.rate if mutant.runs else None,
            effect=baseline.rate - mutant.rate if baseline.runs and mutant.runs else None,
            thresholds=settings.verdict_thresholds(),
            runs=[record for comparison in finding.comparisons for record in _records(comparison)],
        ),
    )


def _confounders(finding: Finding) -> list[Confounder]:
    guards = "it guards the text, not the behaviour."
    details = [
        *(("brittle", detail) for detail in finding.brittle.values()),
        *(
            ("text-coupled", f"{eval_id} also fails when the rule's spaces are doubled: {guards}")
            for eval_id in finding.text_coupled
        ),
        *(
            ("text-coupled", f"{eval_id} fails without the rule but calls no model: {guards}")
            for eval_id in finding.wording_guards
        ),
    ]
    own = [Confounder(kind=kind, detail=detail) for kind, detail in details]
    if finding.classification == "pseudo-covered":
        return _MISSED_CONFOUNDERS + [_POOLED_CONFOUNDER] * finding.pooled + own
    return own


def _interpret(
    finding: Finding, deciding: Sequence[OutcomesByArm], baseline: Counts, mutant: Counts, settings: Causal
) -> str:
    if finding.classification == "uncovered" and finding.wording_guards:
        return f"Only {', '.join(finding.wording_guards)} noticed its loss, by reading the prompt and not an answer."
    if finding.classification == "uncovered" and finding.pooled:
        return "No eval is linked to this rule, and none noticed its loss in pooled runs, which lacked other rules too."
    if finding.classification == "uncovered":
        return "No eval is linked to this rule, so nothing would notice its loss."
    if finding.reason:
        return f"{finding.reason.rstrip('.')}."
    names = ", ".join(comparison.eval_id for comparison in deciding)
    changed = mutation_words(settings.mutation_type).condition("it")
    seen = f"{names} passed {baseline.passes} of {baseline.runs} runs with the rule"
    seen += f" and {mutant.passes} of {mutant.runs} {changed}"
    control, trial = (
        sum((comparison.count_on(side) for comparison in deciding), Counts()) for side in ("control", "trial")
    )
    if control.runs and trial.runs:
        return (
            f"{seen}. With other parts of the prompt edited too, it passed {control.passes} of {control.runs} "
            f"with the rule and {trial.passes} of {trial.runs} {changed}."
        )
    if finding.classification == "pseudo-covered" and mutant.runs < _RUNS_TO_SEE_A_SMALL_DROP:
        return f"{seen} (too few to rule out a small drop)."
    return f"{seen}."


def _tally(comparison: OutcomesByArm) -> EvalTally:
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


def _records(comparison: OutcomesByArm) -> list[RunRecord]:
    records = [
        to_record(outcome, side, repetition)
        for side, outcomes in (("baseline", comparison.baseline), ("mutant", comparison.mutant))
        for repetition, outcome in enumerate(outcomes, start=1)
    ]
    seen: Counter[str] = Counter()
    for side, variant, outcome in comparison.others:
        seen[variant] += 1
        records.append(to_record(outcome, side, seen[variant], variant))
    return records


def to_record(outcome: Outcome, side: str, repetition: int, variant: str | None = None) -> RunRecord:
    return RunRecord(
        eval_id=outcome.eval_id,
        side=side,
        variant=variant,
        repetition=repetition,
        status=outcome.status,
        output=_stored(outcome.output),
        detail=outcome.detail,
        score=outcome.score,
    )


def _stored(output: str | None) -> str | None:
    return output and excerpt(output, _MOST_STORED_CHARS)
