"""Recognise a command that only starts a Python script or module."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_QUOTED = re.compile(r"""'[^']*'|"[^"$`\\]*\"""")
_SHELL_SYNTAX = re.compile(r"""[|&;<>()$`\\*?~#{}\[\n"']""")
_PYTHON = re.compile(r"python[\d.]*")


@dataclass(frozen=True)
class PythonCommand:
    start: tuple[str, ...]
    """The words up to and with the script or module, as in `python -m evals` or `pytest`."""
    target: tuple[str, ...]
    """The script, or -m and the module. It is empty when only a run can show where the script is."""
    arguments: tuple[str, ...]

    @property
    def is_unbuffered(self) -> bool:
        return "-u" in self.start

    def was_started_as(self, argv: Sequence[str]) -> bool:
        """Whether a Python process with this `sys.argv` is the command itself, and not something that it started."""
        name = Path(self.target[0] if self.target else self.start[-1]).name
        return Path(argv[0]).name == name and len(argv) == 1 + len(self.arguments)


def parse(command: str | Sequence[str]) -> PythonCommand | None:
    """Text is meant for the shell. A program other than Python may be a script too, as `pytest` is."""
    if isinstance(command, str) and _SHELL_SYNTAX.search(_QUOTED.sub("", command.strip())):
        return None
    words = shlex.split(command) if isinstance(command, str) else list(command)
    position = 2 if words[:2] == ["uv", "run"] else 0
    if len(words) <= position or "=" in words[position] or words[position].startswith("-"):
        return None
    target: list[str] = []
    if _PYTHON.fullmatch(Path(words[position]).name):
        position += 2 if words[position + 1 : position + 2] == ["-u"] else 1
        target = words[position : position + 2] if words[position:][:1] == ["-m"] else words[position : position + 1]
        if not target or target[-1].startswith("-"):
            return None
    end = position + (len(target) or 1)
    return PythonCommand(tuple(words[:end]), tuple(target), tuple(words[end:]))
