"""Read the lock of a commit. A gate starts from the base ref's, and takes from the branch's only what is fresh."""

from dataclasses import replace
from pathlib import Path

from causeval.changes.export import Export
from causeval.project.config import project_root
from causeval.project.lock_file import LOCK_NAME, OpenedLock, open_lock
from causeval.project.options import Options


def lock_at(export: Export, options: Options, branch: Export | None = None) -> OpenedLock:
    """The branch is the working tree, unless it is given."""
    if options.lock is False:
        return OpenedLock()
    opened = open_lock(export.file(_root_at(export, options.config_path) / LOCK_NAME), export.commit.label)
    path = project_root(options.config_path) / LOCK_NAME
    own = open_lock(branch.file(path) if branch else path).content
    return replace(opened, of_branch=None if own == opened.content else own)


def _root_at(export: Export, config: Path | None) -> Path:
    """The lock lies beside the config, which the branch may have moved."""
    found = export.config(config) or export.moved_config(config, None)
    return found[1] if found else project_root(config)
