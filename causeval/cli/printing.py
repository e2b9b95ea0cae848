"""Where a command's results go. Free of heavy imports, because --help loads it."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from causeval.errors import UsageError
from causeval.files import shown, write_text
from causeval.reports.screen import Screen

if TYPE_CHECKING:
    from causeval.pipeline.store import Store
    from causeval.project.options import PathName

STDOUT = ("-", "/dev/stdout")


def print_data(text: str) -> None:
    """Print output that is meant for programs, in UTF-8 whatever the terminal's encoding."""
    typer.echo(text.encode(errors="replace"), nl=False)


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def warn(message: str) -> None:
    Screen(stderr=True).line((message, "yellow"))


def deliver(text: str, target: str) -> None:
    """Write to the file that --output names, or to stdout."""
    path = Path(target)
    if target in STDOUT:
        print_data(text)
    elif path.exists() and not path.is_file():
        raise UsageError(f"{target}: not a regular file. Give --output a file name, or - for stdout.")
    else:
        write_text(path, text)
        Screen().line(f"Wrote {shown(path)}")


def find_store(config: "PathName | None", out: "PathName | None") -> "Store":
    from causeval.pipeline.store import Store
    from causeval.project.config import project_root

    return Store.at(out, project_root(Path(config) if config else None))
