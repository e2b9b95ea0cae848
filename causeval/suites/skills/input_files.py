"""Read the files that go to the model with a case.

The evals.json that names them may be a stranger's, so files that could hold secrets are refused.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from causeval.errors import UsageError
from causeval.files import BOM, MEGABYTE, read_text
from causeval.model.prompt import plain_newlines
from causeval.project.tree import is_git_ignored, walk
from causeval.suites.inventory import project_top

REFERENCE_FOLDERS = ("references", "reference")
_REFERENCE_SUFFIXES = (".md", ".markdown", ".mdx", ".txt")
_MOST_FILES_OF_A_FOLDER = 50


@dataclass(frozen=True)
class InputFile:
    name: str
    """The name as the case gives it."""
    path: Path | None = None
    """None if the file was refused or not found, or if the case itself holds its content."""
    text: str | None = None
    problem: str | None = None
    """Why there is no text."""


class SkillFiles:
    """The files that one skill may use: those of its project that are neither hidden nor ignored by git."""

    def __init__(self, folder: Path, root: Path) -> None:
        self.folder = folder.resolve()
        self.top = project_top(self.folder)
        root = root.resolve()
        is_home_or_above = Path(os.path.expanduser("~")).resolve().is_relative_to(root)  # noqa: PTH111 - never raises
        if self.top == self.folder and not (self.top / ".git").exists() and not is_home_or_above:
            # No file marks the project's top, so the folder that causeval was started for is taken.
            self.top = root if self.folder.is_relative_to(root) else self.top

    @cached_property
    def _is_ignored_itself(self) -> bool:
        return is_git_ignored(self.folder, self.top)

    def references(self) -> list[Path]:
        folders = (self.folder / name for name in REFERENCE_FOLDERS)
        paths = (path for folder in folders for path in self._files_below(folder))
        return [path for path in paths if path.suffix.lower() in _REFERENCE_SUFFIXES]

    def inputs(self, entry: Any) -> list[InputFile]:
        """The files that one entry of a case's `files` stands for."""
        name = name_in(entry)
        if name is None:
            return [InputFile(str(entry), problem="it is not a path")]
        if isinstance(entry, dict) and isinstance(entry.get("content"), str):
            return [InputFile(name, text=entry["content"])]
        path = next(filter(os.path.exists, places_for_input(name, self.folder, self.top)), None)
        if path is None:
            return [InputFile(name, problem="it cannot be found")]
        if problem := self._refusal(path):
            return [InputFile(name, problem=problem)]
        if not path.is_dir():
            return [read_input(name, path)]
        inside = list(self._files_below(path))
        if len(inside) > _MOST_FILES_OF_A_FOLDER:
            return [InputFile(name, path, problem=f"it holds more than {_MOST_FILES_OF_A_FOLDER} files")]
        return [read_input(f"{name.rstrip('/')}/{file.relative_to(path).as_posix()}", file) for file in inside]

    def _files_below(self, folder: Path) -> Iterator[Path]:
        found = walk(folder, lambda entry, _: not self._refusal(Path(entry)), finds_ignored=False)
        return (Path(entry) for entry, _ in found if not entry.is_dir() and not self._refusal(Path(entry)))

    def _refusal(self, path: Path) -> str | None:
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self.top):
            return "it is outside the project"
        # A skill often lives in a hidden or ignored folder, such as .claude/skills. Its own files still count.
        start = self.folder if real.is_relative_to(self.folder) else self.top
        if any(part.startswith(".") for part in real.relative_to(start).parts):
            return "it is hidden"
        if is_git_ignored(real, start if self._is_ignored_itself else self.top):
            return "git ignores it"
        return None if real.is_file() or real.is_dir() else "it is not a regular file"


def places_for_input(name: str, folder: Path, top: Path) -> list[Path]:
    """Where the file may be. Authors write paths from the skill's folder, from its evals or from the project's top."""
    return [start / name.replace("\\", "/") for start in (folder, folder / "evals", top)]


def name_in(entry: Any) -> str | None:
    name = entry.get("path") or entry.get("name") if isinstance(entry, dict) else entry
    return name if isinstance(name, str) and name.strip() and "\0" not in name else None


def read_input(name: str, path: Path) -> InputFile:
    try:
        return InputFile(name, path, plain_newlines(read_text(path, MEGABYTE).removeprefix(BOM)))
    except UsageError:
        return InputFile(name, path, problem="it is not UTF-8 text of at most 1 MB")
