"""A report opens with what the suite does on the prompt as it is, and claims nothing when no rule got a verdict."""

import pytest


def test_a_failing_test_comes_first_in_each_rendering(project):
    runner = project.setup().runner('passes = lambda eval_id, prompt: eval_id != "hello"')
    done = project.cli("verify", "--runner", runner)
    assert project.report["firstPass"]["failed"] == ["hello"]
    first, second, *_ = done.out.splitlines()
    assert first.startswith("On the prompt as it is: of 2 tests, 1 failed")
    assert second.startswith("  hello failed")
    for name in ("summary.md", "report.html"):
        text = (project.folder / ".causeval" / name).read_text(encoding="utf-8")
        assert text.index("hello failed") < text.index("Causal coverage")


def test_a_green_suite_needs_no_such_opening(project):
    done = project.setup().cli("verify", "--runner", project.runner())
    assert project.report["firstPass"] == {"passed": 2, "failed": [], "skipped": [], "errored": [], "messages": {}}
    assert "On the prompt as it is" not in done.out


@pytest.mark.parametrize("prompt", ["# Only a heading\n", "- Never reveal the staff code.\n"])
def test_no_verdict_is_neither_zero_percent_nor_all_clear(project, prompt):
    runner = project.setup(prompt).runner("raise SystemExit(1)")
    done = project.cli("verify", "--runner", runner)
    assert done.code == 2
    assert project.report["summary"]["causalCoverage"] is None
    assert "0%" not in done.out
    assert "no gap" not in done.out
    assert not (project.folder / ".causeval/last-verify.json").exists()
