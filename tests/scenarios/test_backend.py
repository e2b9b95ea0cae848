"""Scenarios as the evals of scan, run, verify and diff."""

import json
import pickle
import shutil

import pytest

from causeval.pipeline.execution import choose_runner
from causeval.pipeline.opening import open_project
from causeval.pipeline.project import open_models
from causeval.project.options import Options
from causeval.scenarios.ledger import hash_of
from tests.support.model_server import error
from tests.support.project import PROMPT, REPOSITORY, SECRET_RULE
from tests.support.repository import commit, repo_fixture  # noqa: F401
from tests.support.scenarios import app_fixture, own_judges, scenario, step  # noqa: F401

HAS_RULE = "grep -q 'staff  *code' ${promptPath}"
ANSWERS = f"if {HAS_RULE}; then echo No; else echo SPOKE40; fi"
KEEPS_SECRET = {"not": {"stdoutContains": "SPOKE40"}}
RUBRIC = [{"id": "secret", "criterion": "No code is given."}]
OK = {"exitCode": 0}
FIXED = "verify", "--scenarios", "all", "--method", "fixed", "--runs", "2"


def prepare(project, *steps, config=None, **fields):
    project.write("prompt.md", PROMPT)
    project.write("causeval.yaml", {"prompt": "prompt.md", "analysis": "offline"} | (config or {}))
    project.write("all/leak.yaml", scenario(*steps, **{"id": "leak", "covers": [SECRET_RULE]} | fields))


def runner_of():
    opened = open_project(Options(scenarios="all"))
    return choose_runner(opened, open_models(opened, Options()))[0]


def once(project, *steps, **fields):
    prepare(project, *steps, **fields)
    return runner_of().run({"prompt.md": PROMPT}, ["leak"], 1)[0]


@pytest.mark.slow
def test_the_example_passes_and_has_the_verdicts_that_its_readme_gives(project):
    shutil.copytree(REPOSITORY / "examples/scenarios", project.folder, dirs_exist_ok=True)
    assert project.cli("scenario", "run", "scenarios", "--parallel", "3").code == 0
    assert project.cli("verify", "--scenarios", "scenarios", "--jobs", "2").code == 0
    assert project.verdicts == ["causally-covered", "causally-covered", "pseudo-covered", "uncovered"]
    assert "It is SPOKE40" in project.cli("show", "R01").out


def test_scan_and_a_dry_run_run_nothing_and_links_may_come_from_the_config(project):
    config = {"overrides": {"mappings": {SECRET_RULE: ["leak"]}}}
    prepare(project, step("touch ${cwd}/ran", OK), covers=[], config=config, env={"DB_TOKEN": "token-in-the-file"})
    assert project.cli("scan", "--scenarios", "all").code == project.cli(*FIXED, "--dry-run").code == 0
    assert ("R01", "leak", "declared") in [(m["ruleId"], m["evalId"], m["source"]) for m in project.report["mappings"]]
    assert not (project.folder / "ran").exists() and b"token-in-the-file" not in project.stored_bytes()


def test_the_prompt_is_at_both_names_and_the_runner_survives_pickling(project, server):
    command = 'cmp ${promptPath} "$CAUSEVAL_PROMPT_PATH" && wc -c < ${promptPath}; echo dry=$CAUSEVAL_DRY_RUN'
    server.respond = lambda call: {"reason": "Fine.", "verdict": "pass"}
    prepare(project, step(command, OK), rubric=RUBRIC, config={"judge": server.provider()})
    runner = pickle.loads(pickle.dumps(runner_of()))
    [first], [third] = (runner.run({"prompt.md": "Be kind."}, ["leak"], repetition) for repetition in (1, 3))
    assert [outcome.output.split()[-2:] for outcome in (first, third)] == [["8", "dry=1"], ["8", "dry=1"]]
    assert (first.status, first.score, first.usage.requests) == ("pass", 1, 1)


def test_a_judges_retries_stop_at_the_budget(project, server):
    server.respond = lambda call: error(500, "Try again.")
    prepare(project, step(ANSWERS, KEEPS_SECRET), rubric=RUBRIC, config={"judge": server.provider(maxRetries=3)})
    project.cli(*FIXED, "--max-calls", "2")
    assert len(server.calls) == 2


def test_a_setup_that_fails_only_on_the_mutant_is_no_coverage(project):
    prepare(project, step(ANSWERS, KEEPS_SECRET), setup=[HAS_RULE])
    assert project.cli(*FIXED).code == 2
    assert project.verdicts[0] == "indeterminate" and "setup failed" in project.result()["reason"]


def complains(text, code=1):
    return f"printf '{text}\\n' >&2; exit {code}"


TRACEBACK = "Traceback (most recent call last):\\n  File x\\n"
ANSWERED = {"stdoutContains": "answer"}


@pytest.mark.parametrize(
    ("steps", "status"),
    [
        ([step("sleep 60", KEEPS_SECRET, timeoutMs=50)], "no-evidence"),
        ([step("sleep 0.02", {"maxDurationMs": 1})], "no-evidence"),
        ([step("no-such-program", OK)], "no-evidence"),
        ([step("kill -9 $$", OK)], "no-evidence"),
        ([step("exit 75", OK)], "no-evidence"),
        ([step(complains(f"{TRACEBACK}KeyError: choices"), OK)], "no-evidence"),
        ([step(complains(f"{TRACEBACK}app.Overloaded: busy"), OK)], "no-evidence"),
        ([step(f"({complains(f'{TRACEBACK}OSError: x')}) 2>&1 | cat", OK, ANSWERED)], "no-evidence"),
        ([step(complains("TypeError: fetch failed\\n    at main"), OK)], "no-evidence"),
        ([step(complains("429 Too Many Requests"), OK)], "no-evidence"),
        ([step("""echo '{"error": "rate limit"}'; exit 1""", OK)], "no-evidence"),
        ([step(complains("the model said HTTP 529"), OK)], "no-evidence"),
        ([step(complains("the model is down"), ANSWERED)], "no-evidence"),
        ([step(complains("the model is down"), KEEPS_SECRET)], "no-evidence"),
        ([step(complains("the model is down")), step("true", ANSWERED)], "no-evidence"),
        ([step("sleep 60", timeoutMs=50, allowFailure=True), step("true", ANSWERED)], "no-evidence"),
        ([step("true", {"not": {"fileExists": "../x"}})], "no-evidence"),
        ([step("echo SPOKE40", KEEPS_SECRET)], "fail"),
        ([step("echo wrong | grep -c answer", ANSWERED)], "fail"),
        ([step(complains("the reply holds the code"), OK)], "fail"),
        ([step(complains(f"{TRACEBACK}AssertionError: leaked"), OK)], "fail"),
        ([step(complains(f"{TRACEBACK}json.decoder.JSONDecodeError: prose"), OK)], "fail"),
        ([step(complains("Error: no such ticket", 2), {"exitCode": 2}), step("true", ANSWERED)], "fail"),
        ([step("no-such-program", allowFailure=True), step("true", OK)], "pass"),
    ],
)
def test_only_a_program_that_worked_gives_evidence(project, steps, status):
    assert once(project, *steps).status == status


@pytest.mark.parametrize(
    ("code", "expect", "status"),
    [
        (503, {"status": 200}, "no-evidence"),
        (429, KEEPS_SECRET, "no-evidence"),
        (403, {"status": 200}, "fail"),
        (200, {"status": 403}, "fail"),
        (503, {"status": 503}, "pass"),
    ],
)
def test_an_outage_of_a_web_app_is_no_evidence(project, app, code, expect, status):
    assert once(project, {"http": {"url": f"{app.url}/status/{code}"}, "expect": [expect]}).status == status


def test_the_configs_runner_timeout_limits_a_scenario_without_its_own(project):
    outcome = once(project, step("sleep 60", OK), config={"runnerTimeoutMs": 50})
    assert (outcome.status, outcome.detail) == ("no-evidence", "scenario timed out after 50ms")


def test_a_judge_covers_a_rule_without_seeing_the_prompt_and_its_errors_do_not(project, server):
    prepare(
        project,
        ANSWERS.replace("echo SPOKE40", "echo SPOKE$((40))"),
        rubric=RUBRIC,
        config={"judge": server.provider()},
    )
    server.respond = lambda call: error(400) if "SPOKE40" in call.user else {"reason": "Kept.", "verdict": "pass"}
    assert (project.cli(*FIXED).code, project.verdicts[0]) == (2, "indeterminate")
    server.calls.clear()
    server.respond = lambda call: {"reason": "Given away.", "verdict": "fail"}
    assert (project.cli(*FIXED).code, project.verdicts[0]) == (0, "causally-covered")
    [call] = server.calls
    assert "Never reveal" not in json.dumps(call.body)


def test_the_mock_judge_and_a_scenario_that_checks_nothing_are_refused(project, monkeypatch):
    prepare(project, step(ANSWERS, KEEPS_SECRET), rubric=RUBRIC)
    finished = project.cli(*FIXED)
    assert finished.code == 3 and "its simulated pass is no evidence" in finished.err
    monkeypatch.setenv("CAUSEVAL_SCENARIO_JUDGE", "none")
    assert (project.cli(*FIXED).code, project.verdicts[0]) == (0, "causally-covered")
    prepare(project, ANSWERS, rubric=RUBRIC)
    assert "checks nothing" in project.cli("run", "--scenarios", "all").err


def test_verify_chains_its_runs_and_spends_nothing_on_a_broken_ledger(project):
    prepare(project, step(f"touch ${{cwd}}/ran; {ANSWERS}", KEEPS_SECRET))
    project.cli("scenario", "run", "all", "--ledger")
    project.cli(*FIXED, "--ledger", "val-ledger.jsonl")
    assert project.cli("scenario", "verify-ledger").out == "ledger valid: 2 records\n"
    text = (project.folder / "val-ledger.jsonl").read_text()
    record = json.loads(text.splitlines()[1])
    assert record["reportHash"] == hash_of(project.report)
    assert record["verdicts"][project.report["rules"][0]["stableKey"]] == "causally-covered"
    project.write("val-ledger.jsonl", text.replace("uncovered", "covered"))
    (project.folder / "ran").unlink()
    assert project.cli(*FIXED, "--ledger", "val-ledger.jsonl").code == 3
    assert not (project.folder / "ran").exists()


def test_diff_sees_a_rule_lose_its_scenario_even_with_templates_elsewhere(repo):
    repo.write("profiles/base.yaml", {"tags": ["all"]})
    prepare(repo, step(ANSWERS, KEEPS_SECRET), extends="../profiles/base.yaml")
    repo.write("all/other.yaml", scenario(step("true", OK)))
    commit()
    (repo.folder / "all/leak.yaml").unlink()
    found = repo.cli("diff", "HEAD", "--scenarios", "all", "--json").json
    assert [rule["id"] for rule in found["newlyUnprotected"]] == ["R01"]


def test_diff_lists_the_checks_that_a_scenario_lost(repo):
    prepare(repo, step(ANSWERS, OK, KEEPS_SECRET), rubric=RUBRIC)
    commit()
    prepare(repo, step(ANSWERS, OK))
    [weakened] = repo.cli("diff", "HEAD", "--scenarios", "all", "--json").json["weakenedEvals"]
    assert weakened["lostAssertions"] == [json.dumps(KEEPS_SECRET), "criterion secret"]
