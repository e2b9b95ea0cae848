"""Slow every call to an endpoint down when it answers 429, and speed up again as calls get through."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Throttle:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._active = 0
        self._limit = math.inf
        self._closed_until = 0.0
        self._is_lifted = False

    @contextmanager
    def slot(self) -> Iterator[None]:
        with self._changed:
            while not self._is_lifted:
                pause = self._closed_until - time.monotonic()
                if pause <= 0 and self._active + 1 <= self._limit:
                    break
                self._changed.wait(pause if pause > 0 else None)
            self._active += 1
        try:
            yield
        finally:
            with self._changed:
                self._active -= 1
                self._changed.notify_all()

    def slow_down(self, seconds: float) -> None:
        """Pause all calls, and halve how many may run at once, once per burst of 429s. Call it within `slot`."""
        with self._changed:
            if time.monotonic() >= self._closed_until:
                self._limit = max(min(self._limit, self._active) / 2, 1)
            self._closed_until = max(self._closed_until, time.monotonic() + seconds)

    def speed_up(self) -> None:
        with self._changed:
            self._limit += 0.25 / self._limit

    def lift(self) -> None:
        """Release everyone who waits, so that a stopped run can end."""
        with self._changed:
            self._is_lifted = True
            self._changed.notify_all()
