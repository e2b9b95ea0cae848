"""Start a suite's tool, as a fork of a process that has its libraries loaded where that is possible."""

import json
import logging
import os
import shutil
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from causeval import process
from causeval.scratch import ScratchFolder
from causeval.suites.injected import INJECTED
from causeval.suites.project_copy import ProjectCopy
from causeval.suites.warm import caches
from causeval.suites.warm.command import PythonCommand, parse
from causeval.suites.warm.fork_server import ForkedProcess, ForkServer
from causeval.suites.warm.node_processes import NodeProcesses, can_be_reused

log = logging.getLogger("causeval")


@dataclass(frozen=True)
class Launch:
    """One start of a command."""

    command: str | Sequence[str]
    copy: ProjectCopy
    folder: Path
    scratch: Path
    env: Mapping[str, str]
    """What it gets on top of our own variables."""
    timeout: float
    on_stdout: Callable[[IO[bytes]], None] | None = None


@dataclass(frozen=True)
class _Program:
    """What a cold run showed of a command."""

    start: tuple[str, ...]
    target: Sequence[str]
    """What follows `python`, before the command's own arguments."""
    variables: Mapping[str, str]
    """They do what the command's first words would have done."""
    record: dict[str, Any]


class Starter:
    def __init__(self, new_copy: Callable[[], ProjectCopy], may_fork: bool) -> None:
        self.may_fork = may_fork and hasattr(os, "fork") and hasattr(socket, "send_fds")
        self.ready_at = 0.0
        """When the libraries had been imported, on the monotonic clock."""
        self.reuses_node = False
        """Whether a warm run follows another in one process of Node, which cannot fork."""
        self._node_processes = NodeProcesses(self.go_cold)
        self._new_copy = new_copy
        self._program: _Program | None = None
        self._listing: _Program | None = None
        self._server: ForkServer | None = None
        self._when_imported: Callable[[], None] = lambda: None
        self._cleanups: list[Callable[[], None]] = []
        self._node_cache: ScratchFolder | None = None
        self._lock = threading.Lock()

    @property
    def can_fork(self) -> bool:
        return self.may_fork and (self._program is not None or self.reuses_node)

    def run(self, launch: Launch, is_warm: bool) -> process.Finished:
        shutil.copy(INJECTED / "causeval_libraries.py", launch.scratch)
        env = {**self._node_variables(), **launch.env, **caches.cache_variables(launch.scratch)}
        self.reuses_node = can_be_reused(launch.command)
        if is_warm and self.may_fork and self.reuses_node:
            return self._node_processes.run(launch.command, launch.folder, env, launch.timeout)
        command, program, fork = parse(launch.command) if self.may_fork else None, self._program, None
        record = launch.scratch / "causeval-imports.json"
        if command and not program:
            if self._listing and "--collect-only" not in command.arguments:
                self._begin_importing(launch, env, self._listing)
            env["CAUSEVAL_IMPORTS"] = str(record)
        elif is_warm and command and program and command.start == program.start:
            env = {**os.environ, **env, **program.variables}
            if server := self._running_server(launch, env, program):
                fork = partial(self._fork, server, [*program.target, *command.arguments], launch.folder, env)
        finished = process.run(
            launch.command,
            cwd=launch.folder,
            env=env,
            stdin="",
            timeout=launch.timeout,
            fork=fork,
            on_stdout=launch.on_stdout,
        )
        caches.keep_new_bytecode(launch.scratch)
        if command and not program:
            with suppress(OSError, ValueError):
                recorded = _program_of(command, json.loads(record.read_bytes()), launch)
                # The run that lists the tests imports less than one that runs them.
                if "--collect-only" in command.arguments:
                    self._listing = recorded
                else:
                    self._program = recorded
        return finished

    def go_cold(self, why: str) -> None:
        if self.may_fork:
            self.may_fork = False
            log.info("Each run starts the suite anew, since %s", why)

    def close(self) -> None:
        self._node_processes.close()
        while self._cleanups:
            self._cleanups.pop()()
        self._server = self._node_cache = None
        self.ready_at = 0

    def _node_variables(self) -> dict[str, str]:
        """Node checks this cache against each file's content. It goes with the command, since it holds project code."""
        if "NODE_COMPILE_CACHE" in os.environ:
            return {}
        with self._lock:
            if not self._node_cache:
                self._node_cache = ScratchFolder()
                self._cleanups.append(self._node_cache.remove)
            return {"NODE_COMPILE_CACHE": str(self._node_cache.path)}

    def _begin_importing(self, launch: Launch, env: Mapping[str, str], listing: _Program) -> None:
        """The first pass mostly waits for a model. Meanwhile the server imports what listing the tests needed."""
        with self._lock, suppress(OSError):
            if not self._server:
                self._server = self._start_server(launch, {**os.environ, **env, **listing.variables}, listing)
                self._server.load(listing.record, is_last=False)

    def _running_server(self, launch: Launch, env: Mapping[str, str], program: _Program) -> ForkServer | None:
        with self._lock:
            if self.may_fork and not self.ready_at:
                try:
                    self._server = self._server or self._start_server(launch, env, program)
                    self._server.load(program.record, is_last=True)
                    self._when_imported()
                    self.ready_at = time.monotonic()
                except OSError:
                    self.go_cold("its libraries could not be imported ahead")
            return self._server if self.ready_at else None

    def _start_server(self, launch: Launch, env: Mapping[str, str], program: _Program) -> ForkServer:
        """It imports in a copy of its own, which is then emptied.

        A library that remembers the folder then finds nothing there, where it could have found another run's mutant.
        """
        copy = self._new_copy()
        self._cleanups.append(copy.remove)
        copy.reset()

        def moved(text: object) -> str:
            return str(text).replace(str(launch.copy.scratch), str(copy.scratch))

        scratch = Path(shutil.copytree(launch.scratch, moved(launch.scratch)))
        shutil.copy(INJECTED / "causeval_fork_server.py", scratch)
        server = ForkServer(
            program.record["python"], Path(moved(launch.folder)), {name: moved(env[name]) for name in env}
        )
        self._cleanups.append(server.close)

        def when_imported() -> None:
            caches.keep_new_bytecode(scratch)
            copy.empty()

        self._when_imported = when_imported
        return server

    def _fork(
        self, server: ForkServer, arguments: list[str], folder: Path, env: Mapping[str, str], *streams: IO[bytes]
    ) -> ForkedProcess | None:
        try:
            return server.start(arguments, folder, env, streams)
        except OSError:
            self.go_cold("the process that held its libraries has ended")
            return None


def _program_of(command: PythonCommand, record: dict[str, Any], launch: Launch) -> _Program | None:
    if not command.was_started_as(record["arguments"]):
        return None

    def outside_the_copy(path: Path) -> str:
        """A virtual environment is a link in the copy. Its python is a link too, which must not be followed."""
        return str((launch.folder / path).parent.resolve() / path.name)

    script = outside_the_copy(Path(record["arguments"][0]))
    is_own_script = Path(script).is_relative_to(launch.copy.scratch)
    target = command.target or [os.path.relpath(script, launch.folder) if is_own_script else script]
    record["python"] = outside_the_copy(Path(record["python"]))
    variables = {"PYTHONUNBUFFERED": "1"} if command.is_unbuffered else {}
    # `uv run` puts the environment first on PATH.
    if record["searchPath"] != launch.env.get("PATH", os.environ.get("PATH")):
        variables["PATH"] = os.pathsep.join((str(Path(record["python"]).parent), os.environ.get("PATH", "")))
    return _Program(command.start, target, variables, record)
