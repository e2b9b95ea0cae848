"""A pytest plugin that finds the state that tests share: it writes down what each test changes and what it uses.

Such state is what `causeval_state` finds, and files.
A test uses a piece of it when code of the project that ran during the test names that piece.
"""

from __future__ import annotations

import dis
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Generator
from contextlib import suppress
from functools import lru_cache
from json import dumps
from os import stat
from pathlib import Path
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

import pytest
from causeval_recorder import id_of, record
from causeval_state import State, fingerprint, is_own

if TYPE_CHECKING:
    from causeval_state import Key

_FOLDER = Path(__file__).parent
_ADDING = {"append", "extend", "add"}
_WAYS_TO_FAIL = {"exitstatus", "testsfailed", "exit", "fail", "AssertionError", "SystemExit"}
_FILE_EVENTS = ("open", "sqlite3.connect", "os.rename", "os.scandir", "os.listdir")


@lru_cache(maxsize=None)  # noqa: UP033 (the project's Python may be older than ours)
def _mentions(code: CodeType) -> list[tuple[str, bool, bool]]:
    """Each name in the code, whether it is a local one, and whether the code only adds to it at that place."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    found = []
    for position, step in enumerate(steps[:-1]):
        is_local = "FAST" in step.opname or "DEREF" in step.opname
        only_adds = isinstance(steps[position + 1].argval, str) and steps[position + 1].argval in _ADDING
        names = step.argval if is_local and isinstance(step.argval, tuple) else [step.argval]
        found += [(name, is_local, only_adds) for name in names if isinstance(name, str)]
    return found


def _file_stamp(path: str) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        found = stat(path)  # noqa: PTH116 (a test may mock pathlib)
        return found.st_mtime_ns, found.st_size
    return None


class _StateTracker:
    def __init__(self) -> None:
        self.item: pytest.Item | None = None
        """None between tests, which is when fixtures of a wide scope and the session end."""
        self.ran: dict[CodeType, dict[str, Any]] = {}
        """The project's code that has run in this stretch, with its globals."""
        self.files: dict[str, tuple[tuple[int, int] | None, bool]] = {}
        """How each file was before it was first opened, and whether it was opened for reading."""
        self.state = State([])
        self.ending: list[Key] = []
        self.loaded_during: dict[str, pytest.Item | None] = {}

    def notice_call(self, frame: FrameType, event: str, _: object) -> None:
        if event == "call" and is_own(frame.f_code.co_filename) and frame.f_code.co_name != "<module>":
            self.ran[frame.f_code] = frame.f_globals

    def notice_file(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _FILE_EVENTS:
            return
        # An error here would be raised in the test, from the call that it made.
        with suppress(Exception):
            # Our own hooks keep logs, which every test adds to.
            if sys._getframe(1).f_globals.get("__package__") == "causeval_hook":
                return
            target = os.fsdecode(arguments[1 if event == "os.rename" else 0])
            path = os.path.abspath(target)  # noqa: PTH100 (links need not be followed)
            is_listing = event in ("os.scandir", "os.listdir")
            if path.endswith((".py", ".pyc")) or path.startswith((str(_FOLDER), "/dev/", "/proc/")):
                return
            if is_listing and (not is_own(path) or "importlib" in sys._getframe(1).f_code.co_filename):
                return
            writes = event == "os.rename" or (event == "open" and bool(arguments[2] & (os.O_WRONLY | os.O_TRUNC)))
            for touched in (path, str(Path(path).parent)) if writes and is_own(path) else (path,):
                self.files.setdefault(touched, (_file_stamp(touched), not writes))

    def changes(self, ran: dict[CodeType, dict[str, Any]]) -> dict[Key, int | None]:
        self.loaded_during.update(dict.fromkeys(self.state.load_new_modules(), self.item))
        used, added_to = self.uses(ran, ())
        return dict(self.state.changes([*used, *added_to]))

    def end_stretch(self, following: pytest.Item | None) -> None:
        """Write down the stretch that ends here, which is a test or the time between two."""
        sys.setprofile(None)
        # Without this stretch's record, experiments still show which tests need each other.
        with suppress(Exception):
            self._record_stretch()
        self.item = following
        sys.setprofile(self.notice_call)

    def _record_stretch(self) -> None:
        item, ran, files, ending = self.item, self.ran, self.files, self.ending
        self.ran, self.files, self.ending = {}, {}, []
        if not (item or ran or files or ending):
            return
        before = self.changes(ran)
        used, added_to = self.uses(ran, getattr(item, "fixturenames", ()))
        used.update({key: [] for key in ending})
        used.update({("file", "", path): [] for path, (_, was_read) in files.items() if was_read})
        changed = [*before, *(("file", "", path) for path, (stamp, _) in files.items() if _file_stamp(path) != stamp)]
        # What a module held before the test that imported it is unknown, so that test may have changed it too.
        importers = [(key, self.loaded_during.get(key[1].partition("::")[0])) for key in changed]
        record(
            "state",
            id=id_of(item) if item else None,
            changed=[dumps(key) for key in changed],
            was_none=[dumps(key) for key in before if before[key] == fingerprint(None)[0]],
            added_to=[dumps(key) for key in added_to],
            used={dumps(key): places for key, places in used.items()},
            importers={dumps(key): id_of(importer) for key, importer in importers if importer},
            can_fail=any(_WAYS_TO_FAIL.intersection(code.co_names) for code in ran),
        )

    def uses(self, ran: dict[CodeType, dict[str, Any]], fixtures: Any) -> tuple[dict[Key, list[str]], set[Key]]:
        """Returns the state that this code uses, each piece with the functions using it, and what it only adds to."""
        wide_fixtures = [key for key in self.state.fixtures if key[2] in fixtures]
        used, added_to = defaultdict(list), set()
        for code, namespace in list(ran.items()):
            for name, is_local, only_adds in _mentions(code):
                keys = (
                    [key for key in wide_fixtures if key[2] == name] if is_local else self.state.named(name, namespace)
                )
                for key in keys:
                    if only_adds:
                        added_to.add(key)
                    else:
                        used[key].append(f"{code.co_filename}:{code.co_firstlineno}")
        # A fixture also reaches a test through other fixtures.
        unnamed: dict[Key, list[str]] = {key: [] for key in wide_fixtures if key not in added_to}
        return {**unnamed, **used}, added_to


_tracker = _StateTracker()


def pytest_collection_finish(session: pytest.Session) -> None:
    _tracker.state = State([pytest, session, session.config])
    _tracker.changes({})
    sys.addaudithook(_tracker.notice_file)
    threading.setprofile(_tracker.notice_call)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, Any, None]:
    _tracker.end_stretch(item)
    yield
    _tracker.end_stretch(None)


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(fixturedef: Any, request: pytest.FixtureRequest) -> Generator[None, Any, None]:
    outcome = yield
    if fixturedef.scope == "function" or outcome.excinfo:
        return
    key = "fixture", f"{fixturedef.baseid} for {request.node.nodeid}", fixturedef.argname
    _tracker.state.add_fixture(key, outcome.get_result())
    # Whichever test comes first sets the fixture up, so what that changes is no test's doing.
    with suppress(Exception):
        _tracker.changes(_tracker.ran)
    _tracker.files = {path: (_file_stamp(path), was_read) for path, (_, was_read) in _tracker.files.copy().items()}

    def before_teardown() -> None:
        _tracker.end_stretch(None)
        _tracker.ending.append(key)
        _tracker.state.fixtures.pop(key, None)

    fixturedef.addfinalizer(before_teardown)


@pytest.hookimpl(trylast=True)
def pytest_unconfigure() -> None:
    _tracker.end_stretch(None)
    sys.setprofile(None)
