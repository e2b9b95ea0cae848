"""causeval.evaluate_case and causeval.evaluate_dataset."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

from causeval.errors import UsageError
from causeval.project.documents import Document
from causeval.project.dot_env import remember_secrets
from causeval.project.keywords import explaining_file_errors, from_keywords
from causeval.project.options import PathName
from causeval.project.validation import validate
from causeval.rubrics.config import RubricConfig
from causeval.rubrics.evaluate import was_interrupted
from causeval.rubrics.results import CaseResult, RubricRun
from causeval.rubrics.run import RubricJob, RubricRunOptions
from causeval.rubrics.stored import cases_in, load_cases, load_rubrics, rubrics_in

GivenRubrics = PathName | Sequence[str | Mapping[str, Any]]


class JudgeArguments(TypedDict, total=False):
    mode: str | None
    provider: str | None
    record: PathName | None
    model: str | None
    base_url: str | None
    fixtures: PathName | None
    strict_fixtures: bool
    samples: int | None
    concurrency: int | None
    timeout_ms: int | None
    max_attempts: int | None
    max_usd: float | None


@explaining_file_errors()
def evaluate_dataset(
    cases: PathName | Iterable[Mapping[str, Any]],
    rubrics: GivenRubrics,
    *,
    thresholds: Mapping[str, float] | None = None,
    **arguments: Unpack[JudgeArguments],
) -> RubricRun:
    """Grade recorded cases, as `causeval rubric run` does. Writes and prints nothing.

    `cases` is a JSON Lines file or dicts of the same shape. `rubrics` is a file, or a list of rubrics and ids of
    built-in ones. With `fixtures` the judge is simulated. Bad input raises CausevalError; a judge's fault becomes
    the status "error".
    """
    remember_secrets()
    config = validate(
        RubricConfig,
        _given("arguments", {"thresholds": dict(thresholds) if isinstance(thresholds, Mapping) else thresholds or {}}),
    )
    if isinstance(cases, str | PathLike):
        loaded = load_cases(Path(cases))
    elif not isinstance(cases, Iterable):
        raise UsageError("cases should be the path of a file, or a list of cases.")
    else:
        loaded = cases_in(_given("cases", case, number) for number, case in enumerate(cases, start=1))
    is_file = isinstance(rubrics, str | PathLike)
    chosen = load_rubrics(Path(str(rubrics))) if is_file else rubrics_in(_given("rubrics", rubrics))
    mode = arguments.get("mode") or ("fixture" if arguments.get("fixtures") else "live")
    options = from_keywords(RubricRunOptions, {**arguments, "mode": mode})
    if options.mode not in ("fixture", "live"):
        raise UsageError('mode takes "fixture" or "live".')
    job = RubricJob(options, config, chosen, loaded)
    run = job.carry_out(job.judge())
    if was_interrupted(run):
        raise KeyboardInterrupt
    return run


def evaluate_case(
    case: Mapping[str, Any],
    rubrics: GivenRubrics,
    *,
    thresholds: Mapping[str, float] | None = None,
    **arguments: Unpack[JudgeArguments],
) -> CaseResult:
    """Grade one case. Otherwise like `evaluate_dataset`."""
    return evaluate_dataset([case], rubrics, thresholds=thresholds, **arguments).cases[0]


def _given(name: str, data: Any, number: int = 1) -> Document:
    return Document(name, "", list(data) if isinstance(data, tuple) else data, is_json=False, first_line=number)
