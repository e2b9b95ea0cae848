"""causeval.scan, verify, diff, compare and prune. Keyword names are those of the flags."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, ParamSpec, Protocol, cast, overload

from causeval.model.changes import Changes
from causeval.model.report import Estimate, Report
from causeval.model.versions import CompareReport, PruneReport
from causeval.pipeline.opening import open_project
from causeval.pipeline.past.defaults import with_defaults
from causeval.pipeline.past.diff import RefOrReport, compare_sides
from causeval.pipeline.scan import scan as scan_project
from causeval.pipeline.verify import dry_run as estimate_project
from causeval.pipeline.verify import verify as verify_project
from causeval.pipeline.versions import compare as compare_job
from causeval.pipeline.versions import prune as prune_job
from causeval.pipeline.versions.user import User
from causeval.project.keywords import explaining_file_errors, from_keywords
from causeval.project.options import Options, PathName

Prompts = PathName | Sequence[PathName] | None
P = ParamSpec("P")


class _Verify(Protocol[P]):
    """The type of `verify`. A ParamSpec cannot be extended, so with `dry_run` only the result is type-checked."""

    @overload
    def __call__(self, prompt: Prompts = None, *, dry_run: Literal[True], **keywords: Any) -> Estimate: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, prompt: Prompts = None, *, dry_run: Literal[False], **keywords: Any) -> Report: ...
    @overload
    def __call__(self, prompt: Prompts = None, *, dry_run: bool, **keywords: Any) -> Report | Estimate: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> Report: ...


class _Diff(Protocol[P]):
    def __call__(
        self, before: RefOrReport, after: RefOrReport | None = None, *_: P.args, **keywords: P.kwargs
    ) -> Changes: ...


# These three decorators do nothing at run time. They tell a type checker that the keywords are the fields of Options.
def _typed_as_scan(_: Callable[P, Options]) -> Callable[[object], Callable[P, Report]]:
    return lambda function: cast("Callable[P, Report]", function)


def _typed_as_verify(_: Callable[P, Options]) -> Callable[[object], _Verify[P]]:
    return lambda function: cast("_Verify[P]", function)


def _typed_as_diff(_: Callable[P, Options]) -> Callable[[object], _Diff[P]]:
    return lambda function: cast("_Diff[P]", function)


@_typed_as_scan(Options)
def scan(prompt: Prompts = None, **arguments: Any) -> Report:
    """Find a prompt's rules and link them to evals, as `causeval scan` does.

    Writes the same files and prints nothing. Bad input raises CausevalError; a failed gate shows
    in the report's `failed_gates` and `exit_code`.
    """
    options = from_keywords(Options, {"prompt": prompt, **arguments})
    with explaining_file_errors():
        options = with_defaults(options)
        return scan_project(open_project(options, needs_prompt=False), options)


@_typed_as_verify(Options)
def verify(prompt: Prompts = None, *, dry_run: bool = False, **arguments: Any) -> Report | Estimate:
    """Remove each rule and rerun its evals, as `causeval verify` does. Otherwise like `scan`.

    With `dry_run` it spends nothing, and returns the least and the most that the run can cost.
    """
    options = from_keywords(Options, {"prompt": prompt, **arguments})
    with explaining_file_errors():
        project = open_project(options, may_run=not dry_run)
        return estimate_project(project, options) if dry_run else verify_project(project, options)


@_typed_as_diff(Options)
def diff(before: RefOrReport, after: RefOrReport | None = None, **arguments: Any) -> Changes:
    """Compare two reports (or their files), two git refs, or a ref and the working tree, as `causeval diff` does.

    Writes files only to `out`. Otherwise like `scan`.
    """
    with explaining_file_errors():
        return compare_sides(before, after, from_keywords(Options, arguments))


def compare(ref: str | None = None, **arguments: Any) -> CompareReport:
    """Run the suite at a git ref and in the working tree, as `causeval compare` does. Otherwise like `scan`.

    While it runs, it changes the process's current folder and environment, and then puts them back.
    """
    options = from_keywords(Options, arguments)
    with explaining_file_errors():
        return compare_job.compare(ref, options, User())


def prune(prompt: Prompts = None, **arguments: Any) -> PruneReport:
    """Propose the rules that can be cut, and write the patch, as `causeval prune` does. Otherwise like `scan`."""
    options = prune_job.for_verification(from_keywords(Options, {"prompt": prompt, **arguments}))
    with explaining_file_errors():
        project = open_project(options, may_run=True)
        return prune_job.prune(project, verify_project(project, options), options, User())
