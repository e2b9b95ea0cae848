"""Reading, writing and hashing."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from causeval.errors import UsageError

MEGABYTE = 1024 * 1024
MAX_INPUT_BYTES = 50 * MEGABYTE
BOM = "\ufeff"


def read_text(path: Path, limit: int = MAX_INPUT_BYTES) -> str:
    """The file as it is, BOM and line ends included, so that a mutant can keep them."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"{shown(path)}: cannot be read: {error.strerror}. Check the path.") from None
    return decode(shown(path), data, limit)


def decode(name: str, data: bytes, limit: int = MAX_INPUT_BYTES) -> str:
    if len(data) > limit:
        raise UsageError(f"{name}: larger than the limit of {limit // MEGABYTE} MB. Split the file.")
    try:
        # A NUL is valid UTF-8, but in a text file it means UTF-16.
        return data.replace(b"\0", b"\xff").decode("utf-8")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{name}:{line}: not UTF-8 text. Save the file as UTF-8.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path that replaces `path` only if the block finishes without an error."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"{shown(path)}: cannot be written: {error.strerror or error}.") from None


def write_text(path: Path, text: str) -> None:
    write_pieces(path, [text])


def write_pieces(path: Path, pieces: Iterable[str]) -> None:
    """Write a text that is too large to hold in one piece."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.writelines(pieces)


def check_writable(folder: Path) -> None:
    """Call this before a run, so that no run is made whose results cannot be kept."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UsageError(f"{shown(folder)}: cannot be written: {error.strerror}. Name another folder.") from None


def read_log(path: Path) -> Iterator[Any]:
    """The JSON value on each line of a log. A process that was killed may have left half a line, which is skipped."""
    for line in path.read_bytes().splitlines():
        with suppress(ValueError):
            yield json.loads(line)


def shown(path: Path) -> str:
    """The path as the user would type it from the current folder."""
    absolute = Path(os.path.normpath(path.absolute()))
    return str(absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else path)


def digest(*values: object) -> str:
    """A hash of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def short_digest(*values: object) -> str:
    """A hash that is short enough for a file that people read and merge."""
    return digest(*values)[:12]


def line_of(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
