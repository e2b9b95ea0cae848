"""Check out a ref where its suite can run: in a scratch folder, with what git ignores in the working tree."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path

from causeval.changes.export import Export
from causeval.git import Repository
from causeval.project.options import Options
from causeval.project.tree import ask_git
from causeval.suites.copied_repository import ORIGIN_FILE, git_variables, repository_files
from causeval.suites.inventory import take_inventory
from causeval.suites.project_copy import ProjectCopy


@dataclass(frozen=True)
class Checkout:
    export: Export
    folder: Path
    """It stands for the current folder, so that relative paths lead into the checkout."""

    @property
    def variables(self) -> dict[str, str]:
        """They lead git and editable installs into the checkout, for a --runner, which gets no copy of its own."""
        top, folder = self.export.commit.repository.top, self.export.folder
        return git_variables(folder) | {"CAUSEVAL_PROJECT": str(top), "CAUSEVAL_COPY": str(folder)}

    def seen_by(self, options: Options) -> Options:
        """The same options, with absolute paths into the working tree led into the checkout."""
        top = re.compile(rf"(?<![\w./-]){re.escape(str(self.export.commit.repository.top))}(?![\w.-])")

        def moved(value: object) -> object:
            if isinstance(value, str | os.PathLike):
                return top.sub(lambda _: str(self.export.folder), os.fspath(value))
            return list(map(moved, value)) if isinstance(value, Sequence) else value

        return replace(options, **{field.name: moved(getattr(options, field.name)) for field in fields(options)})  # type: ignore[arg-type]


@contextmanager
def checked_out(root: Path, ref: str, also_copy: Sequence[str]) -> Iterator[Checkout]:
    """It holds what `git checkout REF` would leave, such as .venv, node_modules, .env and the submodules."""
    commit = Repository(root).commit(ref)
    top, inventory = commit.repository.top, take_inventory(root.resolve(), also_copy)
    listing = ask_git(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard") or ""
    own = {top / name for name in listing.split("\0")}
    # The commit's links that lead out of the checkout cannot be extracted, so the present ones stand in.
    own -= {path for path in own if path.is_symlink() and not path.resolve().is_relative_to(top)}
    files, links, shared = (
        [path for path in paths if path not in own] for paths in (inventory.files, inventory.symlinks, inventory.shared)
    )
    repository = repository_files(top) | {"HEAD": commit.sha.encode(), ORIGIN_FILE: os.fsencode(top)}
    copy = ProjectCopy(replace(inventory, files=files, symlinks=links, shared=shared, repository=repository))
    try:
        copy.reset()
        commit.extract(copy.place(top))
        checkout = Checkout(Export(commit, copy.place(top)), copy.place(Path.cwd()))
        checkout.folder.mkdir(parents=True, exist_ok=True)
        # A hook such as pre-commit sets variables that would lead git to the user's own index.
        with setting(checkout.variables):
            ask_git(checkout.export.folder, "read-tree", commit.sha)
        yield checkout
    finally:
        copy.remove()


@contextmanager
def setting(variables: dict[str, str]) -> Iterator[None]:
    earlier = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(earlier)
