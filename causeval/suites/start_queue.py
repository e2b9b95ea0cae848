"""Start no more runs at once than there are cores.

Runs that start together share the cores, reach their model calls together, and then leave the cores idle together.
When they take turns, one run starts while another waits for the model.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# A start that takes longer may be waiting for something other than a core, such as a database.
_LONGEST_TURN_SECONDS = 1.5


class StartQueue:
    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._deadlines: dict[object, float] = {}
        """For each run that is starting, when its turn ends at the latest."""
        self._turn_ended = threading.Condition()

    @contextmanager
    def turn(self) -> Iterator[Callable[[], None]]:
        """Wait for a free core. Gives the function to call when the run makes its first model call."""
        run = object()

        def end_turn() -> None:
            with self._turn_ended:
                self._deadlines.pop(run, None)
                self._turn_ended.notify_all()

        with self._turn_ended:
            while len(left := self._seconds_left_of_turns()) >= self._cores:
                self._turn_ended.wait(min(left))
            self._deadlines[run] = time.monotonic() + _LONGEST_TURN_SECONDS
        try:
            yield end_turn
        finally:
            end_turn()

    def _seconds_left_of_turns(self) -> list[float]:
        now = time.monotonic()
        return [deadline - now for deadline in self._deadlines.values() if deadline > now]
