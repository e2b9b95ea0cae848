"""Decide how many runs go in parallel: more while all is well, and half as many on a rate limit or an overload."""

import time
from collections import Counter, deque
from collections.abc import Callable, Mapping

from causeval.model.evals import Outcome
from causeval.verifier.runs import Key

_FIRST_JOBS = 6
# After a rate limit, one job is added for every so many rounds of runs that meet no limit.
_ROUNDS_PER_ADDED_JOB = 2
# Any provider is slow now and then. If no run was lost, the jobs shrink only when this many of the latest calls were
# throttled.
_THROTTLED_TO_SHRINK, _LATEST_CALLS = 3, 6
# A run that has been throttled this often is repeated alone, which shows whether parallel runs were the cause.
_REPEATS_IN_PARALLEL = 2
_MOST_REPEATS = 6


class Jobs:
    def __init__(self, most: int | Callable[[], int]) -> None:
        """`most` is a fixed number of jobs, or a function that gives a ceiling up to which the jobs grow."""
        self._most = most if callable(most) else lambda: most
        self._allowed = float(_FIRST_JOBS if callable(most) else most)
        self._shrunk_at: float | None = None
        self._paused_until = 0.0
        self._has_had_parallel_runs = False
        self._latest_throttled: deque[bool] = deque(maxlen=_LATEST_CALLS)
        self._repeats: Counter[Key] = Counter()
        self._faults_when_alone: set[tuple[str, str | None]] = set()
        """Pairs of eval id and fault that also occur when the eval runs alone, so fewer jobs would not help."""

    @property
    def limit(self) -> int:
        return max(min(int(self._allowed), self._most()), 1)

    @property
    def pause_left(self) -> float:
        return max(self._paused_until - time.monotonic(), 0)

    def must_run_alone(self, key: Key) -> bool:
        return self._repeats[key] >= _REPEATS_IN_PARALLEL

    def runs_to_repeat(self, outcomes: Mapping[Key, Outcome], started: float, had_parallel_runs: bool) -> list[Key]:
        """Adjust the jobs after a call of the runner. Returns the runs that may have failed only from throttling."""
        self._has_had_parallel_runs |= had_parallel_runs
        throttled = {
            key: outcome
            for key, outcome in outcomes.items()
            if outcome.pushback_seconds is not None and (outcome.eval_id, outcome.fault) not in self._faults_when_alone
        }
        self._latest_throttled.append(bool(throttled))
        if not (throttled and self._has_had_parallel_runs):
            self._grow()
            return []
        pause = max(outcome.pushback_seconds or 0 for outcome in throttled.values())
        spoilt = [key for key, outcome in throttled.items() if outcome.status != "pass" and not outcome.fatal]
        # A provider that names a wait may still be counting the calls of runs that have ended.
        again = [key for key in spoilt if (had_parallel_runs or pause) and self._repeats[key] < _MOST_REPEATS]
        self._faults_when_alone.update(
            (throttled[key].eval_id, throttled[key].fault) for key in spoilt if key not in again
        )
        self._repeats.update(again)
        is_lost = any(outcome.status == "no-evidence" for outcome in throttled.values())
        if had_parallel_runs and (is_lost or pause or sum(self._latest_throttled) >= _THROTTLED_TO_SHRINK):
            self._shrink(started)
        if again:
            self._paused_until = max(self._paused_until, time.monotonic() + pause)
        return again

    def _grow(self) -> None:
        step = 1 if self._shrunk_at is None else 1 / (_ROUNDS_PER_ADDED_JOB * self._allowed)
        self._allowed = max(min(self._allowed + step, self._most()), self._allowed)

    def _shrink(self, started: float) -> None:
        """Halve the jobs, unless the call began before the last halving. So one burst of refusals halves them once."""
        if self._shrunk_at is None or started > self._shrunk_at:
            self._allowed, self._shrunk_at = max(self.limit / 2, 1), time.monotonic()
