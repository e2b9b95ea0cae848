"""Read a project's .env files, to mask their secrets and to point to a missing key.

causeval never puts their variables into its own environment, since a branch could supply such a file.
"""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dotenv.parser import parse_stream

from causeval import redact
from causeval.errors import UsageError
from causeval.files import BOM, read_text
from causeval.project.tree import DEPENDENCY_FOLDERS, checkout_of, entries

_FILE_NAME = re.compile(r"\.env(?:rc|[._-].+)?|.+\.env|\.dev\.vars")
# Deep enough for services/billing/config/.env. A walk with no limit would be slow in a home folder.
_DEPTH = 3


def remember_secrets(*folders: Path) -> None:
    """Mask the secrets in the environment, and in .env files in, above or below the current and the given folders."""
    redact.remember_environment()
    for folder in {folder.absolute() for folder in (Path(), *folders)}:
        # dotenv looks for .env all the way up. Files of other names count only inside the checkout.
        paths = {*_files_below(folder, _DEPTH), *(parent / ".env" for parent in folder.parents)}
        top = checkout_of(folder)
        paths.update(
            path for parent in folder.parents if parent.is_relative_to(top) for path in _files_below(parent, 0)
        )
        for path in paths:
            for name, value in _variables(path):
                redact.remember_setting(name, value)


def how_to_pass(*variables: str) -> str:
    """Advice for when a .env file sets one of the variables, with a space before it. Otherwise an empty string."""
    for file in (".env", ".env.local"):
        for name, _ in _variables(Path(file)):
            if name in variables:
                command = f"set -a; . ./{file}; set +a"
                return f" {file} sets {name}, but causeval does not load that file. First run: {command}"
    return ""


def _files_below(folder: Path, depth: int) -> Iterator[Path]:
    """The .env files down to this depth, including those that git ignores, as it usually does."""
    for entry in entries(folder):
        if not entry.is_dir(follow_symlinks=False):
            if _FILE_NAME.fullmatch(entry.name):
                yield Path(entry)
        elif depth and entry.name not in DEPENDENCY_FOLDERS and not entry.name.startswith("."):
            yield from _files_below(Path(entry), depth - 1)


def _variables(path: Path) -> list[tuple[str, str]]:
    # A password manager may put a pipe in the file's place, and reading that would block.
    with suppress(UsageError, OSError):
        if path.is_file():
            lines = parse_stream(io.StringIO(read_text(path).removeprefix(BOM)))
            return [(line.key, line.value) for line in lines if line.key and line.value]
    return []
