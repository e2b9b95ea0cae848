"""How an option appears on the command line. This module has no heavy imports, because --help needs it."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

Command = Literal["scan", "verify", "run", "diff", "generate", "review", "compare", "prune"]


@dataclass(frozen=True)
class Flag:
    """Annotates a field of `Options`. A field may have several, if it reads differently in some commands."""

    commands: tuple[Command, ...]
    help: str
    metavar: str | None = None
    """The word that stands for the value in --help."""
    name: str | None = None
    """The flag's name, if that is not the field's name with dashes."""
    short: str | None = None
    choices: Any = None
    """A Literal of the words that the flag accepts, in any letter case."""
    is_argument: bool = False
    is_carried_over: bool = False
    """Whether the next command that causeval suggests repeats this flag, since the flag says which project is meant."""

    @property
    def is_shell_command(self) -> bool:
        """Whether the value is a shell command.

        Suggested commands repeat it, but it is never stored: it may hold a key.
        """
        return self.metavar == "CMD"


@dataclass(frozen=True)
class FlaggedField:
    name: str
    type: Any
    default: Any
    flag: Flag

    @property
    def long_name(self) -> str:
        return self.flag.name or f"--{self.name.replace('_', '-')}"


def flagged_fields(shape: Any, command: str) -> Iterator[FlaggedField]:
    """The fields of a dataclass that the command takes, in the order of their declaration."""
    for field in fields(shape):
        for flag in getattr(field.type, "__metadata__", ()):
            if command in flag.commands:
                yield FlaggedField(field.name, get_args(field.type)[0], field.default, flag)
