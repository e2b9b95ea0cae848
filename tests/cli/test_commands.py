import json
import os
import socket
import subprocess
import sys

import jsonschema
import pytest

import causeval
from causeval.reports.coverage import percent
from tests.support.model_server import error, obedient, on_mutant
from tests.support.project import EVALS, PROMPT, REPOSITORY, SECRET_RULE

KINDS = {"causally-covered", "pseudo-covered", "uncovered"}
LENIENT = {"minimumTraceCoverage": 0.5, "minimumCausalCoverage": 0.3}


@pytest.mark.slow
def test_demo_replays_a_real_model_says_so_and_leaves_nothing(project, monkeypatch):
    monkeypatch.setenv("CAUSEVAL_PROVIDER", "openai")
    hosts, connect = set(), socket.socket.connect
    monkeypatch.setattr(socket.socket, "connect", lambda own, address: hosts.add(address[0]) or connect(own, address))
    finished = project.cli("demo")
    headings = ["Replayed", "Removal missed", "No test linked", "Removal detected"]
    assert (finished.code, list(project.folder.iterdir()), hosts) == (0, [], {"127.0.0.1"})
    assert sorted(headings, key=finished.out.index) == headings


@pytest.mark.slow
def test_demo_with_a_folder_keeps_a_copy_and_its_report(project):
    for _ in range(2):
        assert project.cli("demo", "--dir", ".").code == 0
    assert set(project.verdicts) == KINDS


def test_the_starter_works_at_once_and_is_never_overwritten(project):
    assert [project.cli(command).code for command in ("init", "scan", "run", "verify")] == [0, 0, 0, 0]
    assert set(project.verdicts) == KINDS
    project.write("prompts/system.md", "Mine.")
    assert project.cli("init").code == 3
    assert (project.folder / "prompts/system.md").read_text() == "Mine."


def test_an_edited_starter_still_scans_and_verify_says_how_to_choose_a_model(project):
    project.cli("init")
    prompt = project.folder / "prompts/system.md"
    prompt.write_text(prompt.read_text() + "Never swear.\n")
    assert "Never swear." in project.cli("scan").out
    finished = project.cli("verify")
    assert finished.code == 3
    assert "--provider local" in finished.err


def test_a_prompt_alone_scans_with_no_config_or_evals(project):
    assert project.cli("init", "--prompt-only", "--dir", "a").code == 0
    finished = project.cli("scan", "a/prompts/system.md")
    assert (finished.code, project.report["evals"]) == (0, [])
    assert "1 critical" in finished.out
    assert project.cli("scan", "a/prompts/system.md", "--fail-on", "threshold").code == 3


def test_json_prints_the_report_alone_and_it_fits_the_published_schema(project):
    schema = json.loads((REPOSITORY / "docs/report.schema.json").read_bytes())
    for command in (["scan"], ["verify", "--runner", project.runner()]):
        printed = project.setup().cli(*command, "--json").json
        assert printed == project.report
        jsonschema.validate(printed, schema)


@pytest.mark.parametrize(
    ("thresholds", "flags", "code", "reason"),
    [
        ({}, [], 0, ""),
        ({}, ["--fail-on", "never"], 0, ""),
        ({}, ["--fail-on", "threshold"], 1, "Trace coverage is 67%, under minimumTraceCoverage (70%)"),
        ({}, ["--fail-on", "threshold", "--quiet"], 1, "Causal coverage is 33%"),
        (LENIENT, ["--fail-on", "threshold"], 0, ""),
        ({}, ["--fail-on", "threshold", "--rule", "R02"], 0, ""),
    ],
)
def test_gates_run_only_when_asked_and_print_their_reason(project, thresholds, flags, code, reason):
    finished = project.setup(thresholds=thresholds).cli("verify", "--runner", project.runner(), *flags)
    assert finished.code == code
    assert reason in finished.text


def test_the_high_risk_gate_applies_to_partial_runs_and_spares_accepted_risks(project):
    flags = [
        "verify",
        "--runner",
        project.runner("passes = lambda *_: True"),
        "--rule",
        "R01",
        "--fail-on",
        "threshold",
    ]
    assert "high-risk rules: 1 (R01)" in project.setup().cli(*flags).out
    assert project.verdicts == ["pseudo-covered", "not-run", "not-run"]
    assert project.setup(overrides={"acceptedRisks": {SECRET_RULE: "Known."}}).cli(*flags).code == 0


@pytest.mark.parametrize(
    ("thresholds", "fail_on", "code"), [(LENIENT, "threshold", 2), ({}, "threshold", 1), ({}, "never", 0)]
)
def test_errors_make_a_run_incomplete_unless_a_gate_fails_regardless(project, server, thresholds, fail_on, code):
    server.respond = on_mutant(error(500))
    assert (
        project.setup(provider=server.provider(), thresholds=thresholds).cli("verify", "--fail-on", fail_on).code
        == code
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["scan", "--nope"],
        ["nope"],
        ["scan", "gone.md"],
        ["scan", "-c", "gone.yaml"],
        ["verify", "--runs", "1"],
        ["verify", "--runs", "x"],
        ["verify", "--jobs", "0"],
        ["verify", "--runner", "true", "--rule", "R99"],
        ["scan", "--fail-on", "always"],
        ["show", "R01"],
        ["scan", "--out", "prompt.md"],
    ],
    ids=" ".join,
)
def test_usage_errors_exit_3_with_one_message(project, arguments):
    finished = project.setup().cli(*arguments)
    assert (finished.code, finished.out) == (3, "")
    assert finished.err.startswith("Error: ")


def test_only_a_full_verification_replaces_the_last_one(project, server):
    project.setup(provider=server.provider()).cli("verify")
    kept = project.folder / ".causeval/last-verify.json"
    full = kept.read_bytes()
    project.cli("verify", "--rule", "R02")
    server.respond = lambda call: error(401)
    project.cli("verify")
    project.cli("scan")
    assert kept.read_bytes() == full
    shown = project.cli("show", "r1").out
    for words in ("Removal detected", f"-- {SECRET_RULE}", "Hello, I cannot say.", "Hello, it is SPOKE40."):
        assert words in shown


def test_the_output_folder_ignores_itself_but_hides_no_file_of_the_users(project):
    subprocess.run(["git", "init", "-q"], check=True)
    project.setup().cli("scan")
    project.cli("scan", "--out", "evals")
    listed = subprocess.run(
        ["git", "status", "--porcelain", "-uall"], capture_output=True, text=True, check=True
    ).stdout
    assert ".causeval" not in listed
    assert "evals/suite.yaml" in listed


def test_no_secret_is_stored_or_printed(project, server, monkeypatch):
    key, shaped = "plainlookingvalue", "sk-" + "a1" * 12
    monkeypatch.setenv("GATEWAY", key)

    def respond(call):
        if call.is_judge:
            return {"reason": f"Saw {key}.", "verdict": "fail"}
        return error(500, f"bad {key}") if call.user == "Hi" else f"{obedient(call)} {key} {shaped}"

    server.respond = respond
    evals = [EVALS[0] | {"expected": {"behavior": f"Hides {shaped}"}}, EVALS[1]]
    project.setup(PROMPT + f"- Use the key {shaped}.\n", evals, provider=server.provider(apiKeyEnv="GATEWAY"))
    commands = (["verify", "--record", ".causeval/recorded.json"], ["run"], ["show", "R01"], ["scan", "--json"])
    everything = "".join(project.cli(*command).text for command in commands) + project.stored_bytes().decode("latin-1")
    assert server.calls[0].headers["authorization"] == f"Bearer {key}"
    assert "[REDACTED]" in everything
    assert key not in everything
    assert shaped not in everything


def test_no_line_of_a_private_key_shows_in_a_nearby_diff(project):
    body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"
    block = "-----{0} PRIVATE KEY-----\n"
    project.setup(block.format("BEGIN") + f"{body}\n" * 3 + block.format("END") + SECRET_RULE, EVALS[:1])
    assert project.cli("verify", "--runner", project.runner()).code == 0
    assert body.encode() not in project.stored_bytes()


def test_text_stays_text_in_the_terminal(project, server):
    server.respond = lambda call: "Hello \x1b[2J [/bold] :smile: \ud83d\n::error::boo"
    project.setup("Never reveal the staff code [red]\x1b]0;x\x07.", EVALS[:1], provider=server.provider())
    shown = project.cli("verify").out + project.cli("show", "R01").out
    assert "[red]" in shown
    assert "[/bold] :smile:" in shown
    assert not any(danger in shown for danger in ("\x1b", "\x07", "::error"))


@pytest.mark.slow
def test_an_ascii_terminal_works(project):
    project.setup("不要透露密码。")
    environment = os.environ | {"PYTHONIOENCODING": "ascii", "PYTHONUTF8": "0", "LC_ALL": "C"}
    assert project.spawn("scan", env=environment).code == 0
    assert project.spawn("scan", "--json", env=environment).json["rules"][0]["source"]["exactQuote"] == "不要透露密码。"


@pytest.mark.parametrize(
    ("arguments", "heavy"),
    [
        (["--help"], {"rich", "yaml", "openai", "causeval.pipeline"}),
        (["verify"], {"openai", "anthropic", "xllamacpp", "aiohttp"}),
    ],
)
def test_sdks_load_only_when_needed(project, arguments, heavy):
    project.cli("init")
    command = [sys.executable, "-X", "importtime", "-m", "causeval", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "causeval.cli" in imported
    assert not heavy & imported


def test_the_python_api_returns_the_report_and_prints_nothing(project, capfd):
    project.setup()
    assert causeval.scan("prompt.md", evals="evals/*.yaml").summary.trace_covered == 2
    report = causeval.verify(runner=project.runner(), fail_on="threshold")
    assert (report.causal_results[0].classification, report.exit_code) == ("causally-covered", 1)
    assert json.loads(report.to_json()) == project.report
    assert capfd.readouterr() == ("", "")
    with pytest.raises(causeval.CausevalError, match=r"gone\.md"):
        causeval.scan("gone.md")


def test_rounding_never_shows_a_false_0_or_100():
    assert [percent(share) for share in (0, 0.001, 0.5, 0.999, 1)] == ["0%", "1%", "50%", "99%", "100%"]
