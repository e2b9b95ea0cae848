"""How a job tells and asks whoever started it."""

from collections.abc import Callable
from dataclasses import dataclass

from causeval.suites.watching.watcher import AnnounceFirstPass
from causeval.verifier.scheduler import Progress


@dataclass(frozen=True)
class User:
    """To call the job off, a function raises an error."""

    announce_first_pass: AnnounceFirstPass | None = None
    accepts_risk: Callable[[str], bool] | None = None
    confirm_cost: Callable[[float], None] | None = None
    progress: Progress | None = None
