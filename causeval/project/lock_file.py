"""Read and write causeval.lock."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from causeval.errors import UsageError
from causeval.files import BOM, read_text, write_text
from causeval.model.base import Notice
from causeval.model.evals import Eval
from causeval.model.lock import Lock

LOCK_NAME = "causeval.lock"

_CONFLICT = re.compile(r"^(?:<{7}|>{7})", re.MULTILINE)


@dataclass(frozen=True)
class OpenedLock:
    """The lock that a job reads. `OpenedLock()` means that there is no lock."""

    content: Lock | None = None
    ref: str | None = None
    """The git ref that the lock was read from, or None for the working tree."""
    warnings: tuple[Notice, ...] = ()
    of_branch: Lock | None = None
    """When `content` is a base ref's lock, the branch's own lock if that differs."""

    @property
    def evals(self) -> list[Eval] | None:
        newest = self.of_branch or self.content
        return [case.as_eval() for case in newest.evals] if newest else None

    @property
    def all(self) -> list[Lock]:
        return [lock for lock in (self.content, self.of_branch) if lock]


def open_lock(path: Path | None, ref: str | None = None) -> OpenedLock:
    """Read the lock. A lock only saves work, so an unreadable lock gives a warning and not an error."""
    if path is None or not path.exists():
        return OpenedLock(ref=ref)
    text = ""
    try:
        text = read_text(path).removeprefix(BOM)
        return OpenedLock(Lock.model_validate_json(text), ref)
    except UsageError:
        problem = "cannot be read as text"
    except ValidationError as error:
        problem = _problem(text, error)
    name = f"{ref}:{LOCK_NAME}" if ref else LOCK_NAME
    message = f"{name} {problem}, so it was not used. `causeval verify --lock` replaces it."
    return OpenedLock(None, ref, (Notice(code="lock-unreadable", message=message),))


def _problem(text: str, error: ValidationError) -> str:
    first = error.errors()[0]
    if _CONFLICT.search(text):
        return "has merge conflicts"
    if first["loc"] == ("version",) and isinstance(first["input"], int):
        return f"has version {first['input']}, which needs another release of causeval"
    return f"is damaged ({'.'.join(map(str, first['loc'])) or 'file'}: {first['msg']})"


def write_lock(path: Path, lock: Lock) -> None:
    """Write the lock, unless the file already has the same content. It then keeps whatever line ends git gave it."""
    present = open_lock(path).content
    if present is None or lock_text(present) != lock_text(lock):
        write_text(path, lock_text(lock))


def lock_text(lock: Lock) -> str:
    """JSON with a line for each rule and each eval, which suits git's diffs and merges."""

    def laid_out(value: object) -> str:
        if not (isinstance(value, list) and value):
            return json.dumps(value, ensure_ascii=False)
        return "[\n" + ",\n".join(f"    {laid_out(entry)}" for entry in value) + "\n  ]"

    fields = lock.model_dump(mode="json", exclude_defaults=True)
    return "{\n" + ",\n".join(f'  "{name}": {laid_out(value)}' for name, value in fields.items()) + "\n}\n"
