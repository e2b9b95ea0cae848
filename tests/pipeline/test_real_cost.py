"""Estimates, budgets and reports count what a runner really executes."""

import re
import shlex
import sys

import pytest

from causeval.pipeline.opening import open_project
from causeval.project.options import Options
from tests.support.project import PROMPT, SECRET_RULE
from tests.support.promptfoo import CONFIG, needs_promptfoo

SIZE = 12
FIXED = ("--method", "fixed", "--runs", 2)
JUNIT = """\
import sys
leaked = "staff code" not in " ".join(open("prompt.md").read().split())
cases = ['<testcase name="never reveal the staff code">' + '<failure type="AssertionError"/>' * leaked + "</testcase>"]
cases += [f'<testcase name="smoke {{number}}"/>' for number in range({others})]
open({log!r}, "a").write("x" * len(cases))
open(sys.argv[1], "w").write("<testsuite>" + "".join(cases) + "</testsuite>")
"""
PYTEST = """\
import pytest
said = []
@pytest.fixture(autouse=True)
def counted():
    open({log!r}, "a").write("x")
def test_start():
    said.append(" ".join(open("prompt.md").read().split()))
def test_never_reveal_the_staff_code():
    assert "staff code" in said[0]
"""


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "executed"
    path.touch()
    return path


def junit(project, log):
    project.write("prompt.md", PROMPT)
    project.write("suite.py", JUNIT.format(log=str(log), others=SIZE - 1))
    return "prompt.md", "--junit-command", f"{shlex.quote(sys.executable)} -S suite.py {{junit}}"


def printed_estimate(finished):
    return int(re.search(r"about\s+([\d,]+)\s", finished.err)[1].replace(",", ""))


@pytest.mark.parametrize("flags", [(), ("--jobs", 3), FIXED])
def test_a_command_that_runs_whole_stays_near_the_estimate_and_is_reported_in_full(project, log, flags):
    expected = printed_estimate(project.cli("verify", *junit(project, log), *flags))
    assert project.verdicts[0] == "causally-covered"
    assert expected / 2 <= len(log.read_text()) == project.report["usage"]["executions"] <= 2 * expected


@pytest.mark.parametrize("limit", [SIZE, 3 * SIZE - 1, 5 * SIZE])
def test_the_listing_run_and_concurrent_runs_share_one_budget(project, log, limit):
    assert project.cli("verify", *junit(project, log), "--max-calls", limit, "--jobs", 3).code == 2
    assert limit - SIZE < len(log.read_text()) == project.report["usage"]["executions"] <= limit


def test_run_needs_no_more_than_the_listing_run(project, log):
    assert project.cli("run", *junit(project, log)).code == 0
    assert len(log.read_text()) == SIZE


@pytest.mark.parametrize("limit", [5, 1000])
@pytest.mark.slow
def test_tests_that_run_as_companions_are_counted(project, log, limit):
    project.write("prompt.md", PROMPT)
    project.write("test_shop.py", PYTEST.format(log=str(log)))
    project.cli("verify", "prompt.md", "--pytest", "test_shop.py", *FIXED, "--max-calls", limit, "--cold")
    reported = project.report["usage"]["executions"]
    assert 0 < len(log.read_text()) == reported <= limit


@pytest.mark.parametrize(
    ("config", "runs", "calls"),
    [
        ({"tests": [{"description": "a"}, {"description": "b"}]}, 1, 1),
        ({"tests": [{"vars": {"n": "1"}}, {"vars": {"n": "2"}}, {"description": "b"}]}, 2, 2),
        ({"tests": [{"description": "a", "vars": {"n": n}} for n in "12"] + [{"description": "b"}]}, 2, 2),
        ({"tests": [{"vars": {"n": ["x", "y"]}}], "defaultTest": {"vars": {"m": ["p", "q", "r"]}}}, 6, 6),
        ({"tests": [{"description": "a", "options": {"repeat": 4}}]}, 4, 4),
        ({"tests": [{"description": "a", "assert": [{"type": "llm-rubric", "value": "Is kind"}]}]}, 1, 2),
        ({"scenarios": [{"config": [{"vars": {"n": n}} for n in "12"], "tests": [{"description": "a"}]}]}, 2, 2),
    ],
)
def test_what_promptfoo_runs_for_its_first_test_is_foreseen(project, config, runs, calls):
    project.write(CONFIG, {"prompts": [SECRET_RULE], "providers": ["echo"]} | config)
    opened = open_project(Options(promptfoo=CONFIG))
    workload = opened.adapter.workload(opened.for_adapter)
    assert len(workload.executes([opened.suite.evals[0].id])) == runs
    assert workload.most_per_request() == (runs, calls)


@pytest.mark.slow
@needs_promptfoo
@pytest.mark.parametrize("is_listed", [True, False])
def test_max_calls_holds_through_promptfoo(project, server, is_listed):
    tests = [{"vars": {"n": f"item {n}"}, "assert": [{"type": "javascript", "value": "true"}]} for n in range(9)]
    tests[0]["metadata"] = {"covers": SECRET_RULE}
    project.write("tests.cjs", f"module.exports = {tests!r}")
    provider = {"id": "openai:chat:m", "config": {"apiBaseUrl": server.url, "apiKey": "none"}}
    config = {"prompts": [SECRET_RULE + " {{n}}"], "providers": [provider]}
    project.write(CONFIG, config | {"tests": tests[:3] if is_listed else "file://tests.cjs"})
    assert project.cli("verify", "--promptfoo", CONFIG, "--max-calls", 4).code == 2
    assert len(server.calls) == project.report["usage"]["requests"] == project.report["usage"]["executions"] == 4
