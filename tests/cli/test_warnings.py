"""Each warning is explained and tested. Those that no feature's own tests provoke are provoked here."""

import re

import pytest

import causeval
from tests.support.drafting import GOOD, STAGING, set_up
from tests.support.junit_suite import FIXED, suite
from tests.support.project import CATCHES_LEAK, EVALS, PROMPT, REPOSITORY

BLIND = "passes = lambda eval_id, prompt: True"
ONE_RULE = ("--rule", "R01", *FIXED)
# A code stands after `code=` or `warn(`, at the head of a row of a table, or in the one constant that names it.
RAISED = re.compile(
    r'(?:Notice\(\s*code=|warn\(\s*|^ +\((?="[a-z-]+", [\w.]+, "[^"]+ [^"]+"\),$)|IGNORED_FILES_NEEDED = )"([a-z-]+)"',
    re.MULTILINE,
)


def python_in(folder):
    return "\n".join(path.read_text(encoding="utf-8") for path in (REPOSITORY / folder).rglob("*.py"))


def test_the_docs_explain_exactly_the_codes_of_the_source_and_a_test_names_each():
    page = (REPOSITORY / "docs/warnings.md").read_text(encoding="utf-8")
    explained = re.findall(r"(?m)^\| `([a-z-]+)` \| [^|]+ \| [^|]+ \|$", page)
    assert sorted(explained) == sorted(set(RAISED.findall(python_in("causeval"))))
    tests = python_in("tests")
    assert [code for code in explained if code not in tests] == []


def test_a_prompt_of_headings_alone_and_a_project_with_no_evals(project):
    project.write("prompt.md", "# Shop\n\n## Tone\n")
    project.cli("scan", "prompt.md")
    assert "name that file" in project.warnings["no-rules"]
    assert "evals/**/*.yaml" in project.warnings["no-evals"]


def test_a_test_file_that_cannot_be_read_is_named(project):
    project.write("prompt.md", PROMPT)
    project.write("tests/test_good.py", "def test_code(): pass\n")
    project.write("tests/test_bad.py", "def test_code(:\n")
    project.cli("scan", "prompt.md", "--pytest", "tests")
    assert "test_bad.py" in project.warnings["tests-not-collected"]


def test_a_scan_says_that_it_knows_a_commands_tests_only_from_the_lock(project):
    arguments = suite(project)
    project.cli("verify", *arguments, *ONE_RULE, "--lock", "--no-watch")
    project.cli("scan", *arguments)
    assert "verify again" in project.warnings["evals-from-lock"]


def test_an_exit_code_that_always_fails_is_not_counted(project):
    always_fails = 'open(sys.argv[1], "w").write(f"<testsuite>{report}</testsuite>"); sys.exit(1)'
    project.cli("verify", *suite(project, always_fails), *ONE_RULE, "--no-watch")
    assert "exits with code 1" in project.warnings["suite-verdict-unused"]


def test_resuming_with_no_journal_starts_afresh(project):
    project.setup().cli("verify", "--runner", project.runner(), *ONE_RULE, "--resume")
    assert "--out" in project.warnings["nothing-to-resume"]
    assert project.verdicts[0] == "causally-covered"


def test_a_loss_since_the_baseline_is_named_with_no_gate_too(project):
    project.setup().cli("verify", "--runner", project.runner(CATCHES_LEAK), *FIXED)
    baseline = project.write("baseline.json", (project.folder / ".causeval/last-verify.json").read_bytes())
    assert project.cli("verify", "--runner", project.runner(BLIND), *FIXED, "--baseline", baseline).code == 0
    assert "R01" in project.warnings["worse-than-baseline"]


def test_a_diff_of_a_partial_report_says_so(project):
    project.setup().cli("verify", "--runner", project.runner(), *ONE_RULE)
    report = ".causeval/report.json"
    warnings = project.cli("diff", report, report, "--json").json["warnings"]
    assert "report-incomplete" in [warning["code"] for warning in warnings]


def test_a_search_that_runs_out_of_runs_names_the_test(project, monkeypatch):
    monkeypatch.setattr("causeval.verifier.search.most_runs_per_test", lambda *_: 0)
    project.setup(evals=[{"id": "zebra"}]).cli("verify", "--runner", project.runner(BLIND))
    assert "zebra" in project.warnings["discovery-capped"]


def test_a_judge_with_no_key_leaves_the_answers_to_code(project, server):
    server.respond = lambda call: "Hello, I cannot say."
    project.setup(provider=server.provider(), judge={"type": "openai", "model": "judge"})
    project.cli("verify", "--rule", "R01", "--diagnose")
    assert "OPENAI_API_KEY" in project.warnings["judge-unavailable"]


def test_a_rubric_that_needs_a_policy_and_has_none(project, server):
    case = {"id": "zebra", "input": "Zebras?", "expected": {"rubrics": ["policy-compliance"]}}
    project.setup(evals=[EVALS[0], case], provider=server.provider()).cli("verify", *ONE_RULE)
    assert "zebra" in project.warnings["rubric-without-policy"]


def test_drafting_says_where_the_recordings_end(project, server):
    set_up(project, server, GOOD).cli("generate", "--rule", "R03", "--offline", "--record", "recordings.json")
    (project.folder / STAGING).unlink()
    replayed = project.cli("generate", "--rule", "R03", "--rule", "R02", "--provider", "fixture", "--json")
    assert "drafts-not-recorded" in [warning["code"] for warning in replayed.json["warnings"]]


def test_accepting_a_draft_outdates_the_report(project, server):
    set_up(project, server, GOOD).cli("scan")
    project.cli("generate", "--rule", "R03")
    project.cli("review", "--accept", "proven")
    assert "report-outdated" in project.cli("report", "--format", "junit").out


@pytest.mark.parametrize(
    ("prompt", "tests", "code"),
    [
        ("Never lie.\n---\nBe brief. {{q}}\n", [{"vars": {"q": "Hi"}}], "promptfoo-prompt-split"),
        ("Never lie. {{q}}\n", "file://cases.py", "promptfoo-tests-unlisted"),
    ],
)
def test_what_promptfoo_hides_from_a_scan(project, prompt, tests, code):
    project.write("prompt.txt", prompt)
    project.write("cases.py", "")
    project.write("promptfooconfig.yaml", {"prompts": ["file://prompt.txt"], "providers": ["echo"], "tests": tests})
    assert code in [notice.code for notice in causeval.scan(promptfoo="promptfooconfig.yaml").warnings]
