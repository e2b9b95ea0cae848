"""How long a suite may take, judged by how long it took on the original prompt."""

from collections.abc import Iterable

_UNMEASURED_SECONDS = 3600
_SLACK_SECONDS = 60
_SLOWDOWN = 5


class TimeLimit:
    def __init__(self, configured_ms: int | None) -> None:
        self._configured_ms = configured_ms
        self._slowest: dict[str, float] = {}
        """For each eval, the longest baseline run that it was part of."""

    def observe(self, eval_ids: Iterable[str], seconds: float) -> None:
        for eval_id in eval_ids:
            self._slowest[eval_id] = max(seconds, self._slowest.get(eval_id, 0))

    def seconds(self, eval_ids: Iterable[str] = ()) -> float:
        if self._configured_ms:
            return self._configured_ms / 1000
        # Evals that ran together share one duration, which the set counts only once.
        runs = {self._slowest.get(eval_id) for eval_id in eval_ids}
        if not runs or None in runs:
            return _UNMEASURED_SECONDS
        return round(_SLACK_SECONDS + _SLOWDOWN * sum(filter(None, runs)))
