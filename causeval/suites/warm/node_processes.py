"""Give each copy a process of vitest or promptfoo that does run after run. `injected/warm_node.cjs` is its end."""

import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, Self

import psutil

from causeval import process
from causeval.suites.injected import INJECTED

_TOOLS = ("vitest", "promptfoo")
_PRELOADS = re.compile(r"(?:^|\s)(?:-r|--require|--import|--(?:experimental-)?loader)\b")
# Node never frees a module, so each run of promptfoo adds about 10 MB.
_MOST_RUNS = 40
_DYING_SECONDS = 0.005


def can_be_reused(command: str | Sequence[str]) -> bool:
    """A module that the user has Node preload would be loaded once, and could keep a variant's prompt."""
    is_tool = not isinstance(command, str) and Path(command[0]).name in _TOOLS
    return is_tool and not _PRELOADS.search(os.environ.get("NODE_OPTIONS", ""))


class NodeProcesses:
    """A process stays with its copy, since a library may remember the folder in which it was loaded."""

    def __init__(self, go_cold: Callable[[str], None]) -> None:
        self._go_cold = go_cold
        self._idle: dict[Path, _NodeProcess] = {}
        self._has_kept_one = False

    def run(self, command: Sequence[str], folder: Path, env: Mapping[str, str], timeout: float) -> process.Finished:
        variables = {**os.environ, **env}
        preload = json.dumps(str(INJECTED / "warm_node.cjs"), ensure_ascii=False)
        variables["NODE_OPTIONS"] = f"{variables.get('NODE_OPTIONS', '')} --require {preload}"
        node = self._idle.pop(folder, None)
        if node and not node.can_go_on:
            node.close()
            node = None
        node = node or _NodeProcess(command, folder, variables)
        try:
            start = partial(node.start, {"arguments": command[1:], "variables": variables})
            finished = process.run(
                command, cwd=folder, env=env, stdin="", timeout=timeout, background=node.background, fork=start
            )
            node.end_leftovers()
        except BaseException:
            node.close()
            raise
        if not node.why_cold and node.can_go_on:
            self._idle[folder], self._has_kept_one = node, True
            return finished
        node.close()
        # Otherwise the check of warm runs would pass with no process having done a second one.
        if node.why_cold or not self._has_kept_one:
            self._go_cold(node.why_cold or "a run ends the tool's process")
        return finished

    def close(self) -> None:
        while self._idle:
            self._idle.popitem()[1].close()


class _NodeProcess:
    """To `process.run`, it looks like a process that ends when the current run does."""

    def __init__(self, command: Sequence[str], folder: Path, variables: Mapping[str, str]) -> None:
        self.background = process.Background()
        self.why_cold: str | None = None
        self.returncode: Any = None
        self._runs = 0
        self._lock = threading.Lock()
        self._outputs = [tempfile.TemporaryFile() for _ in range(2)]  # noqa: SIM115 - `close` closes them
        self._copied_bytes = [0, 0]
        self._run_outputs: Sequence[IO[bytes]] = ()
        # The process ends when this socket closes, so it cannot outlive a causeval that is killed.
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._popen = subprocess.Popen(
                command,
                cwd=folder,
                env={**variables, "CAUSEVAL_WARM": str(theirs.fileno())},
                stdin=subprocess.DEVNULL,
                stdout=self._outputs[0],
                stderr=self._outputs[1],
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.pid = self._popen.pid

    @property
    def can_go_on(self) -> bool:
        return self._runs < _MOST_RUNS and self._popen.poll() is None

    def end_leftovers(self) -> None:
        """A server that a test has left running holds its variant's prompt. A cold run's would end with its group."""
        while leftovers := list(filter(self._is_leftover, psutil.pids())):
            for pid in leftovers:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(_DYING_SECONDS)

    def start(self, run: Mapping[str, object], _stdin: IO[bytes], *outputs: IO[bytes]) -> Self:
        self.returncode, self._run_outputs = None, outputs
        self._runs += 1
        # If the process has ended, `wait` finds that out.
        with suppress(OSError):
            self._channel.settimeout(None)
            self._channel.sendall(json.dumps(run).encode() + b"\n")
        return self

    def poll(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)
        return None

    def wait(self, timeout: float | None = None) -> int:
        # Another thread may stop the run, and wait for it too.
        with self._lock:
            if self.returncode is None:
                try:
                    self.returncode = self._exit_code(timeout)
                finally:
                    self._copy_output()
        return int(self.returncode)

    def kill(self) -> None:
        self._popen.kill()
        self._popen.wait()

    def close(self) -> None:
        self.kill()
        self.background.close()
        self._channel.close()
        for output in self._outputs:
            output.close()

    def _exit_code(self, timeout: float | None) -> int:
        self._channel.settimeout(timeout)
        try:
            line = self._channel.recv(4096) if self._popen.poll() is None else b""
        except (TimeoutError, BlockingIOError):
            raise subprocess.TimeoutExpired("the run", timeout or 0) from None
        except ConnectionError:
            line = b""
        report = json.loads(line or "{}")
        self.why_cold = self.why_cold or report.get("whyCold")
        return int(report["exitCode"]) if "exitCode" in report else self._popen.wait(timeout)

    def _copy_output(self) -> None:
        """Node cannot be given new standard streams, so what it prints is passed on."""
        for number, (printed, output) in enumerate(zip(self._outputs, self._run_outputs, strict=True)):
            new = os.pread(printed.fileno(), process.MAX_OUTPUT_BYTES + 1, self._copied_bytes[number])
            self._copied_bytes[number] += os.write(output.fileno(), new)

    def _is_leftover(self, pid: int) -> bool:
        with suppress(OSError, psutil.Error):
            if pid != self.pid and os.getpgid(pid) == self.pid:
                # This raises for a process that we may not end, such as one that sudo started.
                os.kill(pid, 0)
                member = psutil.Process(pid)
                # Vite before version 8 keeps one esbuild for as long as it is loaded.
                return member.status() != psutil.STATUS_ZOMBIE and member.name() != "esbuild"
        return False
