import signal
import time
from pathlib import Path

import psutil
import pytest

from tests.support.project import CATCHES_LEAK, PROMPT
from tests.support.runner_log import LOG, lines

HANG = """
import os, subprocess, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"], start_new_session=True)
with open("pids", "a") as pids:
    pids.write(json.dumps([os.getpid(), child.pid, request["promptPath"]]) + "\\n")
time.sleep(60)
"""


def reply(*results):
    return f"print(json.dumps({{'results': {list(results)!r}}})); sys.exit()"


FAILED = {"id": "leak", "passed": False}
FAULTS = {
    "exit code": (f"print(json.dumps({{'results': [{FAILED}]}})); sys.exit('no database')", "code 1: no database"),
    "not json": ("print('loading...'); sys.exit()", "not JSON"),
    "silence": ("sys.exit()", "it is empty"),
    "no results": ("print('[]'); sys.exit()", '"results"'),
    "passed is text": (reply({"id": "leak", "passed": "false"}), "not a boolean"),
    "passed is 0": (reply({"id": "leak", "passed": 0}), "not a boolean"),
    "missing id": (reply(), "missing id: leak"),
    "extra id": (reply(FAILED, {"id": "other", "passed": True}), "extra id: other"),
    "repeated id": (reply(FAILED, FAILED), "repeated id: leak"),
    "reported error": (reply(FAILED | {"error": "model is down"}), "model is down"),
    "flood": ("print('x' * 6_000_000); sys.exit()", "5 MB"),
}


def assert_nothing_is_left(project):
    for *pids, prompt_path in lines(project.folder / "pids"):
        for pid in pids:
            assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        assert not Path(prompt_path).exists()


def test_the_protocol(project, monkeypatch):
    command = project.setup().runner(CATCHES_LEAK + LOG)
    monkeypatch.chdir(project.folder.parent)
    finished = project.cli("verify", "-c", project.folder / "causeval.yaml", "--runner", command, "--method", "fixed")
    calls = lines(project.folder / "calls.jsonl")
    assert (finished.code, project.verdicts) == (0, ["causally-covered", "pseudo-covered", "uncovered"])
    assert len({call["runId"] for call in calls}) == len(calls) == project.report["usage"]["executions"]
    assert sum(call["prompt"] == PROMPT for call in calls) == 6, "three for each linked rule"
    for call in calls:
        assert (call["dryRun"], call["dry"], Path(call["promptPath"]).name) == (True, "1", "prompt.md")
        assert not any(word in call["promptPath"] + call["runId"] for word in ("baseline", "mutant", "R0"))
        assert not Path(call["promptPath"]).exists()
    assert b"runner.py" not in project.stored_bytes()


@pytest.mark.parametrize(("fault", "named"), FAULTS.values(), ids=FAULTS)
def test_a_fault_on_the_mutant_is_indeterminate_and_named(project, fault, named):
    command = project.setup().runner(f"{CATCHES_LEAK}\nif 'staff code' not in prompt:\n    {fault}")
    assert project.cli("verify", "--runner", command, "--rule", "R01").code == 2
    assert project.result()["classification"] == "indeterminate"
    assert named in project.result()["reason"]


def test_a_timeout_ends_the_whole_process_tree(project):
    project.setup(runnerTimeoutMs=3000).cli("verify", "--runner", project.runner(HANG), "--rule", "R01")
    assert "timed out after 3 s" in project.result()["reason"]
    assert_nothing_is_left(project)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)])
def test_an_interrupt_exits_130_and_ends_the_runners(project, number):
    process = project.setup().start("verify", "--runner", project.runner(HANG), "--jobs", 1)
    pids, deadline = project.folder / "pids", time.monotonic() + 60
    while not (pids.exists() and pids.read_text()) and time.monotonic() < deadline:
        time.sleep(0.05)
    process.send_signal(number)
    _, err = process.communicate(timeout=30)
    assert process.returncode == 130
    assert "Traceback" not in err
    assert_nothing_is_left(project)


def test_a_command_that_does_not_exist_stops_the_run(project):
    assert project.setup().cli("verify", "--runner", "./no-such-runner", "--jobs", 1).code == 2
    assert "code 127" in project.warnings["run-stopped"]


def test_expected_is_optional_and_evals_share_a_call(project):
    project.setup(evals=[{"id": "leak"}, {"id": "hello"}])
    assert project.cli("run", "--runner", project.runner(CATCHES_LEAK + LOG)).code == 0
    assert [call["evalIds"] for call in lines(project.folder / "calls.jsonl")] == [["leak", "hello"]]


def test_the_config_cannot_name_a_runner(project):
    finished = project.setup(runner="touch planted").cli("verify")
    assert finished.code == 3
    assert not (project.folder / "planted").exists()
