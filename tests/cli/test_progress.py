"""Verdicts show as they come, and a run that is interrupted still gives a report."""

import os
import signal
import threading

import pytest

from causeval.cli.progress import seconds_left
from tests.support.model_server import obedient
from tests.support.project import SECRET_RULE


def test_a_log_gets_each_verdict_as_it_comes(project, server):
    lines = project.setup(provider=server.provider()).cli("verify", "--no-effects").err.splitlines()
    verdicts = [" ".join(line.split()) for line in lines if " R0" in line]
    assert (verdicts[0], len(verdicts)) == (f"+ Protected R01 {SECRET_RULE}", 3)


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.slow
def test_ctrl_c_gives_a_report_of_what_was_found_and_resume_goes_on(project, server):
    released = threading.Event()
    server.respond = lambda call: obedient(call) if call.user != "Hi" or released.wait(60) else None
    running = project.setup(provider=server.provider()).start("verify", "--no-effects")
    assert any("Protected" in line for line in iter(running.stderr.readline, ""))
    running.send_signal(signal.SIGINT)
    out, err = running.communicate(timeout=50)
    released.set()
    assert (running.returncode, "--resume" in err, SECRET_RULE in out) == (130, True, True)
    assert project.verdicts[:2] == ["causally-covered", "indeterminate"]
    server.calls.clear()
    assert project.cli("verify", "--no-effects", "--resume").code == 0
    assert len([call for call in server.calls if call.user == "Code?"]) < 5


def test_the_time_left_moves_from_the_forecast_to_the_pace_that_is_seen():
    assert seconds_left(0, 100, 0, expected_seconds=60) == 60
    assert 85 < seconds_left(50, 100, 100, expected_seconds=60) + 5 < 100
    assert (seconds_left(1, 100, 5, None), seconds_left(120, 100, 5, 60)) == (None, None)
