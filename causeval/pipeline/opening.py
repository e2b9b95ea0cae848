"""The first stage of every job: choose the config, and load the project that it describes."""

from dataclasses import replace
from pathlib import Path

from causeval.pipeline.project import Project, load_project
from causeval.project.config import load_config
from causeval.project.dot_env import remember_secrets
from causeval.project.options import Options
from causeval.suites.skills.finding import as_skills
from causeval.suites.watching.watcher import AnnounceFirstPass


def open_project(
    options: Options, may_run: bool = False, announce: AnnounceFirstPass | None = None, needs_prompt: bool = True
) -> Project:
    project = _open(options, may_run, announce, needs_prompt)
    root = project.loaded.root
    in_project = {} if root.resolve() == Path.cwd().resolve() else options.seen_from(root).stored_commands()
    return replace(project, commands=options.stored_commands(), commands_in_project=in_project)


def _open(options: Options, may_run: bool, announce: AnnounceFirstPass | None, needs_prompt: bool) -> Project:
    remember_secrets(*_folders_named(options))
    if not options.settings_from:
        loaded = load_config(options.config_path)
        return load_project(as_skills(options, loaded), loaded, may_run, announce=announce, needs_prompt=needs_prompt)
    # These modules load git, which other runs do not need.
    from causeval.changes.base_settings import BaseCommit
    from causeval.changes.export import exported

    with exported(options.config_path, options.settings_from) as export:
        branch, lock = BaseCommit(export).settings_for(), None if options.lock is False else export.lock()
    project = load_project(as_skills(options, branch.judged_by), branch.judged_by, may_run, lock, announce)
    return replace(project, warnings=[*project.warnings, *branch.warnings(project.files)])


def _folders_named(options: Options) -> list[Path]:
    config = options.config_path
    return [config if config.is_dir() else config.parent] if config else []
