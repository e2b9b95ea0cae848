"""Time limits that also hold for calls which cannot be interrupted."""

import copy
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from causeval import process
from causeval.errors import Fault

T = TypeVar("T")

_POLL_SECONDS = 0.05
_stops = 0


def stop_all() -> None:
    """End every scenario that is under way. Their teardowns start new clocks, and so still run."""
    global _stops  # noqa: PLW0603 - an interrupt applies to the whole process
    _stops += 1
    process.end_all()


class Clock:
    def __init__(self, limit_ms: float | None = None, what: str = "scenario", parent: "Clock | None" = None) -> None:
        self.limit_ms = limit_ms
        self._what = what
        self._parent = parent
        self._started = time.monotonic()
        self._stops = _stops

    @property
    def elapsed_ms(self) -> int:
        return round((time.monotonic() - self._started) * 1000)

    @property
    def seconds_left(self) -> float:
        own = math.inf if self.limit_ms is None else self._started + self.limit_ms / 1000 - time.monotonic()
        return min(own, self._parent.seconds_left) if self._parent else own

    def without_limit(self) -> "Clock":
        """A copy of this clock that only an interrupt stops."""
        unlimited = copy.copy(self)
        unlimited.limit_ms = None
        return unlimited

    def expiry(self) -> Fault | None:
        """Why nothing more may be done, once time is up or the run was interrupted."""
        if self._parent and (fault := self._parent.expiry()):
            return fault
        if self._stops != _stops:
            return Fault("interrupted", "the run was interrupted")
        return Fault("timeout", f"{self._what} timed out after {self.limit_ms}ms") if self.seconds_left <= 0 else None

    def check(self) -> None:
        if fault := self.expiry():
            raise fault

    def wait_for(self, call: Callable[[], T]) -> T:
        """Run `call` in a thread and return its result. If time runs out first, raise Fault and abandon the call."""
        future: Future[T] = Future()

        def work() -> None:
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

        self.check()
        threading.Thread(target=work, daemon=True).start()
        while not wait([future], timeout=max(0, min(_POLL_SECONDS, self.seconds_left))).done:
            self.check()
        return future.result()
