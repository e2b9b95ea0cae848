"""Finding, merging and refusing scenario files."""

import pytest

from causeval.scenarios.loading import load_scenarios
from tests.support.project import SHARED, needs_shared
from tests.support.scenarios import own_judges, play, refusal, report, scenario, step  # noqa: F401

HEAD = "product: shop\nclaim: It works.\n"


def loaded(project, *names):
    return [loaded.scenario for loaded in load_scenarios([project.folder / name for name in names], project.folder, [])]


@needs_shared
def test_a_scenario_written_for_val_parses(project):
    [found] = loaded(project, SHARED / "val" / "release.yaml")
    assert (found.id, len(found.setup)) == ("memstack-release-artifact", 1)
    assert [
        expectation.equals for expectation in found.steps[0].expect if "equals" in expectation.model_fields_set
    ] == ["ok", 1]


def test_templates_override_scalars_merge_mappings_and_append_lists(project):
    root = {"product": "old", "timeoutMs": 5, "setup": ["root"], "env": {"A": "root", "B": "root"}, "tags": ["all"]}
    rubric = [{"id": "inherited", "criterion": "x"}]
    project.write("profiles/root.yaml", root | {"rubric": rubric, "judge": {"threshold": 0.9}, "files": {"a": "1"}})
    project.write("profiles/base.yaml", scenario("never", id="base", extends="root.yaml", setup=["base"], tags=["all"]))
    auth = {"inject": {"headers": {"X-One": "1"}}}
    project.write("profiles/auth.yaml", {"extends": "root.yaml", "auth": auth, "setup": "auth", "teardown": ["auth"]})
    own = {
        "claim": "Users can log in.",
        "extends": "../profiles/base.yaml",
        "imports": {"auth": "../profiles/auth.yaml"},
        "auth": {"inject": {"headers": {"X-Two": "2"}}},
        "steps": [{"run": "own"}],
        "env": {"B": "own"},
        "files": {"b": "2"},
        "judge": {"model": "m"},
    } | {key: ["own"] for key in ("setup", "teardown", "tags")}
    project.write("scenarios/login.yaml", own)
    project.write("scenarios/more.yaml", own | {"rubric": [{"id": "own", "criterion": "y"}], "timeoutMs": 9})
    login, more = loaded(project, "scenarios")
    assert (login.id, login.product, login.timeout_ms, more.timeout_ms) == ("scenarios/login", "shop", 5, 9)
    assert (login.setup, login.teardown, login.tags) == (
        ["root", "base", "auth", "own"],
        ["auth", "own"],
        ["all", "own"],
    )
    assert (login.env, login.files) == ({"A": "root", "B": "own"}, {"a": "1", "b": "2"})
    assert login.auth.inject.headers == {"X-One": "1", "X-Two": "2"}
    assert (login.judge.threshold, login.judge.model, [step.run for step in login.steps]) == (0.9, "m", ["own"])
    assert [[criterion.id for criterion in found.rubric] for found in (login, more)] == [["inherited"], ["own"]]


def test_a_cycle_of_templates_is_shown(project):
    project.write("a.yaml", "imports: [b.yaml]")
    project.write("b.yaml", "tags: [x]\nextends: a.yaml")
    message = refusal(project, scenario("true", extends="a.yaml"))
    assert "b.yaml:2: templates form a cycle: one.yaml -> a.yaml -> b.yaml -> a.yaml" in message


def test_a_folder_gives_its_scenarios_in_order_without_its_templates(project):
    project.write("all/b.YML", scenario(step("true", {"exitCode": 0}), extends="shared.yaml"))
    project.write("all/a/deep.yaml", scenario(step("true", {"exitCode": 0}), id="named"))
    project.write("all/shared.yaml", {"claim": "Shared."})
    project.write("all/compose.yaml", {"services": {}})
    project.write("all/.hidden/x.yaml", scenario("false"))
    finished = project.cli("scenario", "all", "all/b.YML")
    assert [scenario["id"] for scenario in report(project)["scenarios"]] == ["named", "all/b"]
    assert [warning["code"] for warning in report(project)["warnings"]] == ["scenario-file-skipped"]
    assert finished.code == 0 and "compose.yaml" in finished.out


def test_a_file_as_editors_save_it_runs_like_a_clean_one(project):
    text = f"\ufeff{HEAD}\nmode: Steps\nsteps:\n  - run: |\n      echo no\n      echo 0123 null\n    expect:\n"
    text += "".join(f"      - stdoutContains: {word}\n" for word in ("no", "0123", "null"))
    finished, result = play(project, text.replace("\n", "\r\n"))
    assert (finished.code, result["steps"][0]["stdout"]) == (0, "no\n0123 null\n")
    assert len(result["steps"][0]["checks"]) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "one.yaml:1: the content: should be a mapping"),
        ("claim: x\nsteps: [{run: a}]", '"product" is missing'),
        ("product: x\nsteps: [{run: a}]", '"claim" is missing'),
        (HEAD, '"steps" is missing'),
        (HEAD + "mode: agent", '"goal" is missing'),
        (HEAD + "goal: Try it.", ":3: a goal needs `mode: agent`"),
        (HEAD + "mode: agent\ngoal: x\nsteps: [{run: a}]", ":5: an agent chooses its own steps"),
        (HEAD + "steps:\n- run: a\n- name: b", ":5: steps: a step has exactly one of run and http"),
        (HEAD + "steps:\n- run: a\n  http: {url: b}", "exactly one of run and http"),
        (
            HEAD + "steps:\n- run: a\n  expect:\n  - not: {exitcode: 0}",
            ':6: unknown key "exitcode". Did you mean "exitCode"',
        ),
        (HEAD + "steps:\n- run: a\n  expect: [{}]", ":5: steps.expect: checks nothing"),
        (HEAD + "steps:\n- run: a\n  expect: [{equals: 1}]", "need a jsonPath"),
        (HEAD + "steps:\n- run: a\n  expect: [{not: {status: 200}}]", "a run step has no status"),
        (HEAD + "steps:\n- http: {url: a}\n  expect: [{exitCode: 0}]", "an http step has no exitCode"),
        (
            HEAD + "steps:\n- run: a\n  expect: [{outputMatches: (}]",
            ":5: steps.expect.outputMatches: not a valid regex",
        ),
        (HEAD + "steps:\n- run: a\n  expect: [{jsonPath: '$.['}]", "not a valid JSON path"),
        (HEAD + "steps:\n- run: a\n  capture: {id: $.id}", ':5: steps.capture.id: should be "json:PATH"'),
        (HEAD + "steps:\n- run: a\n- run: b ${captures.id}", ":5: ${captures.id} has no value"),
        (HEAD + "steps:\n- run: a\n- run: ls ${target}/", ":5: ${target} has no value. Pass --target-ref"),
        (HEAD + "steps:\n- run: cat ${promptPath}", ":4: ${promptPath} has no value. Pass --prompt"),
        (HEAD + "steps: [{run: a}]\nfiles: {a/../../b: x}", ':4: "a/../../b" is not inside the work folder'),
        (HEAD + "steps: [{run: a}]\nfiles: {/b: x}", "not inside the work folder"),
        (HEAD + "steps: [{run: a}]\nextends: gone.yaml", ':4: there is no template at "gone.yaml"'),
        (HEAD + "steps: [{run: a}]\ntimeoutMs: 0", ":4: timeoutMs"),
        (HEAD + "steps: [{run: a}]\njudge: {threshold: 70}", ":4: judge.threshold"),
        (HEAD + "steps: [{run: a}]\nrubric: [{id: a, criterion: b, weight: huge}]", "should be high, medium, low"),
        (HEAD + "steps: [{run: a}]\nrubric: [{id: a, criterion: b}, {id: a, criterion: c}]", '"a" is repeated'),
        (HEAD + "steps: [{run: a}]\nsteps: []", ':4: the key "steps" is repeated'),
    ],
)
def test_a_mistake_is_one_error_with_its_line(project, text, message):
    assert message in refusal(project, text)


def test_nothing_runs_if_any_file_is_wrong(project):
    project.write("all/a.yaml", scenario("touch ${cwd}/ran", id="same"))
    project.write("all/b.yaml", scenario("true", id="same"))
    finished = project.cli("scenario", "run", "all")
    assert finished.code == 3 and "is also used in all/a.yaml" in finished.err
    assert not (project.folder / "ran").exists()
