"""Answer a run's calls with the replies of the first pass. That costs nothing, and makes the run repeatable."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from causeval.errors import Fault
from causeval.relay.calls import NOT_LIVE, Call, RecordedResponse, Unwatched
from causeval.suites.watching.watcher import WatchedRun

# Times and random ids differ between any two runs.
_NUMBER_OR_ID = re.compile(r"[\da-f-]{8,}|\d+")


class Replay:
    def __init__(self, calls: Sequence[Call], unwatched: Sequence[Unwatched]) -> None:
        self._waiting: defaultdict[tuple[str | None, ...], list[Call]] = defaultdict(list)
        for call in calls:
            if call.response:
                self._waiting[_key_of(call)].append(call)
        self.is_possible = (
            bool(calls)
            and all(_key_of(call) in self._waiting for call in calls)
            and all(missed.cause in NOT_LIVE for missed in unwatched)
        )
        self._met_new_request = False

    @property
    def got_the_same_requests(self) -> bool:
        return not self._met_new_request and not any(self._waiting.values())

    @contextmanager
    def watching(self, scratch: Path) -> Iterator[WatchedRun]:
        # The relay's libraries take a while to load, and a scan has no need of them.
        from causeval.relay.watch import Watch

        with Watch(scratch, admit=self._answer) as watch:
            yield WatchedRun(watch.environment)

    async def _answer(self, call: Call) -> RecordedResponse | Fault | None:
        if not (alike := self._waiting[_key_of(call)]):
            self._met_new_request = True
            return Fault("not-recorded", "the first pass made no such request")
        place = next((place for place, earlier in enumerate(alike) if earlier.request.body == call.request.body), 0)
        return alike.pop(place).response


def _key_of(call: Call) -> tuple[str | None, ...]:
    body = _NUMBER_OR_ID.sub("", json.dumps(call.request.body, sort_keys=True))
    return call.caller.test, _NUMBER_OR_ID.sub("", call.address), call.request.model, body
