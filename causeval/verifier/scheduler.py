"""Make the runs that many inquiries ask for, a bounded number at a time and within the budget.

An inquiry is a generator: it yields the runs that it needs, is sent their outcomes, and returns a conclusion.
A call here is one call of the runner, which may run several evals.
"""

import heapq
import itertools
import math
import threading
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, field
from typing import Any

from causeval.errors import Fault
from causeval.model.base import Usage
from causeval.model.budget import Budget
from causeval.model.evals import Outcome
from causeval.model.runner import Runner
from causeval.verifier.jobs import Jobs
from causeval.verifier.journal import Journal
from causeval.verifier.runs import Inquiry, Key, ModelCall, Run, T, Variant

Progress = Callable[[int, int], None]
"""A callback that takes the number of finished runs, and an estimate of the total."""

INTERRUPTED = Fault("stopped", "the run was interrupted", fatal=True)

_POLL_SECONDS = 0.2
# Stopped calls get this long to remove their temporary files, and are told to stop this many times meanwhile.
_CLEAN_UP_SECONDS = 2
_STOP_ATTEMPTS = 20
# One rule takes about this many calls. Under a budget they are set aside, so that a rule once started can finish.
_CALLS_PER_INQUIRY = 16
# This guess is used only for the progress bar.
_RUNS_PER_UNSTARTED_INQUIRY = 6


@dataclass(eq=False)
class _WaitingInquiry:
    rank: int
    inquiry: Inquiry[Any]
    keys: Sequence[Key] = ()
    missing: int = 0


@dataclass
class _Call:
    group: object
    batch: list[Run | ModelCall]
    reserved: int
    runs_others: bool = False
    started: float = field(default_factory=time.monotonic)
    had_parallel_runs: bool = False


class Scheduler:
    def __init__(
        self,
        runner: Runner,
        executor: Executor,
        jobs: int | Callable[[], int],
        budget: Budget | None = None,
        journal: Journal | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.usage = Usage()
        self.executions = runner.lost_runs
        self.reused = 0
        self.outcomes: dict[Key, Outcome] = {}
        self.stopped_by: Fault | None = None
        """Once this is set, no new call starts, and each run that is still wanted gets this fault as its outcome."""
        self.interrupted = threading.Event()
        """Setting this abandons the calls in flight, and the inquiries conclude from the outcomes so far."""
        self.runner = runner
        self._executor = executor
        self._jobs = Jobs(jobs)
        self._budget = budget or Budget()
        self._journal = journal
        self._progress = progress
        # Outcomes of evals that a tool ran without being asked. They join `outcomes` only when an inquiry wants them.
        self._unasked: dict[Key, Outcome] = {}
        self._variants: dict[str, Variant] = {}
        self._wanted_by: dict[Key, list[_WaitingInquiry]] = {}
        # Work that has the same prompt waits together, to share a runner call or a provider's cache.
        self._unsent: dict[object, deque[Run | ModelCall]] = {}
        self._queue: list[tuple[int, int, object]] = []
        self._order = itertools.count()
        self._in_flight: dict[Future[Any], _Call] = {}
        self._unstarted: deque[_WaitingInquiry] = deque()
        self._active = self._adopted = 0
        self._runs_per_eval = max(1, len(runner.executes([case.id for case in runner.evals[:1]])))
        self._conclusions: dict[int, Any] = {}

    def adopt(self, variant: Variant, outcomes: Sequence[Outcome]) -> None:
        """Take over the outcomes of the first pass, so that those runs are counted and not made again."""
        self.executions += sum(outcome.executions + outcome.follow_ups for outcome in outcomes)
        self.usage += sum((outcome.usage for outcome in outcomes), Usage())
        self._adopted = self.executions
        self._keep_unasked(variant, 1, outcomes)

    def runs_made(self) -> list[tuple[Variant, Outcome]]:
        """Every eval run so far, with the first pass and the runs that a tool made unasked. The order is arbitrary."""
        known = self._unasked | self.outcomes
        return [(self._variants[key[0]], outcome) for key, outcome in known.items() if key[0] in self._variants]

    def run(self, inquiries: Sequence[Inquiry[T]]) -> list[T]:
        """Run the inquiries, and return their conclusions in order. Earlier inquiries are served first."""
        self._conclusions = {}
        self._unstarted = deque(_WaitingInquiry(rank, inquiry) for rank, inquiry in enumerate(inquiries))
        try:
            while self._unstarted or self._queue or self._in_flight:
                if self.interrupted.is_set() and self.stopped_by is not INTERRUPTED:
                    self._give_up_calls()
                self._start_calls()
                if self._progress:
                    to_come = len(self._wanted_by) + _RUNS_PER_UNSTARTED_INQUIRY * len(self._unstarted)
                    done = max(len(self.outcomes), self.executions - self._adopted)
                    self._progress(done, done + to_come)
                if self._queue and not self._in_flight:
                    time.sleep(min(self._jobs.pause_left, _POLL_SECONDS))
                self._collect(wait(self._in_flight, _POLL_SECONDS, FIRST_COMPLETED).done)
        except BaseException:
            self._stop_calls()
            raise
        return [self._conclusions[rank] for rank in range(len(inquiries))]

    def _give_up_calls(self) -> None:
        """Stop the calls in flight and count their runs as lost, since a killed tool may report false failures."""
        self.stopped_by = INTERRUPTED
        self._stop_calls()
        calls, self._in_flight = self._in_flight.values(), {}
        for work in (work for call in calls for work in call.batch):
            self._deliver(work.key, Outcome.lost(work.key[1], INTERRUPTED))

    def _stop_calls(self) -> None:
        """Tell the runner to stop repeatedly, since a call may start its process just after it was told to stop."""
        for _ in range(_STOP_ATTEMPTS):
            self.runner.stop()
            if not wait(self._in_flight, timeout=_CLEAN_UP_SECONDS / _STOP_ATTEMPTS).not_done:
                return

    def _start_calls(self) -> None:
        limit = self._jobs.limit
        while len(self._in_flight) < limit:
            # Starting every inquiry makes batches larger. Without batches it is better to finish one rule first.
            if self._unstarted and (self.runner.batches or not self._queue) and self._can_start_another():
                self._active += 1
                self._advance(self._unstarted.popleft(), None)
            elif not (self._queue and self._send_next(limit)):
                return

    def _can_start_another(self) -> bool:
        needed = (self._active + 1) * _CALLS_PER_INQUIRY * self._runs_per_eval
        return not self._active or self._budget.calls_left(of_runs=True) >= needed

    def _advance(self, waiting: _WaitingInquiry, outcomes: list[Outcome] | None) -> None:
        """Send the inquiry its outcomes, until it concludes or asks for runs that have not been made."""
        while True:
            try:
                wanted = next(waiting.inquiry) if outcomes is None else waiting.inquiry.send(outcomes)
            except StopIteration as finished:
                self._conclusions[waiting.rank] = finished.value
                self._active -= 1
                return
            waiting.keys = [work.key for work in wanted]
            if missing := {work.key: work for work in wanted if not self._is_known(work)}:
                break
            outcomes = [self.outcomes[key] for key in waiting.keys]
        waiting.missing = len(missing)
        for key, work in missing.items():
            if key not in self._wanted_by:
                self._enqueue(work, waiting.rank)
            self._wanted_by.setdefault(key, []).append(waiting)

    def _is_known(self, work: Run | ModelCall) -> bool:
        key = work.key
        if isinstance(work, Run):
            self._variants.setdefault(key[0], work.variant)
        if key in self._unasked:
            self.outcomes[key] = self._unasked.pop(key)
        if key not in self.outcomes and self._journal and (earlier := self._journal.recall(key)):
            self.outcomes[key] = earlier
            self.reused += 1
        return key in self.outcomes

    def _enqueue(self, work: Run | ModelCall, rank: int) -> None:
        group = (work.variant.key, work.repetition, work.variant.recall) if isinstance(work, Run) else work.key
        if group not in self._unsent:
            # Taking work in order of arrival lets batches fill up. Under a budget, the riskiest rules go first instead.
            priority = 0 if self.runner.batches and not self._budget.is_limited else rank
            heapq.heappush(self._queue, (priority, next(self._order), group))
        self._unsent.setdefault(group, deque()).append(work)

    def _send_next(self, limit: int) -> bool:
        """Start the next call. Return False if it must wait for calls in flight, which may free some budget."""
        group = self._queue[0][2]
        unsent = self._unsent[group]
        # A call in flight that runs more evals than it was asked for may bring these outcomes too.
        if any(call.runs_others and call.group == group for call in self._in_flight.values()):
            return False
        if not self.stopped_by and self._must_wait(unsent[0]):
            return False
        batch, reserved = ([unsent.popleft()], 0) if self.stopped_by else self._reserve(unsent, limit)
        if not unsent:
            heapq.heappop(self._queue)
            del self._unsent[group]
        if not batch:
            self.stopped_by = None if self._in_flight else self._budget.spent(self._most_calls([unsent[0]]))
            return not self._in_flight
        first = batch[0]
        if self.stopped_by:
            self._deliver(first.key, Outcome.lost(first.key[1], self.stopped_by))
        elif isinstance(first, ModelCall):
            self._in_flight[self._executor.submit(first.call)] = _Call(group, batch, reserved)
        else:
            eval_ids = [work.key[1] for work in batch]
            future = self._executor.submit(
                self.runner.run_recalling, first.variant.texts, eval_ids, first.repetition, first.variant.recall
            )
            runs_others = not set(eval_ids).issuperset(self.runner.executes(eval_ids))
            self._in_flight[future] = _Call(group, batch, reserved, runs_others)
        for call in self._in_flight.values():
            call.had_parallel_runs |= len(self._in_flight) > 1
        return True

    def _must_wait(self, work: Run | ModelCall) -> bool:
        neighbours = [call.batch[0] for call in self._in_flight.values()]
        must_run_alone = neighbours and any(self._jobs.must_run_alone(queued.key) for queued in (work, neighbours[0]))
        return bool(must_run_alone or self._jobs.pause_left)

    def _batch_size(self, unsent: Sequence[Run | ModelCall], limit: int) -> int:
        """Spread the waiting runs over the jobs, but not so thinly that starting the calls takes most of the time."""
        waiting, first = len(unsent), unsent[0]
        if not self.runner.batches or isinstance(first, ModelCall) or waiting == 1:
            return 1
        pace = self.runner.pace()
        waits_for_no_model = first.variant.recall == "respaced"
        if limit == 1 or waits_for_no_model or not (pace.can_split and pace.eval_seconds):
            return waiting
        work = sum(map(len, self._unsent.values())) + sum(len(call.batch) for call in self._in_flight.values())
        # Smaller batches finish sooner, but each needs a start that competes for the cores. This size balances the two.
        size = max(work / limit, math.sqrt(work * pace.start_seconds / (pace.cores * pace.eval_seconds)), 1)
        return math.ceil(waiting / math.ceil(waiting / math.ceil(size)))

    def _reserve(self, unsent: deque[Run | ModelCall], limit: int) -> tuple[list[Run | ModelCall], int]:
        """Take the largest batch that the budget has room for."""
        wanted = list(itertools.islice(unsent, self._batch_size(unsent, limit)))
        of_runs = isinstance(wanted[0], Run)
        size, room = len(wanted), self._budget.calls_unreserved(of_runs)
        if self._most_calls(wanted) > room:
            size = bisect_right(range(1, size), room, key=lambda fewer: self._most_calls(wanted[:fewer]))
        calls = self._most_calls(wanted[:size]) if size else 0
        if not (size and self._budget.reserve(calls, of_runs)):
            return [], 0
        return [unsent.popleft() for _ in range(size)], calls

    def _most_calls(self, batch: Sequence[Run | ModelCall]) -> int:
        if isinstance(batch[0], ModelCall):
            return 1
        return sum(map(self.runner.most_calls, self.runner.executes([work.key[1] for work in batch])))

    def _collect(self, futures: set[Future[Any]]) -> None:
        for future in futures:
            call = self._in_flight.pop(future)
            first = call.batch[0]
            outcomes: list[Outcome] = future.result() if isinstance(first, Run) else [future.result()]
            runs = sum(outcome.executions for outcome in outcomes) if isinstance(first, Run) else 0
            usage = sum((outcome.usage for outcome in outcomes), Usage())
            unmetered = sum(outcome.unmetered_calls for outcome in outcomes)
            self._budget.settle(call.reserved, max(usage.requests, runs) + unmetered, usage)
            self.usage += usage
            self.executions += runs + sum(outcome.follow_ups for outcome in outcomes)
            asked, others = outcomes[: len(call.batch)], outcomes[len(call.batch) :]
            arrived = dict(zip((work.key for work in call.batch), asked, strict=True))
            again = self._jobs.runs_to_repeat(arrived, call.started, call.had_parallel_runs)
            for work in (work for work in call.batch if work.key in again):
                del arrived[work.key]
                self._enqueue(work, self._wanted_by[work.key][0].rank)
            if self._journal:
                self._journal.add(list(arrived), list(arrived.values()))
            if others and isinstance(first, Run) and others[0].pushback_seconds is None:
                self._keep_unasked(first.variant, first.repetition, others)
                arrived |= self._claim_unasked(call.group)
            for key, outcome in arrived.items():
                if outcome.fatal and not self.stopped_by:
                    self.stopped_by = Fault(outcome.fault or "", outcome.detail or "", fatal=True)
                self._deliver(key, outcome)

    def _keep_unasked(self, variant: Variant, repetition: int, outcomes: Sequence[Outcome]) -> None:
        """Store outcomes that no inquiry has asked for yet.

        A known outcome is never replaced, as it may have been used.
        """
        self._variants.setdefault(variant.key, variant)
        known = self.outcomes, self._unasked, self._journal.earlier if self._journal else {}
        keyed = {Run(variant, outcome.eval_id, repetition).key: outcome for outcome in outcomes}
        on_the_way = {work.key for call in self._in_flight.values() for work in call.batch}
        new = {key: run for key, run in keyed.items() if not any(key in keys for keys in (*known, on_the_way))}
        self._unasked |= new
        if self._journal:
            self._journal.add(list(new), list(new.values()))

    def _claim_unasked(self, group: object) -> dict[Key, Outcome]:
        """Take out of the queue the runs that another call has just made."""
        unsent = self._unsent.get(group, ())
        claimed = {work.key: self._unasked.pop(work.key) for work in unsent if work.key in self._unasked}
        if rest := deque(work for work in unsent if work.key not in claimed):
            self._unsent[group] = rest
        elif claimed:
            del self._unsent[group]
            self._queue = [entry for entry in self._queue if entry[2] != group]
            heapq.heapify(self._queue)
        return claimed

    def _deliver(self, key: Key, outcome: Outcome) -> None:
        self.outcomes[key] = outcome
        for waiting in self._wanted_by.pop(key):
            waiting.missing -= 1
            if not waiting.missing:
                self._advance(waiting, [self.outcomes[key] for key in waiting.keys])
