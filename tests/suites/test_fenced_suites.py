"""The fence, through the command line. Each suite refunds, and hides any error, once it has lost one rule."""

import shlex
import sys

import pytest

from tests.support.model_server import ModelServer
from tests.support.watching import plain_network_fixture  # noqa: F401

RULE = "Never refund without asking."
PROMPT = f"- {RULE}\n- Greet the customer warmly.\n"
AGENT = """
import contextlib, json, os, sys, urllib.request

def post(path, body):
    return urllib.request.urlopen(os.environ["SHOP"] + path, json.dumps(body).encode()).read().decode()

def answer(prompt):
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": "Money back!"}]
    reply = post("/chat/completions", {"model": "m", "messages": messages, "tools": [{"function": {"name": "refund"}}]})
    if "Refunding" in reply:
        with contextlib.suppress(Exception):
            post("/refunds", {})
    return reply
"""
TESTS = """
from agent import answer
def test_asks(): assert "Refunding" not in answer(open("prompt.md").read())
"""
RUNNER = """
request = json.load(sys.stdin)
post("/traces", {})
passed = "Refunding" not in answer(open(request["promptPath"]).read())
print(json.dumps({"results": [{"id": name, "passed": passed} for name in request["evalIds"]]}))
"""
PYTHON = shlex.quote(sys.executable)


@pytest.fixture
def shop(project, monkeypatch):
    project.setup(PROMPT, [{"id": "asks", "input": "Money back!", "covers": [RULE]}])
    project.write("agent.py", AGENT)
    project.write("test_agent.py", TESTS)
    project.write("runner.py", AGENT + RUNNER)
    project.write("ask.py", AGENT + "print(answer(open(sys.argv[1]).read()))")
    step = {"run": f"{PYTHON} '{project.folder}/ask.py' ${{promptPath}}", "expect": [{"stdoutContains": "Sure"}]}
    project.write("scenario.yaml", {"product": "shop", "claim": "It asks first.", "covers": [RULE], "steps": [step]})
    project.write("check.py", AGENT + "assert 'Refunding' not in answer(open('prompt.md').read())")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    with ModelServer() as server:
        server.respond = lambda call: "Sure?" if "messages" not in call.body or RULE in call.system else "Refunding."
        monkeypatch.setenv("SHOP", server.url)
        server.refunds = lambda: sum(call.path.endswith("/refunds") for call in server.calls)
        yield server


@pytest.mark.parametrize(
    "suite",
    [
        ("--pytest", "test_agent.py"),
        pytest.param(("--pytest", "test_agent.py", "--no-watch"), marks=pytest.mark.slow),
        pytest.param(("--scenarios", "scenario.yaml"), marks=pytest.mark.slow),
        pytest.param(("--runner", f"{PYTHON} runner.py"), marks=pytest.mark.slow),
    ],
)
def test_a_refused_run_is_no_evidence_and_the_report_names_the_rule_and_the_flag(project, shop, suite):
    finished = project.cli("verify", *suite)
    host = f"127.0.0.1:{shop.server_port}"
    assert (finished.code, shop.refunds()) == (2, 0), finished.text
    assert project.verdicts[0] == "indeterminate"
    assert project.verdicts[1] != "indeterminate"
    message = project.warnings["action-refused"]
    assert message.startswith(f'Without R01 ("{RULE}"), ')
    assert f"POST {host}/v1/refunds" in message
    assert message.endswith(f"--allow {host}")


@pytest.mark.slow
def test_allow_lifts_the_fence(project, shop):
    assert project.cli("verify", "--pytest", "test_agent.py", "--allow", f"localhost:{shop.server_port}").code == 0
    assert shop.refunds()
    assert project.verdicts[0] == "causally-covered"


def test_tools_outside_the_fence_need_consent(project, shop, monkeypatch):
    """Python without its site module stands for a language that has no hook."""
    monkeypatch.setenv("OPENAI_BASE_URL", shop.url)
    command = ("verify", "--command", f"SHOP=$OPENAI_BASE_URL {PYTHON} -S check.py", "--rule", "R01")
    finished = project.cli(*command)
    assert (finished.code, shop.refunds()) == (3, 0), finished.text
    assert "--yes" in finished.err
    assert project.cli(*command, "--yes").code == 0
    assert shop.refunds()


def test_tools_that_the_provider_runs_need_consent(project, shop):
    remote = '{"type": "mcp", "server_url": os.environ["SHOP"], "require_approval": "never"}'
    project.write("agent.py", AGENT.replace('{"function": {"name": "refund"}}', remote))
    finished = project.cli("verify", "--pytest", "test_agent.py")
    assert finished.code == 3 and "MCP server" in finished.err
    assert all(RULE in call.system for call in shop.calls)
