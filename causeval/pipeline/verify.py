"""The main job: remove each rule, rerun the evals and report which removals were caught."""

import threading
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from causeval import signals
from causeval.model.report import Estimate, Report
from causeval.pipeline import execution, watching
from causeval.pipeline.accepted import with_accepted
from causeval.pipeline.assemble import Verification, assemble, publish
from causeval.pipeline.drafts.suggest import suggest
from causeval.pipeline.effects import with_effects
from causeval.pipeline.first_pass import first_pass_results, with_first_pass
from causeval.pipeline.no_model_calls import check_results
from causeval.pipeline.past.earlier import compare_with_earlier, judge_against, read_baseline, with_earlier_detectors
from causeval.pipeline.past.resuming import open_journal
from causeval.pipeline.plan import Plan
from causeval.pipeline.project import Project, open_models
from causeval.pipeline.selection import select_rules
from causeval.pipeline.shards import Share
from causeval.pipeline.snapshots import take_snapshot
from causeval.project.options import Options
from causeval.verifier.experiment import OnVerdict, conduct
from causeval.verifier.scheduler import Progress

AnnounceEstimate = Callable[[Estimate], None]
"""A callback that gets the estimate after the first pass, before any mutant runs. It can raise to cancel the run."""


@dataclass(frozen=True)
class Listeners:
    announce: AnnounceEstimate | None = None
    progress: Progress | None = None
    on_verdict: OnVerdict | None = None
    interrupted: threading.Event | None = None
    """If given, the first Ctrl-C during the runs sets this event, and the job still ends with a report."""


def dry_run(project: Project, options: Options) -> Estimate:
    """Check the inputs and say what a verification can cost. Nothing is spent."""
    models = open_models(project, options)
    execution.check_runner(project, models)
    read_baseline(options)
    return Plan.make(project, models, options).bounds


def verify(project: Project, options: Options, listeners: Listeners | None = None) -> Report:
    listeners = listeners or Listeners()
    if not options.ledger:
        return _verify(project, options, listeners)
    from causeval.scenarios.ledger import check_writable
    from causeval.suites.scenarios.adapter import chain_report

    check_writable(Path(options.ledger))
    report = _verify(project, options, listeners)
    chain_report(Path(options.ledger), report)
    return report


def _verify(opened: Project, options: Options, listeners: Listeners) -> Report:
    # Check every input and connect to every model first, so that a mistake or a missing key costs nothing.
    models = open_models(opened, options)
    warnings = execution.check_runner(opened, models)
    if options.shard is not None:
        Share.parse(options.shard)
    baseline = read_baseline(options)
    plan = Plan.make(opened, models, options) if opened.files else None
    if plan:
        _ = plan.bounds
    suite_runner, runner_warnings = execution.choose_runner(opened, models)
    with closing(suite_runner), opened.store.claimed():
        analyst = models.analyst

        # The first pass shows what the tests do on the prompts as they are, and finds any prompts that are not named.
        project = with_first_pass(opened, options, suite_runner, plan)
        project, runner = with_accepted(project, models, suite_runner)
        if plan is None or project is not opened:
            plan = Plan.make(project, models, options)
        journal, journal_warnings = open_journal(project, plan.snapshot, suite_runner, options.resume)
        expected = plan.estimate(runner)
        if listeners.announce:
            listeners.announce(expected)
        budget = plan.budget(runner, expected)

        # The snapshot fixes the rules, their links and the first pass for the rest of the job.
        snapshot, selection = plan.snapshot, plan.selection
        if analyst:
            snapshot = take_snapshot(project, analyst)
            selection = select_rules(project, snapshot, options, analyst)
        snapshot = replace(snapshot, first_pass={outcome.eval_id: outcome for outcome in runner.listing_run})
        shard = selection.shard(project, runner, analyst, bool(baseline))
        earlier = compare_with_earlier(project, snapshot, options, baseline, analyst)

        # Runs of variants, and the trials that they feed, give each selected rule its verdict.
        lab, keeper = plan.lab(snapshot, selection, runner, analyst), plan.keeper
        progress, interrupted = listeners.progress, listeners.interrupted
        steady = (lambda done, _: progress(done, expected.likeliest.executions)) if progress else None
        with (
            execution.scheduling(project, models, runner, steady, budget, journal, options.dask) as scheduler,
            signals.on_first_stop_signal(interrupted.set) if interrupted else nullcontext(),
        ):
            scheduler.interrupted = interrupted or scheduler.interrupted
            scheduler.stopped_by = (analyst.fatal if analyst else None) or watching.refusal_of(project)
            lab = replace(lab, prior=with_earlier_detectors(earlier, keeper.prior(snapshot, lab)))
            conclusions = keeper.complete(conduct(lab, scheduler, listeners.on_verdict))
            runs_made = scheduler.runs_made()
            judgement = judge_against(earlier, conclusions, lab, scheduler, options)

            # The answers of those runs show what each rule does, whether or not a test noticed.
            results = with_effects(conclusions.results, runs_made, project, models, lab, scheduler, plan.depth)
            conclusions = replace(conclusions, results=results)

        check_results(project, conclusions.results)

        # Remember the evidence, and report.
        share = keeper.save(conclusions, bool(scheduler.stopped_by), selection.in_other_shards)
        warnings += runner_warnings + journal_warnings + selection.warnings + keeper.warnings
        warnings += judgement.warnings + execution.warnings_from_runs(scheduler) + conclusions.notices
        warnings += watching.warnings_of(project)
        is_partial = len(selection.rules) < len(lab.removable)
        verification = Verification(
            results=conclusions.results,
            first_pass=first_pass_results(project, snapshot.first_pass, scheduler),
            # An eval that was run for only some of the rules cannot be called idle. Merging the shards settles that.
            idle_evals=conclusions.idle_evals if shard or not is_partial else [],
            runner=runner.name,
            model=models.under_test if project.calls_model else None,
            usage=scheduler.usage + watching.usage_of(project),
            is_cost_known=watching.is_cost_known(project),
            executions=scheduler.executions,
            reused=scheduler.reused,
            is_incomplete=bool(scheduler.stopped_by or judgement.undecided or not snapshot.rules),
            partial=is_partial,
            used_lock=keeper.was_used,
            has_baseline=bool(baseline),
            shard=shard and shard.model_copy(update={"lock": share}),
            warnings=warnings,
        )
        snapshot = snapshot.with_measured(conclusions.measured)
        report = assemble(project, models, snapshot, options.fail_on, verification, judgement.changes)
        report = report.model_copy(update={"pass_without_skill": conclusions.pass_without_skill})
        if options.suggest and not scheduler.interrupted.is_set():
            report = suggest(project, models, report, snapshot)
        return publish(project, snapshot, report)
