"""What a caller can choose, whether by flag or by argument."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

from causeval.model.choices import FailOn, Method, Mutation

PathName = str | PathLike[str]
DEFAULT_JOBS = 8


@dataclass(frozen=True)
class Options:
    """Paths here are relative to the current folder, as on a command line."""

    prompt: PathName | Sequence[PathName] | None = None
    config: PathName | None = None
    evals: str | Sequence[str] | None = None
    provider: str | None = None
    model: str | None = None
    base_url: str | None = None
    offline: bool = False
    no_cache: bool = False
    fail_on: FailOn | None = None
    out: PathName | None = None
    runner: str | None = None
    runs: int | None = None
    method: Method | None = None
    mutation: Mutation | None = None
    strict: bool = False
    rules: str | Sequence[str] | None = None
    jobs: int | None = None
    record: PathName | None = None
    diagnose: bool | None = None
    max_calls: int | None = None
    max_usd: float | None = None
    resume: bool = False
    changed_since: str | None = None
    baseline: PathName | None = None


def as_list(value: PathName | Sequence[PathName] | None) -> list[str]:
    return [str(each) for each in ([value] if isinstance(value, str | PathLike) else value or ())]
