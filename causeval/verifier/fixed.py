"""`method: fixed`: the same number of runs on each side, with pass rates taken over all of a rule's evals."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from causeval.model.choices import Classification
from causeval.model.config import Causal
from causeval.mutator.kinds import mutation_words
from causeval.verifier.arms import subject_arms
from causeval.verifier.counts import Counts, reaches
from causeval.verifier.findings import Finding, OutcomesByArm, lost_runs_reason, unstable_reason
from causeval.verifier.lab import Lab, Subject
from causeval.verifier.runs import Inquiry, Run, Variant, side_by_side
from causeval.verifier.scheduler import Scheduler
from causeval.verifier.trial import LEAST_RUNS, Standard, hold_trial
from causeval.verifier.verdicts import conclude

# This method and its default come from the original CausEval.
_DEFAULT_RUNS = 3

Sides = tuple[Counts, Counts]
"""One eval's counts on the baseline and on the mutant."""


def runs_per_side(settings: Causal) -> int:
    """The fewest runs on each side that a linked eval gets when it is tried on its rule's own mutant."""
    return settings.runs_per_eval or (_DEFAULT_RUNS if settings.method == "fixed" else LEAST_RUNS)


def test_rules(lab: Lab, scheduler: Scheduler, subjects: Sequence[Subject]) -> None:
    scheduler.run([_test_rule(lab, subject) for subject in subjects if subject.linked])


def _test_rule(lab: Lab, subject: Subject) -> Inquiry[None]:
    assert subject.mutant
    # This method shares no baseline between rules.
    baseline = lab.variant(lab.mutations.original, lab.baseline.label, scope=subject.rule.stable_key)
    # The order is ABBA, since ABAB would put a fault on every second call all on one side.
    runs = [
        Run(side, eval_id, repetition)
        for eval_id in subject.linked
        for repetition in range(1, runs_per_side(lab.settings) + 1)
        for side in ((baseline, subject.mutant) if repetition % 2 else (subject.mutant, baseline))
    ]
    comparisons = {eval_id: OutcomesByArm(eval_id) for eval_id in subject.linked}
    for run, outcome in zip(runs, (yield runs), strict=True):
        comparison = comparisons[run.eval_id]
        (comparison.baseline if run.variant is baseline else comparison.mutant).append(outcome)
    subject.finding = _conclude(list(comparisons.values()), lab.settings)
    if subject.finding.classification == "causally-covered":
        yield from _prove(lab, subject, baseline)


def _prove(lab: Lab, subject: Subject, baseline: Variant) -> Inquiry[None]:
    """Confirm a drop in the pass rate with a randomised trial of each eval that showed it."""
    finding = subject.finding
    # With lost runs, the combined rates can show a detection that no single eval shows.
    failing = finding.killed_by or [
        comparison.eval_id for comparison in finding.comparisons if comparison.counts[1].fails
    ]
    trials = []
    for eval_id in failing:
        linked = [rule_id for rule_id, eval_ids in lab.links.items() if eval_id in eval_ids]
        arms = replace(subject_arms(lab, subject, eval_id, linked), before=baseline)
        seed = f"{lab.series} {subject.rule.stable_key} {eval_id}"
        trials.append(hold_trial(arms, [eval_id], Standard.of(lab.settings), seed))
    for result in (yield from side_by_side(trials)):
        lab.record(subject, result)
    drawn = {trial.eval_ids[0]: OutcomesByArm.of(trial).others for trial in subject.trials}
    comparisons = [replace(comparison, others=drawn.get(comparison.eval_id, [])) for comparison in finding.comparisons]
    proven = conclude(lab, subject)
    if proven.blind:
        reason = f"{proven.blind[0]} failed {lab.words.condition()}, but not when tried again, as after a passing fault"
        proven = replace(proven, classification="indeterminate", reason=reason, blind=())
    subject.finding = replace(proven, comparisons=comparisons, combines_rates=True)


def classify(per_eval: Sequence[Sides], settings: Causal) -> Classification | None:
    """Classify a rule by its pass rates. Returns None if the verdict depends on how the lost runs would have ended."""
    if any(not side.runs for sides in per_eval for side in sides):
        return None
    verdicts = {
        _classify_complete([(base.lost_as(first), mutant.lost_as(second)) for base, mutant in per_eval], settings)
        for first, second in product((True, False), repeat=2)
    }
    return verdicts.pop() if len(verdicts) == 1 else None


def _classify_complete(per_eval: Sequence[Sides], settings: Causal) -> Classification:
    if not all(reaches(baseline.rate, settings.minimum_baseline_pass_rate) for baseline, _ in per_eval):
        return "flaky"
    effect = _effect(per_eval)
    if reaches(effect, settings.minimum_detection_effect):
        return "causally-covered"
    is_missed = reaches(effect, 0) and reaches(settings.pseudo_coverage_ceiling, effect)
    return "pseudo-covered" if is_missed else "indeterminate"


def _effect(per_eval: Sequence[Sides]) -> float:
    baseline, mutant = (sum(side, Counts()) for side in zip(*per_eval, strict=True))
    return baseline.rate - mutant.rate


def _conclude(comparisons: list[OutcomesByArm], settings: Causal) -> Finding:
    per_eval = [comparison.counts for comparison in comparisons]
    verdict = classify(per_eval, settings)
    finding = Finding(verdict or "indeterminate", comparisons=comparisons, combines_rates=True)
    if verdict is None:
        finding.reason, finding.undecided = lost_runs_reason(comparisons), True
    elif verdict == "flaky":
        floor = settings.minimum_baseline_pass_rate
        finding.reason = unstable_reason(
            [comparison for comparison in comparisons if not reaches(comparison.counts[0].rate, floor)]
        )
    elif verdict == "causally-covered":
        finding.killed_by = [
            comparison.eval_id for comparison in comparisons if classify([comparison.counts], settings) == verdict
        ]
    elif verdict == "pseudo-covered":
        finding.blind = [comparison.eval_id for comparison in comparisons]
    elif verdict == "indeterminate":
        effect = _effect(per_eval)
        finding.reason = (
            f"The evals did better {mutation_words(settings.mutation_type).condition()}, by {-effect:.2f}"
            if effect < 0
            else f"The pass rate fell by {effect:.2f}, between the thresholds for a miss "
            f"({settings.pseudo_coverage_ceiling:.2f}) and a detection ({settings.minimum_detection_effect:.2f})"
        )
    return finding
