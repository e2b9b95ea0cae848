"""Warnings about what happened in the runs of a verification."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from causeval.model.base import Notice
from causeval.model.evals import NOT_SHOWN, Outcome
from causeval.model.reach import Reach
from causeval.model.runner import Runner
from causeval.text import first_few
from causeval.verifier.findings import Finding
from causeval.verifier.lab import Lab, Subject
from causeval.verifier.runs import Key
from causeval.verifier.scheduler import Scheduler

_NO_EFFECT = "No mutant changed any outcome or output, so the mutated prompt may never be read."
# A few lost runs that cost no rule its verdict ask nothing of the user. `show` still lists them.
_HARMLESS_SHARE_LOST = 0.1
ABOUT_ALL_RUNS = ("run-stopped", "runs-lost", "discovery-capped", "mutants-had-no-effect")


def run_notices(
    lab: Lab, scheduler: Scheduler, subjects: Sequence[Subject], screened: Collection[str], unfinished: Collection[str]
) -> list[Notice]:
    """Collect the warnings. `screened` evals passed in pools, and `unfinished` evals used up their search runs."""
    notices = [*_runaway_loops(subjects), *_protected_only_together(subjects)]
    if scheduler.stopped_by:
        advice = ". --resume continues from here" if scheduler.stopped_by.code == "budget-spent" else ""
        return [*notices, Notice(code="run-stopped", message=f"The run stopped early: {scheduler.stopped_by}{advice}")]
    errors = (run for run in scheduler.outcomes.values() if run.status == "no-evidence" and run.fault != NOT_SHOWN)
    lost = Counter(outcome.detail or "" for outcome in errors)
    is_undecided = any(subject.finding.undecided for subject in subjects)
    if lost and (is_undecided or lost.total() > _HARMLESS_SHARE_LOST * len(scheduler.outcomes)):
        message = (
            f"{lost.total()} of the runs gave no evidence. Most often: {lost.most_common(1)[0][0].rstrip('.')}. "
            + ("Mend the cause, and pass --resume." if is_undecided else "Mend the cause, so as to waste fewer runs.")
        )
        notices.append(Notice(code="runs-lost", message=message))
    if unfinished:
        message = (
            f"The search ran out of runs for {first_few(sorted(unfinished))}, which may protect more rules. "
            "Declare their links with `covers`."
        )
        notices.append(Notice(code="discovery-capped", message=message))
    trials = [trial for subject in subjects for trial in subject.trials]
    if touchy := sorted({trial.eval_ids[0] for trial in trials if trial.verdict == "touchy"}):
        message = (
            f"These tests pass on the prompt as it is, but fail on unrelated edits: {first_few(touchy, 20)}. "
            "Such a failure is no detection. Make their checks depend less on the exact words of an answer."
        )
        notices.append(Notice(code="touchy-tests", message=message))
    findings = [subject.finding for subject in subjects]
    return notices + _check_wiring(scheduler.runner, scheduler.outcomes, findings, screened, lab.reach)


def _runaway_loops(subjects: Sequence[Subject]) -> Iterator[Notice]:
    for subject in subjects:
        outcomes = (outcome for trial in subject.trials for outcome in trial.outcomes("mutant"))
        if cut_off := next((outcome for outcome in outcomes if outcome.fault == "runaway-loop"), None):
            message = (
                f"Without {subject.rule.id}, {cut_off.eval_id} was stopped: {(cut_off.detail or '').rstrip('.')}. "
                "The rule may be all that ends a loop. Put a limit on steps in the application's code."
            )
            yield Notice(code="runaway-loop", message=message)


def _protected_only_together(subjects: Sequence[Subject]) -> Iterator[Notice]:
    rules = [subject.rule for subject in subjects if subject.finding.killed_by and subject.rule.repeats]
    if rules:
        places = (", ".join(f"{at.file}:{at.line_start}" for at in (rule.source, *rule.repeats)) for rule in rules)
        named = first_few((f"{rule.id} ({lines})" for rule, lines in zip(rules, places, strict=True)), 20, "; ")
        message = (
            f"These rules are stated more than once, and a test failed with all their lines removed: {named}. "
            "Deleting only one of those lines may fail no test. State each rule once, or review edits to each line."
        )
        yield Notice(code="repeats-removed-together", message=message)


def _check_wiring(
    runner: Runner,
    outcomes: Mapping[Key, Outcome],
    findings: Sequence[Finding],
    screened: Collection[str],
    reach: Reach,
) -> list[Notice]:
    """Warn when evals may have missed a removal only because the mutated prompt never reached the model."""
    seen: defaultdict[str, set[tuple[str, str | None, float | None]]] = defaultdict(set)
    for (_, eval_id, repetition), outcome in outcomes.items():
        # Repetition 0 marks work that is not an eval run.
        if repetition and outcome.status != "no-evidence":
            seen[eval_id].add((outcome.status, outcome.output, outcome.score))
    changed = {eval_id for eval_id, results in seen.items() if len(results) > 1}
    blind = list(dict.fromkeys(eval_id for finding in findings for eval_id in finding.blind))
    has_lost_runs = any(outcome.status == "no-evidence" for outcome in outcomes.values())
    was_tested = blind or (not has_lost_runs and (screened or any(finding.comparisons for finding in findings)))
    # Where an eval's calls were watched, it is known whether the prompt reached the model, so no warning is needed.
    explained = set(reach.stopped).union(*reach.senders.values())
    if was_tested and not changed and not explained:
        return [Notice(code="mutants-had-no-effect", message=f"{_NO_EFFECT} {runner.wiring_advice}")]
    never_failed = [eval_id for eval_id in blind if all(status == "pass" for status, *_ in seen[eval_id])]
    never_failed = [eval_id for eval_id in never_failed if eval_id not in explained]
    causes = runner.unreached(never_failed)
    # An eval that only reads the prompt's text can fail even though the model never got the mutant.
    if not causes and changed <= {eval_id for finding in findings for eval_id in finding.text_coupled}:
        causes = dict.fromkeys(never_failed, runner.wiring_advice)
    by_cause = defaultdict(list)
    for eval_id, cause in causes.items():
        by_cause[cause].append(eval_id)
    return [_about(eval_ids, cause) for cause, eval_ids in by_cause.items()]


def _about(eval_ids: Sequence[str], cause: str) -> Notice:
    message = f"No mutant made {first_few(eval_ids)} fail, and the mutated prompt may never be read there. {cause}"
    return Notice(code="evals-missed-the-mutants", message=message)
