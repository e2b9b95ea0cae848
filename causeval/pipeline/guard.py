"""Run the evals of an eval file one by one, for the pytest plugin."""

from pathlib import Path

from causeval.errors import Fault
from causeval.model.evals import Eval
from causeval.pipeline.execution import check_runner, choose_runner
from causeval.pipeline.opening import open_project
from causeval.pipeline.project import open_models
from causeval.project.config import CONFIG_NAMES, load_config
from causeval.project.options import Options
from causeval.redact import excerpt, redact


def failure_of(case: Eval, file: Path, root: Path) -> str | None:
    """Run one eval, and return its failure message, or None if it passes.

    Raises UsageError when the eval cannot be run, and Fault when the run gives no evidence.
    """
    folders = (root, *file.parents)
    config = next(
        (candidate for candidate in folders if any((candidate / name).is_file() for name in CONFIG_NAMES)), None
    )
    has_prompt = config and load_config(config).config.prompt
    drafted_for = [(config or root) / name for name in case.causeval.prompt] if case.causeval else []
    options = Options(None if has_prompt else drafted_for, config=config, evals=[str(file)], no_cache=True)
    project = open_project(options)
    models = open_models(project, options)
    check_runner(project, models)
    [outcome] = choose_runner(project, models)[0].run(project.texts, [case.id], 1)
    if outcome.status == "no-evidence":
        raise Fault(outcome.fault or "no-evidence", redact(outcome.detail or ""))
    if outcome.status == "pass":
        return None
    return redact(
        f"{outcome.detail}\nIt guards: {' '.join(case.covers)}\nThe answer: {excerpt(outcome.output or '', 2000)}"
    )
