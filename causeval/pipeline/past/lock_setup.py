"""Check that a run uses the suite and the model that the lock was made with, in the same way on every machine."""

import re

from causeval.changes.fingerprints.requests import portable_model
from causeval.files import short_digest
from causeval.model.config import ProviderConfig
from causeval.model.lock import Setup
from causeval.pipeline.project import Project
from causeval.project.options import Options
from causeval.providers.roles import Models
from causeval.redact import redact
from causeval.suites.adapters import TOOLS, runner_flag

READ_FROM_SOURCE = ("pytest", "vitest", "jest")
"""The flags whose value selects tests, and is not a shell command."""

# The settings that affect a model's answers. An address or a key affects only how the model is reached.
_SHAPES_ANSWERS = {"type", "model", "temperature", "seed", "max_tokens", "extra_body"}
_QUOTED_PATH = re.compile(r"""(['"])(?:[A-Za-z]:)?/[^'"]*/([^'"/]*)\1""")
_LEADING_FOLDERS = re.compile(r"(?<![^\s=])(?:(?:[A-Za-z]:)?/\S*/(?=\S)|\./)")


def setup_of(project: Project, models: Models, options: Options) -> Setup:
    adapter = project.adapter
    options = adapter.options if adapter else options
    names = ["runner", "evals", "sent", *(name for tool in TOOLS for name in (tool.option, *tool.choices))]
    given = {name: _portable(value) for name in names if (value := getattr(options, name))}
    suite = (runner_flag(options) or "native").removeprefix("--")
    argument = (
        redact(getattr(options, suite)).replace(f"{project.loaded.root}/", "") if suite in READ_FROM_SOURCE else None
    )
    setup = Setup(suite=suite, suite_hash=short_digest(given), argument=argument)
    if adapter and (configured := adapter.configured_models()):
        return setup.model_copy(update={"model_hash": short_digest(configured)})
    if not project.calls_model:
        return setup
    tested, judge = models.settings("provider"), project.config.judge
    model_hash = short_digest(_shape(tested), _shape(judge), project.config.causal.candidate_temperature)
    return setup.model_copy(update={"model": model_name(tested), "model_hash": model_hash})


def model_name(settings: ProviderConfig | None) -> str | None:
    return portable_model(settings.model) if settings and settings.model else None


def difference(locked: Setup, present: Setup) -> str | None:
    """What the lock was made with, if this run is made with something else."""
    if locked.suite != present.suite:
        return "native evals" if locked.suite == "native" else f"--{locked.suite}"
    if locked.suite_hash != present.suite_hash:
        return "another --evals" if locked.suite == "native" else f"another value of --{locked.suite}"
    if locked.model != present.model:
        return f"the model {locked.model}" if locked.model else "another model"
    return "other settings of the model or the judge" if locked.model_hash != present.model_hash else None


def _shape(settings: ProviderConfig | None) -> object:
    if settings is None:
        return None
    return settings.model_dump(include=_SHAPES_ANSWERS, exclude_defaults=True) | {"model": model_name(settings)}


def _portable(value: object) -> list[str]:
    """The words of a flag's value, without the folders of absolute paths."""
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    text = _QUOTED_PATH.sub(r"\2", text.replace("\\", "/"))
    return [word.rstrip("/") for word in _LEADING_FOLDERS.sub("", text).split()]
