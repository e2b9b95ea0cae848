"""What scan and verify print for a prompt of a real size."""

import shlex

import pytest

from tests.support.project import SHARED, needs_shared
from tests.support.simulation import sentence

LEAD_IN = "When a customer who has been with us for many years writes in about any of the matters listed below:"
LONG = "".join(
    f"## Part {part}\n\nExample: we opened in 19{part + 50}.\n\n{LEAD_IN}\n"
    + "".join(f"- {sentence(10 * part + n)}\n" for n in range(4))
    for part in range(20)
)
EVALS = [{"id": f"e{n}", "input": "Hi", "covers": [sentence(10 * n)]} for n in range(5, 20)]
ALWAYS_PASSES = "passes = lambda *_: True"


@pytest.mark.parametrize("columns", [None, 80])
def test_a_long_prompt_fits_one_screen_and_all_lists_the_rest(project, monkeypatch, columns):
    if columns:
        monkeypatch.setenv("FORCE_COLOR", "1")
        monkeypatch.setenv("COLUMNS", str(columns))
    project.setup(LONG, EVALS)
    for command in (["scan"], ["verify", "--runner", project.runner(ALWAYS_PASSES), "--method", "fixed", "--runs", 2]):
        finished = project.cli(*command)
        # In a terminal, the progress bar is drawn many times on one line, which is cleared at the end.
        # A log gets more lines of progress only when the run is long, which depends on the machine.
        is_short = "Running evals" not in finished.err
        assert len((finished.text if is_short and not columns else finished.out).splitlines()) <= 50
        wanted = ("Riskiest gaps (10 of", "Section", "not read as rules", "Next: ")
        assert [words for words in wanted if words not in " ".join(finished.out.split())] == []
        assert "lacks:" not in finished.out
    everything = project.cli("scan", "--all").out
    assert all(words in " ".join(everything.split()) for words in ("p193", "we opened in 1969."))


@needs_shared
def test_the_public_prompts_fit_one_screen(project):
    for prompt in (SHARED / "prompts").iterdir():
        assert len(project.cli("scan", prompt).text.splitlines()) <= 50


def test_a_partial_run_claims_nothing_about_the_rest(project):
    finished = project.setup().cli("verify", "--runner", project.runner(), "--rule", "R01")
    stored = [(project.folder / ".causeval" / name).read_text() for name in ("summary.md", "report.html")]
    assert "Rules checked: 1 of 3" in finished.out
    assert not any(
        claim in text for claim in ("Causal coverage", "Nothing is open") for text in (finished.out, *stored)
    )
    assert project.report["idleEvals"] == []


def test_the_next_step_works_as_pasted_and_is_stored_without_its_shell_command(project):
    runner = f"{project.setup().runner()} --token=kept-out-of-reports"
    printed = project.cli("verify", "-c", "causeval.yaml", "--out", "my out", "--runner", runner, "--rule", "R01").out
    [command] = [line for line in printed.splitlines() if line.startswith("  causeval ")]
    assert project.cli(*shlex.split(command)[1:], "--json").json["summary"]["totalRules"] == 3
    stored = "".join(path.read_text() for path in (project.folder / "my out").glob("report.*"))
    assert ("kept-out-of-reports" in stored, "--runner YOUR_COMMAND" in stored) == (False, True)


def test_a_stray_file_among_the_evals_stops_no_scan_and_another_tools_is_named(project):
    project.setup().write("evals/settings.json", '{"testdata_path": "x"}')
    project.write("evals/loans.test.json", '{"eval_set_id": "loans", "eval_cases": []}')
    assert (project.cli("scan").code, len(project.report["evals"])) == (0, 2)
    assert sum(warning["code"] == "eval-file-left-out" for warning in project.report["warnings"]) == 2
    named = project.cli("scan", "--evals", "evals/loans.test.json")
    assert (named.code, "ADK" in named.err, "--command" in named.err) == (3, True, True)
