"""Decide which of a project's files a copy needs, and which it only links to."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from stat import S_ISDIR, S_ISLNK, S_ISREG

from causeval.errors import UsageError
from causeval.files import MEGABYTE, shown
from causeval.project.tree import entries, is_environment, walk

log = logging.getLogger("causeval")

SCRATCH_PREFIX = "causeval-copy-"
MAX_FILES = 200_000
# Limits on what is copied through a symlink that leaves the project, since it could lead to a whole disk.
_MAX_OUTSIDE_FILES = 10_000
_MAX_OUTSIDE_BYTES = 200 * MEGABYTE

_PROJECT_MARKS = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "package.json", "go.mod", "Cargo.toml")
_NEVER = {".git", ".hg", ".svn", ".causeval", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox"}
_DEPENDENCIES = {"node_modules", ".venv", "__pypackages__", ".pixi"}
_DEPENDENCIES_IF_IGNORED = {"vendor", ".yarn", ".bundle", "Pods"}
# Git ignores what an editable install builds in place, but the package cannot be imported without it.
_BUILT_IN_PLACE = ("*.so", "*.pyd", "_version.py", "*.egg-info*", ".pnp.*")


@dataclass
class Inventory:
    top: Path
    folders: list[Path] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    symlinks: list[Path] = field(default_factory=list)
    """In the copy, each symlink points to the copy of its target, whether or not that exists."""
    shared: list[Path] = field(default_factory=list)
    """Paths that are linked and not copied, because they are too large or hold secrets."""
    left_out: list[Path] = field(default_factory=list)
    """What git ignores. A folder stands for all that it holds."""
    repository: Mapping[str, bytes] = field(default_factory=dict)
    """The files of the copy's own .git folder."""


def project_top(folder: Path) -> Path:
    """The top of the folder's checkout, since a suite may read files up there, or else the nearest package."""
    home = Path(os.path.expanduser("~")).resolve()  # noqa: PTH111 - Path.home() raises where there is none
    candidates = [folder, *(parent for parent in folder.parents if not home.is_relative_to(parent))]
    for marks in ((".git",), _PROJECT_MARKS):
        for candidate in candidates:
            if any((candidate / mark).exists() for mark in marks):
                return candidate
    return folder


def take_inventory(folder: Path, also_copy: Sequence[str] = ()) -> Inventory:
    top = project_top(folder)
    found = Inventory(top, folders=[top])
    _add_folder(found, top)
    asked_for = [path for pattern in also_copy for path in _matching(folder, pattern)]
    asked_for += [path for path in found.left_out if _is_built_package(path) and not folder.is_relative_to(path.parent)]
    for path in [*([] if folder in found.folders else [folder]), *asked_for]:
        _add_though_ignored(found, path, keeps_all=path in asked_for)
    # Node and dotenv look upwards for these.
    above = (parent / name for parent in top.parents for name in ("node_modules", ".env"))
    found.shared += [path for path in above if os.path.exists(path)]  # noqa: PTH110 - never raises
    _LinkTargets(found).add_all()
    return found


def _add_folder(found: Inventory, folder: Path, keeps_all: bool = False, limit: int | None = None) -> bool:
    """Add what the folder holds. Returns False if it gave up at the limit."""

    def is_copied(entry: os.DirEntry[str], is_ignored: bool) -> bool:
        is_wanted = not is_ignored or any(fnmatch(entry.path, f"*{os.sep}{name}") for name in _BUILT_IN_PLACE)
        return is_wanted and not _is_never_copied(entry.name) and not _is_shared(entry, is_ignored)

    for entry, is_ignored in walk(folder, is_copied, finds_ignored=not keeps_all):
        path = Path(entry)
        if is_copied(entry, is_ignored):
            _add_path(found, path)
        elif not _is_never_copied(entry.name):
            (found.shared if _is_shared(entry, is_ignored) else found.left_out).append(path)
        if limit is not None and len(found.files) > limit:
            return False
        _check_size(found)
    return True


def _add_though_ignored(found: Inventory, path: Path, keeps_all: bool) -> None:
    if not path.is_relative_to(found.top) or any(map(_is_never_copied, path.relative_to(found.top).parts)):
        return
    if not {path, *path.parents}.isdisjoint(found.shared):
        return
    found.folders += [parent for parent in reversed(path.parents) if parent.is_relative_to(found.top)]
    _add_path(found, path)
    if path.is_dir() and not path.is_symlink():
        _add_folder(found, path, keeps_all)


def _add_path(found: Inventory, path: Path) -> None:
    with suppress(OSError):
        mode = path.lstat().st_mode
        for is_kind, paths in ((S_ISLNK, found.symlinks), (S_ISDIR, found.folders), (S_ISREG, found.files)):
            if is_kind(mode):
                paths.append(path)


class _LinkTargets:
    """Adds the targets of symlinks, even ignored ones. Otherwise a suite could write through a link into user files."""

    def __init__(self, found: Inventory) -> None:
        self._found = found
        self._copied = {*found.folders, *found.files}
        self._shared = set(found.shared)
        self._links = set(found.symlinks)

    def add_all(self) -> None:
        found, above = self._found, set[Path]()
        # The list grows as it is read, when a target holds links of its own.
        for link in found.symlinks:
            target = Path(os.path.realpath(link))
            if target in found.top.parents:
                above |= {folder for folder in found.top.parents if folder.is_relative_to(target)}
            elif target not in self._copied and not self._add(link, target):
                found.shared.append(link)
        # A folder above the project is in the copy already, but holds only the way down to it.
        taken = {*found.top.parents, *found.folders, *found.files}
        found.shared += [Path(entry) for folder in above for entry in entries(folder) if Path(entry) not in taken]
        shared = set(found.shared)
        found.symlinks = [link for link in found.symlinks if link not in shared]
        found.left_out = [path for path in found.left_out if not (path in self._copied or path in self._links)]

    def _add(self, link: Path, target: Path) -> bool:
        """Add a link's target. Returns False if the target cannot be copied, and has to stay shared."""
        found, is_outside = self._found, not target.is_relative_to(self._found.top)
        is_file, is_folder = os.path.isfile(target), os.path.isdir(target)  # noqa: PTH112, PTH113 - they never raise
        if not self._shared.isdisjoint((target, *target.parents)):
            return False
        # A device or a socket cannot be copied, and an installed program needs the files around it.
        if not is_folder and os.path.exists(target) and (not is_file or (is_outside and os.access(target, os.X_OK))):  # noqa: PTH110
            return False
        inside = Inventory(target, folders=[target] if is_folder else [], files=[target] if is_file else [])
        if is_folder and not _add_folder(inside, target, True, _MAX_OUTSIDE_FILES if is_outside else None):
            return self._too_large(link)
        if is_outside and sum(file.stat().st_size for file in inside.files) > _MAX_OUTSIDE_BYTES:
            return self._too_large(link)
        found.folders += [*filter(os.path.isdir, reversed(target.parents[:-1])), *inside.folders]
        found.files += inside.files
        found.symlinks += [inner for inner in inside.symlinks if inner not in self._links]
        found.shared += inside.shared
        self._copied.update(inside.folders, inside.files)
        self._shared.update(inside.shared)
        self._links.update(inside.symlinks)
        _check_size(found)
        return True

    def _too_large(self, link: Path) -> bool:
        log.warning("%s leads out of the project to more than is copied, so a test can write through it.", shown(link))
        return False


def _check_size(found: Inventory) -> None:
    if len(found.files) > MAX_FILES:
        raise UsageError(
            f"{found.top}: more than {MAX_FILES:,} files to copy. "
            "Run causeval in the project's own folder, or list large folders in .gitignore."
        )


def _is_built_package(folder: Path) -> bool:
    """Whether the folder holds its package's entry points, which a workspace needs in order to import the package."""
    with suppress(OSError, ValueError, AttributeError):
        package = json.loads((folder.parent / "package.json").read_bytes())
        entry_points = json.dumps([package.get(key) for key in ("main", "module", "exports")])
        return f'"{folder.name}/' in entry_points.replace('"./', '"')
    return False


def _is_never_copied(name: str) -> bool:
    return name in _NEVER or name.startswith(SCRATCH_PREFIX)


def _is_shared(entry: os.DirEntry[str], ignored: bool) -> bool:
    if entry.name in _DEPENDENCIES or entry.name == ".env" or entry.name.startswith(".env."):
        return True
    if ignored and entry.name in _DEPENDENCIES_IF_IGNORED:
        return True
    return not entry.is_file(follow_symlinks=False) and is_environment(entry)


def _matching(folder: Path, pattern: str) -> list[Path]:
    try:
        found = [Path(os.path.normpath(path)) for path in folder.glob(pattern)]
    except (ValueError, NotImplementedError, IndexError):
        found = []
    if not found:
        raise UsageError(f'suite.alsoCopy: nothing matches "{pattern}". Give a path from the folder of the suite.')
    return found
