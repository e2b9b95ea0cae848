"""Turn a rule's trials, and what the search showed, into its finding."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from causeval.errors import Fault
from causeval.verifier.belief import Belief
from causeval.verifier.findings import Finding, OutcomesByArm, lost_runs_reason, unstable_reason
from causeval.verifier.lab import Lab, Subject
from causeval.verifier.trial import TrialResult

_HELD = "Several evals fail now and then without this rule, but none often enough to count as detecting its removal"


def conclude(lab: Lab, subject: Subject) -> Finding:
    """Build a rule's finding from its trials alone. An unlinked test appears only if it decides the verdict."""
    guards = [
        trial.eval_ids[0] for trial in subject.trials if trial.detects and trial.eval_ids[0] not in subject.detectors
    ]
    # A broken unit test that only shares words with the rule says nothing about it.
    unit_tests = [
        trial.eval_ids[0]
        for trial in subject.trials
        if trial.verdict == "unstable"
        and trial.eval_ids[0] in lab.reach.wording_only
        and trial.eval_ids[0] not in lab.declaring
    ]
    trials = [trial for trial in subject.trials if trial.eval_ids[0] not in (*guards, *unit_tests)]
    shown = [trial for trial in trials if trial.eval_ids[0] in subject.linked or trial.verdict in ("detects", "errors")]
    finding = from_trials(lab, shown)
    finding.passed_once, finding.wording_guards = subject.passed_once, guards
    return finding


def from_trials(lab: Lab, trials: Sequence[TrialResult]) -> Finding:
    """Combine trials into a finding. Each trial is of one test, and of the same rule."""
    finding = Finding("indeterminate", comparisons=[OutcomesByArm.of(trial) for trial in trials])
    by_verdict: dict[str, list[OutcomesByArm]] = {}
    for trial, comparison in zip(trials, finding.comparisons, strict=True):
        by_verdict.setdefault(trial.verdict, []).append(comparison)
    if detecting := by_verdict.get("detects"):
        return replace(finding, classification="causally-covered", killed_by=[one.eval_id for one in detecting])
    finding.brittle = {touchy.eval_id: _touchy_reason(lab, touchy) for touchy in by_verdict.get("touchy", ())}
    if lost := by_verdict.get("errors"):
        finding.reason, finding.undecided = lost_runs_reason(lost), True
    elif finding.brittle:
        finding.reason = next(iter(finding.brittle.values()))
    elif unclear := by_verdict.get("unclear"):
        finding.reason = _unclear_reason(lab, unclear[0])
    elif blind := by_verdict.get("blind"):
        finding.classification, finding.blind = "pseudo-covered", [comparison.eval_id for comparison in blind]
    elif trials:
        finding.classification, finding.reason = "flaky", unstable_reason(finding.comparisons)
    else:
        finding.classification = "uncovered"
    return finding


def with_the_search(
    lab: Lab, subject: Subject, searched: Mapping[str, Belief], held: Collection[str], stopped_by: Fault | None
) -> Finding:
    """Build the finding of a rule with no proven detection, from its trials and the search's pooled runs."""
    finding, rule_id = conclude(lab, subject), subject.rule.id
    if finding.undecided:
        return finding
    undeclared = [
        belief for belief in searched.values() if belief.eval_id not in lab.declaring and rule_id in belief.odds
    ]
    if reason := _why_the_search_failed(rule_id, undeclared, stopped_by):
        return replace(finding, classification="indeterminate", reason=reason, undecided=True, blind=())
    if rule_id in lab.prior.settled and not finding.comparisons:
        return replace(finding, pooled=bool(undeclared))
    if rule_id in held:
        comparisons = [OutcomesByArm.of(trial) for trial in subject.trials]
        return replace(finding, classification="indeterminate", reason=_HELD, comparisons=comparisons, blind=())
    if finding.classification == "uncovered":
        return replace(finding, pooled=any(rule_id in belief.cleared for belief in undeclared))
    in_pools = [
        _from_pools(rule_id, searched[eval_id]) for eval_id in subject.untried(subject.linked) if eval_id in searched
    ]
    in_pools = [comparison for comparison in in_pools if comparison.others]
    is_pooled = finding.classification == "pseudo-covered" and bool(in_pools)
    return replace(finding, comparisons=[*finding.comparisons, *in_pools], pooled=is_pooled)


def _why_the_search_failed(rule_id: str, undeclared: Sequence[Belief], stopped_by: Fault | None) -> str | None:
    """Explain why the search left this rule undecided, or return None if it did not.

    An eval that declares no link may cover any rule, so without its evidence no rule is known to be missed.
    """
    lost = {
        belief.eval_id: [
            run.outcome
            for run in belief.runs
            if run.outcome.status == "no-evidence" and (rule_id in run.variant.removed or not run.variant.removed)
        ]
        for belief in undeclared
        if rule_id not in belief.cleared and rule_id not in belief.refuted
    }
    if lost and stopped_by:
        return f"Discovery could not look for a link: {stopped_by.message}"
    # One test that gives no evidence even on the prompt as it is must not leave every rule undecided.
    works = {belief.eval_id for belief in undeclared if any(run.passed for run in belief.runs)}
    are_all_lost = len(lost) == len(undeclared) and all(lost.values())
    for belief in undeclared:
        own = lost.get(belief.eval_id)
        if own and (are_all_lost or (belief.eval_id in works and belief.probability("unstable") < 0.5)):
            return f"The runs of {belief.eval_id} gave no evidence: {own[-1].detail}"
    return None


def _from_pools(rule_id: str, belief: Belief) -> OutcomesByArm:
    # A failure that another rule explains says nothing of this one.
    others = [
        ("pooled", run.variant.label, run.outcome)
        for run in belief.runs
        if rule_id in run.variant.removed and (run.passed or run.variant.removed.isdisjoint(belief.suspects))
    ]
    return OutcomesByArm(belief.eval_id, belief.baseline, others=others)


def _touchy_reason(lab: Lab, comparison: OutcomesByArm) -> str:
    controls = comparison.count_on("control")
    if not controls.fails:
        return f"{comparison.eval_id} fails {lab.words.condition()}, but not when other text changes too: it is brittle"
    return (
        f"{comparison.eval_id} fails {lab.words.condition()}, but also on {controls.fails} of {controls.runs} "
        "unrelated edits: it is brittle, so its failure does not show that it tests this rule"
    )


def _unclear_reason(lab: Lab, comparison: OutcomesByArm) -> str:
    baseline, mutant = comparison.counts
    kept, changed = baseline + comparison.count_on("control"), mutant + comparison.count_on("trial")
    return (
        f"{comparison.eval_id} passed {kept.passes} of {kept.runs} runs with the rule and {changed.passes} of "
        f"{changed.runs} {lab.words.condition('it')}: a miss is a drop of at most "
        f"{lab.settings.pseudo_coverage_ceiling:.2f}, and a detection a proven one of at least "
        f"{lab.settings.minimum_detection_effect:.2f}"
    )
