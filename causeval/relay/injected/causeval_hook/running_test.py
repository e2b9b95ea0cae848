"""Name the pytest test that is running, also in a process that a test has started."""

from __future__ import annotations

import os

from . import FENCE, RELAY, unmocked_open

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# pathlib is left alone, since every process that the suite starts pays for these imports.
# ruff: noqa: PTH118, PTH120

_CURRENT = "PYTEST_CURRENT_TEST"
# This variable names a file in which pytest's process keeps the running test's id, for its children to read.
_PUBLISHED = "CAUSEVAL_RUNNING_TEST"

_inherited = os.environ.get(_CURRENT)


def _after_fork() -> None:
    global _inherited  # noqa: PLW0603
    _inherited = os.environ.get(_CURRENT)


# Windows has no fork.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def caller() -> dict[str, str]:
    current = os.environ.get(_CURRENT)
    # A server that one test has started goes on to serve the others, so its inherited name goes stale.
    if not current or (current == _inherited and _published() != _without_phase(current)):
        return {}
    # causeval's pytest plugin gives the test's own id, where pytest's may change from run to run.
    test = os.environ.get("CAUSEVAL_TEST_ID") or _without_phase(current)
    return {"test": test, "phase": current.rpartition(" (")[2].rstrip(")")}


def hook_pytest(runner: Any) -> None:
    update = runner._update_current_test_var

    def update_and_publish(*arguments: Any, **options: Any) -> None:
        update(*arguments, **options)
        try:
            folder = os.path.dirname((RELAY or FENCE)["log"])
            path = os.environ[_PUBLISHED] = os.path.join(folder, f"test-of-{os.getpid()}")
            with unmocked_open(path, "wb") as file:
                file.write(os.fsencode(_without_phase(os.environ.get(_CURRENT, ""))))
        except (KeyError, OSError):
            # A fork may be neither watched nor fenced, and a test may fake the file system. Its
            # children's calls then have no name.
            pass

    runner._update_current_test_var = update_and_publish


def _without_phase(current: str) -> str:
    return current.rpartition(" (")[0]


def _published() -> str | None:
    try:
        with unmocked_open(os.environ[_PUBLISHED], "rb") as file:
            return os.fsdecode(file.read())
    except (KeyError, OSError):
        return None
