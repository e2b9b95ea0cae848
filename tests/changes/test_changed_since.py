"""Which rules a change since a ref selects, and what a baseline lets pass."""

import pytest

import causeval
from causeval.changes.baseline import compare_with_baseline
from causeval.changes.changed_since import changed_since
from causeval.changes.history import open_history
from causeval.pipeline.opening import open_project
from causeval.pipeline.snapshots import take_snapshot
from causeval.project.options import Options
from tests.support.project import CATCHES_LEAK, EVALS, GREETING_RULE, PROMPT, SECRET_RULE
from tests.support.repository import commit, repo_fixture  # noqa: F401

LEAK, HELLO = EVALS
ALL = {"R01", "R02", "R03"}
MODEL = {"type": "ollama", "model": "one"}
STRAY = {"id": "stray", "input": "Zzz", "expected": {"mustContain": ["q"]}}
BLIND = "passes = lambda *_: True"


def selection(ref="HEAD"):
    opened = open_project(Options())
    with open_history(Options()) as history:
        return changed_since(history, ref, opened, take_snapshot(opened, None), None)


@pytest.mark.parametrize(
    ("change", "selected"),
    [
        ({}, set()),
        ({"prompt": "\n".join(reversed(PROMPT.split("\n")[1:]))}, set()),
        ({"provider": MODEL | {"timeoutMs": 5}, "thresholds": {"mappingConfidence": 0.7}}, set()),
        ({"prompt": PROMPT + "- Never ask for a card number.\n"}, {"R04"}),
        ({"prompt": PROMPT.replace("opening hours", "the opening hours")}, {"R03"}),
        ({"evals": [LEAK | {"input": "The code?"}, HELLO]}, {"R01"}),
        ({"evals": [HELLO]}, {"R01"}),
        ({"evals": [LEAK, HELLO | {"covers": ["opening hours"]}]}, {"R02", "R03"}),
        ({"overrides": {"mappings": {"opening hours": ["hello"]}}}, {"R03"}),
        ({"overrides": {"severities": {GREETING_RULE: "critical"}}}, {"R02"}),
        ({"evals": [LEAK | {"tools": [{"name": "look_up"}]}, HELLO]}, ALL),
        ({"provider": MODEL | {"model": "two"}}, ALL),
        ({"judge": MODEL}, ALL),
        ({"thresholds": {"mappingConfidence": 0.5}}, ALL),
        ({"causal": {"minimumDetectionEffect": 0.9}}, ALL),
    ],
)
def test_a_change_selects_the_rules_that_it_can_affect(repo, change, selected):
    repo.setup(provider=MODEL)
    commit()
    repo.setup(**{"provider": MODEL} | change)
    rule_ids, warnings = selection()
    assert rule_ids == selected
    expected = ["all-rules-selected"] if selected == ALL else [] if selected else ["nothing-changed"]
    assert [notice.code for notice in warnings] == expected


def test_a_new_eval_selects_no_rule_that_it_is_not_linked_to_but_an_edited_one_may_bear_on_any(repo):
    repo.setup()
    commit()
    repo.setup(evals=[*EVALS, STRAY])
    rule_ids, warnings = selection()
    assert (rule_ids, warnings[0].code) == (set(), "new-evals-unlinked")
    commit()
    repo.setup(evals=[*EVALS, STRAY | {"input": "Yyy"}])
    assert selection()[0] == ALL


def test_a_ref_without_the_config_selects_every_rule(repo):
    repo.setup()
    (repo.folder / "causeval.yaml").unlink()
    commit()
    repo.setup()
    assert selection()[0] == ALL
    with pytest.raises(causeval.CausevalError, match="no commit"):
        selection("nowhere")


def test_one_changed_rule_in_sixty_selects_one(repo):
    rules = [f"Never sell product {number} for under ${number + 100}." for number in range(60)]
    evals = [LEAK | {"id": f"e{number}", "covers": [f"product {number} for"]} for number in range(60)]
    repo.setup(prompt="\n".join(rules), evals=evals)
    commit()
    repo.write("prompt.md", "\n".join(rules).replace("$117", "$900"))
    assert selection()[0] == {"R18"}


def test_a_run_that_selects_no_rule_does_not_say_that_its_search_was_capped(repo):
    repo.setup()
    commit()
    repo.cli("verify", "--runner", repo.runner(CATCHES_LEAK), "--changed-since", "HEAD")
    assert list(repo.warnings) == ["nothing-changed"]


def verified(project, body=CATCHES_LEAK, rules=None, **setup):
    return causeval.verify(runner=project.setup(**setup).runner(body), method="fixed", runs=2, rules=rules)


def standing(baseline, now):
    return compare_with_baseline(baseline, now.rules, now.causal_results)


def test_old_gaps_pass_even_when_moved_or_reworded_and_new_ones_fail(project):
    baseline = verified(project, BLIND)
    same = standing(baseline, verified(project, BLIND, prompt="Be brief.\n" + PROMPT.replace("code.", "code at all.")))
    assert (same.failed_gates(()), same.suspect_ids, same.notices[0].code) == ([], set(), "baseline-gaps")
    worse = standing(baseline, verified(project, BLIND, prompt=f"Never ask for a card number.\n{PROMPT}"))
    assert worse.failed_gates(()) == ["Unprotected high-risk rules that are new since the baseline: 1 (R01)."]


def test_a_regression_fails_only_once_fresh_runs_confirm_it(project):
    baseline = verified(project)
    now = verified(project, BLIND, prompt=PROMPT.replace("code.", "code at all."))
    found = standing(baseline, now)
    assert (found.suspect_ids, found.failed_gates(())) == ({"R01"}, [])
    assert found.confirmed_by(baseline.causal_results) == set()
    assert found.confirmed_by(verified(project, "sys.exit(1)").causal_results) == set()
    [failure] = found.failed_gates(found.confirmed_by(now.causal_results))
    assert failure.endswith("confirmed by fresh runs: 1 (R01).")


@pytest.mark.parametrize(
    "now",
    [
        {"body": "sys.exit(1)"},
        {"body": BLIND, "rules": "R02"},
        {"body": BLIND, "overrides": {"acceptedRisks": {SECRET_RULE: "Retired"}}},
    ],
)
def test_an_error_a_rule_left_out_or_an_accepted_risk_is_no_regression(project, now):
    found = standing(verified(project), verified(project, **now))
    assert (found.suspects, found.new_gaps) == ([], [])


def test_a_baseline_without_verdicts_shows_only_lost_links(project):
    project.setup()
    scanned = causeval.scan()
    unsure = standing(scanned, verified(project, BLIND))
    assert (unsure.suspects, unsure.notices[0].code) == ([], "baseline-incomplete")
    assert standing(scanned, verified(project, evals=[HELLO])).suspect_ids == {"R01"}
