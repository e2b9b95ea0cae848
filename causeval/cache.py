"""A cache for analysis and judge verdicts. Eval runs never go here."""

import json
import logging
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import diskcache
from diskcache.core import MODE_RAW

from causeval.redact import redact_data

log = logging.getLogger("causeval")
# Without a handler, logging would print warnings, and the Python API must print nothing.
log.addHandler(logging.NullHandler())

# A cache that is damaged or cannot be written only costs extra calls, and must not stop the run.
_UNUSABLE = (sqlite3.Error, OSError, ValueError, TypeError, diskcache.Timeout)


class _JsonDisk(diskcache.Disk):  # type: ignore[misc]
    """Stores rows as JSON text. diskcache's own storage unpickles, which would run code from a malicious cache."""

    def get(self, key: Any, raw: bool) -> Any:
        if not raw:
            raise ValueError("refusing a pickled cache key")
        return key

    def store(self, value: Any, read: bool, key: Any = None) -> tuple[int, int, None, str]:
        return 0, MODE_RAW, None, json.dumps(value)

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> Any:
        if mode != MODE_RAW:
            raise ValueError("refusing a cache row that is not JSON")
        return json.loads(value)

    def remove(self, file_path: str) -> None:
        """Do nothing. causeval's rows have no files, and a malicious row could name any file."""


class Cache:
    """JSON values by key: in memory, and on disk as well when given a folder."""

    def __init__(self, folder: Path | None = None) -> None:
        self._memory: dict[str, Any] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._guard = threading.Lock()
        self._folder = folder
        self._disk: Any = None
        self._has_warned = False

    def get_or_compute(self, key: str, compute: Callable[[], Any]) -> Any:
        """Threads that want the same key wait for one computation."""
        with self._guard:
            lock = self._locks[key]
        with lock:
            if key not in self._memory:
                value = self._read(key)
                if value is None:
                    value = compute()
                    self._write(key, value)
                self._memory[key] = value
            return self._memory[key]

    def _open(self) -> Any:
        with self._guard:
            if self._disk is None:
                self._disk = diskcache.Cache(str(self._folder), disk=_JsonDisk, timeout=5)
            return self._disk

    def _read(self, key: str) -> Any:
        if self._folder:
            with self._tolerating_damage():
                return self._open().get(key)
        return None

    def _write(self, key: str, value: Any) -> None:
        if self._folder and redact_data(value) == value:
            with self._tolerating_damage():
                self._open().set(key, value)

    @contextmanager
    def _tolerating_damage(self) -> Iterator[None]:
        try:
            yield
        except _UNUSABLE as error:
            if not self._has_warned:
                self._has_warned = True
                log.warning("The cache cannot be used (%s), which costs calls. Delete %s.", error, self._folder)
