"""Temporary folders that a later command removes if the command that made them was killed."""

import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

PREFIX = "causeval-"
_LOCK, _READY = "owner.lock", "owner.ready"


class ScratchFolder:
    def __init__(self, prefix: str = PREFIX) -> None:
        _remove_abandoned()
        self._folder = tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True)
        self.path = Path(self._folder.name).resolve()
        # A lock marks the folder as in use, since the system frees it however its holder ends. A process id would not
        # do: it can be reused, or belong to another container.
        self._lock = FileLock(self.path / _LOCK, thread_local=False)
        self._lock.acquire()
        (self.path / _READY).touch()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def remove(self) -> None:
        self._lock.release()
        self._folder.cleanup()


def remove_folder(folder: Path) -> None:
    # Unlike rmtree, this clean-up copes with folders that a suite made read-only.
    with tempfile.TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as trash:
        folder.chmod(stat.S_IRWXU)
        folder.rename(Path(trash, "folder"))


def _remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        # A folder that is in use, or is another user's, raises an error.
        with suppress(OSError):
            if not folder.is_symlink() and (folder / _READY).exists():
                with FileLock(folder / _LOCK, timeout=0):
                    (folder / _READY).unlink()
                remove_folder(folder)
