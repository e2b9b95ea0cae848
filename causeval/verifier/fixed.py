"""`method: fixed`: the same number of runs on each side, with pass rates taken over all of a rule's evals."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import product

from causeval.model.choices import Classification
from causeval.model.config import Causal
from causeval.mutator.kinds import mutation_words
from causeval.verifier.counts import Counts, reaches
from causeval.verifier.discovery import Discovered
from causeval.verifier.findings import Comparison, Finding, lost_runs_reason, unstable_reason
from causeval.verifier.lab import Lab, Links, Subject
from causeval.verifier.recheck import alternate, fails_again, unconfirmed
from causeval.verifier.runs import Inquiry, Run, Variant
from causeval.verifier.scheduler import Scheduler

# As in the original CausEval, whose procedure this is.
DEFAULT_RUNS = 3

Sides = tuple[Counts, Counts]
"""One eval's baseline and mutant."""


def test_rules(lab: Lab, scheduler: Scheduler, subjects: Sequence[Subject]) -> Discovered:
    def test(subject: Subject) -> Inquiry[None]:
        assert subject.mutant
        # This method shares no baseline between rules.
        baseline = lab.variant(lab.mutations.original, lab.baseline.label, scope=subject.rule.stable_key)
        subject.finding = yield from _investigate(lab, baseline, subject.mutant, subject.linked)

    scheduler.run([test(each) for each in subjects if each.linked])
    return Discovered()


def least_runs(links: Links, settings: Causal) -> int:
    return 2 * (settings.runs_per_eval or DEFAULT_RUNS) * sum(map(len, links.values()))


def most_runs(links: Links, evals: Collection[str], settings: Causal, declaring: int) -> tuple[int, int]:
    return least_runs(links, settings), sum(map(len, links.values()))


def _investigate(lab: Lab, baseline: Variant, mutant: Variant, eval_ids: Sequence[str]) -> Inquiry[Finding]:
    repetitions = range(1, (lab.settings.runs_per_eval or DEFAULT_RUNS) + 1)
    trials = [
        trial
        for eval_id in eval_ids
        for trial in alternate(*([Run(side, eval_id, each) for each in repetitions] for side in (baseline, mutant)))
    ]
    comparisons = {eval_id: Comparison(eval_id) for eval_id in eval_ids}
    for trial, outcome in zip(trials, (yield trials), strict=True):
        comparison = comparisons[trial.eval_id]
        (comparison.baseline if trial.variant is baseline else comparison.mutant).append(outcome)
    finding = _conclude(list(comparisons.values()), lab.settings)
    if finding.classification != "causally-covered":
        return finding
    # With lost runs, the combined rates can show a detection that no single eval shows.
    failing = finding.killed_by or [eval_id for eval_id, each in comparisons.items() if each.counts[1].fails]
    answers: dict[str, bool | None] = {}
    for eval_id in failing:
        answers[eval_id] = yield from fails_again(lab, mutant, comparisons[eval_id], repetitions.stop)
    if any(answers.values()):
        return replace(finding, killed_by=[eval_id for eval_id in finding.killed_by if answers[eval_id]])
    doubted = min(failing, key=lambda eval_id: answers[eval_id] is False)
    return unconfirmed(lab, finding.comparisons, comparisons[doubted], answers[doubted])


def classify(per_eval: Sequence[Sides], settings: Causal) -> Classification | None:
    """None when the verdict depends on how the lost runs would have come out."""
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


def _conclude(comparisons: list[Comparison], settings: Causal) -> Finding:
    per_eval = [each.counts for each in comparisons]
    verdict = classify(per_eval, settings)
    finding = Finding(verdict or "indeterminate", comparisons=comparisons, combines_rates=True)
    if verdict is None:
        finding.reason, finding.undecided = lost_runs_reason(comparisons), True
    elif verdict == "flaky":
        floor = settings.minimum_baseline_pass_rate
        finding.reason = unstable_reason([each for each in comparisons if not reaches(each.counts[0].rate, floor)])
    elif verdict == "causally-covered":
        finding.killed_by = [each.eval_id for each in comparisons if classify([each.counts], settings) == verdict]
    elif verdict == "pseudo-covered":
        finding.blind = [each.eval_id for each in comparisons]
    elif verdict == "indeterminate":
        effect = _effect(per_eval)
        finding.reason = (
            f"The evals did better {mutation_words(settings.mutation_type).condition()}, by {-effect:.2f}"
            if effect < 0
            else f"The pass rate fell by {effect:.2f}, between the thresholds for a miss "
            f"({settings.pseudo_coverage_ceiling:.2f}) and a detection ({settings.minimum_detection_effect:.2f})"
        )
    return finding
