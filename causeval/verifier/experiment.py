"""Run a whole verification: mutate each selected rule, test it by the chosen method, and diagnose the misses."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from causeval.model.base import Notice
from causeval.model.choices import SEVERITY_RANK
from causeval.model.evals import NOT_SHOWN, has_skills
from causeval.model.knowledge import Knowledge
from causeval.model.mutant import Refusal
from causeval.model.report import CausalResult
from causeval.model.rules import Link, Rule
from causeval.verifier import diagnosis
from causeval.verifier.discovery import Discovered
from causeval.verifier.findings import Finding, to_result
from causeval.verifier.lab import Lab, Subject
from causeval.verifier.methods import METHODS
from causeval.verifier.reach import with_reach
from causeval.verifier.runs import Inquiry, Run
from causeval.verifier.scheduler import Scheduler
from causeval.verifier.skills import joined_knowledge, labs_by_skill
from causeval.verifier.wiring import check_wiring


@dataclass(frozen=True)
class Conclusions:
    results: list[CausalResult]
    """One for each rule, in the rules' order."""
    measured: list[Link]
    """The links that discovery proposed and fresh runs confirmed."""
    idle_evals: list[str]
    notices: list[Notice]
    knowledge: Knowledge | None = None


def conduct(lab: Lab, scheduler: Scheduler) -> Conclusions:
    if not has_skills(scheduler.runner.evals):
        return _conduct(lab, scheduler)
    labs, set_aside = labs_by_skill(lab, scheduler, scheduler.runner.evals)
    parts = [_conduct(each, scheduler) for each in labs]
    results = {result.rule_id: result for part in parts for result in part.results}
    # A warning counts all the runs so far, so the last of each kind says it all.
    notices = {notice.code: notice for part in parts for notice in part.notices}
    known = [part.knowledge for part in parts if part.knowledge is not None]
    return Conclusions(
        [results[rule.id] for rule in lab.rules],
        [link for part in parts for link in part.measured],
        [eval_id for part in parts for eval_id in part.idle_evals],
        [*set_aside, *notices.values()],
        joined_knowledge(known) if known else None,
    )


def _conduct(lab: Lab, scheduler: Scheduler) -> Conclusions:
    if not METHODS[lab.settings.method].reads_prior:
        lab = _with_detectors_as_links(lab)
    subjects = [_prepare(lab, rule) for rule in lab.rules]
    testable = sorted((each for each in subjects if each.mutant), key=lambda each: SEVERITY_RANK[each.rule.severity])
    discovered = METHODS[lab.settings.method].test_rules(lab, scheduler, testable)
    if scheduler.runner.may_read_prompt:
        scheduler.run([_check_coupling(lab, each) for each in testable if each.finding.killed_by])
    if lab.diagnose and lab.settings.mutation_type == "removal" and not scheduler.stopped_by:
        missed = [
            each
            for each in testable
            if each.finding.classification == "pseudo-covered" and each.rule.id not in lab.reach.never_sent
        ]
        diagnosis.explain_misses(lab, scheduler, missed)
    measured = [
        Link(rule_id=each.rule.id, eval_id=eval_id, confidence=1, source="measured")
        for each in subjects
        for eval_id in each.finding.killed_by
        if eval_id in each.proposed
        or (eval_id in lab.prior.detectors.get(each.rule.id, ()) and eval_id not in lab.declaring)
    ]
    return Conclusions(
        [with_reach(lab, _result(lab, each)) for each in subjects],
        measured,
        _idle_evals(lab, subjects, discovered),
        _notices(lab, scheduler, testable, discovered),
        discovered.knowledge,
    )


def _with_detectors_as_links(lab: Lab) -> Lab:
    known = lab.prior.detectors.items()
    links = {rule_id: list(dict.fromkeys([*own, *lab.links.get(rule_id, ())])) for rule_id, own in known}
    return replace(lab, links={**lab.links, **links})


def _result(lab: Lab, subject: Subject) -> CausalResult:
    linked = [*subject.linked, *lab.links.get(subject.rule.id, ())]
    return to_result(subject.rule.id, linked, subject.diff, subject.finding, lab.settings)


def _prepare(lab: Lab, rule: Rule) -> Subject:
    linked = [eval_id for eval_id in lab.links.get(rule.id, ()) if lab.may_reach(rule.id, eval_id)]
    subject = Subject(rule, linked, Finding("uncovered"))
    if rule.ignored or rule.id not in lab.selected:
        subject.finding = Finding(
            "not-run", "It is in overrides.ignoredRules" if rule.ignored else "It was not selected"
        )
        return subject
    try:
        mutant = lab.mutations.mutate(rule)
        subject.mutant, subject.diff = lab.variant(mutant.texts, f"{rule.id} {lab.words.participle}"), mutant.diff
    except Refusal as refusal:
        if subject.linked:
            subject.finding = Finding("indeterminate", f"The mutation was refused: {refusal}")
    return subject


def _check_coupling(lab: Lab, subject: Subject) -> Inquiry[None]:
    """An eval that also fails when the rule's spaces are doubled guards its text, not its effect."""
    try:
        respaced = lab.variant(lab.mutations.double_spaces(subject.rule.id).texts, "the rule's spaces doubled")
    except Refusal:
        return
    for comparison in (each for each in subject.finding.comparisons if each.eval_id in subject.finding.killed_by):
        # Twice, since a noisy eval fails once by chance.
        for repetition in (1, 2):
            [outcome] = yield [Run(respaced, comparison.eval_id, repetition)]
            comparison.others.append(("diagnosis", respaced.label, outcome))
            if outcome.status != "fail":
                break
        else:
            subject.finding.text_coupled.append(comparison.eval_id)


def _idle_evals(lab: Lab, subjects: Sequence[Subject], discovered: Discovered) -> list[str]:
    """The evals that were tried and detected nothing. One skipped after another's detection is not idle."""
    tried, excused = set(discovered.screened), set()
    for subject in subjects:
        finding = subject.finding
        compared = {each.eval_id for each in finding.comparisons}
        tried |= compared | set(finding.passed_once)
        excused |= {*finding.killed_by, *(set(subject.linked) - compared - set(finding.passed_once))}
        excused |= compared if finding.undecided else set()
    return [eval_id for eval_id in lab.eval_ids if eval_id in tried and eval_id not in excused]


def _notices(lab: Lab, scheduler: Scheduler, subjects: Sequence[Subject], discovered: Discovered) -> list[Notice]:
    if scheduler.stopped_by:
        advice = ". --resume continues from here" if scheduler.stopped_by.code == "budget-spent" else ""
        return [Notice(code="run-stopped", message=f"The run stopped early: {scheduler.stopped_by}{advice}")]
    notices = []
    errors = (each for each in scheduler.outcomes.values() if each.status == "no-evidence" and each.fault != NOT_SHOWN)
    if lost := Counter(each.detail or "" for each in errors):
        message = f"{lost.total()} of the runs gave no evidence. Most often: {lost.most_common(1)[0][0].rstrip('.')}."
        notices.append(Notice(code="runs-lost", message=message))
    if discovered.capped:
        message = (
            "Discovery reached its cap before trying every eval on every unprotected rule. Declare links with `covers`."
        )
        notices.append(Notice(code="discovery-capped", message=message))
    findings = [each.finding for each in subjects]
    return notices + check_wiring(scheduler.runner, scheduler.outcomes, findings, discovered.screened, lab.reach)
