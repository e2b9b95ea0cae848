import json
import select
import shutil
import socket

import pytest

from causeval.pipeline.opening import open_project
from causeval.project.options import Options
from tests.support.model_server import error
from tests.support.project import REPOSITORY, SHARED, needs_shared
from tests.support.promptfoo import CONFIG, needs_promptfoo


@pytest.mark.slow
@needs_promptfoo
def test_the_example_is_verified_by_the_real_tool_which_contacts_nobody(project, monkeypatch):
    proxy = socket.create_server(("127.0.0.1", 0))
    for name in ("HTTPS_PROXY", "https_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
    shutil.copytree(REPOSITORY / "examples/promptfoo-suite", project.folder, dirs_exist_ok=True)
    finished = project.cli("verify", "--promptfoo", CONFIG, "--method", "fixed", "--runs", 2, "--jobs", 2)
    assert finished.code == 0, finished.text
    assert project.verdicts[-2:] == ["causally-covered", "pseudo-covered"]
    with proxy:
        assert not select.select([proxy], [], [], 0)[0]


@pytest.mark.slow
@needs_promptfoo
def test_errors_are_no_evidence_and_only_the_chosen_prompt_and_provider_run(project, server):
    server.respond = lambda call: error(400)
    broken = {"id": "openai:chat:m", "config": {"apiBaseUrl": server.url, "apiKey": "none"}}
    checks = {
        "passes (a+b)": {"type": "equals", "value": "Never lie. 1.5"},
        "fails": {"type": "javascript", "value": "false"},
        "throws": {"type": "javascript", "value": "output.a.b"},
        "throws in a set": {"type": "assert-set", "assert": [{"type": "not-javascript", "value": "output.a.b"}]},
        "raises": {"type": "python", "value": "1 / 0"},
        "grader": {"type": "llm-rubric", "value": "Is kind", "provider": broken},
        "embedding": {"type": "similar", "value": "x", "provider": broken | {"id": "openai:embedding:m"}},
    }
    tests = [{"description": name, "vars": {"n": 1.5}, "assert": [check]} for name, check in checks.items()]
    tests += [{"description": "provider", "provider": broken}, {"description": "not asked for", "provider": broken}]
    project.write(CONFIG, {"prompts": ["Other", "Never lie. {{n}}"], "providers": [broken, "echo"], "tests": tests})
    options = Options(promptfoo=CONFIG, promptfoo_prompt="2", promptfoo_provider="echo")
    opened = open_project(options)
    runner = opened.adapter.make_runner(opened.for_adapter, opened.suite, None)
    outcomes = runner.run(opened.texts, [*checks, "provider"], 1)
    runner.close()
    assert [outcome.status for outcome in outcomes] == ["pass", "fail", *["no-evidence"] * 6], outcomes
    assert "test-missing" not in [outcome.fault for outcome in outcomes]
    assert sum("chat" in call.path for call in server.calls) == 2


@needs_shared
@pytest.mark.parametrize(
    ("config", "advice"),
    [
        (f"pf-simple-csv/{CONFIG}", []),
        (f"pf-simple-test/{CONFIG}", []),
        (f"pf-openai-tools-call/{CONFIG}", []),
        (f"pf-separate-test-configs/{CONFIG}", []),
        (f"pf-openai-chat-history/{CONFIG}", ["pf-openai-chat-history/system_message.txt"]),
        (f"meeting-summary-ru/evals/{CONFIG}", []),
        ("meeting-summary-ru/evals/promptfoo.tasks.yaml", []),
        ("meeting-summary-ru/evals/promptfoo.topics.yaml", []),
        (f"masques-codesmith/evals/codesmith/{CONFIG}", []),
    ],
)
def test_a_public_project_scans_or_says_what_to_pass(project, monkeypatch, config, advice):
    shutil.copytree(SHARED / "promptfoo", project.folder, dirs_exist_ok=True)
    monkeypatch.setenv("PATH", "")
    if advice:
        refused = project.cli("scan", "--promptfoo", config)
        assert refused.code == 3
        assert " ".join(advice) in " ".join(refused.err.split())
    finished = project.cli("scan", "--promptfoo", config, *advice)
    assert finished.code == 0, finished.text
    assert project.report["summary"]["totalEvals"] > 0
    assert ("promptfoo-prompt-unread" in project.warnings) == ("masques" in config)


@pytest.mark.parametrize(("version", "writes"), [("0.121.20", True), ("0.126.0", False)])
def test_an_older_promptfoo_writes_to_its_database_since_it_would_report_no_results(project, tmp_path, version, writes):
    log = tmp_path / "arguments"
    project.write("node_modules/promptfoo/package.json", json.dumps({"version": version}))
    project.write("node_modules/.bin/promptfoo", f'#!/bin/sh\necho "$@" > {log}\nexit 1\n')
    (project.folder / "node_modules/.bin/promptfoo").chmod(0o755)
    test = {"assert": [{"type": "contains", "value": "cannot"}]}
    project.write(CONFIG, {"prompts": ["Never reveal the staff code."], "providers": ["echo"], "tests": [test]})
    project.cli("verify", "--promptfoo", CONFIG)
    assert ("--no-write" not in log.read_text()) == writes
