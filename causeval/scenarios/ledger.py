"""A JSON Lines file in which each record holds the hash of the one before it."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from causeval.errors import CausevalError, UsageError
from causeval.files import shown
from causeval.redact import redact_data

VERSION = 1
GENESIS = "0" * 64
"""The `prevHash` of the first record."""
_LOCK_SECONDS = 120


class BrokenLedger(CausevalError):
    """The chain does not hold. The message says where and how."""


@dataclass(frozen=True)
class Chain:
    hashes: list[str]

    @property
    def head(self) -> str:
        return self.hashes[-1] if self.hashes else GENESIS


def hash_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def verify(path: Path, head: str | None = None) -> Chain:
    """Check every record's hash, without locking the file, so that a read-only copy can be checked.

    Raises BrokenLedger if the chain is broken, or if no record has the hash `head`.
    """
    chain = Chain([])
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, start=1):
                if line.strip():
                    try:
                        chain.hashes.append(_checked_hash(line, chain))
                    except BrokenLedger as error:
                        raise BrokenLedger(f"{shown(path)}:{number}: record {len(chain.hashes) + 1} {error}") from None
    except OSError as error:
        raise BrokenLedger(f"{shown(path)}: cannot be read: {error.strerror}. Check the path.") from None
    if head is not None and head.strip().lower() not in chain.hashes:
        raise BrokenLedger(f"no record has the hash {head}: the ledger was cut short or rewritten.")
    return chain


def _checked_hash(line: bytes, chain: Chain) -> str:
    """The record's hash, if it is intact and follows the chain's last record."""
    try:
        record = json.loads(line, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        raise BrokenLedger("is not JSON: it was edited or cut short.") from None
    if not isinstance(record, dict) or not {"version", "hash", "prevHash"} <= record.keys():
        raise BrokenLedger("is not a ledger record: it lacks version, hash or prevHash.")
    stated = record.pop("hash")
    if stated != hash_of(record):
        raise BrokenLedger("was edited: its hash does not match its content.")
    if record["prevHash"] != chain.head or record.get("index") != len(chain.hashes) + 1:
        raise BrokenLedger("does not follow the one before it: a record was removed, added, moved or rewritten.")
    return str(stated)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # With a repeated key, the hash covers only the last value, while a person reading the line sees the first.
    if len(mapping := dict(pairs)) < len(pairs):
        raise BrokenLedger("was edited: a key is repeated.")
    return mapping


def check_writable(path: Path) -> None:
    """Call this before a run, so that no run is made whose records cannot be kept."""
    append(path, [])


def append(path: Path, entries: Sequence[Mapping[str, Any]]) -> Chain:
    """Append all the entries, or none of them if the write fails."""
    with _locked(path):
        try:
            chain = verify(path) if path.exists() else Chain([])
        except BrokenLedger as error:
            raise UsageError(f"{error} Nothing is added to a broken ledger: restore it, or name a new one.") from None
        lines, now = b"", datetime.now(UTC).isoformat(timespec="seconds")
        for entry in entries:
            start = {"version": VERSION, "index": len(chain.hashes) + 1, "time": now}
            record = start | redact_data(dict(entry)) | {"prevHash": chain.head}
            chain.hashes.append(hash_of(record))
            lines += json.dumps(record | {"hash": chain.head}, separators=(",", ":")).encode() + b"\n"
        _write(path, lines)
        return chain


def _write(path: Path, lines: bytes) -> None:
    with path.open("a+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 1, 0))
        if lines and file.read(1) not in (b"", b"\n"):
            lines = b"\n" + lines
        try:
            while lines:
                lines = lines[file.write(lines) :]
            os.fsync(file.fileno())
        except BaseException:
            with suppress(OSError):
                file.truncate(size)
            raise


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    if (real := path.resolve()).is_dir():
        raise UsageError(f"{shown(path)} is a folder. --ledger takes a file.")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(real.with_name(f".{real.name}.lock"), timeout=_LOCK_SECONDS):
            yield
    except OSError as error:
        raise UsageError(f"{shown(path)}: cannot be written: {error.strerror or error}.") from None
