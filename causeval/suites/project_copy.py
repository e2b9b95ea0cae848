"""A scratch copy of the project, in which a prompt can be changed and a suite can write what it likes."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from causeval.scratch import ScratchFolder, remove_folder
from causeval.suites.inventory import SCRATCH_PREFIX, Inventory

# Tools write their caches here. A link would let those writes reach the user's tree, and carry answers between runs.
_NODE_CACHES = (".cache", ".vite", ".vitest", ".tmp", ".experimental-vitest-cache", ".evalite")

_Stamp = tuple[int, ...]


class ProjectCopy:
    """Files keep their whole absolute path below the scratch folder, so that relative paths between them hold."""

    def __init__(self, inventory: Inventory) -> None:
        self._scratch = ScratchFolder(SCRATCH_PREFIX)
        self.scratch = self._scratch.path
        self._tree = self.scratch / "tree"
        self._inventory = inventory
        self._makers: dict[str, Callable[[Path], object]] = {}
        """By path, the function that creates that entry of the copy. A folder comes before its contents."""
        self._stamps: dict[str, _Stamp] = {}
        self._plan()

    def place(self, path: Path) -> Path:
        """Where a path of the user's tree is in the copy."""
        absolute = Path(os.path.normpath(path.absolute()))
        return self._tree.joinpath(*absolute.parts[1:])

    def reset(self) -> None:
        """Undo all that a run did. Only what changed is copied again."""
        self._tree.mkdir(exist_ok=True)
        intact: set[str] = set()
        self._sweep(str(self._tree), intact)
        for name, make in self._makers.items():
            if name not in intact:
                # The user may delete a file while we run, and a suite cannot read what we cannot.
                with suppress(FileNotFoundError, PermissionError):
                    make(Path(name))
                    self._stamps[name] = _stamp(os.lstat(name))

    def write(self, path: Path, text: str) -> Path:
        """Replace a file in the copy. If the file is a symlink, both the link and its target get the text."""
        for target in dict.fromkeys((self.place(path.resolve()), self.place(path))):
            for folder in reversed(target.parents):
                if folder.is_relative_to(self._tree):
                    self._make_own(folder)
            target.unlink(missing_ok=True)
            target.write_text(text, encoding="utf-8", errors="replace", newline="")
        return target

    def empty(self) -> None:
        remove_folder(self._tree)

    def remove(self) -> None:
        self._scratch.remove()

    def _make_own(self, folder: Path) -> None:
        """Replace a link out of the copy with a folder of links, so that a write never reaches the user's files."""
        real = folder.resolve()
        if not real.is_relative_to(self._tree):
            folder.unlink()
            folder.mkdir()
            for child in real.iterdir():
                (folder / child.name).symlink_to(child)
        folder.resolve().mkdir(parents=True, exist_ok=True)

    def _plan(self) -> None:
        found = self._inventory
        for folder in (*reversed(found.top.parents[:-1]), *found.folders):
            self._add(folder, Path.mkdir)
        if (found.top / ".git").exists():
            # Code often finds the project's root by this name.
            self._add(found.top / ".git", Path.mkdir)
        for name, content in found.repository.items():
            for folder in reversed(Path(name).parents):
                self._add(found.top / ".git" / folder, Path.mkdir)
            self._add(found.top / ".git" / name, partial(Path.write_bytes, data=content))
        for file in found.files:
            self._add(file, partial(shutil.copy2, file))
        copied = {*found.folders, *found.files}
        for path in found.symlinks:
            self._link_to(path, self.place(Path(os.path.realpath(path))))
        for path in found.shared:
            if path.name == "node_modules" and path.is_dir():
                self._link_packages(path, copied)
            else:
                self._link(path, copied)

    def _add(self, path: Path, make: Callable[[Path], object]) -> None:
        self._makers[str(self.place(path))] = make

    def _link(self, path: Path, copied: set[Path]) -> None:
        real = Path(os.path.realpath(path))
        self._link_to(path, self.place(real) if real in copied else real)

    def _link_to(self, path: Path, target: Path) -> None:
        self._add(path, partial(Path.symlink_to, target=target, target_is_directory=os.path.isdir(path)))  # noqa: PTH112

    def _link_packages(self, folder: Path, copied: set[Path]) -> None:
        """Link the packages one by one, so that a workspace's own packages point into the copy."""
        self._add(folder, Path.mkdir)
        for package in folder.iterdir():
            if package.name.startswith("@") and package.is_dir():
                self._link_packages(package, copied)
            elif not package.name.startswith(_NODE_CACHES):
                self._link(package, copied)

    def _sweep(self, folder: str, intact: set[str]) -> None:
        with os.scandir(folder) as listing:
            entries = list(listing)
        for entry in entries:
            status = entry.stat(follow_symlinks=False)
            is_folder = stat.S_ISDIR(status.st_mode)
            if self._stamps.get(entry.path) == _stamp(status):
                intact.add(entry.path)
                if is_folder:
                    self._sweep(entry.path, intact)
            elif is_folder:
                remove_folder(Path(entry.path))
            else:
                Path(entry.path).unlink()


class CopyPool:
    """Each job that runs at the same time gets a copy of its own, which a later job then reuses."""

    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self._idle: list[ProjectCopy] = []

    @contextmanager
    def fresh_copy(self) -> Iterator[ProjectCopy]:
        try:
            copy = self._idle.pop()
        except IndexError:
            copy = ProjectCopy(self.inventory)
        try:
            copy.reset()
            yield copy
        finally:
            self._idle.append(copy)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().remove()


def _stamp(status: os.stat_result) -> _Stamp:
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns
