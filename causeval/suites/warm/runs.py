"""Decide which runs fork from a preloaded process. A mutant's run does so only if that changed no test's result."""

import threading
from collections.abc import Callable, Collection, Sequence

from causeval.errors import Fault
from causeval.model.evals import Outcome
from causeval.suites.picking import Results
from causeval.suites.warm.replay import Replay
from causeval.suites.warm.starter import Starter

_FROM_THE_TOOL = (None, "test-error", "test-skipped", "test-missing")


class WarmRuns:
    def __init__(self, starter: Starter) -> None:
        self.starter = starter
        self.is_in_first_pass = False
        self._first_request: Sequence[str] | None = None
        self.first_results: dict[str, Outcome] = {}
        """The first result of each test on the prompt as it is."""
        self._checked: set[str] = set()
        self._has_replayed = False
        self._lock = threading.Lock()

    def check_by_replay(
        self,
        new_replay: Callable[[], Replay],
        run: Callable[[Sequence[str], Replay], Results],
        left_out: Collection[str],
    ) -> None:
        """Repeat the first pass warm, with its own replies. Other jobs wait, and then know how to start."""
        with self._lock:
            if self._has_replayed or self._first_request is None or not self.starter.can_fork:
                return
            self._has_replayed = True
            if (replay := new_replay()).is_possible:
                wanted = [eval_id for eval_id in self._first_request if eval_id not in left_out]
                if self.starter.reuses_node:
                    # What has to be checked is a run that follows another in the same process.
                    one_test = [test for test in self.first_results if test not in left_out][:1]
                    _unless_broken(lambda: run(one_test, new_replay()))
                found = _unless_broken(lambda: run(wanted, replay))
                if not (replay.got_the_same_requests and self._agrees(found, self.first_results)):
                    self.starter.go_cold("a warm run of the prompt as it is did not give what the first pass gave")
            elif self.starter.reuses_node:
                self.starter.go_cold("a warm run cannot be checked where model calls are not watched")

    def run(
        self,
        eval_ids: Sequence[str],
        tests: Sequence[str],
        is_original: bool,
        start: Callable[[bool], Results],
        charge: Callable[[int], None],
    ) -> Results:
        """`tests` are all that run when `eval_ids` are asked for, and `start` takes whether to start warm.

        Where there was no replay, a test's next run on the prompt as it is serves as its check.
        """
        may_be_warm = bool(tests) and self.starter.can_fork and not self.is_in_first_pass
        may_be_warm &= self._has_replayed or not self.starter.reuses_node
        if may_be_warm and self._checked.issuperset(tests):
            return start(True)
        if may_be_warm and is_original and self.first_results.keys() >= set(tests):
            warm = _unless_broken(lambda: start(True))
            if self._agrees(warm, self.first_results):
                return warm
            # A test may also differ because it now runs without the others.
            charge(len(tests))
            cold = start(False)
            if not self._agrees(warm, cold):
                self.starter.go_cold("a warm and a cold run of the prompt as it is gave different results")
            return cold
        found = start(False)
        if is_original:
            self._first_request = eval_ids if self._first_request is None else self._first_request
            self.first_results = {**found, **self.first_results}
        return found

    def _agrees(self, warm: Results, cold: Results) -> bool:
        """A cold result that was set aside for a failed model call says nothing either way."""
        is_same = bool(warm) and all(
            test in cold and (cold[test].status == outcome.status or cold[test].fault not in _FROM_THE_TOOL)
            for test, outcome in warm.items()
        )
        if is_same:
            self._checked.update(warm)
        return is_same


def _unless_broken(run: Callable[[], Results]) -> Results:
    try:
        return run()
    except Fault as fault:
        if fault.fatal:
            raise
        return {}
