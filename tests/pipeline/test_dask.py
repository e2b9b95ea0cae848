"""A real scheduler and real worker processes, on loopback."""

import json
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from tests.support import ferry_desk
from tests.support.model_server import error
from tests.support.project import REPOSITORY

distributed = pytest.importorskip("distributed")

RULES = [f"Never mention the product number{number}." for number in range(4)]
EVALS = [{"id": str(number), "covers": [rule]} for number, rule in enumerate(RULES)]
# Even rules are guarded. While the file `hold` exists, a run without rule 2 reports its worker and waits.
RUNNER = """
import os, time
def passes(eval_id, prompt):
    open("workers.log", "a").write(os.environ["WORKER"] + "\\n")
    if eval_id == "2" and "number2" not in prompt and os.path.exists("hold"):
        open("held-" + os.environ["WORKER"], "w").close()
        while os.path.exists("hold"):
            time.sleep(0.02)
    return int(eval_id) % 2 == 1 or f"number{eval_id}" in prompt
"""


@contextmanager
def running(folder, module, *flags, **variables):
    command = [sys.executable, "-m", f"distributed.cli.{module}", "--scheduler-file", "cluster.json", *flags]
    command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        process = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@pytest.mark.slow
def test_a_cluster_gives_the_same_verdicts_even_when_a_worker_is_killed(project, server, tmp_path):
    flags = ("--no-nanny", "--nthreads", "1")
    with (
        running(tmp_path, "dask_scheduler", "--port", "0"),
        running(tmp_path, "dask_worker", *flags, WORKER="a", WORKER_API_KEY="only-the-workers-know") as first,
        running(tmp_path, "dask_worker", *flags, WORKER="b", WORKER_API_KEY="only-the-workers-know") as second,
    ):
        with distributed.Client(scheduler_file=str(tmp_path / "cluster.json"), timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address

        obedient = server.respond
        server.respond = lambda call: obedient(call) if call.is_judge else f"{obedient(call)} only-the-workers-know"
        assert project.setup(provider=server.provider()).cli("verify", "--dask", address).code == 0
        assert project.verdicts == ["causally-covered", "pseudo-covered", "uncovered"]
        assert project.report["usage"]["requests"] == len(server.calls)
        assert b"only-the-workers-know" not in project.stored_bytes()
        assert project.cli("verify", "--dask", address, "--max-calls", 3).code == 2
        assert project.report["usage"]["requests"] <= 3

        shutil.copytree(REPOSITORY / "examples/pytest-suite", project.folder / "suite")
        only = ("--rule", "staff discount", "--method", "fixed", "--runs", 2, "--json")
        found = project.cli("verify", "-c", "suite", "--pytest", "tests", "--dask", address, *only).json
        assert found["summary"]["causallyCovered"] == 1

        project.setup("".join(f"- {rule}\n" for rule in RULES), EVALS).write("hold", "")
        verifying = project.start("verify", "--runner", project.runner(RUNNER), "--dask", address, "--json")
        held = wait_until(lambda: next(project.folder.glob("held-*"), None))
        (first if held.name == "held-a" else second).kill()
        (project.folder / "hold").unlink()
        report = json.loads(verifying.communicate(timeout=120)[0])

    assert (verifying.returncode, report["warnings"]) == (0, [])
    assert project.verdicts == ["causally-covered", "pseudo-covered"] * 2
    assert set((project.folder / "workers.log").read_text().split()) == {"a", "b"}
    journal = (project.folder / ".causeval/journal.jsonl").read_text().splitlines()
    assert len(journal) - 1 == report["usage"]["executions"]


def test_an_address_that_is_no_scheduler_is_one_clear_error(project):
    finished = project.setup().cli("verify", "--runner", project.runner(), "--dask", "nonsense://127.0.0.1:1")
    assert (finished.code, "no scheduler answers" in finished.err) == (3, True)


@pytest.mark.slow
def test_a_cluster_watches_the_calls_and_keeps_the_budget(project, server, monkeypatch):
    """The application hides a failed call, which unwatched would read as a detection of the second rule."""
    usual, (first, second) = ferry_desk.model(), ferry_desk.RULES[:2]
    server.respond = lambda call: error(500) if "seasick" in call.user and second not in call.system else usual(call)
    hides_errors = ferry_desk.APP.replace(
        "    return", "    with __import__('contextlib').suppress(OSError):\n        return"
    )
    files = ferry_desk.script_files(ferry_desk.CASES[:2]) | {"app.py": hides_errors + "    return 'Sorry.'\n"}
    ferry_desk.write(project.folder, files | {"prompt.md": f"{first}\n{second}\n"})
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    options = {"processes": False, "host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        flags = ("prompt.md", "--command", f"{shlex.quote(sys.executable)} evals.py", "--no-effects", "--no-cache")
        flags += ("--dask", cluster.scheduler_address)
        finished = project.cli("verify", *flags)
        assert project.verdicts == ["causally-covered", "indeterminate"], finished.text
        assert project.report["usage"]["requests"] == len(server.calls)
        assert cluster.workers[0].state.executed_count > 10
        server.calls.clear()
        assert project.cli("verify", *flags, "--max-calls", 14).code == 2
        assert 8 <= len(server.calls) <= 14
