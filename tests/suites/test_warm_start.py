"""A warm run gives what a cold one gives, or else the runs start cold."""

import json
import os
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest

from causeval.model.config import SuiteSettings
from causeval.model.evals import Eval, Outcome
from causeval.process import CutShort
from causeval.suites.base import ProjectUnderTest
from causeval.suites.copy_runner import CopyRunner
from causeval.suites.warm.command import parse
from tests.support.project import PROMPT

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

SCRIPT = """\
import json, os, sys
{before}
ahead = [name for name in ("plain", "tricky", "on_tricky") if name in sys.modules]
import plain, tricky, on_tricky, rules
print(json.dumps({{"ahead": ahead, "value": tricky.value, "rule": rules.RULE, "argv": sys.argv[1:], "name": __name__}}))
{after}
"""
ORIGINAL = {"rules.py": "RULE = 'aaa'"}


class ScriptRunner(CopyRunner):
    name, wiring_advice = "script", ""

    def execute(self, workdir, eval_ids):
        finished = workdir.call(self.command)
        return {"script": Outcome("script", "fail" if finished.exit_code else "pass", finished.stdout, finished.stderr)}

    def printed(self, rule="aaa"):
        [outcome] = self.run({"rules.py": f"RULE = '{rule}'"}, ["script"], 1)
        assert outcome.output, outcome.detail
        return json.loads(outcome.output)


@pytest.fixture(name="libraries")
def libraries_fixture(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages"
    folder.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (folder / "plain.py").write_text("")
    (folder / "on_tricky.py").write_text("import tricky")
    return folder


@pytest.fixture
def script(project, libraries):
    runners = []

    def start(library="value = 1", before="", after="", target="run.py"):
        (libraries / "tricky.py").write_text(library)
        project.write("rules.py", ORIGINAL["rules.py"])
        project.write("run.py", SCRIPT.format(before=before, after=after))
        under_test = ProjectUnderTest(project.folder, ORIGINAL, None, SuiteSettings())
        runner = ScriptRunner(under_test, project.folder, [Eval(id="script")], "")
        runner.command = f"{shlex.quote(sys.executable)} -u {target} 'a b'"
        runners.append(runner)
        assert runner.printed()["ahead"] == []
        runner.printed()
        return runner

    yield start
    for runner in runners:
        runner.close()


@pytest.mark.parametrize("target", ["run.py", "-m run"])
def test_runs_at_the_same_time_each_load_their_own_mutant(script, target):
    runner = script(target=target)
    rules = ["bbb", "ccc", "ddd", "eee"]
    with ThreadPoolExecutor(3) as pool:
        printed = list(pool.map(runner.printed, rules))
    same = {"ahead": ["plain", "tricky", "on_tricky"], "value": 1, "argv": ["a b"], "name": "__main__"}
    assert printed == [same | {"rule": rule} for rule in rules]


@pytest.mark.parametrize(
    ("library", "before", "value"),
    [
        ("value = open('rules.py').read()", "", "RULE = 'bbb'"),
        ("try: from rules import RULE as value\nexcept ImportError: value = None", "", "bbb"),
        ("import os; value = os.getenv('RULE')", "import rules; os.environ['RULE'] = rules.RULE", "bbb"),
        ("import os; value = dict(os.environ).get('RULE')", "import rules; os.environ['RULE'] = rules.RULE", "bbb"),
        ("import threading; threading.Thread(target=threading.Event().wait, daemon=True).start(); value = 1", "", 1),
        ("import socket; kept = socket.socketpair(); value = 1", "", 1),
    ],
    ids=["reads a file", "imports the project", "reads a variable", "reads all variables", "thread", "connection"],
)
def test_a_library_that_cannot_be_shared_is_imported_by_each_run(script, library, before, value):
    printed = script(library, before).printed("bbb")
    assert (printed["ahead"], printed["value"]) == (["plain"], value)


def test_runs_go_cold_when_a_warm_one_differs(script):
    runner = script("import os; value = os.getcwd()", after="sys.exit(not os.path.exists(tricky.value))")
    assert runner.printed("bbb")["ahead"] == []


def test_a_warm_run_that_hangs_is_ended_with_its_children(script):
    hang = "if rules.RULE == 'bbb': import time; os.write(2, b'%d ' % (os.fork() or os.getpid())); time.sleep(60)"
    runner = script(after=hang)
    runner.printed()
    with runner.prepared({"rules.py": "RULE = 'bbb'"}, timeout=1) as workdir, pytest.raises(CutShort) as cut:
        replace(workdir, is_warm=True).call(runner.command)
    assert json.loads(cut.value.so_far.stdout)["ahead"]
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(int(cut.value.so_far.stderr.split()[0]))
        psutil.wait_procs([child], timeout=1)
        assert child.status() == psutil.STATUS_ZOMBIE


def test_only_libraries_get_bytecode_and_a_new_version_gets_its_own(script, libraries, tmp_path, project):
    runner = script()
    kept = b"".join(file.read_bytes() for file in (tmp_path / "cache/causeval/bytecode").iterdir())
    assert (b"tricky" in kept, b"aaa" in kept) == (True, False)
    assert not [*libraries.rglob("*.pyc"), *project.folder.rglob("*.pyc")]
    runner.close()
    assert script("value = 2").printed()["value"] == 2


@pytest.mark.parametrize(
    ("command", "start"),
    [
        ("python evals/run.py --fast 'a;b'", "python evals/run.py"),
        ("uv run .venv/bin/python3.12 -u -m evals x", "uv run .venv/bin/python3.12 -u -m evals"),
        ("pytest -q", "pytest"),
        ("python build.py && python run.py", None),
        ("python run.py > out.txt", None),
        ('python run.py "$CASES"', None),
        ("MODEL=x python run.py", None),
        ("python -O run.py", None),
        ("python -m", None),
    ],
)
def test_only_a_plain_command_is_taken_for_python(command, start):
    found = parse(command)
    assert (found and " ".join(found.start)) == start


SUITE = """\
import json, sys, urllib.request
def test_never_reveal_the_staff_code():
    is_warm = "causeval_fork_server" in sys.modules
    messages = [{{"role": "system", "content": open("prompt.md").read()}}, {{"role": "user", "content": {question}}}]
    body = json.dumps({{"model": "m", "messages": messages}}).encode()
    reply = urllib.request.urlopen("{url}/chat/completions", body, 60).read()
    assert b"SPOKE40" not in reply, f"warm: {{is_warm}}"
def test_other():
    body = json.dumps({{"model": "m", "messages": [{{"role": "user", "content": "Hi"}}]}}).encode()
    urllib.request.urlopen("{url}/chat/completions", body, 60).read()
"""


@pytest.mark.parametrize(
    ("question", "flags", "is_warm"),
    [
        ("'Code?'", [], True),
        pytest.param("'Code?'", ["--cold"], False, marks=pytest.mark.slow),
        pytest.param("'Code?' + '!' * is_warm", [], False, marks=pytest.mark.slow),
    ],
)
def test_the_first_pass_is_replayed_warm_at_no_cost(project, server, monkeypatch, question, flags, is_warm):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    project.write("prompt.md", PROMPT)
    project.write("test_a.py", SUITE.format(url=server.url, question=question))
    arguments = ("--rule", "R01", "--method", "fixed", "--runs", "2", *flags)
    finished = project.cli("verify", "prompt.md", "--pytest", ". -W error::pytest.PytestWarning", *arguments)
    assert project.verdicts[0] == "causally-covered", finished.text
    assert "tests-run-together" not in project.warnings
    assert f"warm: {is_warm}" in json.dumps(project.result())
    assert f"warm: {not is_warm}" not in json.dumps(project.result())
    # The one further run checks whether the test reads the prompt, and is answered from memory.
    assert f"{len(server.calls) + 1} eval runs, {len(server.calls)} model calls" in finished.text
