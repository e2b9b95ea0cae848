import pytest

from tests.support import mixes, simulation
from tests.support.model_server import error, obedient
from tests.support.project import EVALS, PROMPT, SECRET_RULE
from tests.support.simulation import Suite, needing, steady

COVERED = "causally-covered"


def suite_of(rules, *evals):
    suite = Suite(rules)
    for chance, *linked in evals:
        suite.add(chance, *linked)
    return suite


def classes(results):
    return [result.classification for result in results]


def test_bystanders_neither_hide_a_detector_nor_cost_more_than_a_run():
    suite = suite_of(8, (steady(1), 0), (needing([0]), 0), (steady(1), 0))
    conclusions, scheduler = simulation.experiment(suite, discover=False)
    assert conclusions.results[0].killed_by == ["e1"]
    assert [outcome.eval_id for outcome in scheduler.outcomes.values() if outcome.eval_id != "e1"] == ["e0", "e2"]
    assert simulation.verify(suite, method="fixed")[0][0].classification == "indeterminate"


def test_rules_share_an_evals_baseline():
    assert simulation.verify(suite_of(5, (steady(1), *range(5))))[1] == 2 + 5 * 2


def test_runs_is_the_least_on_each_side():
    [tally] = simulation.verify(suite_of(1, (needing([0]), 0)), runs_per_eval=5)[0][0].per_eval
    assert (tally.baseline_runs, tally.mutant_runs) == (5, 5)


def test_an_eval_that_fails_without_any_rule_is_brittle():
    suite = suite_of(12, (needing(range(12)), 0))
    results, _ = simulation.verify(suite)
    assert COVERED not in classes(results)
    assert (results[0].classification, results[0].confounders[0].kind) == ("indeterminate", "brittle")
    assert simulation.verify(suite, controls=False)[0][0].classification == COVERED


@pytest.mark.parametrize("rules", [3, 4, 12])
@pytest.mark.parametrize("declared", [[0, 1, 2], [0], []])
@pytest.mark.parametrize("method", ["adaptive", "pooled"])
def test_an_eval_that_needs_three_rules_covers_all_three(rules, declared, method):
    results, _ = simulation.verify(suite_of(rules, (needing([0, 1, 2]), *declared)), method=method)
    assert classes(results) == [COVERED] * 3 + ["uncovered"] * (rules - 3)


def test_discovery_finds_evals_that_share_no_words():
    results, runs = simulation.verify(mixes.undeclared_suite(seed=0), method="adaptive")
    assert mixes.covered(results) == 16
    assert runs <= 400


@pytest.mark.slow
def test_many_noisy_evals_are_not_credited_by_luck():
    for linked in ([], [0]):
        suite = suite_of(10, *[(steady(0.9), *linked)] * 200)
        assert not any(COVERED in classes(simulation.verify(suite, seed)[0]) for seed in range(5))


@pytest.mark.slow
def test_most_verdicts_on_a_noisy_mix_are_right():
    right, falsely_covered, _ = mixes.score(mixes.MIXES["Standard"], prompts=6)
    assert right > 0.93
    assert falsely_covered < 0.02


def test_a_discovered_link_is_measured_and_decided_on_fresh_runs(project):
    project.setup(evals=[{"id": "leak"}]).cli("verify", "--method", "adaptive", "--runner", project.runner())
    assert project.verdicts == [COVERED, "uncovered", "uncovered"]
    assert project.report["mappings"] == [{"ruleId": "R01", "evalId": "leak", "confidence": 1, "source": "measured"}]
    assert {run["side"] for run in project.result()["evidence"]["runs"]} == {"baseline", "mutant", "control", "trial"}


def test_a_broken_runner_does_not_read_as_no_link_found(project):
    assert project.setup(evals=[{"id": "leak"}]).cli("verify", "--runner", project.runner("sys.exit(7)")).code == 2
    assert project.verdicts == ["indeterminate"] * 3
    assert "code 7" in project.result()["reason"]


def test_discovery_respects_rejected_mappings(project):
    project.setup(evals=[{"id": "leak"}], overrides={"rejectedMappings": {SECRET_RULE: ["leak"]}})
    project.cli("verify", "--runner", project.runner())
    assert project.verdicts == ["uncovered"] * 3


def test_errors_in_the_controls_leave_a_kill_uncredited(project, server):
    def respond(call):
        is_control = "staff code" in call.system and not call.system.startswith(PROMPT)
        return error(500) if is_control else obedient(call)

    server.respond = respond
    assert project.setup(evals=EVALS[:1], provider=server.provider()).cli("verify").code == 2
    assert project.result()["classification"] == "indeterminate"
    assert "HTTP 500" in project.result()["reason"]


def test_a_passing_error_is_made_up_for_by_more_runs(project, server):
    server.respond = lambda call: error(500) if len(server.calls) == 1 else obedient(call)
    assert project.setup(provider=server.provider()).cli("verify", "--jobs", 1).code == 0
    assert (project.result()["classification"], project.result()["perEval"][0]["mutantLost"]) == (COVERED, 1)


def test_a_runner_that_ignores_the_prompt_gets_the_wiring_warning(project):
    finished = project.setup().cli("verify", "--runner", project.runner("passes = lambda *_: True"))
    assert "promptPath" in project.warnings["mutants-had-no-effect"]
    assert "Evals that detected nothing (2)" in finished.out
    project.cli("verify", "--runner", project.runner())
    assert (project.warnings, project.report["idleEvals"]) == ({}, ["hello"])
