"""`verify --dask`: run evals on a cluster's workers. The scheduler, journal and budget stay in this process."""

import logging
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

import distributed

from causeval import redact
from causeval.errors import CausevalError, Fault, UsageError
from causeval.model.evals import Outcome
from causeval.model.prompt import PromptTexts
from causeval.model.runner import Runner
from causeval.version import __version__

log = logging.getLogger("causeval")

_CONNECT_SECONDS = 10
_POLL_SECONDS = 1
# Long enough for a cluster to replace a worker that died.
NO_WORKER_SECONDS = 60


class ClusterExecutor(ThreadPoolExecutor):
    """A thread here waits for each run there. Other work, such as diagnosis's questions, is done here."""

    def __init__(self, address: str, runner: Runner, build: Callable[[], Runner], jobs: int | None) -> None:
        """`build` is pickled, and makes each worker's own runner."""
        self._runner = runner
        self._name = f"causeval-{uuid.uuid4().hex}"
        self._is_closed = False
        self._client = _connect(address)
        try:
            self._client.register_plugin(_RunnerPlugin(pickle.dumps(build)), name=self._name)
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
            self._run_there if function == self._runner.run_recalling else function, *arguments, **keywords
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

    def _run_there(self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int, _: object) -> list[Outcome]:
        try:
            return self._result(self._client.submit(_run, self._name, prompts, eval_ids, repetition, pure=False))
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

    def _result(self, task: Any) -> list[Outcome]:
        """Dask gives a dead worker's task to another, and would wait for ever if there is none."""
        last_seen_worker = time.monotonic()
        while not self._is_closed:
            with suppress(TimeoutError):
                return list(task.result(timeout=_POLL_SECONDS))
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


class _RunnerPlugin(distributed.WorkerPlugin):  # type: ignore[misc]
    """Keeps one runner on each worker for the length of a run, workers that join late included."""

    def __init__(self, recipe: bytes) -> None:
        self._recipe = recipe
        self._version = __version__
        self._runner: Runner | None = None

    def setup(self, worker: object) -> None:
        if self._version != __version__:
            raise UsageError(f"a worker has causeval {__version__}")
        self._lock = threading.Lock()

    def runner(self) -> Runner:
        with self._lock:
            if self._runner is None:
                redact.remember_environment()
                self._runner = pickle.loads(self._recipe)()
            return self._runner

    def teardown(self, worker: object) -> None:
        if self._runner:
            self._runner.stop()
            self._runner.close()


def _run(name: str, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int) -> list[Outcome]:
    """This runs on a worker. It redacts there, because only the worker knows its own keys."""
    outcomes = distributed.get_worker().plugins[name].runner().run(prompts, eval_ids, repetition)
    # The budget is not on this machine, so follow-up runs are still to be charged.
    outcomes = [replace(each, executions=each.executions + each.follow_ups, follow_ups=0) for each in outcomes]
    return [
        replace(each, output=redact.redact_data(each.output), detail=redact.redact_data(each.detail))
        for each in outcomes
    ]
