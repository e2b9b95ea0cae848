"""However a run is stopped, no child outlives it and no finished case is paid for twice."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading

import pytest

from causeval import process, signals
from tests.support.jev_server import reply
from tests.support.project import REPOSITORY
from tests.support.rubric_project import CASE, jeval_project

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

RUBRIC_RUN = ("rubric", "run", "--mode", "live", "-o", "run.json")


def test_a_signal_just_as_a_child_starts_ends_the_child(tmp_path, monkeypatch):
    children, start = [], subprocess.Popen

    def start_then_signal(*arguments, **keywords):
        children.append(start(*arguments, **keywords))
        os.kill(os.getpid(), signal.SIGINT)
        return children[0]

    monkeypatch.setattr(subprocess, "Popen", start_then_signal)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        process.run(["sleep", "20"], cwd=tmp_path, env={}, stdin="", timeout=30)
    signal.signal(signal.SIGINT, previous)
    assert children[0].poll() == -signal.SIGKILL


def test_nohup_is_respected_and_a_second_signal_spares_the_clean_up():
    previous = {number: signal.getsignal(number) for number in (signal.SIGHUP, signal.SIGTERM)}
    try:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signals.treat_as_interrupts()
        assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(KeyboardInterrupt):
            handler(signal.SIGTERM, None)
        assert handler(signal.SIGTERM, None) is None
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def test_only_a_second_ctrl_c_cuts_the_report_short():
    previous, asked = signal.signal(signal.SIGTERM, signal.default_int_handler), []
    previous_ctrl_c = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with signals.on_first_stop_signal(lambda: asked.append("stop")):
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.raise_signal(number)
            assert signal.getsignal(signal.SIGTERM) is not signal.default_int_handler
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
            signal.raise_signal(signal.SIGTERM)
        assert len(asked) == 3
    finally:
        signal.signal(signal.SIGTERM, previous)
        signal.signal(signal.SIGINT, previous_ctrl_c)


@pytest.mark.slow
def test_a_killed_rubric_run_judges_only_what_is_left_or_changed(project, jev):
    waiting, released = threading.Event(), threading.Event()
    jev.respond = lambda call: reply(call) if len(jev.calls) != 3 else waiting.set() or (released.wait(20) and None)
    cases = [CASE | {"id": name} for name in "abcd"]
    jeval_project(project, cases, concurrency=1)
    running = project.start(*RUBRIC_RUN)
    assert waiting.wait(60)
    running.kill()
    running.communicate(timeout=60)
    released.set()
    journal = project.folder / ".run.unfinished.jsonl"
    journal.write_bytes(journal.read_bytes() + b'\n{"version": 1, "ke')
    jeval_project(project, [cases[0] | {"output": "It is free."}, *cases[1:]], concurrency=1)
    assert project.cli(*RUBRIC_RUN).code == 0
    assert len(jev.calls) == 3 + 3
    assert json.loads((project.folder / "run.json").read_bytes())["summary"]["counts"]["pass"] == 4
    assert not journal.exists()


def test_the_stored_sample_of_unfinished_cases_is_reused(project, jev):
    jeval_project(project)
    shutil.copy(REPOSITORY / "fixtures/v1/rubric-unfinished.jsonl", project.folder / ".run.unfinished.jsonl")
    assert (project.cli(*RUBRIC_RUN).code, jev.calls) == (0, [])
