"""A pytest plugin that runs only the tests that were asked for, and writes down what happened. It judges nothing.

PYTEST_DONT_REWRITE spares each run the rewriting of this file.
"""

from __future__ import annotations

import inspect
import json
import os
import sys
import textwrap
import traceback
from collections import defaultdict
from collections.abc import Callable, Generator
from contextlib import suppress
from json import dumps
from os import write
from pathlib import Path
from types import FrameType
from typing import Any

import pytest

_FOLDER = Path(__file__).parent
_REQUEST = json.loads((_FOLDER / "request.json").read_text(encoding="utf-8"))
_MAX_CHARACTERS = 20_000
_MAX_CAUSES = 10

# A file for each process, since pytest-xdist runs several. It is opened now, because a test may fake the file system.
_EVENTS = os.open(_FOLDER / f"{os.getpid()}.events", os.O_WRONLY | os.O_CREAT | os.O_APPEND)

_collected: list[pytest.Item] = []
_running: list[str] = []


class _Untouched(int):
    """An exit status that no hook has set."""


def id_of(item: pytest.Item) -> str:
    """It is kept on the item, because pytest-xdist renames the tests of a group."""
    if "causeval_id" not in vars(item):
        file = Path(os.path.relpath(item.path, _REQUEST["folder"])).as_posix()
        # A parameter may be a path, and each job has another copy.
        vars(item)["causeval_id"] = f"{file}::{item.nodeid.partition('::')[2]}".replace(_REQUEST["tree"], "")
    return str(vars(item)["causeval_id"])


def record(kind: str, **facts: Any) -> None:
    with suppress(OSError):
        write(_EVENTS, (dumps({"kind": kind, **facts}) + "\n").encode())


def _text(value: object, convert: Callable[[Any], str] = str) -> str:
    """This runs the object's own code, which may raise anything."""
    with suppress(BaseException):
        return convert(value)[:_MAX_CHARACTERS]
    return ""


def _notice_reading(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and not isinstance(arguments[0], int):
        path = _text(arguments[0], os.fsdecode)
        if path.endswith(_PROMPT_NAMES):
            real = os.path.realpath(path)
            where = _REQUEST["prompts"].get(real) or (_is_duplicate(real) and "duplicate")
            if where:
                record("read", where=where, id=_running[-1] if _running else None)
    elif event in ("subprocess.Popen", "os.system") and _running:
        record("read", where="unseen", id=_running[-1])


def _is_duplicate(path: str) -> bool:
    """Whether it looks like a second copy of the prompt file, such as an installed package holds."""
    originals = [Path(prompt) for prompt, where in _REQUEST["prompts"].items() if where == "original"]
    try:
        return any(
            original.name == Path(path).name and original.stat().st_size == Path(path).stat().st_size
            for original in originals
        )
    except OSError:
        return False


_PROMPT_NAMES = tuple(Path(path).name for path in _REQUEST["prompts"])
sys.addaudithook(_notice_reading)
# As under `python -m pytest`, but last, so that it shadows nothing.
sys.path.append(_REQUEST["folder"])


def pytest_itemcollected(item: pytest.Item) -> None:
    id_of(item)
    _collected.append(item)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if _REQUEST["wanted"] is not None:
        selected = set(map(id, items))
        _match_changed_ids([item for item in _collected if id(item) in selected])
        wanted = set(_REQUEST["wanted"])
        items[:] = [item for item in items if id_of(item) in wanted]


def _match_changed_ids(items: list[pytest.Item]) -> None:
    """A case whose id holds a time or a random value takes the id that was listed for its place in its function."""
    listed, present = set(_REQUEST["listed"]), set(map(id_of, items))
    missing, new = defaultdict(list), defaultdict(list)
    for test in _REQUEST["listed"]:
        if test not in present:
            missing[_function_of(test)].append(test)
    for item in items:
        if id_of(item) not in listed:
            new[_function_of(id_of(item))].append(item)
    for function, cases in new.items():
        if len(cases) == len(missing[function]):
            for item in cases:
                vars(item)["causeval_id"] = missing[function].pop(0)


def _function_of(test: str) -> tuple[str, str]:
    file, _, name = test.partition("::")
    return file, name.partition("[")[0]


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if not report.passed:
        said = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
        record("uncollected", id=report.nodeid, message=said.strip().rpartition("\n")[2].replace("E   ", "", 1))


def pytest_collection_finish(session: pytest.Session) -> None:
    if _REQUEST["wanted"] is not None:
        return
    for item in session.items:
        function = getattr(item, "function", None)
        parameters = getattr(getattr(item, "callspec", None), "params", {})
        record(
            "test",
            id=id_of(item),
            doc=_text(function, lambda own: inspect.cleandoc(own.__doc__ or "") if own else ""),
            source=_text(function, lambda own: textwrap.dedent(inspect.getsource(own))),
            covers=[rule for mark in item.iter_markers("covers") for rule in _flat(mark.args)],
            parameters={name: _text(value, repr) for name, value in parameters.items()},
        )


def _flat(values: Any) -> list[str]:
    return [text for value in values for text in (_flat(value) if type(value) in (list, tuple) else [_text(value)])]


def pytest_sessionstart(session: pytest.Session) -> None:
    # A floor on code coverage would fail every run of a few tests, and says nothing of the prompt.
    if coverage := session.config.pluginmanager.getplugin("_cov"):
        coverage.options.cov_fail_under = 0


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, Any, None]:
    # The hooks name a model call by this, so calls and results have one id.
    os.environ["CAUSEVAL_TEST_ID"] = id_of(item).replace("\0", "")
    _running.append(id_of(item))
    yield
    _running.pop()


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> Generator[None, Any, None]:
    # A gate sets the same status as a failed test does, and must show even then.
    session.exitstatus = before = _Untouched(session.exitstatus)
    raised = (yield).excinfo
    error = raised[1] if raised else None
    is_exit = isinstance(error, (SystemExit, pytest.exit.Exception))
    set_to = session.exitstatus if session.exitstatus is not before else None
    record(
        "finish",
        before=int(before),
        sets_failure=bool(getattr(error, "code", None) or getattr(error, "returncode", None) if is_exit else set_to),
        errors=_errors(error) if error and not is_exit else [],
    )


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    report = (yield).get_result()
    properties = {_text(entry[0]): entry[-1] for entry in item.user_properties if type(entry) in (tuple, list)}
    record(
        "phase",
        id=id_of(item),
        when=call.when,
        outcome=report.outcome,
        errors=_errors(call.excinfo.value) if call.excinfo else [],
        output=None if properties.get("output") is None else _text(properties["output"]),
        properties={name: _text(value) for name, value in properties.items() if name.lower().endswith("score")},
    )


def _errors(error: BaseException) -> list[dict[str, Any]]:
    """One entry, or one for each member of an exception group."""
    if any(kind.__name__ == "BaseExceptionGroup" for kind in type(error).__mro__):
        return [entry for member in getattr(error, "exceptions", ()) for entry in _errors(member)]
    causes: list[BaseException] = [error]
    with suppress(BaseException):
        while len(causes) < _MAX_CAUSES and (cause := causes[-1].__cause__ or causes[-1].__context__):
            causes.append(cause)
    frames = traceback.walk_tb(error.__traceback__)
    return [
        {
            "types": _types(error),
            "ends_wide_fixture": any(_ends_wide_fixture(frame) for frame, _ in traceback.walk_tb(error.__traceback__)),
            "causes": [name for cause in causes[1:] for name in _types(cause)],
            "message": _text(error),
            "packages": sorted({str(frame.f_globals.get("__name__")).partition(".")[0] for frame, _ in frames}),
        }
    ]


def _ends_wide_fixture(frame: FrameType) -> bool:
    fixture = frame.f_locals.get("self") if frame.f_code.co_name == "finish" else None
    return type(fixture).__name__ == "FixtureDef" and getattr(fixture, "scope", None) != "function"


def _types(error: BaseException) -> list[str]:
    return [f"{kind.__module__}.{kind.__name__}" for kind in type(error).__mro__]
