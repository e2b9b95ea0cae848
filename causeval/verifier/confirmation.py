"""Try a nominated pair of rule and eval on fresh runs of the rule's own mutant. Only this can credit a pooled find.

The nominees of one batch go through each step together, so their baselines and controls share runner calls.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from causeval.verifier.controls import ScoredControls, run_controls
from causeval.verifier.counts import Counts, reaches
from causeval.verifier.findings import Comparison
from causeval.verifier.judging import Judged
from causeval.verifier.lab import Lab, Subject
from causeval.verifier.recheck import fails_again
from causeval.verifier.runs import Inquiry, Run, Variant
from causeval.verifier.scheduler import Scheduler
from causeval.verifier.stopping import Limits, Side, Verdict, beliefs, has_too_many_errors

# A search picks its nominees from thousands of pairs, so they get far less doubt than a declared link.
DOUBT = 0.005
# Each point halves the chance that an eval which any edit turns into a coin toss gets through its controls. Such an
# eval nominates many rules, and has failures that none of them explains. Each of these signs adds to the points.
_LEAST_POINTS = 8
_POINTS_PER_WARNING_SIGN = 2
_MOST_POINTS = 14
# Sampling pauses at this belief in a detection, since the controls and the recheck add to the evidence.
_PROMISING = 0.8
# At the cap on runs, this many times the doubt will do if the observed rates meet the thresholds.
_LENIENCE_AT_THE_CAP = 60
# A trial ends below this belief. A patient one, for an eval that used to detect the rule, goes on for longer.
_HOPELESS = 0.005
_HOPELESS_IF_PATIENT = 0.001
# The first repetition has no jitter, so a deterministic model may have given that very answer in the search.
_FIRST_REPETITION = 2


@dataclass
class Nominee:
    subject: Subject
    eval_id: str
    doubt: float = DOUBT
    warning_signs: int = 0
    related: Collection[str] = ()
    """The other rules that the eval may need, which are no use as controls."""
    is_patient: bool = False
    judged: Judged = field(init=False)

    def __post_init__(self) -> None:
        self.judged = Judged(Comparison(self.eval_id, first_mutant_repetition=_FIRST_REPETITION), "unclear")

    @property
    def mutant(self) -> Variant:
        assert self.subject.mutant
        return self.subject.mutant

    @property
    def counts(self) -> tuple[Counts, Counts]:
        """All its runs with the rule, controls included, and all those without it."""
        comparison = self.judged.comparison
        with_rule, without = list(comparison.baseline), list(comparison.mutant)
        for side, label, outcome in comparison.others:
            (without if side == "recheck" and label == self.mutant.label else with_rule).append(outcome)
        return Counts.of(with_rule), Counts.of(without)


def hold_trials(lab: Lab, scheduler: Scheduler, nominees: Sequence[Nominee], control_order: Sequence[str]) -> None:
    """Fill in each nominee's `judged`."""

    def standing() -> list[Nominee]:
        return [each for each in nominees if each.judged.kills]

    scheduler.run([_start_baseline(lab, each) for each in nominees])
    scheduler.run([_sample(lab, each, is_final=False) for each in nominees])
    if lab.settings.controls:
        scheduler.run([_control(lab, each, control_order) for each in standing()])
    scheduler.run([_recheck(lab, each) for each in standing()])
    scheduler.run([_sample(lab, each, is_final=True) for each in standing()])


def recheck_briefly(lab: Lab, nominee: Nominee) -> Inquiry[None]:
    """For a detection that was proven before: mutant, control, mutant. More runs can make up for one surprise a side.

    The control stands in for the baseline. It adds a neutral remark, which an eval that has turned brittle may fail.
    """
    comparison, scope = nominee.judged.comparison, f"brief {nominee.mutant.key} {nominee.eval_id}"
    comparison.first_mutant_repetition = 1
    mutant = lab.variant(nominee.mutant.source, nominee.mutant.label, scope)
    has_control = False
    while True:
        with_rule, without = comparison.counts
        if with_rule.lost or without.lost or max(with_rule.fails, without.passes) > 1:
            return
        if has_control and without.fails >= 2 + 2 * without.passes:
            nominee.judged.verdict = "detects"
            return
        next_mutant = Run(mutant, nominee.eval_id, 1 + without.runs)
        if has_control or not without.fails:
            comparison.mutant += yield [next_mutant]
            continue
        edited = lab.settings.controls and lab.neutral(1 + with_rule.runs)
        control = lab.variant((edited or lab.baseline).source, lab.baseline.label, scope)
        # As in any recheck, a pass from before a --resume counts only with the run that followed it.
        comparison.baseline += yield [Run(control, nominee.eval_id, 1 + with_rule.runs, next_mutant.key)]
        with_rule = comparison.counts[0]
        has_control = with_rule.passes > 0 and reaches(with_rule.rate, lab.settings.minimum_baseline_pass_rate)


def _start_baseline(lab: Lab, nominee: Nominee) -> Inquiry[None]:
    repetitions = range(1, 1 + Limits.of(lab.settings).least_runs)
    nominee.judged.comparison.baseline += yield [Run(lab.baseline, nominee.eval_id, each) for each in repetitions]


def _sample(lab: Lab, nominee: Nominee, is_final: bool) -> Inquiry[None]:
    comparison, limits = nominee.judged.comparison, Limits.of(lab.settings)
    mutant = lab.variant(nominee.mutant.source, nominee.mutant.label, "trial")
    while True:
        step = _next_step(nominee, limits, is_final)
        if step == "baseline":
            comparison.baseline += yield [Run(lab.baseline, nominee.eval_id, 1 + len(comparison.baseline))]
        elif step == "mutant":
            comparison.mutant += yield [Run(mutant, nominee.eval_id, _FIRST_REPETITION + len(comparison.mutant))]
        else:
            nominee.judged.verdict = step
            return


def _next_step(nominee: Nominee, limits: Limits, is_final: bool) -> Verdict | Side:
    comparison, (with_rule, without) = nominee.judged.comparison, nominee.counts
    baseline, mutant = comparison.counts
    if has_too_many_errors(baseline) or has_too_many_errors(mutant):
        return "errors"
    believed = beliefs(with_rule, without, limits)
    is_stable = not with_rule.runs or reaches(with_rule.rate, limits.stable_rate)
    is_hopeless = believed["detects"] < (_HOPELESS_IF_PATIENT if nominee.is_patient else _HOPELESS)
    if is_hopeless and mutant.runs >= limits.least_runs:
        if not is_stable:
            return "unstable"
        return "blind" if believed["blind"] > believed["between"] else "unclear"
    has_baseline_room = len(comparison.baseline) < limits.most_runs
    has_mutant_room = len(comparison.mutant) < limits.most_runs
    if baseline.runs < limits.least_runs:
        return "baseline" if has_baseline_room else "errors"
    if not mutant.fails or mutant.runs < limits.least_runs:
        return "mutant" if has_mutant_room else "errors" if mutant.lost else "blind"

    # Errors can be selective, so a detection must hold with every lost mutant run as a pass.
    worst = without.lost_as(True)
    # Controls add to the belief, but the rates that the report shows must meet the thresholds by themselves.
    is_stable = is_stable and reaches(baseline.rate, limits.stable_rate)
    drop = min(with_rule.rate - worst.rate, baseline.rate - mutant.lost_as(True).rate)
    meets_thresholds = is_stable and reaches(drop, limits.detection_drop)
    doubt = 1 - beliefs(with_rule, worst, limits)["detects"] if meets_thresholds else 1
    if doubt <= (nominee.doubt if is_final else 1 - _PROMISING):
        return "detects"
    if not is_stable or believed["unstable"] > believed["blind"] + believed["between"]:
        if has_baseline_room and believed["unstable"] < 1 - _HOPELESS:
            return "baseline"
        if not is_stable:
            return "unstable"
    if has_mutant_room:
        return "mutant"
    return "detects" if doubt <= _LENIENCE_AT_THE_CAP * nominee.doubt else "errors" if mutant.lost else "unclear"


def _control(lab: Lab, nominee: Nominee, order: Sequence[str]) -> Inquiry[None]:
    judged, related = nominee.judged, {nominee.subject.rule.id, *nominee.related}
    points = min(_LEAST_POINTS + _POINTS_PER_WARNING_SIGN * nominee.warning_signs, _MOST_POINTS)
    judged.controls = yield from run_controls(lab, nominee.eval_id, order, related, ScoredControls(points))
    judged.comparison.others += [("control", *run) for run in judged.controls.runs]


def _recheck(lab: Lab, nominee: Nominee) -> Inquiry[None]:
    after_sampling = Limits.of(lab.settings).most_runs + _FIRST_REPETITION
    nominee.judged.recurs = yield from fails_again(lab, nominee.mutant, nominee.judged.comparison, after_sampling)
