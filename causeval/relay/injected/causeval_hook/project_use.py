"""Note which of the project's files a process loads, reads or lists, and which programs it starts."""

from __future__ import annotations

import os
import sys

from . import INHERITED, RELAY, append_to_log, running_test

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

# A test may mock these, and count their calls.
_abspath, _isfile = os.path.abspath, os.path.isfile
_noted: set[tuple[object, ...]] = set()


def start_run() -> None:
    _noted.clear()
    # This note tells causeval that file use is being recorded. Python before 3.8 has no audit hooks to do that.
    if hasattr(sys, "addaudithook"):
        _note("hook", "python")


def hook_audit_events(sys_module: Any) -> None:
    sys_module.addaudithook(_audit)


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
    project = INHERITED.get("CAUSEVAL_PROJECT", "")
    for top in (INHERITED.get("CAUSEVAL_COPY"), project):
        if top and (path + os.sep).startswith(top + os.sep):
            inner = path[len(top) :]
            return None if any(name in inner + os.sep for name in _DEPENDENCIES) else project + inner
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
    entry = {"use": kind, "name": name, "outsideCopy": outside_copy, **running_test.caller()}
    # Without a copy, reads of the project's files go unseen. Nothing is logged then, since the log would look complete.
    if RELAY and "CAUSEVAL_COPY" in INHERITED and tuple(entry.values()) not in _noted:
        _noted.add(tuple(entry.values()))
        append_to_log(RELAY, entry)
