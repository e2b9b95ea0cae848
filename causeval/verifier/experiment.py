"""Run a whole verification: mutate each selected rule, and test it by the chosen method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from causeval.model.base import IGNORED_FILES_NEEDED, Notice
from causeval.model.choices import SEVERITY_RANK
from causeval.model.evals import has_skills
from causeval.model.knowledge import Knowledge
from causeval.model.mutant import Refusal
from causeval.model.report import CausalResult
from causeval.model.rules import Link, Rule
from causeval.text import first_few
from causeval.verifier import fixed
from causeval.verifier.beyond_pairs import look_beyond_pairs
from causeval.verifier.coupling import find_tests_of_the_text
from causeval.verifier.findings import Finding, to_result
from causeval.verifier.investigation import Investigation
from causeval.verifier.lab import Lab, Subject
from causeval.verifier.notices import ABOUT_ALL_RUNS, run_notices
from causeval.verifier.reach import with_reach
from causeval.verifier.scheduler import Scheduler
from causeval.verifier.skills import joined_knowledge, labs_by_skill
from causeval.verifier.verdicts import conclude, with_the_search

OnVerdict = Callable[[Rule, CausalResult], None]


@dataclass(frozen=True)
class Conclusions:
    results: list[CausalResult]
    """One result for each rule, in the rules' order."""
    measured: list[Link]
    """The links that discovery proposed and fresh runs confirmed."""
    idle_evals: list[str]
    notices: list[Notice]
    knowledge: Knowledge | None = None
    pass_without_skill: list[str] = field(default_factory=list)


def conduct(lab: Lab, scheduler: Scheduler, on_verdict: OnVerdict | None = None) -> Conclusions:
    """Test the selected rules, one skill at a time if the suite has skills.

    `on_verdict` is called once per rule: as soon as a detection is proven, and for the other rules at the end.
    """
    if not has_skills(scheduler.runner.evals):
        return _conduct(lab, scheduler, on_verdict)
    labs, statements = labs_by_skill(lab, scheduler, scheduler.runner.evals)
    parts = [_conduct(own, scheduler, on_verdict) for own in labs]
    results = {result.rule_id: result for part in parts for result in part.results}
    # Some warnings count all the runs so far, so only the last one with such a code is kept.
    notices = {
        notice.code if notice.code in ABOUT_ALL_RUNS else notice.message: notice
        for part in parts
        for notice in part.notices
    }
    known = [part.knowledge for part in parts if part.knowledge is not None]
    return Conclusions(
        [results[rule.id] for rule in lab.rules],
        [link for part in parts for link in part.measured],
        [eval_id for part in parts for eval_id in part.idle_evals],
        [*statements.notices(), *notices.values()],
        joined_knowledge(known) if known else None,
        statements.pass_without_skill,
    )


def _conduct(lab: Lab, scheduler: Scheduler, on_verdict: OnVerdict | None) -> Conclusions:
    if lab.settings.method == "fixed":
        lab = _with_detectors_as_links(lab)
    announced: set[str] = set()

    def announce(subject: Subject, finding: Finding) -> None:
        if on_verdict and subject.rule.id not in announced:
            announced.add(subject.rule.id)
            on_verdict(subject.rule, _result(lab, subject, finding))

    lab = replace(lab, on_detection=lambda subject: announce(subject, conclude(lab, subject)))
    subjects = [_prepare(lab, rule) for rule in lab.rules]
    testable = [subject for subject in subjects if subject.mutant]
    testable.sort(key=lambda subject: SEVERITY_RANK[subject.rule.severity])
    investigation, notices = _test_rules(lab, scheduler, testable)
    if not scheduler.stopped_by:
        _leave_undecided_where_no_test_passes(lab, scheduler, testable)
    _leave_undecided_where_tests_were_lost(scheduler, testable)
    for subject in sorted(subjects, key=lambda subject: SEVERITY_RANK[subject.rule.severity]):
        if subject.finding.classification != "not-run" and not scheduler.stopped_by:
            announce(subject, subject.finding)
    if scheduler.runner.may_read_prompt:
        scheduler.run([find_tests_of_the_text(lab, testable)])
    measured = [
        Link(rule_id=subject.rule.id, eval_id=eval_id, confidence=1, source="measured")
        for subject in subjects
        for eval_id in subject.finding.killed_by
        if eval_id not in subject.linked
        or (eval_id in lab.prior.detectors.get(subject.rule.id, ()) and eval_id not in lab.declaring)
    ]
    beliefs = list(investigation.beliefs.values()) if investigation else []
    screened = {belief.eval_id for belief in beliefs if belief.cleared and belief.probability("steady", "touchy") > 0.5}
    unfinished = investigation.search.unfinished.difference(lab.declaring) if investigation else set()
    return Conclusions(
        [_result(lab, subject, subject.finding) for subject in subjects],
        measured,
        _idle_evals(lab, subjects, screened, {belief.eval_id for belief in beliefs if belief.shows_something}),
        notices + run_notices(lab, scheduler, testable, screened, unfinished),
        investigation.knowledge if investigation else None,
    )


def _test_rules(
    lab: Lab, scheduler: Scheduler, subjects: Sequence[Subject]
) -> tuple[Investigation | None, list[Notice]]:
    """Set the finding of each subject."""
    if lab.settings.method == "fixed":
        fixed.test_rules(lab, scheduler, subjects)
        return None, []
    investigation = Investigation(lab, scheduler, subjects)
    investigation.carry_out()
    searched, held = investigation.search.beliefs, investigation.held
    for subject in subjects:
        subject.finding = (
            conclude(lab, subject)
            if subject.detectors
            else with_the_search(lab, subject, searched, held, scheduler.stopped_by)
        )
    return investigation, look_beyond_pairs(investigation)


def _leave_undecided_where_no_test_passes(lab: Lab, scheduler: Scheduler, subjects: Sequence[Subject]) -> None:
    """Leave a rule undecided if all its tests fail on the original prompt. Such tests cannot notice a loss."""
    on_original = [outcome for variant, outcome in scheduler.runs_made() if variant.source is lab.mutations.original]
    on_original += scheduler.runner.listing_run
    passing = {outcome.eval_id for outcome in on_original if outcome.status == "pass"}
    failing = {outcome.eval_id for outcome in on_original} - passing
    for subject in subjects:
        finding, reaching = subject.finding, lab.reach.senders.get(subject.rule.id, lab.eval_ids)
        if reaching and failing.issuperset(reaching) and not (finding.killed_by or finding.undecided):
            finding.classification, finding.undecided, finding.blind = "indeterminate", True, ()
            finding.reason = f"No test that reaches it passes on the prompt as it is. Mend {first_few(reaching)} first"


def _leave_undecided_where_tests_were_lost(scheduler: Scheduler, subjects: Sequence[Subject]) -> None:
    """Leave unprotected rules undecided if some test could not run for a missing file, since it may protect them."""
    lost = [notice for notice in scheduler.runner.closing_notices() if notice.code == IGNORED_FILES_NEEDED]
    for finding in (subject.finding for subject in subjects if lost and not subject.finding.killed_by):
        finding.classification, finding.undecided, finding.blind = "indeterminate", True, ()
        finding.reason = lost[0].message.removesuffix(".")


def _idle_evals(lab: Lab, subjects: Sequence[Subject], screened: set[str], useful: set[str]) -> list[str]:
    """The evals that were tried and detected nothing.

    An eval that was skipped after another's detection is left out.
    """
    tried, excused = set(screened), set(useful)
    for subject in subjects:
        finding = subject.finding
        compared = {comparison.eval_id for comparison in finding.comparisons}
        tried |= compared | set(finding.passed_once)
        excused |= {*finding.killed_by, *finding.wording_guards, *finding.harms}
        excused |= set(subject.linked) - compared - set(finding.passed_once)
        excused |= compared if finding.undecided else set()
    return [eval_id for eval_id in lab.eval_ids if eval_id in tried and eval_id not in excused]


def _with_detectors_as_links(lab: Lab) -> Lab:
    known = lab.prior.detectors.items()
    links = {rule_id: list(dict.fromkeys([*own, *lab.links.get(rule_id, ())])) for rule_id, own in known}
    return replace(lab, links={**lab.links, **links})


def _result(lab: Lab, subject: Subject, finding: Finding) -> CausalResult:
    # A guessed link to a test that ignores the prompt rests only on shared words, so it is dropped.
    guessed_wrongly = set(lab.reach.ignoring_prompt).difference(lab.declaring)
    linked = [*subject.linked, *(name for name in lab.links.get(subject.rule.id, ()) if name not in guessed_wrongly)]
    return with_reach(lab, to_result(subject.rule.id, linked, subject.diff, finding, lab.settings))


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
        removed = [rule.id] if lab.settings.mutation_type == "removal" else []
        subject.mutant = lab.variant(mutant.texts, f"{rule.id} {lab.words.participle}", removed=removed)
        subject.diff = mutant.diff
    except Refusal as refusal:
        if subject.linked:
            subject.finding = Finding("indeterminate", f"The mutation was refused: {refusal}")
    return subject
