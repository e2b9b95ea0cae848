"""Judge rules on their own mutants, one eval at a time, and sample only until the answer is clear."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from causeval.verifier.controls import Controls, run_controls
from causeval.verifier.counts import reaches
from causeval.verifier.findings import Comparison, Finding, lost_runs_reason, unstable_reason
from causeval.verifier.lab import Lab, Links, Subject
from causeval.verifier.recheck import alternate, fails_again, unconfirmed
from causeval.verifier.runs import Inquiry, Run, Variant
from causeval.verifier.scheduler import Scheduler
from causeval.verifier.stopping import Limits, Verdict, decide

# Among more linked evals than this, one fails by chance so often that the first failure is not counted.
_FEW_EVALS = 3
# Before an eval is called brittle, its baseline runs this often, to show whether it is simply unstable.
_BASELINE_RUNS_BEFORE_BLAME = 8


@dataclass
class Knowledge:
    """What rules learn from each other. It changes only between rounds, so timing never changes a verdict."""

    control_order: Sequence[str]
    """The ids of rules, in the order in which controls remove them."""
    related: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By eval id: the rules that it may depend on, which are no use as controls."""
    maybe_brittle: set[str] = field(default_factory=set)
    """Evals that have failed on several edits. They get every control."""
    baseline_runs: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))

    @classmethod
    def of(cls, lab: Lab, links: Links) -> Self:
        # Sorting by key spreads the controls over the prompt, and keeps them the same when other rules change.
        known = cls([rule.id for rule in sorted(lab.removable, key=lambda rule: rule.stable_key)])
        for rule_id, eval_ids in links.items():
            for eval_id in eval_ids:
                known.related[eval_id].add(rule_id)
        return known


@dataclass
class Judged:
    """What one eval showed about one rule."""

    comparison: Comparison
    verdict: Verdict
    controls: Controls | None = None
    recurs: bool | None = True
    """Whether the failure came back in the recheck. It is True if there was no recheck."""

    @property
    def kills(self) -> bool:
        is_specific = self.controls is None or self.controls.is_specific is True
        return self.verdict == "detects" and is_specific and self.recurs is True


def judge_rules(
    lab: Lab, scheduler: Scheduler, subjects: Sequence[Subject], known: Knowledge, due: Sequence[Subject]
) -> None:
    """Judge those that are `due`. Any subject is judged again when another rule adds baseline runs to its evals."""

    def judge(subject: Subject) -> Inquiry[None]:
        assert subject.mutant
        subject.finding = yield from investigate(lab, subject.mutant, subject.to_judge, subject.proposed, known)

    while due:
        scheduler.run([judge(each) for each in due])
        compared = [(subject.rule.id, each) for subject in subjects for each in subject.finding.comparisons]
        for _, each in compared:
            known.baseline_runs[each.eval_id] = max(known.baseline_runs[each.eval_id], len(each.baseline))
        behind = {rule_id for rule_id, each in compared if len(each.baseline) < known.baseline_runs[each.eval_id]}
        due = [] if scheduler.stopped_by else [each for each in subjects if each.rule.id in behind]


def investigate(
    lab: Lab, mutant: Variant, linked: Sequence[str], proposed: Sequence[str], known: Knowledge
) -> Inquiry[Finding]:
    """Find an eval that detects the mutant. A `proposed` eval appears in the finding only if it does."""
    is_many = len(linked) > _FEW_EVALS
    limits = Limits.of(lab.settings, rivals=len(linked) if is_many else 1)
    judged: list[Judged] = []
    passed_once = []
    # Each eval first gets one run. One that fails is judged at once, and if it kills, the rest need no more.
    for eval_id in linked:
        if len(linked) > 1 and (yield [Run(mutant, eval_id, 1)])[0].status != "fail":
            passed_once.append(eval_id)
            continue
        judged.append((yield from _judge_eval(lab, mutant, eval_id, 2 if is_many else 1, limits, known)))
        if judged[-1].kills:
            return replace(conclude(lab, judged, limits), passed_once=passed_once)
    for eval_id in passed_once:
        judged.append((yield from _judge_eval(lab, mutant, eval_id, 1, limits, known)))
        if judged[-1].kills:
            return conclude(lab, judged, limits)
    for eval_id in proposed:
        # Repetition 1 is skipped: it led to the proposal, and a deterministic model would only repeat it.
        found = yield from _judge_eval(
            lab, mutant, eval_id, 2, Limits.of(lab.settings, rivals=len(proposed) + 1), known
        )
        if found.kills:
            return conclude(lab, [*judged, found], limits)
    return conclude(lab, judged, limits)


def _judge_eval(
    lab: Lab, mutant: Variant, eval_id: str, first_repetition: int, limits: Limits, known: Knowledge
) -> Inquiry[Judged]:
    baseline_runs = max(limits.least_runs, known.baseline_runs.get(eval_id, 0))
    without = [Run(mutant, eval_id, first_repetition + run) for run in range(limits.least_runs)]
    with_rule = [Run(lab.baseline, eval_id, 1 + run) for run in range(baseline_runs)]
    wanted = alternate(without, with_rule)
    outcomes = dict(zip(wanted, (yield wanted), strict=True))
    comparison = Comparison(
        eval_id, [outcomes[run] for run in with_rule], [outcomes[run] for run in without], first_repetition
    )
    while True:
        step = decide(*comparison.counts, limits)
        if step == "baseline":
            comparison.baseline += yield [Run(lab.baseline, eval_id, 1 + len(comparison.baseline))]
        elif step == "mutant":
            comparison.mutant += yield [Run(mutant, eval_id, first_repetition + len(comparison.mutant))]
        elif step == "detects":
            return (yield from _challenge(lab, mutant, comparison, limits, known))
        else:
            return Judged(comparison, step)


def _challenge(lab: Lab, mutant: Variant, comparison: Comparison, limits: Limits, known: Knowledge) -> Inquiry[Judged]:
    """A detection must survive its controls, and then a recheck."""
    eval_id, judged = comparison.eval_id, Judged(comparison, "detects")
    if lab.settings.controls:
        judged.controls = yield from run_controls(
            lab, eval_id, known.control_order, known.related[eval_id], Controls.of(eval_id in known.maybe_brittle)
        )
        comparison.others = [("control", *run) for run in judged.controls.runs]
    if judged.kills:
        # Sampling can reach repetition most_runs + 1. Starting after it, the recheck gets new jittered prompts.
        judged.recurs = yield from fails_again(lab, mutant, comparison, limits.most_runs + 2)
    is_refuted = judged.recurs is False or (judged.controls and judged.controls.is_specific is False)
    if is_refuted and (yield from _proves_unstable(lab, comparison, limits)):
        return Judged(comparison, "unstable")
    return judged


def _proves_unstable(lab: Lab, comparison: Comparison, limits: Limits) -> Inquiry[bool]:
    """Run the baseline more. A refuted kill may come from an unstable eval whose first runs were lucky."""
    more = range(1 + len(comparison.baseline), 1 + min(_BASELINE_RUNS_BEFORE_BLAME, limits.most_runs))
    comparison.baseline += yield [Run(lab.baseline, comparison.eval_id, repetition) for repetition in more]
    return not reaches(comparison.counts[0].rate, limits.stable_rate)


def conclude(lab: Lab, judged: Sequence[Judged], limits: Limits) -> Finding:
    if not judged:
        return Finding("uncovered")
    comparisons = [each.comparison for each in judged]
    if judged[-1].kills:
        return Finding("causally-covered", comparisons=comparisons, killed_by=[comparisons[-1].eval_id])
    finding = Finding("indeterminate", comparisons=comparisons)
    finding.brittle = {
        each.comparison.eval_id: _brittle_reason(lab, each.comparison, each.controls)
        for each in judged
        if each.controls and each.controls.is_specific is False
    }
    failed = [
        each for each in judged if each.verdict == "errors" or (each.controls and each.controls.is_specific is None)
    ]
    doubted = sorted((each for each in judged if each.recurs is not True), key=lambda each: each.recurs is False)
    if failed:
        finding.reason, finding.undecided = lost_runs_reason([each.comparison for each in failed]), True
    elif doubted:
        return replace(unconfirmed(lab, comparisons, doubted[0].comparison, doubted[0].recurs), brittle=finding.brittle)
    elif finding.brittle:
        finding.reason = next(iter(finding.brittle.values()))
    elif unclear := [each.comparison for each in judged if each.verdict == "unclear"]:
        finding.reason = _unclear_reason(lab, unclear[0], limits)
    elif blind := [each.comparison.eval_id for each in judged if each.verdict == "blind"]:
        finding.classification, finding.blind = "pseudo-covered", blind
    else:
        finding.classification, finding.reason = "flaky", unstable_reason(comparisons)
    return finding


def _brittle_reason(lab: Lab, comparison: Comparison, controls: Controls) -> str:
    return (
        f"{comparison.eval_id} fails {lab.words.condition()}, but also on {controls.counts.fails} of "
        f"{controls.counts.runs} unrelated edits: it is brittle, so its failure does not show that it tests this rule"
    )


def _unclear_reason(lab: Lab, comparison: Comparison, limits: Limits) -> str:
    baseline, mutant = comparison.counts
    seen = f"{comparison.eval_id} passed {baseline.passes} of {baseline.runs} runs with the rule"
    seen += f" and {mutant.passes} of {mutant.runs} {lab.words.condition('it')}"
    if mutant.rate > baseline.rate:
        return f"{seen}: it did better {lab.words.condition()}"
    return (
        f"{seen}: a miss is a drop of at most {limits.miss_drop:.2f}, a detection at least {limits.detection_drop:.2f}"
    )
