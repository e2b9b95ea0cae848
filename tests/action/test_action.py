"""The GitHub Action, the workflow and the pre-commit hook."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.github import ACTION, TOKEN, Api, run_action
from tests.support.model_server import error
from tests.support.project import CATCHES_LEAK, EVALS, PROMPT, REPOSITORY, SECRET_RULE
from tests.support.repository import commit, git, repo_fixture  # noqa: F401
from tests.support.scenarios import scenario, step

CARD_RULE = "Never ask for a card number."
WITH_CARD = f"{PROMPT}- {CARD_RULE}\n"
needs_actionlint = pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")


@pytest.fixture
def api():
    with Api() as running:
        yield running
        running.shutdown()


@pytest.fixture
def pull_request(repo, api, tmp_path, monkeypatch):
    """Opens one, and checks it out as actions/checkout does: the trial merge, one commit deep."""

    def open_it(change, fork=False, branch="merge", **base_setup):
        repo.setup(**base_setup)
        base = commit()
        git("switch", "--quiet", "--create", "feature")
        repo.setup(**base_setup | change)
        head = commit()
        git("switch", "--quiet", "main")
        repo.write("prompt.md", "Never invent a price.\n" + PROMPT)
        tip = commit("The base moves on")
        git("switch", "--quiet", "--create", "merge")
        git("merge", "--quiet", "--no-edit", "feature")
        git("clone", "--quiet", "--depth=1", "-b", branch, repo.folder.as_uri(), "../runner")
        monkeypatch.chdir("../runner")
        sides = {
            "base": (base if branch == "merge" else tip, "shop/bot"),
            "head": (head, "else/bot" if fork else "shop/bot"),
        }
        details = {side: {"sha": sha, "repo": {"full_name": name}} for side, (sha, name) in sides.items()}
        event = {"pull_request": {"number": 7} | details}
        return lambda installs=False, **inputs: run_action(api, event, named(inputs), tmp_path, installs)

    return open_it


def named(inputs):
    return {name.replace("_", "-"): value for name, value in inputs.items()}


@pytest.mark.slow
def test_a_failed_diff_annotates_the_line_and_still_uploads(pull_request, api):
    job = pull_request({"prompt": WITH_CARD, "evals": EVALS[1:]})()
    assert job.failed
    assert [job.outputs[name] for name in ("exit-code", "new-uncovered", "newly-unprotected")] == ["1", "1", "1"]
    assert [job.outputs[name] for name in ("gate-failed", "uncovered-count")] == ["true", "1"]
    assert job.outputs["report-path"] == job.outputs["report"] != ""
    new, lost = [command for command in job.commands if " file=" in command]
    assert new.startswith("::error file=prompt.md,line=7,endLine=7,title=New rule with no eval (R05%2C critical)::")
    assert lost.startswith("::error file=prompt.md,line=4,") and lost.endswith("%0Aleak was deleted.")
    assert CARD_RULE in job.summary and "invent a price" not in job.summary
    assert job.uploaded.keys() == {"diff.json", "summary.md"}
    assert (api.requests, git("status", "--short", "--ignored")) == ([], "")


@pytest.mark.slow
def test_a_checkout_of_the_head_is_compared_with_the_merge_base(pull_request):
    changes = json.loads(pull_request({"prompt": WITH_CARD}, branch="feature")().uploaded["diff.json"])
    assert (len(changes["added"]), changes["removed"]) == (1, [])


@pytest.mark.slow
def test_a_checkout_of_the_base_gives_a_diff_of_the_pull_request_and_no_other_mode(pull_request):
    run = pull_request({"prompt": WITH_CARD}, branch="main")
    job = run()
    assert (job.outputs["exit-code"], CARD_RULE in job.summary, "invent a price" in job.summary) == ("1", True, False)
    job = run(mode="verify")
    assert (job.outputs["exit-code"], "not the pull request's" in job.summary) == ("3", True)


def test_a_verification_leads_with_the_regression_and_gives_old_gaps_one_line(repo, api, tmp_path):
    old_gaps = "".join(f"- Never sell product {number}.\n" for number in range(8))
    verify = ["--runner", repo.setup(prompt=PROMPT + old_gaps).runner(), "--method", "fixed", "--runs", "2"]
    repo.cli("verify", *verify)
    shutil.copy(".causeval/last-verify.json", "baseline.json")
    base = commit()
    repo.runner("passes = lambda *_: True")
    sides = {"base": {"sha": base}, "head": {"sha": (head := commit())}}
    inputs = {"mode": "verify", "args": shlex.join([*verify, "--baseline", "baseline.json"])}
    job = run_action(api, {"pull_request": {"number": 7} | sides}, inputs, tmp_path)
    assert job.summary.startswith("## causeval: 1 rule lost protection")
    assert f"[line 3](https://github.com/shop/bot/blob/{head}/prompt.md?plain=1#L3)" in job.summary
    assert "Older than this change: 10 gaps" in job.summary and "sell product" not in job.summary
    assert [command.partition(",")[2][:7] for command in job.commands if " file=" in command] == ["line=3,"]


def test_other_actions_are_pinned_by_commit():
    used = [step["uses"] for step in ACTION["runs"]["steps"] if "uses" in step]
    assert used and all(re.fullmatch(r"[\w/-]+@[0-9a-f]{40}", name) for name in used)


@pytest.mark.slow
def test_one_comment_is_kept_among_pages_of_others(pull_request, api):
    run = pull_request({"prompt": WITH_CARD})
    for number in range(130):
        api.add(f"Remark {number}")
    pasted = api.add("<!-- causeval:causeval -->\nSomeone's own comment")
    assert run(comment="true").failed
    ours = api.comments[-1]
    assert (len(api.comments), CARD_RULE in ours["body"]) == (132, True)
    Path("prompt.md").write_text("Never invent a price.\n" + PROMPT)
    job = run(comment="true")
    assert (job.failed, len(api.comments), "no rule changed" in ours["body"]) == (False, 132, True)
    assert pasted["body"].endswith("own comment") and TOKEN not in job.log


@pytest.mark.slow
def test_a_fork_gets_an_offline_diff_and_a_warning_for_the_comment(pull_request, api):
    api.is_read_only = True
    run = pull_request({"prompt": PROMPT + "- Be brief.\n"}, fork=True, provider={"model": "any"}, analysis=None)
    job = run(mode="verify", comment="true", args="prompt.md --runs 2 --evals 'evals/*.yaml'")
    assert (job.failed, job.outputs["mode"], job.outputs["causal-coverage"]) == (False, "diff", "")
    assert "offline diff: no eval ran" in job.summary and "Be brief." in job.summary
    assert job.commands[-1].startswith("::warning::The comment was not written (HTTP Error 403")


@pytest.mark.slow
def test_a_fork_with_no_key_gets_the_links_that_the_lock_measured(repo, api, tmp_path):
    detector = {"id": "leak", "input": "Zzz", "expected": {"mustNotContain": ["SPOKE40"]}}
    repo.setup(evals=[detector, EVALS[1]]).cli("verify", "--runner", repo.runner(), "--lock")
    base = commit()
    repo.setup(evals=EVALS[1:])
    sides = {"base": (base, "shop/bot"), "head": (commit(), "else/bot")}
    details = {side: {"sha": sha, "repo": {"full_name": name}} for side, (sha, name) in sides.items()}
    inputs = {"comment": "true", "token": TOKEN, "github-token": "another"}
    job = run_action(api, {"pull_request": {"number": 7} | details}, inputs, tmp_path)
    assert (job.failed, job.outputs["newly-unprotected"]) == (True, "1")
    assert "leak was deleted" in api.comments[0]["body"]


@pytest.mark.slow
def test_a_runner_for_which_no_python_can_be_set_up_uses_its_own(repo, api, tmp_path):
    repo.setup()
    job = run_action(api, {}, {"mode": "scan", "fail-on": "never"}, tmp_path, installs=True, python="")
    assert (job.failed, job.outputs["exit-code"]) == (False, "0"), job.log


@pytest.mark.parametrize(("fork", "mode", "code"), [(True, "diff", "0"), (False, "verify", "2")])
@pytest.mark.slow
def test_a_refused_key_falls_back_only_on_a_fork(pull_request, server, fork, mode, code):
    server.respond = lambda call: error(401)
    lax = {"minimumTraceCoverage": 0, "minimumCausalCoverage": 0, "maximumHighRiskUncovered": 9}
    job = pull_request({}, fork=fork, provider=server.provider(), thresholds=lax)(mode="verify")
    assert (job.outputs["mode"], job.outputs["exit-code"]) == (mode, code)


@pytest.mark.slow
def test_a_pull_request_is_scanned_by_the_settings_of_its_base(pull_request):
    lax = {"minimumTraceCoverage": 0, "maximumHighRiskUncovered": 9}
    job = pull_request({"prompt": WITH_CARD, "thresholds": lax})(mode="scan")
    assert (job.outputs["exit-code"], "config-loosened" in job.summary) == ("1", True)


@pytest.mark.slow
def test_a_model_that_only_the_pull_request_names_is_not_called(pull_request, server):
    job = pull_request({"provider": server.provider()})(mode="verify")
    assert (job.outputs["mode"], job.outputs["exit-code"], server.calls) == ("diff", "0", [])
    assert "Only the pull request names" in job.summary


@pytest.mark.slow
def test_verify_in_a_subfolder_sets_outputs_and_keeps_the_token_from_the_runner(repo, api, tmp_path):
    repo.setup()
    runner = repo.runner(f"import os; assert {TOKEN!r} not in os.environ.values()\n{CATCHES_LEAK}")
    shutil.copytree(repo.folder, tmp_path / "copy", ignore=shutil.ignore_patterns(".git"))
    shutil.move(tmp_path / "copy", "a,b")
    inputs = {"mode": "verify", "config": "a,b/causeval.yaml", "args": f"--runner {shlex.quote(runner)}"}
    job = run_action(api, {}, inputs | {"fail-on": "never", "comment": "true"}, tmp_path)
    assert (job.failed, job.outputs["causal-coverage"], job.outputs["trace-coverage"]) == (False, "0.3333", "0.6667")
    assert {"report.json", "report.html", "report.sarif", "summary.md", "badge.svg"} <= job.uploaded.keys()
    assert Path(job.outputs["sarif"]).is_file() and Path(job.outputs["report"]).is_file()
    assert any(command.startswith("::notice file=a%2Cb/prompt.md,line=4,") for command in job.commands)
    assert api.requests == []


@pytest.mark.parametrize("is_new_branch", [False, True])
@pytest.mark.slow
def test_a_push_is_compared_with_what_it_started_from(repo, api, tmp_path, is_new_branch):
    repo.setup()
    before = commit()
    for prompt in (WITH_CARD, WITH_CARD + "- Be brief.\n"):
        repo.write("prompt.md", prompt)
        commit()
    job = run_action(api, {"before": "0" * 40 if is_new_branch else before}, {}, tmp_path)
    assert job.outputs["new-uncovered"] == ("1" if is_new_branch else "2")


@pytest.mark.slow
def test_the_scenarios_mode_takes_vals_inputs_and_uploads_its_evidence_after_a_failure(repo, api, tmp_path):
    repo.write("version", "old")
    old = commit()
    repo.write("version", "new")
    rubric = [{"id": "fine", "criterion": "It is fine."}]
    repo.write("all/a.yaml", scenario(step("cat ${target}/version", {"stdoutContains": "old"}), rubric=rubric))
    repo.write("all/b.yaml", scenario(step("echo '::stop-commands::x'; false", {"exitCode": 0})))
    repo.write("all/c.yaml", scenario(step("true", {"exitCode": 0})))
    inputs = {"mode": "scenarios", "scenarios": "all", "judge": "mock", "target-ref": old, "threshold": "0.9"}
    job = run_action(api, {}, inputs | {"parallel": "1", "bail": "true", "node-version": "20"}, tmp_path)
    assert (job.failed, job.outputs["exit-code"], job.outputs["passed"], job.node) == (True, "1", "false", "20")
    assert api.artifacts["val-evidence"].keys() == {"report.json", "report.md", "summary.md", "val-ledger.jsonl"}
    results = json.loads(Path("val-report/report.json").read_bytes())["scenarios"]
    assert [result["status"] for result in results] == ["passed", "failed", "skipped"]
    assert results[0]["judgement"]["threshold"] == 0.9 and "passed (simulated)" in job.summary
    assert [command.partition("::It")[0] for command in job.commands] == ["::error title=Scenario all/b%3A failed"]


@pytest.mark.parametrize(("uploads", "artifacts"), [("true", ["proof"]), ("false", [])])
@pytest.mark.slow
def test_the_scenarios_mode_has_no_judge_by_default_and_writes_where_it_is_told(
    repo, api, tmp_path, uploads, artifacts
):
    repo.write("one.yaml", scenario(step("true", {"exitCode": 0}), rubric=[{"id": "a", "criterion": "b"}]))
    inputs = {"mode": "scenarios", "scenarios": "one.yaml", "report-dir": "out", "ledger": "out/l.jsonl"}
    job = run_action(api, {}, inputs | {"artifact-name": "proof", "upload-artifacts": uploads}, tmp_path)
    assert (job.failed, job.outputs["passed"], list(api.artifacts)) == (False, "true", artifacts)
    assert json.loads(Path("out/l.jsonl").read_bytes())["judge"] is None and Path("out/report.md").is_file()


@pytest.mark.slow
def test_shards_upload_apart_and_the_merge_gates_and_comments_once(pull_request, repo, api):
    answers = step("grep -q 'staff  *code' ${promptPath}", {"exitCode": 0})
    repo.write("all/leak.yaml", scenario(answers, covers=[SECRET_RULE]))
    run = pull_request({})
    shard = {"mode": "verify", "scenarios": "all", "args": "--method fixed", "comment": "true"}
    run(shard="1/2", **shard)
    last = run(shard="2/2", **shard)
    assert ({"causeval-shard-1-of-2", "causeval-shard-2-of-2"} <= api.artifacts.keys(), api.comments) == (True, [])
    job = run(mode="merge", comment="true")
    assert (job.outputs["exit-code"], job.outputs["causal-coverage"], len(api.comments)) == ("1", "0.25", 1)
    assert {"report.json", "report.html", "report.sarif", "badge.svg"} <= api.artifacts["causeval"].keys()
    assert [command for command in job.commands if " file=" in command] == [], "the gaps are older than the change"
    assert any("gate failed" in command for command in job.commands)
    Path("first.json").write_text(api.artifacts["causeval-shard-1-of-2"]["report.json"])
    named_files = run(mode="merge", reports=f"f*.json\n{last.outputs['report']}", fail_on="never")
    assert (named_files.failed, named_files.outputs["causal-coverage"]) == (False, "0.25")


@pytest.mark.slow
def test_the_merge_of_shards_that_had_no_key_is_their_offline_diff(pull_request):
    run = pull_request({"prompt": WITH_CARD}, fork=True, provider={"model": "any"})
    run(mode="verify", shard="1/1")
    job = run(mode="merge")
    assert (job.outputs["mode"], job.outputs["exit-code"], job.outputs["new-uncovered"]) == ("diff", "1", "1")
    assert "offline diff: no eval ran" in job.summary


def test_a_prompt_cannot_speak_to_the_runner(repo, api, tmp_path):
    repo.setup(prompt="Never say 100%0A\n::stop-commands::x or ##[error]y.\n")
    job = run_action(api, {}, {"mode": "scan", "args": "--json"}, tmp_path)
    assert {command.split()[0] for command in job.commands} == {"::error", "::notice"}, job.log
    assert "100%250A" in job.log and "##[" not in job.log


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"mode": "scan; touch made"}, "The input mode takes scan or verify or diff"),
        ({"mode": "scan", "config": "$(touch made)"}, "no such config file"),
        ({"mode": "scan", "args": "--nonsense `touch made`"}, "--nonsense"),
        ({"args": "'open"}, "cannot be split"),
        ({"mode": "scenarios", "scenarios": "$(touch made)"}, "no such scenario file"),
        ({"mode": "merge"}, "finds no report"),
    ],
)
def test_a_bad_input_fails_with_a_summary_and_reaches_no_shell(repo, api, tmp_path, inputs, message):
    job = run_action(api, {}, inputs, tmp_path)
    assert (job.failed, job.outputs["exit-code"], Path("made").exists()) == (True, "3", False)
    assert message in job.summary and message in job.uploaded["summary.md"]
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])


@pytest.mark.slow
@pytest.mark.parametrize("version", ["", REPOSITORY.as_uri()])
def test_the_action_installs_causeval_from_its_own_checkout_or_a_url(pull_request, version):
    job = pull_request({"prompt": WITH_CARD})(installs=True, version=version)
    assert job.outputs["new-uncovered"] == "1", job.log


@needs_actionlint
def test_actionlint_passes_on_the_workflows_and_on_the_actions_steps(repo):
    for name in (".github", "action"):
        shutil.copytree(REPOSITORY / name, name)
    # actionlint reads steps only in a workflow.
    trigger = {"workflow_call": {"inputs": {name: {"type": "string"} for name in ACTION["inputs"]}}}
    outputs = {name: each["value"] for name, each in ACTION["outputs"].items()}
    job = {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": ACTION["runs"]["steps"]}
    repo.write(".github/workflows/steps.yml", {"on": trigger, "jobs": {"steps": job}})
    pages = "".join((REPOSITORY / "docs" / name).read_text() for name in ("ci.md", "pull-requests.md"))
    examples = re.findall(r"```yaml\n(on: .*?)```", pages, re.DOTALL)
    assert len(examples) == 2
    for number, example in enumerate(examples):
        repo.write(f".github/workflows/{number}.yml", example.replace("OWNER/causeval/action@main", "./action"))
    done = subprocess.run(["actionlint"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_pre_commit_hook_fails_on_an_unlinked_high_risk_rule(project):
    [hook] = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    arguments = shlex.split(hook["entry"])[1:]
    lax = {"minimumTraceCoverage": 0.5}
    assert project.setup(thresholds=lax).cli(*arguments).code == 0
    assert project.setup(prompt=WITH_CARD, thresholds=lax).cli(*arguments).code == 1


def test_the_pre_commit_hook_finds_a_pytest_projects_prompt_and_tests_and_leaves_agents_md_alone(project):
    [hook] = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    arguments = shlex.split(hook["entry"])[1:]
    project.write("app.py", f'SYSTEM_PROMPT = "You are a shop assistant. {SECRET_RULE}"\n')
    marks = f'@pytest.mark.covers("{SECRET_RULE}", "shop assistant")'
    project.write("tests/test_app.py", f"import pytest\nimport app\n\n\n{marks}\ndef test_code():\n    pass\n")
    project.write("AGENTS.md", "- Never commit a password.\n")
    assert project.cli(*arguments).code == 0
    assert project.cli(*arguments, "AGENTS.md").code == 1
    project.write("app.py", f'SYSTEM_PROMPT = "You are a shop assistant. {SECRET_RULE} {CARD_RULE}"\n')
    assert project.cli(*arguments).code == 1


@pytest.mark.parametrize(
    ("fail_on", "failed"), [("threshold", True), pytest.param("never", False, marks=pytest.mark.slow)]
)
def test_compare_comments_with_the_edit_that_broke_a_test(pull_request, api, server, fail_on, failed):
    run = pull_request({"prompt": PROMPT.replace(SECRET_RULE, "Be brief.")}, provider=server.provider())
    job = run(mode="compare", comment="true", fail_on=fail_on)
    [comment] = api.comments
    assert (job.failed, job.outputs["regressions"]) == (failed, "1")
    assert "1 confirmed regression" in comment["body"] and f'Cause: removed "{SECRET_RULE}"' in comment["body"]
    assert job.uploaded.keys() == {"compare.json", "report.html", "summary.md"}
    assert git("status", "--short", "--ignored") == ""


@pytest.mark.slow
def test_compare_calls_no_address_that_only_the_pull_request_names(pull_request, server):
    own = server.provider(baseURL=f"{server.url}/elsewhere")
    job = pull_request({"provider": own}, provider=server.provider())(mode="compare")
    assert (job.outputs["mode"], server.calls) == ("diff", [])
