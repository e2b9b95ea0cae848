"""What the search for suites knows of a project, and what it finds."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from causeval.project.tree import own_files
from causeval.suites.detecting.declared import DECLARING_FILE, DeclaredCommand, declared_commands
from causeval.suites.detecting.imports import ImportGraph

NAMED_LIKE_EVALS = re.compile(r"(?<![a-z])eval(?:s|u[a-z]+|ite)?(?![a-z])|(?<![a-z])(?:llm|live|golden)(?![a-z])", re.I)
_NO_REAL_MODEL = re.compile(r"mock|offline|dry.?run|fake|stub|replay|no.?llm|help|\bnot\b|watch|\bui\b|view", re.I)
_REAL_MODEL = re.compile(r"(?<![a-z])(?:live|real|online)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Candidate:
    tool: str
    files: int
    flags: Sequence[str]
    likelihood: int
    """A score from the signs that the suite tests the prompts on a real model. Higher is likelier."""
    variables: Sequence[str] = ()


class Layout:
    def __init__(self, folder: Path) -> None:
        self.top = folder.resolve()
        self.files = list(own_files(self.top))
        self.graph = ImportGraph(self.top, self.files)
        declaring = [path for path in self.files if DECLARING_FILE.fullmatch(path.name)]
        self.commands = declared_commands(self.top, declaring, self.graph.text)

    def named(self, pattern: str) -> list[Path]:
        return [path for path in self.files if re.fullmatch(pattern, path.name)]

    def is_named_like_evals(self, path: Path) -> bool:
        return bool(NAMED_LIKE_EVALS.search(path.relative_to(self.top).as_posix()))

    def program(self, name: str, folder: Path) -> str:
        """How to start a Python program from `folder`. The project's own environment comes first."""
        for parent in (parent for parent in (folder, *folder.parents) if parent.is_relative_to(self.top)):
            for environment in (".venv/bin", "venv/bin", ".venv/Scripts"):
                if program := shutil.which(name, path=parent / environment):
                    return os.path.relpath(program, folder)
        return "python3" if name == "python" and not shutil.which(name) else name


def best_declared(commands: Iterable[DeclaredCommand]) -> DeclaredCommand | None:
    """The command that is likeliest to run all the tests on a real model."""

    def rank(command: DeclaredCommand) -> tuple[bool, int, bool]:
        options = [word for word in command.words if word.startswith("--")]
        is_real = _REAL_MODEL.search(" ".join((command.name, *command.variables, *command.words)))
        return not is_real, len(options), command.file.suffix == ".md"

    def is_usable(command: DeclaredCommand) -> bool:
        words = (word for word in command.words if "/" not in word and word != "watch")
        return not _NO_REAL_MODEL.search(" ".join((command.name, *command.variables, *words)))

    return min(filter(is_usable, commands), key=rank, default=None)


def from_here(path: Path) -> str:
    return Path(os.path.relpath(path)).as_posix()


def shell_command(folder: Path, words: Iterable[str], variables: Iterable[str] = ()) -> str:
    start = "" if from_here(folder) == "." else f"cd {shlex.quote(from_here(folder))} && "
    return start + " ".join([*map(quoted_variable, variables), shlex.join(words)])


def quoted_variable(assignment: str) -> str:
    name, _, value = assignment.partition("=")
    return f"{name}={shlex.quote(value)}"
