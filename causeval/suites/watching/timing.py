"""Tell from a suite's runs how much of their time is waiting for a model, and when the provider pushes back."""

import math
import os
import re
from collections.abc import Iterable, Sequence

import psutil

from causeval.model.evals import Outcome
from causeval.model.runner import MOST_JOBS, Pace
from causeval.providers.faults import TransientFault
from causeval.relay.calls import Call

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# A few more jobs than the cores can serve keep them busy. Many more would make tests time out.
_JOBS_PER_BUSY_CORE = 1.5
_SHORTEST_START_SECONDS = 0.05
_FULLEST_MEMORY_PERCENT = 90
_CONNECTION_FAULTS = ("unreachable", "broken-off", "abandoned")
_TIMED_OUT = re.compile(r"\btimed? ?out", re.IGNORECASE)
_PER_MINUTE_LIMIT_WAIT = 15
# A server that queues calls refuses none. The sign is a call that takes this much longer than the first pass's slowest.
_SLOWDOWN, _SLACK_SECONDS = 1.5, 0.5


class Timing:
    def __init__(self) -> None:
        self._start_seconds = math.inf
        self._lone_eval_seconds = self._eval_seconds = 0.0
        self._slowest_call_seconds = math.inf
        self._most_output_tokens = 1

    def observe(self, calls: Sequence[Call], seconds: float, tests: int) -> None:
        """Keep the quickest start and the first run's call times, which parallel runs have not slowed down."""
        live = [call for call in calls if call.reply and not call.is_recalled]
        waited = _waiting_seconds(calls)
        self._start_seconds = min(self._start_seconds, max(seconds - waited, _SHORTEST_START_SECONDS))
        if live and self._slowest_call_seconds == math.inf:
            self._slowest_call_seconds = max(call.seconds for call in live)
            self._most_output_tokens = max(map(_output_tokens, live))
            calling = min(max(tests, 1), len(live))
            # A tool that runs its tests at the same time waits less for each than for one alone.
            self._eval_seconds = waited / calling
            self._lone_eval_seconds = min(sum(call.seconds for call in live) / calling, waited)

    def pace(self, is_safe_side_by_side: bool, has_process_per_job: bool = False) -> Pace:
        """A job with a process of its own loads the libraries again, so then there are no spare jobs."""
        per_core = 1 if has_process_per_job else _JOBS_PER_BUSY_CORE
        jobs = math.ceil(per_core * CORES * (1 + self._lone_eval_seconds / self._start_seconds))
        has_memory = psutil.virtual_memory().percent < _FULLEST_MEMORY_PERCENT
        jobs = min(jobs, MOST_JOBS) if is_safe_side_by_side and has_memory else 1
        return Pace(jobs, CORES, self._start_seconds, self._eval_seconds)

    def pushback_seconds(self, calls: Sequence[Call]) -> float | None:
        """The wait that the provider asks for, which may be 0. None if nothing suggests too many calls at once."""
        faults = [call.fault for call in calls if call.fault and not call.refused]
        if limits := [fault for fault in faults if isinstance(fault, TransientFault) and fault.is_overload]:
            return max(fault.retry_after or _PER_MINUTE_LIMIT_WAIT * fault.is_per_minute for fault in limits)
        return (
            0 if any(map(self._is_slow, calls)) or any(fault.code in _CONNECTION_FAULTS for fault in faults) else None
        )

    def _is_slow(self, call: Call) -> bool:
        length = max(_output_tokens(call) / self._most_output_tokens, 1)
        return call.seconds > _SLOWDOWN * self._slowest_call_seconds * length + _SLACK_SECONDS


def _waiting_seconds(calls: Iterable[Call]) -> float:
    """The time in which at least one call was under way."""
    total = covered_until = 0.0
    for call in sorted(calls, key=lambda call: call.started):
        end = max(call.started + call.seconds, covered_until)
        total += end - max(call.started, covered_until)
        covered_until = end
    return total


def has_timed_out(outcome: Outcome) -> bool:
    """Whether the run was lost to a timeout. On a busy machine, that can happen with no model call under way."""
    return outcome.status == "no-evidence" and bool(_TIMED_OUT.search(outcome.detail or ""))


def _output_tokens(call: Call) -> int:
    return (call.reply and call.reply.output_tokens) or 1
