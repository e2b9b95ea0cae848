"""Import a suite's libraries once, then fork for each run. The project's own modules load after the fork.

causeval sends the records of cold runs over a socket, the last one marked. For each run it then sends the three
standard streams and a socket of that run's own, on which it describes the command and hears the process id and the
exit code.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys
import threading
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from causeval_libraries import digest, importing_library, is_library

_FILE_EVENTS = ("open", "os.mkdir", "os.rename", "sqlite3.connect")


class _Importer:
    """Imports the packages that load alike in every run. The others are left for each run to import."""

    def __init__(self, record: dict[str, Any]) -> None:
        self._record = record
        self._position = {name: position for position, name in enumerate(record["libraries"])}
        self._unwanted = set(record["ownPackages"])
        self._project = tuple(os.environ[name] + os.sep for name in ("CAUSEVAL_PROJECT", "CAUSEVAL_COPY"))
        self._is_on_trial = False

    def import_all(self) -> None:
        packages: dict[str, list[str]] = {}
        for name in self._record["libraries"]:
            packages.setdefault(name.partition(".")[0], []).append(name)
        sys.addaudithook(self._check_event)
        for package, names in packages.items():
            if any(name not in sys.modules for name in names) and not self._try_in_a_fork(names):
                self._unwanted.add(package)

    def _try_in_a_fork(self, names: list[str]) -> bool:
        """An import cannot be undone. So a fork tries it, and takes this process's place if all went well."""
        reader, writer = os.pipe()
        if child := os.fork():
            os.close(writer)
            if os.read(reader, 1):
                os._exit(0)
            os.close(reader)
            os.waitpid(child, 0)
            return False
        os.close(reader)
        try:
            self._import(names)
            os.write(writer, b"1")
        except BaseException:
            os._exit(1)
        os.close(writer)
        return True

    def _import(self, names: list[str]) -> None:
        plain, check_variable = type(os.environ), self._check_variable

        class CheckedEnvironment(plain):  # type: ignore[valid-type, misc]
            def __getitem__(self, name: str) -> Any:
                check_variable(name)
                return super().__getitem__(name)

            def __iter__(self) -> Any:
                for name in variables:
                    if not name.startswith("PYTEST_"):
                        check_variable(name)
                return super().__iter__()

        variables, open_files = self._record["variables"], _open_files()
        os.environ.__class__, self._is_on_trial = CheckedEnvironment, True
        for name in names:
            with suppress(ImportError):
                importlib.import_module(name)
        os.environ.__class__, self._is_on_trial = plain, False
        # A fork loses every other thread, and would share an open file or connection with every other run.
        if _open_files() > open_files:
            gc.collect()
        if _has_threads() or _open_files() > open_files:
            os._exit(1)

    def _check_variable(self, name: str) -> None:
        """In a cold run, the project may have set it before this module was imported."""
        if name in self._record["variables"]:
            loaded_before, value = self._record["variables"][name]
            position = self._position.get(importing_library(sys._getframe()) or "", loaded_before)
            current = os.environb.get(os.fsencode(name))
            if position >= loaded_before and (current is None or digest(current) != value):
                os._exit(1)

    def _check_event(self, event: str, details: tuple[Any, ...]) -> None:
        if not self._is_on_trial:
            return
        if event == "import" and details[0].partition(".")[0] in self._unwanted:
            os._exit(1)
        if event in _FILE_EVENTS and not isinstance(details[0], int):
            path = Path(os.path.abspath(os.fsdecode(details[0])))  # noqa: PTH100 (a link counts where it is)
            # No mutant is in these, so they are the same for every run.
            is_constant = is_library(str(path)) or path.name.startswith(".env") or path.parent.suffix == ".egg-info"
            if str(path).startswith(self._project) and not is_constant and (event != "open" or path.parent.exists()):
                os._exit(1)


def _open_files() -> int:
    return len(list(Path("/dev/fd").iterdir()))


def _has_threads() -> bool:
    def native() -> int:
        return len(list(Path("/proc/self/task").glob("*")))

    # A library that is safe to fork, such as OpenBLAS, ends its own threads before a fork.
    if threading.active_count() == 1 and native() > 1:
        os.waitpid(os.fork() or os._exit(0), 0)
    return max(threading.active_count(), native()) > 1


def _wait_for_a_run(control: socket.socket) -> dict[str, Any]:
    """Returns only in the process that is to make the run."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        _, descriptors, _, _ = socket.recv_fds(control, 1, 4)
        if not descriptors:
            os._exit(0)
        if not os.fork():
            break
        for descriptor in descriptors:
            os.close(descriptor)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    control.close()
    *streams, own_socket = descriptors
    with os.fdopen(own_socket, "rb") as channel:
        run: dict[str, Any] = json.loads(channel.readline())
        # This process stays behind to report the exit code.
        if child := os.fork():
            with suppress(OSError):
                os.write(own_socket, b"%d\n" % child)
                os.write(own_socket, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            os._exit(0)
    os.setsid()
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    return run


def _take_on(run: dict[str, Any], set_by_libraries: dict[str, str]) -> None:
    """Make this process what a new one would be for the run."""
    old_copy, old_path = os.environ["CAUSEVAL_COPY"], os.environ["PYTHONPATH"].split(os.pathsep)
    os.chdir(run["folder"])
    os.environ.clear()
    os.environ.update({**run["environment"], **set_by_libraries})
    moved = dict(zip(old_path, os.environ["PYTHONPATH"].split(os.pathsep)))  # noqa: B905 (for older Pythons)
    sys.path[:] = [moved.get(entry, entry).replace(old_copy, os.environ["CAUSEVAL_COPY"]) for entry in sys.path]
    importlib.invalidate_caches()
    modules: dict[str, Any] = sys.modules
    if "causeval_hook" in modules:
        modules["causeval_hook"].install()
    if "tempfile" in modules:
        modules["tempfile"].tempdir = None
    if "multiprocessing.process" in modules:
        modules["multiprocessing.process"].ORIGINAL_DIR = run["folder"]
    if "numpy.random" in modules:
        # Unlike Python's own generator, this one would give every run the same numbers.
        modules["numpy.random"].seed()
    if "_pytest.assertion.rewrite" in modules:
        # pytest warns of plugins that were imported before it started, and a project can make that an error.
        modules["_pytest.assertion.rewrite"].AssertionRewritingHook._warn_already_imported = lambda *_: None


def _run_as_main(arguments: list[str]) -> None:
    """`arguments` are those that follow `python`."""
    sys.orig_argv = [sys.executable, *arguments]
    is_module, script = arguments[0] == "-m", Path(arguments[0]).absolute()
    if not os.environ.get("PYTHONSAFEPATH"):
        sys.path.insert(0, str(Path.cwd() if is_module else script.resolve().parent))
    if is_module:
        sys.argv[:] = ["-m", *arguments[2:]]
        runpy._run_module_as_main(arguments[1])  # type: ignore[attr-defined]
        return
    sys.argv[:] = arguments
    namespace = vars(sys.modules["__main__"])
    namespace.update(__file__=str(script), __cached__=None, __loader__=SourceFileLoader("__main__", str(script)))
    exec(compile(script.read_bytes(), str(script), "exec", dont_inherit=True), namespace)


def _exit_at_once(code: int) -> None:
    """Taking the libraries apart takes a while. A script may leave its results unflushed, but pytest does not."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    os._exit(code)


def main() -> None:
    control = socket.socket(fileno=int(sys.argv[1]))
    if sys.path[0] == "":
        del sys.path[0]
    before = dict(os.environ)
    gc.disable()
    with control.makefile("rb") as lines:
        for record in map(json.loads, lines):
            _Importer(record).import_all()
            if record["isLast"]:
                break
    # The collector would otherwise touch, and so copy, all of the libraries' memory in every run.
    gc.freeze()
    gc.enable()
    set_by_libraries = dict(os.environ.items() - before.items())
    sys.stdout.flush()
    sys.stderr.flush()
    control.sendall(b"1")
    run = _wait_for_a_run(control)
    _take_on(run, set_by_libraries)
    try:
        _run_as_main(run["arguments"])
    except SystemExit as ending:
        if "causeval_recorder" in sys.modules and isinstance(ending.code, int):
            _exit_at_once(ending.code)
        raise
