"""Choose the runner, and give it a scheduler."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from causeval.errors import UsageError
from causeval.model.runner import Runner
from causeval.pipeline.models import Models
from causeval.pipeline.options import DEFAULT_JOBS
from causeval.pipeline.workspace import Workspace
from causeval.runners.native import NativeRunner, check_suite
from causeval.runners.stdin_json import StdinJsonRunner
from causeval.verifier.scheduler import Progress, Scheduler


def choose_runner(workspace: Workspace, models: Models) -> Runner:
    options, evals = workspace.options, workspace.suite.evals
    if options.runner is None:
        workspace.notices += check_suite(workspace.suite, workspace.texts)
        return NativeRunner(evals, workspace.texts, models.under_test, models.judge)
    if not options.runner.strip():
        raise UsageError('--runner needs a command, as in --runner "python run_evals.py".')
    if options.record:
        raise UsageError("--record stores a model's replies, which a --runner does not show. Use one of the two.")
    return StdinJsonRunner(options.runner, evals, workspace.loaded.root, workspace.config.runner_timeout_ms)


@contextmanager
def scheduling(workspace: Workspace, models: Models, runner: Runner, progress: Progress | None) -> Iterator[Scheduler]:
    # The embedded model answers one request at a time, and fastest in the order that keeps its cache warm.
    is_embedded = isinstance(runner, NativeRunner) and models.under_test.settings.type == "local"
    jobs = 1 if is_embedded else workspace.options.jobs or DEFAULT_JOBS
    executor = ThreadPoolExecutor(jobs)
    try:
        yield Scheduler(runner, executor, jobs, progress)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
        models.save_recordings()
