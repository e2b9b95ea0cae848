"""Print to a terminal. Text is never read as markup, and control characters are shown, not obeyed."""

import re
from collections.abc import Callable, Sequence
from io import StringIO
from typing import TYPE_CHECKING

from causeval.redact import redact

if TYPE_CHECKING:
    from causeval.model.base import Notice

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# CI services obey commands such as ::error:: and ##vso[ when they find them in a log.
_LOG_COMMAND = re.compile(r"(?<!\S)::(?=[\w-]+(?: .*)?::)|##(?=(?:vso|teamcity)?\[)")

_WIDEST = 120

Styled = str | tuple[str, str]
"""Text, or text and its style."""


def harmless(text: str) -> str:
    text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], redact(text).replace("\r\n", "\n"))
    return _LOG_COMMAND.sub(lambda found: " ".join(found[0]), text)


class Screen:
    def __init__(self, stderr: bool = False) -> None:
        # Every command imports this file, and --help should not wait for rich.
        from rich.console import Console

        self.console = Console(stderr=stderr, highlight=False, markup=False, emoji=False)

    @property
    def width(self) -> int:
        return min(self.console.width, _WIDEST) if self.console.is_terminal else _WIDEST

    @property
    def has_colour(self) -> bool:
        return self.console.is_terminal and not self.console.no_color

    def lines_taken(self, draw: Callable[["Screen"], None]) -> int:
        """How many lines `draw` would fill here. Nothing is printed."""
        from rich.console import Console

        trial, buffer = Screen(), StringIO()
        trial.console = Console(file=buffer, force_terminal=self.console.is_terminal, width=self.console.width)
        draw(trial)
        return buffer.getvalue().count("\n")

    def command(self, command: str) -> None:
        """Print a command without wrapping it, so that it can be pasted."""
        self.console.out(f"  {harmless(command)}", style="cyan")

    def line(self, *pieces: Styled, indent: int = 0, hang: int = 0) -> None:
        """Print a line. It is wrapped in a terminal, but left whole in a log or a pipe so that searches find it."""
        styled = [(piece, "") if isinstance(piece, str) else piece for piece in pieces]
        if not self.console.is_terminal:
            plain = harmless("".join(content for content, _ in styled)).replace("\n", "\n" + " " * (indent + hang))
            unwrapped = "\n".join(line.rstrip() for line in (" " * indent + plain).split("\n"))
            print(unwrapped, file=self.console.file, flush=True)
            return
        from rich.text import Text

        text = Text.assemble(*((harmless(content), style) for content, style in styled))
        lines = text.wrap(self.console, max(self.width - indent - hang, 20))
        for number, line in enumerate(lines):
            line.pad_left(indent + (hang if number else 0))
            line.rstrip()
            self.console.print(line, soft_wrap=True)

    def heading(self, *pieces: Styled, indent: int = 0) -> None:
        self.line()
        self.line(*pieces, indent=indent)

    def listing(self, lines: Sequence[str], most: int | None = None) -> None:
        """The lines under a heading. Those beyond the first `most` are only counted."""
        for line in lines[:most]:
            self.line(line, indent=2, hang=2)
        if most is not None and len(lines) > most:
            self.line((f"and {len(lines) - most:,} more", "dim"), indent=2)

    def warnings(self, notices: Sequence["Notice"]) -> None:
        if notices:
            self.heading(("Warnings", "bold yellow"))
        for notice in notices:
            self.line((f"[{notice.code}] ", "yellow"), notice.message, indent=2, hang=2)
