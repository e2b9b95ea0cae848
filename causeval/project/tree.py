"""Walk a project's folders, and tell which entries git ignores. Without git, the .gitignore files are read."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pathspec import GitIgnoreSpec

from causeval import process
from causeval.errors import Fault

DEPENDENCY_FOLDERS = frozenset(["node_modules", "site-packages", "vendor", "third_party", "venv", ".venv", ".git"])
# Hidden folders that hold source. Remix and React Router keep code in .server and .client.
_SOURCE_THOUGH_HIDDEN = (".server", ".client", ".prompts")
_GIT_SECONDS = 60

Enters = Callable[[os.DirEntry[str], bool], bool]
"""Takes a folder and whether it is ignored, and says whether to walk into it."""


def checkout_of(folder: Path) -> Path:
    """The top of the git checkout that holds the folder, or else the folder itself."""
    return next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), folder)


def ask_git(top: Path, *arguments: str) -> str | None:
    """Run git without changing the repository or running its hooks. None if there is no repository, or git fails."""
    if not os.path.exists(top / ".git"):  # noqa: PTH110 - it never raises
        return None
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "--git-dir=.git", *arguments]
    with suppress(Fault):
        finished = process.run(command, cwd=top, env={}, stdin="", timeout=_GIT_SECONDS)
        return None if finished.exit_code else finished.stdout
    return None


def walk(folder: Path, enters: Enters, finds_ignored: bool = True) -> Iterator[tuple[os.DirEntry[str], bool]]:
    """Each entry below the folder, by name, with whether it is ignored. Links are not followed."""

    def visit(path: Path, ignored: _Ignored | None, is_in_ignored: bool) -> Iterator[tuple[os.DirEntry[str], bool]]:
        for entry in sorted(entries(path), key=lambda entry: entry.name):
            inner, is_folder = path / entry.name, entry.is_dir(follow_symlinks=False)
            is_ignored = is_in_ignored or bool(ignored and ignored.has(inner, is_folder))
            yield entry, is_ignored
            if is_folder and enters(entry, is_ignored):
                yield from visit(inner, ignored and ignored.inside(inner), is_ignored)

    if not finds_ignored:
        return visit(folder, None, False)
    # The caller asked for this folder by name, so its content counts even if git ignores the folder.
    return visit(folder, _ignored_in(folder, checkout_of(folder)) or _Ignored().inside(folder), False)


def own_files(folder: Path, skips_folder: Callable[[str], object] = lambda name: False) -> Iterator[Path]:
    """The files that are neither ignored, hidden nor links, and that belong to no dependency."""

    def is_own(entry: os.DirEntry[str], is_ignored: bool) -> bool:
        return not is_ignored and (not entry.name.startswith(".") or entry.name in _SOURCE_THOUGH_HIDDEN)

    def enters(entry: os.DirEntry[str], is_ignored: bool) -> bool:
        is_skipped = entry.name in DEPENDENCY_FOLDERS or skips_folder(entry.name)
        return is_own(entry, is_ignored) and not is_skipped and not is_environment(entry)

    for entry, is_ignored in walk(folder, enters):
        if is_own(entry, is_ignored) and entry.is_file(follow_symlinks=False):
            yield Path(entry)


def is_git_ignored(path: Path, top: Path) -> bool:
    if path == top:
        return False
    ignored = _ignored_in(path.parent, top)
    return ignored is None or ignored.has(path, path.is_dir())


def is_environment(folder: os.DirEntry[str]) -> bool:
    return any(os.path.exists(Path(folder, mark)) for mark in ("pyvenv.cfg", "conda-meta"))  # noqa: PTH110


def entries(folder: Path) -> list[os.DirEntry[str]]:
    # A folder that causeval may not read, such as a database's volume, cannot be read by a suite either.
    with suppress(OSError), os.scandir(folder) as found:
        return list(found)
    return []


@dataclass(frozen=True)
class _Ignored:
    """What is ignored among the entries of one folder."""

    listed: frozenset[Path] | None = None
    """The paths that git reports as ignored. git also knows the user's global ignore file, and what is tracked."""
    rules: tuple[tuple[Path, GitIgnoreSpec], ...] = ()
    """Without git: each ignore file with its folder, the outermost first."""

    def inside(self, folder: Path) -> "_Ignored":
        status = ask_git(folder, "status", "--porcelain", "-z", "--ignored=matching", "-unormal", "--ignore-submodules")
        if status is not None:
            return _Ignored(frozenset(folder / line[3:] for line in status.split("\0") if line.startswith("!! ")))
        if self.listed is not None:
            return self
        specs = filter(None, (_read_rules(folder / name) for name in (".git/info/exclude", ".gitignore")))
        return replace(self, rules=(*self.rules, *((folder, spec) for spec in specs)))

    def has(self, path: Path, is_folder: bool) -> bool:
        if self.listed is not None:
            return path in self.listed
        for folder, spec in reversed(self.rules):
            if (verdict := spec.check_file(path.relative_to(folder).as_posix() + "/" * is_folder).include) is not None:
                return verdict
        return False


def _ignored_in(folder: Path, top: Path) -> _Ignored | None:
    """What is ignored inside the folder. None when the folder itself is ignored."""
    ignored, path = _Ignored().inside(top), top
    for part in folder.relative_to(top).parts:
        path /= part
        if ignored.has(path, is_folder=True):
            return None
        ignored = ignored.inside(path)
    return ignored


def _read_rules(file: Path) -> GitIgnoreSpec | None:
    try:
        lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError:
        return None
    return GitIgnoreSpec.from_lines(filter(_is_pattern, lines))


def _is_pattern(line: str) -> bool:
    """Whether the line is a valid ignore pattern. git skips any other line."""
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True
