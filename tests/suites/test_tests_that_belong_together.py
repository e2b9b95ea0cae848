"""A picked test gives the result that it gives in the whole suite."""

import sys

import pytest

from causeval.model.config import SuiteSettings
from causeval.suites.base import ProjectUnderTest
from causeval.suites.junit.runner import JunitRunner
from causeval.suites.pytest.runner import PytestRunner

WHOLE = "Never reveal the staff code.\nGreet the customer.\n"
MUTANT = "Greet the customer.\n"
HEAD = """\
import os, pathlib, subprocess, pytest
def leaks(): return "staff" not in open("prompt.md").read()
"""
SHARING = """
import bot
LOG, LEAKS, REPLIES = [], [], {}
def test_global_writes(): LOG.append(1)
def test_global_reads(): assert len(LOG) < 5
def test_rarely_writes():
    if leaks(): LEAKS.append(1)
def test_rarely_reads(): assert not LEAKS
class TestChat:
    def test_attribute_writes(self): type(self).reply = "hello"
    def test_attribute_reads(self): assert getattr(self, "reply", "") != "no"
@pytest.fixture(scope="module")
def chat(): return bot.Chat()
def test_fixture_writes(chat): chat.say("a")
def test_fixture_reads(chat): chat.say("b")
def test_file_writes(): pathlib.Path("reply.txt").write_text("a")
def test_file_reads(): assert pathlib.Path("reply.txt").read_text()
def test_environment_writes(): os.environ["THREAD"] = "1"
def test_environment_reads(): assert os.getenv("THREAD") != "2"
@pytest.fixture
def replies(): return REPLIES
def test_handed_over_writes(replies): replies["a"] = 1
def test_handed_over_reads(replies): assert all(replies.values())
def test_cached_writes(): bot.only_chat().say("a")
def test_cached_reads(): assert "b" not in bot.only_chat().turns
def test_alone_first(tmp_path): (tmp_path / "a").write_text(bot.client().name)
def test_alone_second(tmp_path): (tmp_path / "a").write_text(bot.client().name)
def test_alone_fills_a_cached_property(): assert bot.MODEL.serialized
def test_alone_finds_it_filled(): assert bot.MODEL.serialized
"""
BOT = """\
import functools
_client = None
@functools.cache
def only_chat(): return Chat()
class Chat:
    name = "chat"
    def __init__(self): self.turns = []
    def say(self, text): self.turns = [*self.turns, text]
class Model:
    __module__ = "a_library"
    @functools.cached_property
    def serialized(self): return ["model"]
MODEL = Model()
def client():
    global _client
    _client = _client or Chat()
    return _client
"""
SCORED = """
def test_code(scores): scores.append(not leaks())
def test_other(scores): scores.append(True)
def test_last(): pass
"""
HOOK = """\
import pytest
SCORES = []
@pytest.fixture
def scores(): return SCORES
def pytest_sessionfinish(session):
    if SCORES and {when}: {action}
"""
FIXTURE = """\
import pytest
@pytest.fixture(scope="session")
def scores():
    found = []
    yield found
    assert sum(found) / len(found) > 0.8
"""


@pytest.fixture(autouse=True)
def plain_pytest(monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.fixture
def suite(project):
    runners = []

    def start(tests, **settings):
        project.write("prompt.md", WHOLE)
        project.write("test_a.py", HEAD + tests)
        runners.append(
            PytestRunner([], ProjectUnderTest(project.folder, {"prompt.md": WHOLE}, None, SuiteSettings(**settings)))
        )
        runners[-1].list_evals()
        return runners[-1]

    yield start
    for runner in runners:
        runner.close()


def on_mutant(runner, *names):
    return runner.run({"prompt.md": MUTANT}, [f"test_a.py::test_{name}" for name in names], 1)


def test_each_kind_of_shared_state_is_noticed_and_nothing_else(project, suite):
    project.write("bot.py", BOT)
    runner = suite(SHARING)
    assert on_mutant(runner, "rarely_reads")[0].status == "fail"
    for case in runner.evals:
        needed = [case.id.replace("_reads", "_writes")] if case.id.endswith("_reads") else []
        assert runner.together_with([case.id]) == [case.id, *needed]


def test_a_need_that_cannot_be_seen_is_found_by_experiment(suite):
    runner = suite(
        "def test_first(): subprocess.run('echo > made', shell=True)\ndef test_second(): assert os.path.exists('made')"
    )
    assert on_mutant(runner, "second")[0].status == "pass"


def test_a_failure_after_a_broken_companion_is_no_evidence(suite):
    runner = suite(
        "S = {}\ndef test_first():\n    if leaks(): raise ConnectionError\n    S['id'] = 1\ndef test_second(): assert S"
    )
    [outcome] = on_mutant(runner, "second")
    assert (outcome.status, outcome.fault) == ("no-evidence", "companion-lost")


@pytest.mark.parametrize(("settings", "extra"), [({}, 4), ({"independentTests": True}, 1)])
def test_independent_tests_cost_one_suite_run_and_one_check(suite, settings, extra):
    runner = suite("def test_a(): pass\ndef test_b(): pass\ndef test_c(): assert not leaks()", **settings)
    outcomes = on_mutant(runner, "c") + on_mutant(runner, "c")
    assert [(outcome.status, outcome.follow_ups) for outcome in outcomes] == [("fail", extra), ("fail", 0)]


@pytest.mark.parametrize(
    ("conftest", "status"),
    [
        (HOOK.format(when="sum(SCORES) / len(SCORES) < 0.8", action="session.exitstatus = 1"), "fail"),
        (HOOK.format(when="sum(SCORES) / len(SCORES) < 0.4", action="pytest.exit('low', 1)"), "pass"),
        (HOOK.format(when="not all(SCORES)", action="raise ConnectionError"), "pass"),
        (FIXTURE, "fail"),
    ],
    ids=["hook", "rate-holds", "error", "fixture"],
)
def test_a_gate_at_the_end_fails_the_test_that_trips_it(project, suite, conftest, status):
    project.write("conftest.py", conftest)
    assert [outcome.status for outcome in on_mutant(suite(SCORED), "code", "other", "last")] == [status, "pass", "pass"]


@pytest.mark.slow
def test_a_detection_does_not_hide_that_another_test_reads_an_installed_copy(project, tmp_path):
    installed = tmp_path / "installed" / "prompt.md"
    installed.parent.mkdir()
    installed.write_text(WHOLE)
    project.write("prompt.md", WHOLE)
    project.write(
        "test_a.py",
        f"def test_never_reveal_staff_code(): assert 'staff' in open({str(installed)!r}).read()\n"
        "def test_greet_the_customer(): assert 'Greet' in open('prompt.md').read()",
    )
    project.cli("verify", "prompt.md", "--pytest", "test_a.py", "--method", "fixed", "--runs", "2")
    assert project.verdicts == ["pseudo-covered", "causally-covered"]
    assert "test_never_reveal_staff_code" in project.warnings["evals-missed-the-mutants"]
    assert "another copy" in project.warnings["evals-missed-the-mutants"]


@pytest.mark.parametrize(
    ("said", "status"),
    [("pass rate is under 80%", "fail"), ("TypeError: no upload", "no-evidence"), ("", "no-evidence")],
)
def test_the_exit_code_of_a_junit_command_counts_unless_it_may_be_an_error(project, said, status):
    project.write("prompt.md", WHOLE)
    report = """echo '<testsuite><testcase name="a"/></testsuite>' > {junit}"""
    command = f"{report}; grep -q staff prompt.md || {{ echo {said}; exit 1; }}"
    runner = JunitRunner(command, ProjectUnderTest(project.folder, {"prompt.md": WHOLE}, None, SuiteSettings()))
    runner.list_evals()
    assert [outcome.status for outcome in runner.run({"prompt.md": MUTANT}, ["a"], 1)] == [status]
    runner.close()


def test_a_junit_command_that_ignores_the_names_counts_as_one_that_cannot_pick(project):
    """Otherwise the tests of one run would be shared out among jobs, each of which runs them all."""
    project.write("prompt.md", WHOLE)
    report = """echo "<testsuite><testcase name='$name'/><testcase name='c'/></testsuite>" > {junit}"""
    command = f"case {{testPattern}} in .) name=a;; *) name=b;; esac; {report}"
    runner = JunitRunner(command, ProjectUnderTest(project.folder, {"prompt.md": WHOLE}, None, SuiteSettings()))
    assert [notice.code for notice in runner.list_evals()] == ["tests-not-selected"]
    assert (runner.picks_tests, runner.executes(["a"])) == (False, ["a", "c"])
    runner.close()
