"""Start a process with limits on its time and output, and end it together with all its children."""

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol

import psutil

from causeval import signals
from causeval.errors import Fault
from causeval.files import MEGABYTE

# The longest filter on the names of tests that is passed to a tool. Windows allows a command line of about this length.
LONGEST_FILTER = 8000
MAX_OUTPUT_BYTES = 5 * MEGABYTE
COMMAND_NOT_FOUND = (126, 127, 9009)
_POLL_SECONDS = 0.05

_running: set["Child"] = set()
_left_running: dict[int, "Background"] = {}
_lock = threading.Lock()
_exiting = threading.Event()


class Child(Protocol):
    """A process that leads a session of its own."""

    pid: int
    returncode: Any

    def poll(self) -> int | None: ...

    def wait(self, timeout: float | None = None) -> int: ...

    def kill(self) -> None: ...


@dataclass(frozen=True)
class Finished:
    exit_code: int
    stdout: str
    stderr: str


class CutShort(Fault):
    """A process passed its limit of time or output."""

    so_far: Finished


class Background:
    """Keeps the processes that a command leaves behind, such as a server, alive until `close`."""

    def adopt(self, group: int) -> None:
        # The system may give the id of an empty group to an unrelated process.
        if _signal_group(group, 0):
            with _lock:
                _left_running[group] = self

    def close(self) -> None:
        with _lock:
            for group in [group for group, owner in _left_running.items() if owner is self]:
                del _left_running[group]
                # The group's leader has ended, so any process that has its id now belongs to someone else.
                if not psutil.pid_exists(group):
                    _signal_group(group, 9)


def run(
    command: str | Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdin: str,
    timeout: float,
    background: Background | None = None,
    fork: Callable[[IO[bytes], IO[bytes], IO[bytes]], Child | None] | None = None,
    on_stdout: Callable[[IO[bytes]], None] | None = None,
) -> Finished:
    """Run a command to its end. A command that is a string goes through the shell.

    Its streams are files and not pipes, so a child that outlives the command cannot block the read. `fork` takes the
    three standard streams, and may return a process to use in place of starting the command. `on_stdout` is given the
    file to which the command will print.
    """
    with ExitStack() as stack:
        given, out, err = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(3))
        given.write(stdin.encode())
        given.seek(0)
        if on_stdout:
            on_stdout(out)
        # Neither a signal nor `end_all` may come between starting the process and adding it to `_running`.
        with signals.postponed(), _lock:
            if _exiting.is_set():
                raise Fault("stopped", "the run was stopped", fatal=True)
            process = (fork(given, out, err) if fork else None) or _start(command, cwd, env, given, out, err)
            _running.add(process)
            stack.callback(_end_unless_adopted, process)
        try:
            _wait(process, timeout, out, err)
        except CutShort as error:
            _end_tree(process)
            error.so_far = Finished(process.returncode, _text(out), _text(err))
            raise
        if background:
            background.adopt(process.pid)
        return Finished(process.returncode, _text(out), _text(err))


def _start(
    command: str | Sequence[str], cwd: Path, env: Mapping[str, str], given: IO[bytes], out: IO[bytes], err: IO[bytes]
) -> Child:
    try:
        return subprocess.Popen(
            command,
            shell=isinstance(command, str),
            cwd=cwd,
            env={**os.environ, **env},
            stdin=given,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
    except OSError as error:
        raise Fault("runner-exit", f"it could not be started: {error.strerror}", fatal=True) from None


def _end_unless_adopted(process: Child) -> None:
    if process.pid not in _left_running:
        _end_tree(process)
    with _lock:
        _running.discard(process)


def shut_down() -> None:
    """End every child, and start no more. For a program that is about to exit without waiting for its threads."""
    _exiting.set()
    end_all()


def end_all() -> None:
    """End every child. Children run in their own sessions, where Ctrl-C does not reach them."""
    with _lock:
        processes, backgrounds = list(_running), set(_left_running.values())
    for process in processes:
        _end_tree(process)
    for background in backgrounds:
        background.close()


def _wait(process: Child, timeout: float, *outputs: IO[bytes]) -> None:
    deadline = time.monotonic() + timeout
    while True:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_SECONDS)
        if any(os.fstat(output.fileno()).st_size > MAX_OUTPUT_BYTES for output in outputs):
            limit = MAX_OUTPUT_BYTES // MEGABYTE
            raise CutShort("output-too-large", f"its output passed the limit of {limit} MB")
        if process.returncode is not None:
            return
        if time.monotonic() > deadline:
            raise CutShort("timeout", f"it timed out after {timeout:g} s")


def _end_tree(process: Child) -> None:
    # Walking the tree finds children that left the group; the group finds orphans.
    if process.poll() is None:
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    child.kill()
        process.kill()
    _signal_group(process.pid, 9)
    process.wait()


def _signal_group(group: int, signal: int) -> bool:
    """Send a signal to a process group, and return whether any process was there to receive it."""
    if hasattr(os, "killpg"):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal)
            return True
    return False


def _text(output: IO[bytes]) -> str:
    output.seek(0)
    return output.read(MAX_OUTPUT_BYTES).decode("utf-8-sig", errors="replace")
