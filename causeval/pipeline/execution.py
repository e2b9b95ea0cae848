"""Choose the runner, and give it a scheduler and a journal."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import TYPE_CHECKING

from causeval.errors import UsageError
from causeval.model.base import Notice
from causeval.model.budget import Budget
from causeval.model.evals import has_skills
from causeval.model.report import credible
from causeval.model.runner import MOST_JOBS, Runner
from causeval.pipeline.project import Project
from causeval.pipeline.snapshots import take_snapshot
from causeval.project.options import DEFAULT_JOBS
from causeval.providers.roles import ModelFlags, Models
from causeval.suites.base import Judging
from causeval.suites.native.runner import NativeRunner, check_suite
from causeval.suites.stdin_json import StdinJsonRunner
from causeval.suites.with_accepted import WithAccepted
from causeval.verifier.journal import Journal
from causeval.verifier.runs import Variant
from causeval.verifier.scheduler import Progress, Scheduler

if TYPE_CHECKING:
    from causeval.rubrics.grader import RubricGrader


def check_runner(project: Project, models: Models) -> list[Notice]:
    """Make every check that needs no API key, so that a dry run makes them too. Returns the warnings."""
    if project.is_native:
        warnings = check_suite(project.suite, project.texts)
        models.require_choice()
        if _uses_rubrics(project):
            from causeval.pipeline.rubric_backend import check_rubrics

            check_rubrics(project)
        return warnings
    is_judged = has_skills([case for case in project.suite.evals if case.expected.is_judged])
    if project.calls_model or (is_judged and not models.settings("judge")):
        models.require_choice()
    if project.runner_command is not None and not project.runner_command.strip():
        raise UsageError('--runner needs a command, as in --runner "python run_evals.py".')
    return []


def choose_runner(project: Project, models: Models) -> tuple[Runner, list[Notice]]:
    config, evals = project.config, project.suite.evals
    if project.adapter:
        judging = Judging(models.scenario_judge, models.cache_folder, models)
        return project.adapter.make_runner(project.for_adapter, project.suite.without_accepted(), judging), []
    if command := project.runner_command:
        return StdinJsonRunner(command, evals, project.for_adapter, config.runner_timeout_ms), []
    grader, warnings = _grader(project, models) if _uses_rubrics(project) else (None, [])
    model = models.under_test
    judge = models.judge if any(case.expected.is_judged for case in evals) else None
    return NativeRunner(evals, project.texts, model, judge, grader), warnings


def _uses_rubrics(project: Project) -> bool:
    return any(case.expected.rubrics for case in project.suite.evals)


def _grader(project: Project, models: Models) -> tuple["RubricGrader", list[Notice]]:
    """Build the rubric grader. Policies come from the original prompt, so the judge is told the same on both sides."""
    from causeval.pipeline.rubric_backend import make_grader

    found = take_snapshot(project, None)
    linked = credible(found.links, project.config.thresholds.mapping_confidence)
    statements: dict[str, list[str]] = {}
    for rule in found.rules:
        for eval_id in linked.get(rule.id, ()):
            statements.setdefault(eval_id, []).append(rule.statement)
    return make_grader(project, models, {eval_id: "\n".join(lines) for eval_id, lines in statements.items()})


def fixed_jobs(project: Project, models: Models) -> int | None:
    """The number of jobs, or None for a team's suite without --jobs, whose first pass decides it."""
    settings = models.settings("provider")
    # The embedded model answers one request at a time, and fastest in the order that keeps its cache warm.
    if project.calls_model and settings is not None and settings.type == "local":
        return 1
    return models.flags.jobs or (None if project.adapter and not project.calls_model else DEFAULT_JOBS)


@contextmanager
def scheduling(
    project: Project,
    models: Models,
    runner: Runner,
    progress: Progress | None,
    budget: Budget | None = None,
    journal: Journal | None = None,
    cluster: str | None = None,
) -> Iterator[Scheduler]:
    """Provide a scheduler, and close the runner afterwards. `cluster` is the address of a Dask scheduler."""
    jobs = fixed_jobs(project, models)
    if cluster:
        executor, jobs = _on_cluster(cluster, project, models.flags, runner)
    else:
        executor = ThreadPoolExecutor(jobs or MOST_JOBS)
    scheduler = Scheduler(runner, executor, jobs or (lambda: runner.pace().jobs), budget, journal, progress)
    try:
        runner.spend_from(budget or Budget())
        scheduler.adopt(Variant(project.texts, "the original"), runner.listing_run)
        yield scheduler
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
        runner.close()
        models.save_recordings()


def warnings_from_runs(scheduler: Scheduler) -> list[Notice]:
    outcomes = (*scheduler.runner.listing_run, *scheduler.outcomes.values())
    notices = (notice for outcome in outcomes for notice in outcome.notices)
    return list(dict.fromkeys((*notices, *scheduler.runner.closing_notices())))


def _on_cluster(address: str, project: Project, flags: ModelFlags, runner: Runner) -> tuple[ThreadPoolExecutor, int]:
    from causeval.pipeline.cluster import ClusterExecutor, RemoteSuite

    # A runner that holds connections is made again by each worker, with the keys of its environment.
    connects = project.is_native or has_skills(runner.evals)
    own = runner.suite if isinstance(runner, WithAccepted) else runner
    build = partial(_runner_of, project, flags) if connects else partial(copy, own)
    executor = ClusterExecutor(address, runner, RemoteSuite(build, project.watcher, project.fencing), flags.jobs)
    # Accepted evals need the API key from the suite's first pass, which never leaves this process, so they run locally.
    executor.local_evals = set() if connects else {case.id for case in runner.evals} - {case.id for case in own.evals}
    return executor, executor.jobs


def _runner_of(project: Project, flags: ModelFlags) -> Runner:
    return choose_runner(project, Models(project.loaded, flags))[0]
