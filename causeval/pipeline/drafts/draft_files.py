"""Where a project's drafts are, and what is known of the prompt that they are for."""

from contextlib import suppress
from pathlib import Path

from causeval.errors import UsageError
from causeval.model.report import Report
from causeval.pipeline.project import Project
from causeval.pipeline.store import Store
from causeval.project.config import LoadedConfig

SHORT_HASH = 12


def staging_path(loaded: LoadedConfig, store: Store) -> Path:
    """The file of staged drafts. It is in the output folder, unless the config names another place."""
    settings = loaded.config.generate
    if "staging_file" in settings.model_fields_set:
        return loaded.root / settings.staging_file
    return store.folder / Path(settings.staging_file).name


def prompt_hash(project: Project) -> str:
    """The short form of the hash, which a draft stores."""
    return project.prompt_hash[:SHORT_HASH]


def earlier_reports(project: Project) -> list[Report]:
    """The stored reports of this same prompt, the latest first."""
    reports = []
    for read in (project.store.latest, project.store.verified_with_runs):
        with suppress(UsageError):
            reports.append(read())
    return [report for report in reports if report and report.run.prompt_hash.startswith(prompt_hash(project))]
