"""Run what many inquiries ask for, a bounded number of calls at a time.

An inquiry is a generator: it yields the trials that it needs next, is sent their outcomes, and
returns its conclusion. So a method reads as straight-line code and knows nothing of threads.
"""

import heapq
import itertools
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from causeval.errors import Fault
from causeval.model.base import Usage
from causeval.model.evals import Outcome
from causeval.model.prompt import PromptTexts
from causeval.model.runner import Runner

T = TypeVar("T")

# Time for stopped calls to remove their temporary files.
_CLEAN_UP_SECONDS = 2


@dataclass(frozen=True, eq=False)
class Variant:
    """One version of the prompt. Trials of the same Variant object share their outcomes."""

    texts: PromptTexts


class Trial(NamedTuple):
    variant: Variant
    eval_id: str
    repetition: int


Inquiry = Generator[Sequence[Trial], list[Outcome], T]
Progress = Callable[[int, int], None]
"""Told the eval runs finished, and those asked for so far."""


@dataclass(eq=False)
class _Waiting:
    rank: int
    inquiry: Inquiry[Any]
    trials: Sequence[Trial] = ()
    missing: int = 0


class Scheduler:
    def __init__(self, runner: Runner, executor: Executor, jobs: int, progress: Progress | None = None) -> None:
        self.usage = Usage()
        self.executions = 0
        self.stopped_by: Fault | None = None
        """Once set, no new call starts, and every trial still wanted is lost to this fault."""
        self._runner = runner
        self._executor = executor
        self._jobs = jobs
        self._progress = progress
        self._outcomes: dict[Trial, Outcome] = {}
        self._wanted_by: dict[Trial, list[_Waiting]] = {}
        self._unsent: dict[tuple[Variant, int], list[str]] = {}
        self._queue: list[tuple[int, int, tuple[Variant, int]]] = []
        self._order = itertools.count()
        self._in_flight: dict[Future[list[Outcome]], list[Trial]] = {}
        self._conclusions: dict[int, Any] = {}

    def run(self, inquiries: Sequence[Inquiry[T]]) -> list[T]:
        """Their conclusions, in order. Earlier inquiries are served first."""
        self._conclusions = {}
        for rank, inquiry in enumerate(inquiries):
            self._advance(_Waiting(rank, inquiry), None)
        try:
            while self._queue or self._in_flight:
                self._send()
                for future in wait(self._in_flight, return_when=FIRST_COMPLETED).done:
                    trials, outcomes = self._in_flight.pop(future), future.result()
                    self.executions += len(trials)
                    self._receive(trials, outcomes)
        except BaseException:
            self._runner.stop()
            wait(self._in_flight, timeout=_CLEAN_UP_SECONDS)
            raise
        return [self._conclusions[rank] for rank in range(len(inquiries))]

    def _advance(self, waiting: _Waiting, outcomes: list[Outcome] | None) -> None:
        while True:
            try:
                waiting.trials = next(waiting.inquiry) if outcomes is None else waiting.inquiry.send(outcomes)
            except StopIteration as finished:
                self._conclusions[waiting.rank] = finished.value
                return
            if missing := [trial for trial in dict.fromkeys(waiting.trials) if trial not in self._outcomes]:
                break
            outcomes = [self._outcomes[trial] for trial in waiting.trials]
        waiting.missing = len(missing)
        for trial in missing:
            if trial not in self._wanted_by:
                self._enqueue(trial, waiting.rank)
            self._wanted_by.setdefault(trial, []).append(waiting)

    def _enqueue(self, trial: Trial, rank: int) -> None:
        call = trial.variant, trial.repetition
        if call not in self._unsent:
            heapq.heappush(self._queue, (rank, next(self._order), call))
        self._unsent.setdefault(call, []).append(trial.eval_id)

    def _send(self) -> None:
        if self._progress:
            self._progress(len(self._outcomes), len(self._outcomes) + len(self._wanted_by))
        while self._queue and len(self._in_flight) < self._jobs:
            variant, repetition = call = self._queue[0][2]
            unsent = self._unsent[call]
            eval_ids = unsent[: len(unsent) if self._runner.batches else 1]
            del unsent[: len(eval_ids)]
            if not unsent:
                heapq.heappop(self._queue)
                del self._unsent[call]
            trials = [Trial(variant, eval_id, repetition) for eval_id in eval_ids]
            if self.stopped_by:
                self._receive(trials, [Outcome.lost(eval_id, self.stopped_by) for eval_id in eval_ids])
            else:
                future = self._executor.submit(self._runner.run, variant.texts, eval_ids, repetition)
                self._in_flight[future] = trials

    def _receive(self, trials: list[Trial], outcomes: list[Outcome]) -> None:
        for trial, outcome in zip(trials, outcomes, strict=True):
            self._outcomes[trial] = outcome
            self.usage += outcome.usage
            if outcome.fatal and not self.stopped_by:
                self.stopped_by = Fault(outcome.fault or "", outcome.detail or "", fatal=True)
            for waiting in self._wanted_by.pop(trial):
                waiting.missing -= 1
                if not waiting.missing:
                    self._advance(waiting, [self._outcomes[each] for each in waiting.trials])
