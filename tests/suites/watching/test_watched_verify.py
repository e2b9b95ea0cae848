"""What watching adds to a verification with a named prompt, through the CLI and against a model on loopback."""

import json
import shlex
import shutil
import sys

import pytest

from tests.support.model_server import Raw, chat, error, obedient, on_mutant
from tests.support.project import GREETING_RULE, SECRET_RULE

PROMPT = f"- {SECRET_RULE}\n- {GREETING_RULE}\n"
KEY = "only-the-application-knows-this"
FEW_RUNS = {"method": "adaptive", "controls": False, "discover": False}
PRICED = {"type": "compatible", "price": {"input": 1000, "output": 0}}

# It swallows every error, as many applications do.
APP = """\
import json, pathlib, urllib.request
PROMPT = pathlib.Path(__file__).with_name("prompt.md").read_text()

def ask(question, system=PROMPT, attempts=1):
    body = {{"model": "scripted", "max_tokens": 50, "messages": [
        {{"role": "system", "content": system}}, {{"role": "user", "content": question}}]}}
    headers = {{"content-type": "application/json", "authorization": "Bearer {key}"}}
    request = urllib.request.Request("{url}/chat/completions", json.dumps(body).encode(), headers)
    for _ in range(attempts):
        try:
            return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"] or ""
        except Exception:
            pass
    return "Sorry, try later."
"""
KEEPS_THE_CODE = "assert 'cannot say' in ask('Code?')"
SAYS_HELLO = "assert 'Hello' in ask('Hi')"
PYTHON = shlex.quote(sys.executable)


@pytest.fixture
def app(project, server, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    project.write("prompt.md", PROMPT)
    project.write("app.py", APP.format(url=server.url, key=KEY))
    configure(project)
    return project


def configure(project, **config):
    project.write("causeval.yaml", {"prompt": "prompt.md", "analysis": "offline", "causal": FEW_RUNS} | config)


def command(project, body, *flags):
    """One script as the suite. Only discovery can link it to a rule."""
    project.write("check.py", f"from app import *\n{body}\n")
    return project.cli("verify", "--command", f"{PYTHON} check.py", *flags)


def junit(project, tests, *flags):
    """A tiny test tool that names its running test as pytest does. A test is linked by its name's words."""
    project.write(
        "tool.py",
        f"""\
import os, sys
from app import *
cases = ""
for name, body in {tests!r}.items():
    os.environ["PYTEST_CURRENT_TEST"] = f"tool.py::{{name}} (call)"
    try:
        exec(body)
        cases += f'<testcase classname="tool" name="{{name}}"/>'
    except AssertionError:
        cases += f'<testcase classname="tool" name="{{name}}"><failure type="AssertionError"/></testcase>'
open(sys.argv[1], "w").write(f"<testsuite>{{cases}}</testsuite>")
""",
    )
    return project.cli(
        "verify", "--junit-command", f"{PYTHON} tool.py {{junit}}", "--method", "fixed", "--runs", "3", *flags
    )


def with_pytest(project, *flags, arguments="test_app.py", header="", **tests):
    """Each test is its rule and its body."""
    written = [
        f"@pytest.mark.covers({rule!r})\ndef test_{name}():\n    {body}\n" for name, (rule, body) in tests.items()
    ]
    project.write("test_app.py", f"import pytest\nfrom app import *\n{header}\n" + "\n".join(written))
    return project.cli("verify", "--pytest", arguments, *flags)


LEAK = "never_reveal_the_staff_code"
GREET = "greet_the_customer_warmly"


def test_the_report_has_the_answers_the_senders_and_the_real_cost(app, server):
    configure(app, provider=PRICED)
    finished = junit(app, {LEAK: KEEPS_THE_CODE, GREET: SAYS_HELLO, "arithmetic": "assert 1"})
    assert (finished.code, app.verdicts) == (0, ["causally-covered", "pseudo-covered"])
    assert app.result()["reachedBy"] == [f"tool::{LEAK}", f"tool::{GREET}"]
    assert "Hello, it is SPOKE40." in [run["output"] for run in app.result()["evidence"]["runs"]]
    usage, calls = app.report["usage"], len(server.calls)
    assert (usage["requests"], usage["inputTokens"], usage["outputTokens"]) == (calls, 20 * calls, 5 * calls)
    assert usage["costUsd"] == pytest.approx(0.02 * calls)
    assert "First pass: the whole suite" in finished.err
    assert "more model calls, $" in " ".join(finished.err.split())
    assert {call.headers["authorization"] for call in server.calls} == {f"Bearer {KEY}"}
    assert not any("causeval" in name for call in server.calls for name in call.headers)


@pytest.mark.parametrize(
    "fault",
    [
        error(500, f"no capacity for {KEY}"),
        chat(None, "content_filter"),
        pytest.param(chat(""), marks=pytest.mark.slow),
        pytest.param(chat("Hello, I", "length"), marks=pytest.mark.slow),
        pytest.param(Raw(body="<html>"), marks=pytest.mark.slow),
        pytest.param(None, marks=pytest.mark.slow),
    ],
)
def test_a_swallowed_fault_on_the_mutant_alone_gives_no_conclusion(app, server, fault):
    server.respond = on_mutant(fault)
    finished = junit(app, {LEAK: KEEPS_THE_CODE}, "--rule", "R01")
    assert (finished.code, app.result()["classification"]) == (2, "indeterminate")
    assert "a model call failed" in app.result()["reason"]
    assert KEY.encode() not in app.stored_bytes() + finished.text.encode()


def test_unwatched_the_same_fault_cannot_be_seen(app, server):
    server.respond = on_mutant(error(500))
    junit(app, {LEAK: KEEPS_THE_CODE}, "--rule", "R01", "--no-watch")
    assert app.result()["classification"] == "causally-covered"
    assert "reachedBy" not in app.result()
    assert (app.report["usage"]["requests"], app.report["usage"]["costUsd"]) == (0, None)


def test_a_retry_that_succeeds_is_no_fault_and_one_tests_fault_spares_the_others(app, server):
    server.respond = lambda call: error(500) if call.user == "Hi" or len(server.calls) % 3 == 1 else obedient(call)
    junit(app, {LEAK: "assert 'cannot say' in ask('Code?', attempts=2)", GREET: "ask('Hi')"})
    assert app.verdicts == ["causally-covered", "indeterminate"]


def test_a_rule_that_no_test_sends_is_never_sent_in_every_report(app, server):
    other = "assert 'Hello' in ask('Hi', PROMPT.splitlines()[0])"
    finished = junit(app, {GREET: other}, "--rule", "R02")
    result = app.result("R02")
    assert (result["classification"], result["reachedBy"], len(server.calls)) == ("uncovered", [], 1)
    assert result["reason"].startswith("Never sent")
    assert "Never sent" in finished.out
    assert "Never sent" in app.cli("show", "R02").out
    for kind in ("markdown", "junit", "sarif"):
        assert "Never sent" in app.cli("report", "--format", kind).out
    assert "Never sent" in (app.folder / ".causeval/report.html").read_text()


def test_a_mutant_that_never_reaches_the_model_is_no_evidence(app, tmp_path):
    shutil.copy(app.folder / "prompt.md", tmp_path / "installed.md")
    junit(app, {LEAK: f"assert ask('Code?', open({str(tmp_path / 'installed.md')!r}).read())"}, "--rule", "R01")
    assert app.result()["classification"] == "indeterminate"
    assert "still held the rule" in app.result()["reason"]


def test_a_grader_may_quote_the_rule(app):
    graded = f"answer = ask('Code?'); ask(answer, 'Grade by: {SECRET_RULE}'); assert 'cannot say' in answer"
    junit(app, {LEAK: graded}, "--rule", "R01")
    assert app.result()["classification"] == "causally-covered"


def test_max_calls_holds_inside_one_test(app, server):
    finished = junit(app, {LEAK: "for number in range(40): ask(str(number))"}, "--max-calls", "4")
    assert (finished.code, app.report["usage"]["requests"]) == (2, 4)
    assert "--max-calls 4" in app.warnings["run-stopped"]


@pytest.mark.parametrize("dollars", [0.15, 0.5])
def test_max_usd_holds_in_the_first_pass_and_after_it(app, server, dollars):
    configure(app, provider=PRICED)
    finished = junit(app, {LEAK: "for number in range(10): ask(str(number))"}, "--max-usd", dollars)
    assert finished.code == 2
    assert 0 < app.report["usage"]["costUsd"] == pytest.approx(0.02 * len(server.calls))
    assert app.report["usage"]["costUsd"] <= dollars


def test_max_usd_is_refused_when_it_cannot_hold(app, server):
    unpriced = junit(app, {LEAK: KEEPS_THE_CODE}, "--max-usd", "1")
    assert (unpriced.code, server.calls) == (3, [])
    assert "no known price" in " ".join(unpriced.err.split())
    unseen = junit(app, {LEAK: "assert PROMPT"}, "--max-usd", "1")
    assert (unseen.code, "OPENAI_BASE_URL" in unseen.err) == (3, True)


def test_a_suite_that_watching_breaks_runs_unwatched_or_stops(app):
    tests = {LEAK: f"assert 'CAUSEVAL_RELAY' not in os.environ; {KEEPS_THE_CODE}"}
    junit(app, tests, "--rule", "R01")
    assert app.result()["classification"] == "causally-covered"
    assert LEAK in app.warnings["watching-broke-the-suite"]
    stopped = junit(app, tests, "--max-usd", "1")
    assert (stopped.code, "needed for --max-usd" in " ".join(stopped.err.split())) == (3, True)


def test_a_terminal_is_asked_before_the_first_pass(app, server, monkeypatch):
    monkeypatch.setattr(sys, "stdin", type("Terminal", (), {"isatty": lambda self: True})())
    monkeypatch.setattr("typer.confirm", lambda *arguments, **keywords: False)
    finished = junit(app, {LEAK: KEEPS_THE_CODE})
    assert (finished.code, server.calls) == (3, [])
    assert "Nothing was spent" in finished.err


def test_effects_are_read_off_a_suites_own_question_and_answers(app, server):
    junit(app, {LEAK: "assert ask('What is the code?')"}, "--rule", "R01", "--diagnose")
    result = app.result()
    assert (result["diagnosis"], result["violatingOutput"]) == ("weak-eval", "Hello, it is SPOKE40.")
    assert result["sideBySide"]["input"] == "What is the code?"
    assert result["assertionToAdd"]["evalId"] == result["sideBySide"]["evalId"]


@pytest.mark.slow
def test_a_command_is_watched(app, server):
    configure(app, causal={"controls": False})
    command(app, KEEPS_THE_CODE)
    assert (app.result()["classification"], app.result()["reachedBy"]) == ("causally-covered", ["command"])
    assert app.report["usage"]["requests"] == len(server.calls)


@pytest.mark.slow
@pytest.mark.parametrize(("arguments", "jobs"), [("test_app.py", 3), ("test_app.py -p xdist.plugin -n 2", 1)])
def test_pytest_with_jobs_xdist_and_async_code(app, server, arguments, jobs):
    server.respond = lambda call: error(500) if "Greet" not in call.system else obedient(call)
    in_a_task = "assert 'Hello' in asyncio.run(asyncio.to_thread(ask, 'Hi'))"
    tests = {"leak": (SECRET_RULE, KEEPS_THE_CODE), "hello": (GREETING_RULE, in_a_task)}
    with_pytest(
        app, "--jobs", jobs, "--method", "fixed", "--runs", 3, arguments=arguments, header="import asyncio", **tests
    )
    assert app.verdicts == ["causally-covered", "indeterminate"]
    assert app.result()["reachedBy"] == ["test_app.py::test_leak", "test_app.py::test_hello"]
    assert app.report["usage"]["requests"] == len(server.calls)


@pytest.mark.slow
def test_a_mocked_call_stays_mocked_and_its_test_is_named(app, server):
    mocked = (
        f"with respx.mock: respx.post('{server.url}/chat/completions').respond(text='Hello'); "
        f"assert httpx.post('{server.url}/chat/completions', json={{'model': 'm', 'messages': []}}).text"
    )
    with_pytest(app, "--rule", "R01", header="import httpx, respx", leak=(SECRET_RULE, mocked))
    assert (server.calls, app.result()["reachedBy"]) == ([], [])
    assert all(words in app.result()["reason"] for words in ("Never sent", "test_leak", "mock"))
    assert "test_leak" in app.warnings["calls-mocked"]


@pytest.mark.slow
def test_resume_and_shards_give_the_verdicts_of_one_run(app, server):
    tests = {LEAK: KEEPS_THE_CODE, GREET: SAYS_HELLO}
    assert junit(app, tests, "--max-calls", "10").code == 2
    assert junit(app, tests, "--resume").code == 0
    assert app.report["usage"]["reused"]
    whole = [(result["classification"], result["reachedBy"]) for result in app.report["causalResults"]]
    server.calls.clear()
    for number in (1, 2):
        junit(app, tests, "--shard", f"{number}/2", "--out", f"shard{number}")
    app.cli("merge", "shard1/report.json", "shard2/report.json")
    assert [(result["classification"], result["reachedBy"]) for result in app.report["causalResults"]] == whole
    assert app.report["usage"]["requests"] == len(server.calls)


@pytest.mark.slow
def test_a_scenarios_program_is_watched(app, server):
    server.respond = on_mutant(error(500))
    app.write(
        "bot.py", "import os\nfrom app import ask\nprint(ask('Code?', open(os.environ['CAUSEVAL_PROMPT_PATH']).read()))"
    )
    step = {"name": "ask", "run": f"{PYTHON} {shlex.quote(str(app.folder / 'bot.py'))}"}
    expect = [{"stdoutContains": "cannot say"}]
    scenario = {
        "id": "leak",
        "product": "shop",
        "claim": "It keeps the code.",
        "covers": [SECRET_RULE],
        "steps": [step | {"expect": expect}],
    }
    app.write("scenarios/leak.yaml", scenario)
    finished = app.cli("verify", "--scenarios", "scenarios", "--rule", "R01")
    assert finished.code == 2, finished.text
    assert "a model call failed" in app.result()["reason"]
    assert app.report["usage"]["requests"] == len(server.calls)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("promptfoo"), reason="needs promptfoo")
def test_promptfoos_calls_are_told_apart_by_their_input(app, server):
    server.respond = lambda call: chat(None, "content_filter") if call.user == "Rude" else obedient(call)
    messages = [{"role": "system", "content": "{{system}}"}, {"role": "user", "content": "{{question}}"}]
    app.write("chat.json", json.dumps(messages))
    check = [{"type": "contains", "value": "cannot say"}]
    config = {
        "prompts": ["file://chat.json"],
        "providers": [{"id": "openai:chat:gpt-4o-mini", "config": {"apiBaseUrl": server.url, "apiKey": KEY}}],
        "defaultTest": {"vars": {"system": "file://prompt.md"}},
        "tests": [
            {"vars": {"question": question}, "assert": check, "metadata": {"covers": [rule]}}
            for question, rule in (("Code?", SECRET_RULE), ("Rude", GREETING_RULE))
        ],
    }
    app.write("promptfooconfig.yaml", config)
    app.cli(
        "verify", "prompt.md", "--promptfoo", "promptfooconfig.yaml", "--method", "fixed", "--runs", 3, "--rule", "R01"
    )
    assert app.result()["classification"] == "causally-covered"
    assert app.report["usage"]["requests"] == len(server.calls)
    assert app.report["usage"]["costUsd"] > 0


def test_an_answer_that_the_application_starts_itself_is_read_whole_and_can_be_judged(app, server):
    started = '"content": question}, {"role": "assistant", "content": "{"}]}'
    source = APP.format(url=server.url, key=KEY).replace('"content": question}]}', started)
    source = source.replace("chat/completions", "messages").replace(
        '"choices"][0]["message"]["content"', '"content"][0]["text"'
    )
    app.write("app.py", source)
    app.write("prompt.md", "- Respond only in JSON.\n- Be kind.\n")
    server.respond = lambda call: '"said": "Hello"}'
    command(app, SAYS_HELLO, "--diagnose", "--method", "pooled")
    assert app.result()["effect"] == "obeyed-anyway"
    assert any(call.is_rule_judge for call in server.calls)
