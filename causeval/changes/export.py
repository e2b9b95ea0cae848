"""A commit's files in a scratch folder, where the ordinary loaders can read them."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

from causeval.errors import UsageError
from causeval.files import MEGABYTE, shown
from causeval.git import Commit, Repository
from causeval.project.config import CONFIG_NAMES, find_config, project_root
from causeval.project.evals import find_eval_files
from causeval.project.lock_file import LOCK_NAME, OpenedLock, open_lock
from causeval.scratch import ScratchFolder

# The share of pairs of neighbouring words that a file must keep to count as renamed.
_RENAME_LIKENESS = 0.4
_MAX_RENAME_CANDIDATES = 500


class ConfigCopy(NamedTuple):
    path: Path
    root: Path
    """The folder of the checkout that the config's paths are relative to."""


@dataclass(frozen=True)
class Export:
    """A copy of one commit's files.

    Methods take a path in the checkout and return the path of its copy. A path outside the checkout stands for itself.
    Where they take a `later` commit, None stands for the working tree.
    """

    commit: Commit
    folder: Path
    given_config: Path | None = None
    """The value of --config."""

    def place(self, path: Path) -> Path:
        """The path that the copy would have, whether or not the commit has the file."""
        name = self.commit.repository.name_of(path)
        if name is None:
            return path.absolute()
        # One of the path's folders may have become a link since the commit, so the path as it was typed is tried first.
        typed = Path(os.path.relpath(path, self.commit.repository.top))
        is_as_typed = ".." not in (*path.parts, *typed.parts) and (self.folder / typed).exists()
        return self.folder / (typed if is_as_typed else name)

    def file(self, path: Path) -> Path | None:
        return copy if (copy := self.place(path)).is_file() else None

    def prompt(self, path: Path) -> Path | None:
        """The copy of a prompt's file or folder. Any ::selector after the file's name is kept."""
        file = file_of(path)
        copy = self.place(file)
        return copy.with_name(copy.name + path.name.removeprefix(file.name)) if copy.exists() else None

    def eval_files(self, pattern: str, folder: Path) -> list[Path]:
        if found := self.file(folder / pattern):
            return [found]
        parts = Path(pattern).parts
        fixed = list(takewhile(lambda part: not glob.has_magic(part), parts))
        return find_eval_files([str(Path(*parts[len(fixed) :]))], self.place(folder.joinpath(*fixed)))

    def config(self) -> ConfigCopy | None:
        """The config that --config leads to at this commit."""
        given = self.given_config
        root, names = (given or Path()).absolute(), list(CONFIG_NAMES)
        if given and not given.is_dir():
            root, names = root.parent, [given.name, *(names if given.name in names else ())]
        return next((ConfigCopy(copy, root) for name in names if (copy := self.file(root / name))), None)

    def former_config(self, later: "Export | None") -> ConfigCopy | None:
        """This commit's config, even if the file has been moved since."""
        if (found := self.config()) or not (present := find_config(self.given_config)):
            return found
        former = self.former_path(present, later)
        copy = self.file(former) if former and former.suffix == present.suffix else None
        return ConfigCopy(copy, former.parent) if former and copy else None

    def lock(self, later: "Export | None" = None) -> OpenedLock:
        """This commit's lock, which a gate starts from. If the later commit's lock differs, it comes as `of_branch`."""
        root, config = project_root(self.given_config), self.former_config(later)
        opened = open_lock(self.file((config.root if config else root) / LOCK_NAME), self.commit.label)
        own = open_lock(later.file(root / LOCK_NAME) if later else root / LOCK_NAME).content
        return replace(opened, of_branch=None if own == opened.content else own)

    def former_path(self, path: Path, later: "Export | None") -> Path | None:
        """The file of this commit that is gone from `later` and reads most like `path`.

        git's own rename detection would miss a file that was moved and not yet added.
        """
        now = later.file(path) if later else path
        if now is None or not now.is_file():
            return None

        top = self.commit.repository.top
        names = (file.relative_to(self.folder) for file in self.folder.rglob("*") if file.is_file())
        gone = [name for name in names if not os.path.lexists((later.folder if later else top) / name)]
        gone.sort(key=lambda name: (name.name != path.name, name.suffix != path.suffix, name))
        wanted, best, best_name = _word_pairs(now), _RENAME_LIKENESS, None
        for name in gone[:_MAX_RENAME_CANDIDATES]:
            if (self.folder / name).stat().st_size <= MEGABYTE:
                found = _word_pairs(self.folder / name)
                if (likeness := 2 * len(found & wanted) / max(len(found) + len(wanted), 1)) > best:
                    best, best_name = likeness, name
        return top / best_name if best_name else None

    def with_ref_paths(self, error: UsageError) -> str:
        """The error's message, with REF:path in place of the scratch folder."""
        message = str(error)
        for folder in (self.folder, shown(self.folder)):
            message = message.replace(f"{folder}{os.sep}", f"{self.commit.label}:")
        return message


def export_into(scratch: Path, ref: str, config: Path | None) -> Export:
    """The ref, from the repository of the project that `config` leads to. A commit is extracted only once."""
    commit = Repository(project_root(config)).commit(ref)
    folder = scratch / commit.sha
    if not folder.exists():
        commit.extract(folder)
        # An empty .git marks the top of a checkout, so imports and includes reach as far as in the working tree.
        (folder / ".git").mkdir(parents=True, exist_ok=True)
    return Export(commit, folder, config)


@contextmanager
def exported(config: Path | None, ref: str) -> Iterator[Export]:
    with ScratchFolder() as scratch:
        yield export_into(scratch, ref, config)


def file_of(prompt: Path) -> Path:
    """The prompt's file without its selector: agent.py::SYSTEM_PROMPT gives agent.py."""
    return prompt.with_name(prompt.name.partition("::")[0]) if prompt.name else prompt


def _word_pairs(file: Path) -> set[tuple[bytes, bytes]]:
    return set(pairwise([b"", *file.read_bytes().lower().split()]))
