"""Cut off a test that makes many times the model calls of its first pass, as an agent does that never stops."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from causeval.errors import Fault
from causeval.relay.calls import Call

RUNAWAY = "runaway-loop"
_MULTIPLE = 5
# An agent that refused at once in the first pass may rightly take many steps on a mutant.
_SMALLEST_CAP = 20


class CallCap:
    """Limits the model calls that each test may make in one run of the suite."""

    def __init__(self, first_pass: Sequence[Call], foreseen_calls: int) -> None:
        self._usual = Counter(map(_test_of, first_pass))
        # Tests that cannot be told apart share one cap, and this run may hold more tests than the first pass did.
        self._foreseen_calls = foreseen_calls
        # Questions that the first pass asked are not counted, since a test that runs alone may have to ask for an
        # answer that a fixture or a cache gave it then.
        self._not_yet_repeated = Counter(map(_question_in, first_pass))
        self._made: Counter[tuple[str | None, str | None]] = Counter()

    def refusal_of(self, call: Call) -> Fault | None:
        test, question = _test_of(call), _question_in(call)
        if self._not_yet_repeated[question]:
            self._not_yet_repeated[question] -= 1
            return None
        # A test's id may change from run to run, so an unknown test gets the largest count of the first pass.
        usual = self._usual[test] or max(self._usual.values(), default=0)
        cap = max(_SMALLEST_CAP, _MULTIPLE * max(usual, 0 if call.caller.test else self._foreseen_calls))
        self._made[test] += 1
        if self._made[test] <= cap:
            return None
        return Fault(RUNAWAY, f"it was cut off after over {cap:,} model calls, against {usual:,} in the first pass")


def _test_of(call: Call) -> tuple[str | None, str | None]:
    """The test's id and its file's name. The file's full path differs between copies of the project."""
    return call.caller.test, call.caller.file and Path(call.caller.file).name


def _question_in(call: Call) -> tuple[str, ...]:
    return tuple(text.text for text in call.request.of_kind("user"))
