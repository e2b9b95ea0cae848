"""Walk a project's folders as git sees them, without needing git."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

DEPENDENCY_FOLDERS = frozenset("node_modules site-packages vendor third_party venv .venv .git".split())
# Remix and React Router keep code in the first two.
_SOURCE_THOUGH_HIDDEN = (".server", ".client", ".prompts")

IgnoreRules = tuple[tuple[str, GitIgnoreSpec], ...]
"""Each .gitignore with its folder, the outermost first."""


def checkout_of(folder: Path) -> Path:
    """The top of the git checkout that holds the folder, or else the folder itself."""
    return next((top for top in (folder, *folder.parents) if (top / ".git").exists()), folder)


def own_files(folder: Path, wants_file: Callable[[str], bool], skips_folder: Callable[[str], bool]) -> Iterator[Path]:
    """The files that are neither ignored, hidden, links nor in a virtual environment. Both tests take a bare name."""

    def visit(path: Path, prefix: str, rules: IgnoreRules) -> Iterator[Path]:
        found = sorted(entries(path), key=lambda entry: entry.name)
        if path != folder and any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in found):
            return
        rules += read_ignore_rules(path / ".gitignore", prefix)
        for entry in found:
            name = prefix + entry.name
            if entry.name.startswith(".") and entry.name not in _SOURCE_THOUGH_HIDDEN:
                continue
            if entry.is_dir(follow_symlinks=False):
                if not skips_folder(entry.name) and not ignores(rules, f"{name}/"):
                    yield from visit(path / entry.name, f"{name}/", rules)
            elif entry.is_file(follow_symlinks=False) and wants_file(entry.name) and not ignores(rules, name):
                yield path / entry.name

    def prefix_of(path: Path) -> str:
        return "".join(f"{part}/" for part in path.relative_to(top).parts)

    top = checkout_of(folder)
    above = read_ignore_rules(top / ".git/info/exclude", "")
    for parent in reversed(folder.parents):
        if parent.is_relative_to(top):
            above += read_ignore_rules(parent / ".gitignore", prefix_of(parent))
    # Whoever names an ignored folder means it.
    is_ignored = folder != top and ignores(above, prefix_of(folder))
    return visit(folder, prefix_of(folder), () if is_ignored else above)


def entries(folder: Path) -> list[os.DirEntry[str]]:
    # A folder that we may not read, such as a database's volume, is one that a suite cannot read either.
    with suppress(OSError), os.scandir(folder) as found:
        return list(found)
    return []


def read_ignore_rules(file: Path, prefix: str) -> IgnoreRules:
    try:
        lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError:
        return ()
    return ((prefix, GitIgnoreSpec.from_lines(filter(_is_pattern, lines))),)


def _is_pattern(line: str) -> bool:
    """git skips a line that it cannot read."""
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True


def ignores(rules: IgnoreRules, name: str) -> bool:
    verdicts = (spec.check_file(name.removeprefix(prefix)).include for prefix, spec in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)
