"""causeval.scan and causeval.verify. Keyword names are those of the flags."""

from collections.abc import Sequence
from typing import TypedDict, Unpack

from causeval.model.choices import FailOn, Method, Mutation
from causeval.model.report import Report
from causeval.pipeline.options import Options, PathName
from causeval.pipeline.scan import scan as scan_workspace
from causeval.pipeline.verify import Plan
from causeval.pipeline.workspace import open_workspace


class ScanArguments(TypedDict, total=False):
    config: PathName | None
    evals: str | Sequence[str] | None
    provider: str | None
    model: str | None
    base_url: str | None
    offline: bool
    no_cache: bool
    fail_on: FailOn | None
    out: PathName | None
    pytest: str | None
    promptfoo: PathName | None
    promptfoo_prompt: str | None
    promptfoo_provider: str | None
    scenarios: PathName | None
    suggest: bool


class VerifyArguments(ScanArguments, total=False):
    runner: str | None
    junit_command: str | None
    runs: int | None
    method: Method | None
    mutation: Mutation | None
    strict: bool
    rules: str | Sequence[str] | None
    jobs: int | None
    record: PathName | None
    diagnose: bool | None
    max_calls: int | None
    max_usd: float | None
    resume: bool
    changed_since: str | None
    baseline: PathName | None
    ledger: PathName | None
    shard: str | None
    dask: str | None


def scan(prompt: PathName | Sequence[PathName] | None = None, **arguments: Unpack[ScanArguments]) -> Report:
    """Find a prompt's rules and link them to evals, as `causeval scan` does.

    Writes the same files and prints nothing. Bad input raises CausevalError; a failed gate shows
    in the report's `failed_gates` and `exit_code`.
    """
    return scan_workspace(open_workspace(Options(prompt, **arguments)))


def verify(prompt: PathName | Sequence[PathName] | None = None, **arguments: Unpack[VerifyArguments]) -> Report:
    """Remove each rule and rerun its evals, as `causeval verify` does. Otherwise like `scan`."""
    return Plan(open_workspace(Options(prompt, **arguments), may_run=True)).carry_out()
