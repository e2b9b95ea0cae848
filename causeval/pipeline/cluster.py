"""`verify --dask`: run evals on a cluster's workers. The scheduler, journal and budget stay in this process."""

import io
import logging
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, cast

import distributed

from causeval import redact
from causeval.errors import CausevalError, Fault, UsageError
from causeval.model.base import Usage
from causeval.model.budget import Loan
from causeval.model.evals import Outcome
from causeval.model.prompt import PromptTexts
from causeval.model.runner import Recall, Runner
from causeval.relay.calls import Destination, RecordedResponse, Unwatched
from causeval.relay.fence import RefusedAction
from causeval.suites.fencing import Fencing
from causeval.suites.watching.watcher import Watcher
from causeval.version import __version__

log = logging.getLogger("causeval")

_CONNECT_SECONDS = 10
_POLL_SECONDS = 1
# Long enough for a cluster to replace a worker that died.
NO_WORKER_SECONDS = 60
_LOCK_TYPE = type(threading.Lock())


@dataclass(frozen=True)
class RemoteSuite:
    """What a worker gets. The fields are pickled together, so the built runner shares this watcher and fencing."""

    build: Callable[[], Runner]
    watcher: Watcher | None
    fencing: Fencing


@dataclass
class _WorkerResult:
    """What a worker sends back: the outcomes, and what its fence and its watcher saw."""

    outcomes: list[Outcome] = field(default_factory=list)
    refused: dict[RefusedAction, list[PromptTexts]] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    guessed_calls: int = 0
    unwatched: dict[str | None, set[Unwatched]] = field(default_factory=dict)
    may_call_model: set[str] = field(default_factory=set)
    ran_without_model: set[str] = field(default_factory=set)

    def add_to(self, suite: RemoteSuite) -> None:
        for attempt, variants in self.refused.items():
            suite.fencing.refused.setdefault(attempt, []).extend(variants)
        if watcher := suite.watcher:
            watcher.spending.add(self.usage, self.guessed_calls, sum(outcome.executions for outcome in self.outcomes))
            watcher.may_call_model |= self.may_call_model
            watcher.ran_without_model |= self.ran_without_model
            for eval_id, missed in self.unwatched.items():
                watcher.unwatched.setdefault(eval_id, set()).update(missed)


class ClusterExecutor(ThreadPoolExecutor):
    """Sends each run to a worker, while a local thread waits for it. Other work, such as judging, stays local."""

    def __init__(self, address: str, runner: Runner, suite: RemoteSuite, jobs: int | None) -> None:
        self.local_evals: set[str] = set()
        self._runner, self._suite = runner, suite
        self._loans = 0
        self._loan_repaid = threading.Condition()
        self._is_short_of_money = False
        self._name = f"causeval-{uuid.uuid4().hex}"
        self._is_closed = False
        self._client = _connect(address)
        try:
            self._client.register_plugin(_RunnerPlugin(_pickled(suite)), name=self._name)
        except Exception as error:
            self._client.close()
            raise UsageError(
                f"--dask: the cluster cannot load the runner ({redact.excerpt(repr(error))}). "
                f"Install causeval {__version__} on its scheduler and workers."
            ) from None
        self.jobs = jobs or sum(self._client.nthreads().values())
        super().__init__(self.jobs)

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        return super().submit(
            self._run_on_cluster if function == self._runner.run_recalling else function, *arguments, **keywords
        )

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_closed = True
        super().shutdown(wait=False, cancel_futures=True)
        # The cluster may be gone, and the results are all here.
        with suppress(Exception):
            if self._client.status == "running":
                self._client.unregister_worker_plugin(self._name)
        with suppress(Exception):
            self._client.close(timeout=_CONNECT_SECONDS)

    def _run_on_cluster(
        self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int, recall: Recall
    ) -> list[Outcome]:
        if not self.local_evals.isdisjoint(eval_ids):
            return self._runner.run_recalling(prompts, eval_ids, repetition, recall)
        if not self._is_short_of_money and (outcomes := self._try_on_worker(prompts, eval_ids, repetition, recall)):
            return outcomes
        # A worker is lent only a share of the remaining budget. So the last runs are made locally, once all loans are
        # repaid.
        self._is_short_of_money = True
        with self._loan_repaid:
            self._loan_repaid.wait_for(lambda: not self._loans)
        return self._runner.run_recalling(prompts, eval_ids, repetition, recall)

    def _run_on_a_loan(self, *work: object) -> _WorkerResult:
        watcher, ran = self._suite.watcher, _WorkerResult()
        with self._loan_repaid:
            loan = watcher.budget.lend(1 / (2 * self.jobs)) if watcher else None
            self._loans += 1
        try:
            ran = self._result(self._client.submit(_run, self._name, loan, *work, pure=False))
            return ran
        finally:
            with self._loan_repaid:
                if watcher and loan:
                    watcher.budget.repay(loan, ran.usage)
                ran.add_to(self._suite)
                self._loans -= 1
                self._loan_repaid.notify_all()

    def _try_on_worker(self, prompts: PromptTexts, eval_ids: Sequence[str], *rest: object) -> list[Outcome]:
        """Run the evals on a worker. Returns no outcomes if the worker's share of the budget was too small."""
        try:
            return self._run_on_a_loan(prompts, eval_ids, *rest).outcomes
        except Fault as error:
            fault = error
        except distributed.KilledWorker:
            fault = Fault("worker-died", "each worker that took this run died")
        except (CancelledError, OSError):
            fault = Fault("cluster-lost", "the connection to the Dask scheduler was lost", fatal=True)
        except Exception as error:
            said = str(error) if isinstance(error, CausevalError) else repr(error)
            fault = Fault("worker-error", f"a Dask worker cannot run the evals: {redact.excerpt(said, 400)}", True)
        return [Outcome.lost(eval_id, fault) for eval_id in eval_ids]

    def _result(self, task: Any) -> _WorkerResult:
        """Wait for the task. Give up if no worker is left for it, since Dask itself would wait for ever."""
        last_seen_worker = time.monotonic()
        while not self._is_closed:
            with suppress(TimeoutError):
                return cast(_WorkerResult, task.result(timeout=_POLL_SECONDS))
            if self._client.status != "running":
                raise CancelledError
            if self._client.nthreads():
                last_seen_worker = time.monotonic()
            elif time.monotonic() - last_seen_worker > NO_WORKER_SECONDS:
                raise Fault("no-workers", f"the Dask cluster has had no worker for {NO_WORKER_SECONDS} s", fatal=True)
        raise Fault("stopped", "the run was stopped", fatal=True)


def _connect(address: str) -> Any:
    shown = redact.excerpt(address)
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"--dask: no scheduler answers at {shown}: {redact.excerpt(str(error))}") from None
    try:
        if not client.nthreads():
            log.info("Waiting for a Dask worker")
            client.wait_for_workers(1, timeout=NO_WORKER_SECONDS)
    except TimeoutError:
        client.close()
        raise UsageError(f"--dask: the cluster has no worker. Start one with: dask worker {shown}") from None
    return client


def _pickled(suite: RemoteSuite) -> bytes:
    class Pickler(pickle.Pickler):
        def reducer_override(self, value: object) -> Any:
            # A destination holds the suite's key, and a response's headers may hold a cookie.
            if isinstance(value, Destination):
                return type(None), ()
            if isinstance(value, RecordedResponse):
                kept = tuple(header for header in value.headers if header[0].lower().startswith("content-"))
                return RecordedResponse, (kept, value.content)
            return (_new_lock, ()) if isinstance(value, _LOCK_TYPE) else NotImplemented

    buffer = io.BytesIO()
    Pickler(buffer).dump(suite)
    return buffer.getvalue()


def _new_lock() -> object:
    return threading.Lock()


class _RunnerPlugin(distributed.WorkerPlugin):  # type: ignore[misc]
    """Keeps a runner for each thread of each worker for the length of a run, workers that join late included."""

    def __init__(self, recipe: bytes) -> None:
        self._recipe = recipe
        self._version = __version__
        self._by_thread: dict[int, tuple[RemoteSuite, Runner]] = {}

    def setup(self, worker: object) -> None:
        if self._version != __version__:
            raise UsageError(f"a worker has causeval {__version__}")

    def own_runner(self) -> tuple[RemoteSuite, Runner]:
        if (thread := threading.get_ident()) not in self._by_thread:
            redact.remember_environment()
            suite = pickle.loads(self._recipe)
            self._by_thread[thread] = suite, suite.build()
        return self._by_thread[thread]

    def teardown(self, worker: object) -> None:
        for _, runner in self._by_thread.values():
            runner.stop()
            runner.close()


def _run(
    name: str, loan: Loan | None, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int, recall: Recall
) -> _WorkerResult:
    """This runs on a worker. It redacts there, because only the worker knows its own keys."""
    suite, runner = distributed.get_worker().plugins[name].own_runner()
    watcher = suite.watcher
    if watcher and loan:
        watcher.spend_from(loan.as_budget())
        runner.spend_from(watcher.budget)
    outcomes = [
        replace(
            outcome,
            output=redact.redact_data(outcome.output),
            detail=redact.redact_data(outcome.detail),
            # The command's budget is not on this machine, so follow-up runs are still to be charged.
            executions=outcome.executions + outcome.follow_ups,
            follow_ups=0,
        )
        for outcome in runner.run_recalling(prompts, eval_ids, repetition, recall)
    ]
    refused, suite.fencing.refused = suite.fencing.refused, {}
    if not watcher:
        return _WorkerResult(outcomes, refused)
    is_short = watcher.budget.refusal or any(outcome.fault == "budget-spent" for outcome in outcomes)
    spending, seen = watcher.spending, (watcher.unwatched, watcher.may_call_model, watcher.ran_without_model)
    return _WorkerResult([] if is_short else outcomes, refused, spending.usage, spending.guessed_calls, *seen)
