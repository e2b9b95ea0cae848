"""Compare a verification with what came before it: a baseline, or the commit that a branch started from."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from causeval.changes.comparison import Comparison
from causeval.changes.evals import definition_hash
from causeval.changes.export import exported
from causeval.changes.protection import find_changes, gate_failure, removal_failure
from causeval.changes.stored import snapshot_of_report
from causeval.model.base import Notice
from causeval.model.changes import Changes
from causeval.model.knowledge import Prior
from causeval.model.report import CausalResult, Report
from causeval.model.rules import Rule
from causeval.model.snapshot import Fingerprint, Snapshot
from causeval.pipeline.past.history import since_commit
from causeval.pipeline.project import Project
from causeval.pipeline.store import read_report
from causeval.project.options import Options
from causeval.providers.analyst import Analyst
from causeval.verifier.experiment import Conclusions, conduct
from causeval.verifier.lab import Lab
from causeval.verifier.scheduler import Scheduler


@dataclass(frozen=True)
class BaselineJudgement:
    changes: Changes | None = None
    """The changes. Their `failed_gates` are filled in even if no gate was asked for."""
    undecided: bool = False
    warnings: list[Notice] = field(default_factory=list)


def read_baseline(options: Options) -> Report | None:
    """Read --baseline. With --settings-from, that ref's copy is read, so that a branch cannot edit its own baseline."""
    if not options.baseline:
        return None
    path = Path(options.baseline)
    if not options.settings_from:
        return read_report(path)
    with exported(options.config_path, options.settings_from) as export:
        return read_report(export.file(path) or path)


def compare_with_earlier(
    project: Project, snapshot: Snapshot, options: Options, baseline: Report | None, analyst: Analyst | None
) -> Comparison | None:
    if baseline:
        fingerprints = {case.id: Fingerprint(definition_hash(case)) for case in snapshot.evals}
        before = snapshot_of_report(baseline, "the baseline")
        return Comparison(before, replace(snapshot, fingerprints=fingerprints))
    ref = options.changed_since or options.settings_from
    return since_commit(ref, project, snapshot, options, analyst).comparison if ref else None


def with_earlier_detectors(earlier: Comparison | None, prior: Prior) -> Prior:
    """Add the evals that used to protect each rule to the prior, so that they are tried first and need no search."""
    if earlier is None:
        return prior
    unknown = (rule for rule in earlier.after.rules if rule.id not in prior.detectors)
    known = {rule.id: list(own) for rule in unknown if (own := earlier.detectors(rule))}
    return replace(
        prior,
        detectors={**prior.detectors, **known},
        # Only the lock says whether an eval is still what it was, and on which model it ran.
        touched=prior.touched.union(known),
        settled=prior.settled.difference(known),
    )


def judge_against(
    earlier: Comparison | None, conclusions: Conclusions, lab: Lab, scheduler: Scheduler, options: Options
) -> BaselineJudgement:
    """Find what got worse, and confirm each loss of protection with fresh runs.

    The fresh runs decide only the gate. The report keeps the first verdicts, since the better of two would favour luck.
    """
    if earlier is None:
        return BaselineJudgement()
    comparison = earlier.with_after(earlier.after.with_measured(conclusions.measured).with_results(conclusions.results))
    changes, now = _only_of(find_changes(comparison), lab.selected), comparison.after
    if not (options.baseline or options.changed_since):
        return BaselineJudgement(changes)

    # A rule whose detector is deleted or skipped needs no second look. Any other loss may be noise.
    suspects = [rule for rule in changes.newly_unprotected if now.verdict(rule) and comparison.detectors(rule)]
    suspects = [rule for rule in suspects if not (rule.accepted_risk or now.results[rule.id].is_covered)]
    fresh = _tried_again(suspects, lab, scheduler)
    doubted = {rule.id for rule in suspects} - {result.rule_id for result in fresh if result.is_gap}
    losses = [rule for rule in changes.newly_unprotected if rule.id not in doubted]
    warnings = []
    if doubted:
        message = (
            f"{', '.join(sorted(doubted))} seemed to have lost protection, but fresh runs did not confirm it. "
            "If that happens often, make the test steadier."
        )
        warnings.append(Notice(code="regression-not-confirmed", message=message))
    label = comparison.before.label
    failed = gate_failure(f"Rules that lost protection since {label}", losses)
    if options.baseline:
        new_gaps = (rule for rule in changes.new_uncovered if rule.is_high_risk and now.verdict(rule))
        failed = gate_failure("Unprotected high-risk rules that are new since the baseline", new_gaps) + failed
        warnings += _old_gaps(comparison, changes)
        if options.fail_on != "threshold":
            warnings += [Notice(code="worse-than-baseline", message=message) for message in failed]
    else:
        failed += removal_failure(changes)
    changes = changes.model_copy(update={"newly_unprotected": losses, "failed_gates": failed})
    return BaselineJudgement(changes, any(result.undecided for result in fresh), warnings)


def _only_of(changes: Changes, rule_ids: Collection[str]) -> Changes:
    """Keep only the gaps among these rules, since a run knows nothing of the rules that it left out."""
    lists = ("new_uncovered", "newly_unprotected", "unproven")
    return changes.model_copy(
        update={name: [rule for rule in getattr(changes, name) if rule.id in rule_ids] for name in lists}
    )


def _tried_again(suspects: Sequence[Rule], lab: Lab, scheduler: Scheduler) -> list[CausalResult]:
    if not suspects:
        return []
    ids = frozenset(rule.id for rule in suspects)
    # Earlier passes without these rules are forgotten, so that any eval can be found to replace the old detector.
    prior = Prior(lab.prior.detectors, held=lab.prior.held, most_removed=lab.prior.most_removed, touched=ids)
    lab = replace(lab, selected=ids, prior=prior, series="again")
    results = conduct(lab, scheduler).results
    # A second search is a second chance to credit a brittle test, so a newly found test is tried a third time.
    newcomers = {
        result.rule_id: result.killed_by
        for result in results
        if result.killed_by and set(result.killed_by).isdisjoint(prior.detectors.get(result.rule_id, ()))
    }
    if not newcomers:
        return results
    settings = lab.settings.model_copy(update={"discover": False})
    prior = replace(prior, detectors=newcomers)
    third = conduct(
        replace(lab, selected=newcomers, links={}, prior=prior, settings=settings, series="third"), scheduler
    )
    return [last if last.rule_id in newcomers else result for result, last in zip(results, third.results, strict=True)]


def _old_gaps(comparison: Comparison, changes: Changes) -> Iterator[Notice]:
    then, now = comparison.before, comparison.after
    news = {rule.id for rule in (*changes.new_uncovered, *changes.newly_unprotected)}
    gaps = [
        (old, new)
        for old, new in comparison.rules.pairs
        if new.is_high_risk and new.id not in news and (verdict := now.verdict(new)) and verdict.is_gap
    ]
    unknown = [new for old, new in gaps if not then.verdict(old) and then.credible_links(old)]
    known = (new for _, new in gaps if new not in unknown)
    for message in gate_failure("Unprotected high-risk rules that pass because the baseline had them too", known):
        yield Notice(code="baseline-gaps", message=f"{message} Write tests for them, then store a new baseline.")
    for message in gate_failure("Unprotected high-risk rules that pass because the baseline has no verdict", unknown):
        yield Notice(code="baseline-incomplete", message=f"{message} Store a full `causeval verify` as the baseline.")
