"""causeval's end of the fork server, which is `injected/causeval_fork_server.py`."""

import json
import os
import signal
import socket
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

_IMPORT_SECONDS = 300
_FORK_SECONDS = 60


class ForkServer:
    def __init__(self, python: str, folder: Path, environment: Mapping[str, str]) -> None:
        # The server ends when this socket closes, so it cannot outlive a causeval that is killed.
        self._control, theirs = socket.socketpair()
        with theirs:
            self._first_process = subprocess.Popen(
                [python, "-c", "__import__('causeval_fork_server').main()", str(theirs.fileno())],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._control.settimeout(_IMPORT_SECONDS)

    def load(self, record: Mapping[str, Any], is_last: bool) -> None:
        """Have the record's libraries imported. Only the last call waits for that. Raises OSError if it fails."""
        self._control.sendall(json.dumps({**record, "isLast": is_last}).encode() + b"\n")
        if is_last and not self._control.recv(1):
            raise ConnectionError("the libraries could not be imported ahead")

    def start(
        self, arguments: Sequence[str], folder: Path, environment: Mapping[str, str], streams: Sequence[IO[bytes]]
    ) -> "ForkedProcess":
        """`arguments` are those that would follow `python`. Raises OSError if the server is gone."""
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                socket.send_fds(self._control, [b"1"], [*(stream.fileno() for stream in streams), theirs.fileno()])
            run = {"arguments": arguments, "folder": str(folder), "environment": environment}
            ours.settimeout(_FORK_SECONDS)
            ours.sendall(json.dumps(run).encode() + b"\n")
            return ForkedProcess(ours)
        except OSError:
            ours.close()
            raise

    def close(self) -> None:
        self._control.close()
        # The first process has not been waited for, so the id of its group is still ours.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._first_process.pid, signal.SIGKILL)
        self._first_process.wait()


class ForkedProcess:
    """A run, with as much of `subprocess.Popen` as `process.run` needs."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        # Another thread may stop the run, and wait for it too.
        self._lock = threading.Lock()
        self.returncode: Any = None
        if (pid := self._read_number()) is None:
            raise ConnectionError("the fork server has ended")
        self.pid = pid

    def poll(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)
        return None

    def wait(self, timeout: float | None = None) -> int:
        with self._lock:
            if self.returncode is None:
                self._channel.settimeout(timeout)
                try:
                    code = self._read_number()
                except (TimeoutError, BlockingIOError):
                    raise subprocess.TimeoutExpired("the run", timeout or 0) from None
                self.returncode = -signal.SIGKILL if code is None else code
                self._channel.close()
        return int(self.returncode)

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)

    def _read_number(self) -> int | None:
        """Each number is written at once, so a timeout never comes in the middle of one."""
        line = b""
        while (byte := self._channel.recv(1)) not in (b"", b"\n"):
            line += byte
        return int(line) if byte else None
