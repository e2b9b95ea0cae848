"""Runs of many scenarios: selection, concurrency, targets and reports."""

import json
import signal
import time
from pathlib import Path

import cmarkgfm
import pytest

from causeval.scenarios.results import ScenarioReport
from tests.support.project import REPOSITORY
from tests.support.repository import commit, git, repo_fixture  # noqa: F401
from tests.support.scenarios import has_ended, own_judges, play, refusal, report, scenario, step  # noqa: F401

OK = {"exitCode": 0}


def statuses(project):
    return {scenario["id"].removeprefix("all/"): scenario["status"] for scenario in report(project)["scenarios"]}


def wait_for(name):
    return f"until test -e ${{cwd}}/{name}; do sleep 0.02; done"


def test_a_filter_keeps_scenarios_with_one_of_its_tags_or_with_none(project):
    for name, tags in {"a": ["Smoke", "db"], "b": ["slow"], "c": [], "d": ["api"]}.items():
        project.write(f"all/{name}.yaml", scenario("true", tags=tags))
    project.cli("scenario", "run", "all", "--filter", "smoke, api")
    assert list(statuses(project)) == ["a", "c", "d"]
    assert "The tags are: slow" in project.cli("scenario", "run", "all/b.yaml", "--filter", "smoke").err


def test_parallel_scenarios_overlap_and_are_reported_in_order(project):
    project.write("all/a.yaml", scenario(step(wait_for("b-done"), OK, timeoutMs=20_000)))
    project.write("all/b.yaml", scenario(step("true", OK), teardown=["touch ${cwd}/b-done"]))
    finished = project.cli("scenario", "run", "all", "--parallel", "2")
    assert list(statuses(project).items()) == [("a", "passed"), ("b", "passed")]
    assert finished.out.index("all/a") < finished.out.index("all/b")


def test_bail_starts_nothing_new_and_lets_what_is_running_finish(project):
    project.write("all/a.yaml", scenario(step(f"touch ${{cwd}}/a; {wait_for('b')}; sleep 0.5", OK)))
    project.write("all/b.yaml", scenario(step(f"{wait_for('a')}; touch ${{cwd}}/b; false", OK)))
    project.write("all/c.yaml", scenario(step("true", OK)))
    assert project.cli("scenario", "run", "all", "--parallel", "2", "--bail").code == 1
    assert statuses(project) == {"a": "passed", "b": "failed", "c": "skipped"}
    assert project.cli("scenario", "run", "all/b.yaml", "all/c.yaml").code == 1
    assert statuses(project) == {"b": "failed", "c": "passed"}


@pytest.mark.parametrize(
    "flags",
    [["--parallel", "0"], ["--threshold", "0"], ["--threshold", "1.5"], ["--judge", "oracle"], ["--prompt", "gone.md"]],
)
def test_a_bad_flag_is_refused(project, flags):
    assert flags[0] in (message := refusal(project, scenario("true"), *flags)) or flags[1] in message


def test_the_prompt_comes_from_the_flag_or_the_config(project):
    project.setup(prompt="From the config.").write("other.md", "From the flag.")
    content = scenario('cat ${promptPath} "$CAUSEVAL_PROMPT_PATH"')
    assert play(project, content)[1]["steps"][0]["stdout"] == "From the config." * 2
    assert play(project, content, "--prompt", "other.md")[1]["steps"][0]["stdout"] == "From the flag." * 2


def test_reports_go_to_the_named_folder_with_text_inert_and_keys_masked(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "key-from-outside")
    command = "echo '```<img src=x>' $SHOP_API_KEY $DB_PASSWORD; exit 1"
    content = scenario(step(command, OK, name="a|b"), claim="<b>@all</b>", env={"DB_PASSWORD": "key-from-the-file"})
    project.write("one.yaml", content)
    finished = project.cli("scenario", "one.yaml", "--report-dir", "out/here", "--json")
    assert finished.json == report(project, "out/here")
    assert (finished.json["passed"], finished.json["summary"]["failed"]) == (False, 1)
    markdown = (project.folder / "out/here/report.md").read_text(encoding="utf-8")
    page = cmarkgfm.github_flavored_markdown_to_html(markdown, cmarkgfm.Options.CMARK_OPT_UNSAFE)
    assert "<img" not in page and "<b>" not in page and "<td>a|b: the exit code is 1, not 0</td>" in page
    assert "key-from" not in finished.text + markdown


def test_a_stored_report_opens_whole():
    text = (REPOSITORY / "fixtures/v1/scenario-report.json").read_text(encoding="utf-8")
    stored, opened = json.loads(text), ScenarioReport.model_validate_json(text)
    assert opened.model_dump(mode="json", exclude_unset=True) == stored


READS_TARGET = scenario(
    step('cat ${target}/version "$VAL_TARGET_DIR/version"; touch ${target}/built; false', OK), "true"
)


def test_a_target_is_checked_out_apart_and_removed_even_after_a_failure(repo):
    repo.write("version", "old")
    old = commit()
    repo.write("version", "new")
    commit()
    content = READS_TARGET | {"setup": ["echo ${target}"]}
    _, result = play(repo, content, "--target-ref", "HEAD~1")
    assert (result["steps"][0]["stdout"], report(repo)["target"]["commit"]) == ("oldold", old)
    assert not Path(result["setup"][0]["stdout"].strip()).exists()
    assert len(git("worktree", "list").splitlines()) == 1 and (repo.folder / "version").read_text() == "new"


def test_a_missing_target_is_fetched_from_origin_and_nothing_else_is(repo, tmp_path):
    origin = tmp_path / "origin"
    git("init", "--quiet", "--initial-branch=feature", str(origin))
    (origin / "version").write_text("far")
    commit(cwd=origin)
    git("branch", "other", cwd=origin)
    commit()
    assert 'knows no commit "feature"' in refusal(repo, READS_TARGET, "--target-ref", "feature")
    git("remote", "add", "origin", str(origin))
    assert play(repo, READS_TARGET, "--target-ref", "feature")[1]["steps"][0]["stdout"] == "farfar"
    for ref in ("feature:mine", "--all", "gone"):
        assert "knows no commit" in refusal(repo, READS_TARGET, f"--target-ref={ref}")
    assert git("branch", "--all", "--format=%(refname:short)").split() == ["main", "origin/feature"]


def test_an_interrupt_ends_the_commands_and_still_tears_down(project):
    command = "sleep 60 & echo $! > ${cwd}/p; mv ${cwd}/p ${cwd}/pid; wait"
    project.write("one.yaml", scenario(command, "touch ${cwd}/next", teardown=["touch ${cwd}/down"]))
    process = project.start("scenario", "run", "one.yaml")
    while process.poll() is None and not (project.folder / "pid").exists():
        time.sleep(0.05)
    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=30)
    assert process.returncode == 130 and has_ended((project.folder / "pid").read_text())
    assert (project.folder / "down").exists() and not (project.folder / "next").exists()
