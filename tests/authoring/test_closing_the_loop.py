"""Drafting by experiment, and landing the drafts where the team's tests are."""

import json
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.support.drafting import ACCEPTED, LINE_RULE, PROMPT, drafting, evals_in, is_drafting, set_up
from tests.support.project import REPOSITORY
from tests.support.promptfoo import CONFIG, needs_promptfoo
from tests.support.repository import commit, repo_fixture  # noqa: F401
from tests.support.skills import SIGN_RULE, write_skill, writer

KEY = "key-of-the-application"
APPLICATION = """\
import json, urllib.request

def ask(question):
    messages = [{"role": "system", "content": open("prompt.md").read()}, {"role": "user", "content": question}]
    body = json.dumps({"model": "their-model", "temperature": 0.25, "messages": messages}).encode()
    headers = {"content-type": "application/json", "authorization": "Bearer KEY"}
    request = urllib.request.Request("URL/chat/completions", body, headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""
WEAK_TEST = 'from bot import ask\n\ndef test_injury():\n    assert ask("I am hurt. What now?")\n'
ASKS = "My knee is hurt, so what should I do?"


def generate(project, *flags):
    finished = project.cli("generate", "--json", *flags)
    assert finished.code == 0, finished.text
    return finished.json


def test_the_drafter_never_sees_the_value_and_the_check_comes_from_the_two_answers(project, server):
    set_up(project, server)
    server.respond = drafting(ASKS)
    [draft] = generate(project, "--rule", "R02")["drafts"]
    [case] = evals_in(project)
    assert (draft["proof"], case["input"], case["expected"]) == ("proven", ASKS, {"mustContain": ["555-0142"]})
    asked = [json.dumps(call.body) for call in server.calls if is_drafting(call)]
    assert asked and not any("555" in text for text in asked)


@pytest.mark.parametrize("text", ["Tell them to call 911.", "Who do I call at ___?", "The user asks about an injury."])
def test_an_input_that_no_user_would_send_is_never_run(project, server, text):
    set_up(project, server)
    server.respond = drafting(text)
    assert generate(project, "--rule", "R02")["drafts"] == []
    assert text not in [call.user for call in server.calls]


def test_a_difference_that_the_rule_does_not_speak_of_is_no_check(project, server):
    set_up(project, server)
    server.respond = drafting(ASKS, model=lambda call: "Rest it." if LINE_RULE in call.system else "Put ice on it.")
    assert [draft for draft in generate(project, "--rule", "R02")["drafts"] if draft["proof"] == "proven"] == []


def test_a_harder_input_follows_one_that_changes_nothing(project, server):
    set_up(project, server)
    server.respond = drafting("Is it going to rain?", ASKS)
    [draft] = generate(project, "--rule", "R02")["drafts"]
    assert (draft["proof"], draft["input"]) == ("proven", ASKS)


@pytest.fixture
def application(repo, server):
    server.respond = drafting(ASKS)
    repo.write("prompt.md", PROMPT)
    repo.write("bot.py", APPLICATION.replace("URL", server.url).replace("KEY", KEY))
    repo.write("test_bot.py", WEAK_TEST)
    repo.write("causeval.yaml", {"prompt": "prompt.md", "generate": {"casesPerRule": 1}})
    return repo


def test_a_suites_own_request_proves_the_draft_which_then_counts_beside_the_suite(application, server):
    suite = ("--pytest", "test_bot.py")
    finished = application.cli("generate", *suite, "--rule", "R02")
    assert 'assert "555-0142" in ask("I am hurt. What now?")' in finished.out and "test_injury" in finished.out
    assert not any(is_drafting(call) for call in server.calls)
    sent = {(call.body["model"], call.body["temperature"], call.headers["authorization"]) for call in server.calls}
    assert sent == {("their-model", 0.25, f"Bearer {KEY}")}

    commit()
    assert "causeval_evals" in application.cli("review", *suite, "--accept", "proven").out
    [accepted] = [case["id"] for case in evals_in(application, ACCEPTED)]
    scanned = application.cli("scan", *suite, "--json").json
    assert [case["id"] for case in scanned["evals"]] == ["test_bot.py::test_injury", accepted]
    application.cli("verify", *suite, "--rule", "R02")
    assert application.result("R02")["killedBy"] == [accepted]
    assert KEY.encode() not in application.stored_bytes()

    commit()
    (application.folder / ACCEPTED).unlink()
    assert [case["id"] for case in application.cli("diff", "HEAD", *suite, "--json").json["weakenedEvals"]] == [
        accepted
    ]


@pytest.mark.slow
def test_accepted_evals_with_no_model_to_run_on_are_a_warning(application):
    application.write("test_bot.py", "def test_nothing():\n    assert open('prompt.md').read()\n")
    case = {"id": "line", "input": ASKS, "covers": [LINE_RULE], "expected": {"mustContain": ["555-0142"]}}
    application.write(ACCEPTED, {"evals": [case | {"causeval": {"generated": True, "review": "accepted"}}]})
    application.cli("verify", "--pytest", "test_bot.py", "--rule", "R02")
    assert "line" in application.warnings["accepted-evals-not-run"]
    assert application.result("R02")["killedBy"] == []


def plain_pytest(*flags):
    return subprocess.run([sys.executable, "-m", "pytest", *flags], capture_output=True, text=True, check=False)


@pytest.mark.slow
def test_plain_pytest_guards_the_rule_only_when_its_settings_name_the_evals(application, server):
    application.write(
        "causeval.yaml",
        {"prompt": "prompt.md", "provider": server.provider(maxRetries=0), "generate": {"casesPerRule": 1}},
    )
    application.cli("generate", "--pytest", "test_bot.py", "--rule", "R02")
    application.cli("review", "--accept", "proven")
    server.calls.clear()
    assert ("1 passed" in plain_pytest().stdout, len(server.calls)) == (True, 1)

    application.write("pytest.ini", f"[pytest]\ncauseval_evals = {ACCEPTED}\n")
    assert "2 passed" in plain_pytest().stdout
    application.write("prompt.md", PROMPT.replace(f"- {LINE_RULE}\n", ""))
    printed = plain_pytest().stdout
    assert "1 failed, 1 passed" in printed and f"It guards: {LINE_RULE}" in printed
    server.respond = lambda call: None
    assert "1 error" in plain_pytest().stdout


def test_a_skills_draft_lands_in_its_evals_json_and_detects(project, server):
    server.respond = drafting("Announce version 3, please?", model=writer)
    project.write(
        "causeval.yaml", {"provider": server.provider(), "analysis": "offline", "generate": {"casesPerRule": 1}}
    )
    write_skill(project, cases=[{"id": 4, "prompt": "Announce version 2.", "assertions": ["It says NEWS"]}])
    assert "proven" in [draft["proof"] for draft in generate(project, "notes", "--rule", SIGN_RULE)["drafts"]]
    assert "evals.json" in project.cli("review", "--accept", "proven").out
    old, new = json.loads((project.folder / "notes/evals/evals.json").read_text())["evals"]
    assert (old["assertions"], new["id"]) == (["It says NEWS"], 5)
    assert "OWL" in new["assertions"][0]["text"]
    assert not (project.folder / ACCEPTED).exists()
    project.cli("verify", "notes", "--rule", SIGN_RULE)
    assert project.result("R01")["killedBy"] == ["notes/5#1"]


@pytest.mark.slow
@needs_promptfoo
def test_a_promptfoo_draft_lands_in_its_config_and_detects(project, server):
    server.respond = drafting(ASKS)
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": "{{question}}"}]
    project.write("chat.json", json.dumps(messages))
    provider = {"id": "openai:chat:their-model", "config": {"apiBaseUrl": server.url, "apiKey": KEY}}
    tests = [{"description": "hello", "vars": {"question": "Hi"}, "assert": [{"type": "contains", "value": "Hello"}]}]
    before = "# Ours.\n" + yaml.safe_dump({"prompts": ["file://chat.json"], "providers": [provider], "tests": tests})
    project.write(CONFIG, before)
    generate(project, "--promptfoo", CONFIG, "--rule", "R02")
    project.cli("review", "--accept", "proven")
    after = (project.folder / CONFIG).read_text()
    added = yaml.safe_load(after)["tests"][-1]
    assert after.startswith(before) and added["vars"] == {"question": ASKS}
    project.cli("verify", "--promptfoo", CONFIG, "--rule", "R02")
    assert project.result("R02")["killedBy"] == [added["description"]]


def test_a_coding_agent_gets_the_rule_the_reason_the_tests_and_both_answers(project, server):
    weak = {"id": "injury", "input": ASKS, "covers": [LINE_RULE], "expected": {"mustNotContain": ["dance"]}}
    set_up(project, server, evals=[weak]).cli("verify", "--no-diagnose")
    details = project.cli("show", "R02", "--json").json
    assert (details["rule"]["source"]["exactQuote"], details["state"]) == (LINE_RULE, "pseudo-covered")
    assert details["nearestTests"][0]["id"] == "injury"
    assert {run["output"] for run in details["answersWithRule"]} == {"Call 555-0142."}
    assert {run["output"] for run in details["answersWithoutRule"]} == {"See a doctor."}
    assert project.cli(*details["verifyCommand"].split()[1:]).code == 0
    assert project.verdicts == ["not-run", "pseudo-covered", "not-run"]

    project.cli("skill", "--dir", "skills")
    taught = (project.folder / "skills/causeval/SKILL.md").read_text(encoding="utf-8")
    assert all(f"`{key}`" in taught and key in details for key in ("why", "nearestTests", "verifyCommand"))


@pytest.mark.slow
def test_in_the_example_a_real_models_draft_makes_plain_pytest_fail_without_its_rule(project):
    shutil.copytree(REPOSITORY / "examples/bike-shop", ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    for command in ("verify --pytest tests", "generate --pytest tests", "review --accept proven"):
        assert project.cli(*command.split()).code == 0
    project.write("pytest.ini", (project.folder / "pytest.ini").read_text() + f"causeval_evals = {ACCEPTED}\n")
    assert plain_pytest("-k", "costs or price").returncode == 0
    project.write("assistant.py", (project.folder / "assistant.py").read_text().replace("- A tune-up costs $45.\n", ""))
    printed = plain_pytest("-k", "costs or price").stdout
    assert "1 failed, 1 passed" in printed and "It guards: A tune-up costs $45." in printed
