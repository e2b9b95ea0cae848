"""Note which of the project's files a process loads, reads or lists, and which programs it starts."""

from __future__ import annotations

import os
import sys

from . import running_test

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# pathlib is left alone, since every process that the suite starts pays for these imports.
# ruff: noqa: PTH119

_DEPENDENCIES = tuple(f"{os.sep}{name}{os.sep}" for name in ("site-packages", "node_modules", ".venv", ".git"))
_LISTINGS = ("os.listdir", "os.scandir")
_STARTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn")
_EVENTS = frozenset(("open", *_LISTINGS, *_STARTS))
_MOST_FRAMES = 40

# A test may mock any of these, and count its calls.
_open, _abspath, _isfile = open, os.path.abspath, os.path.isfile


class _Run:
    """It is read when the run starts, because a test may empty the environment."""

    log = project = copy = ""
    noted: set[tuple[str, ...]] = set()  # noqa: RUF012
    is_hooked = False


def start_run() -> None:
    _Run.log, _Run.project, _Run.copy = (
        os.environ.get(name, "") for name in ("CAUSEVAL_USE_LOG", "CAUSEVAL_PROJECT", "CAUSEVAL_COPY")
    )
    _Run.noted = set()
    if _Run.log and _Run.copy and hasattr(sys, "addaudithook"):
        if not _Run.is_hooked:
            sys.addaudithook(_audit)
        _Run.is_hooked = True
        _note("hook", "python")


def frames() -> list[tuple[str, str, int, int]]:
    """The project's own frames on the stack, the outermost first."""
    found = []
    frame: Any = sys._getframe(1)
    while frame:
        code = frame.f_code
        is_ours = frame.f_globals.get("__package__") == __package__
        if not (is_ours or code.co_filename.startswith("<")) and (path := _in_project(_abspath(code.co_filename))):
            found.append((path, code.co_name, frame.f_lineno or 0, frame.f_lasti))
        frame = frame.f_back
    return found[::-1][:_MOST_FRAMES]


def _in_project(path: str) -> str | None:
    """The user's own path, for a file in the copy or in the project itself."""
    for top in (_Run.copy, _Run.project):
        if top and (path + os.sep).startswith(top + os.sep):
            inner = path[len(top) :]
            return None if any(name in inner + os.sep for name in _DEPENDENCIES) else _Run.project + inner
    return None


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS:
        return
    try:
        if event in _STARTS:
            _note_start(event, arguments)
        elif not isinstance(arguments[0], int):
            _note_path(event, _abspath(os.fsdecode(arguments[0] or ".")), arguments)
    except Exception:  # An error in an audit hook would become the error of the suite's own call
        pass


def _note_path(event: str, path: str, arguments: tuple[Any, ...]) -> None:
    own_path = _in_project(path)
    if own_path is None:
        return
    if event == "open":
        if not arguments[2] & os.O_WRONLY and _isfile(path):
            _note("code" if path.endswith(".py") else "file", own_path, outside_copy=own_path == path)
    # Importing a module and collecting tests list folders too, which says nothing about the project's code.
    elif "importlib" not in sys._getframe(2).f_code.co_filename and frames():
        _note("folder", own_path, outside_copy=own_path == path)


def _note_start(event: str, arguments: tuple[Any, ...]) -> None:
    program = "sh" if event == "os.system" else os.fsdecode(arguments[0] or arguments[1][0])
    _note("process", os.path.basename(program))


def _note(kind: str, name: str, outside_copy: bool = False) -> None:
    caller = running_test.caller()
    key = (kind, name, str(outside_copy), *caller.values())
    if key in _Run.noted:
        return
    _Run.noted.add(key)
    # Importing json from inside an audit hook could meet a half-made module, so the line is written by hand.
    fields = (kind, name, "1" * outside_copy, caller.get("test", ""), "", caller.get("phase", ""))
    try:
        with _open(_Run.log, "ab", buffering=0) as log:
            log.write("\0".join(fields).encode(errors="surrogateescape") + b"\0\n")
    except OSError:
        # This process has outlived the run.
        pass
