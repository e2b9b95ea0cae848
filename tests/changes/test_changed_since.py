"""Which rules a change since a ref selects, and what a baseline lets pass."""

import pytest

import causeval
from causeval.pipeline.opening import open_project
from causeval.pipeline.past.changed_since import changed_since
from causeval.pipeline.past.history import since_commit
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
    return changed_since(since_commit(ref, opened, take_snapshot(opened, None), Options(), None), opened)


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
    repo.setup().runner(CATCHES_LEAK)
    commit()
    repo.cli("verify", "--runner", repo.runner(CATCHES_LEAK), "--changed-since", "HEAD")
    assert list(repo.warnings) == ["nothing-changed"]


def verified(project, body=CATCHES_LEAK, rules=None, baseline=None, **setup):
    runner = project.setup(**setup).runner(body)
    return causeval.verify(runner=runner, method="fixed", runs=2, rules=rules, baseline=baseline, fail_on="threshold")


def stored(project):
    return project.write("baseline.json", (project.folder / ".causeval/last-verify.json").read_bytes())


def codes(report):
    return [notice.code for notice in report.warnings]


def test_old_gaps_pass_even_when_moved_or_reworded_and_new_ones_fail(project):
    verified(project, BLIND)
    baseline = stored(project)
    same = verified(project, BLIND, baseline=baseline, prompt="Be brief.\n" + PROMPT.replace("code.", "code at all."))
    assert (same.failed_gates, "baseline-gaps" in codes(same)) == ([], True)
    worse = verified(project, BLIND, baseline=baseline, prompt=f"Never ask for a card number.\n{PROMPT}")
    assert worse.failed_gates == ["Unprotected high-risk rules that are new since the baseline: 1 (R01)."]


def test_a_regression_fails_only_once_fresh_runs_confirm_it(project):
    verified(project)
    baseline = stored(project)
    assert verified(project, BLIND, baseline=baseline).failed_gates == [
        "Rules that lost protection since the baseline: 1 (R01)."
    ]
    blind_at_first = (
        "import os\nlog = open('../calls', 'a')\nlog.write('x' * ('staff code' not in prompt))\nlog.flush()\n"
        f"{CATCHES_LEAK}\nif os.path.getsize('../calls') <= 2: {BLIND}"
    )
    noisy = verified(project, blind_at_first, baseline=baseline)
    assert (noisy.failed_gates, "regression-not-confirmed" in codes(noisy)) == ([], True)
    assert noisy.changes.newly_unprotected == []


@pytest.mark.parametrize(
    "now",
    [
        {"body": "sys.exit(1)"},
        {"body": BLIND, "rules": "R02"},
        {"body": BLIND, "overrides": {"acceptedRisks": {SECRET_RULE: "Retired"}}},
    ],
)
def test_an_error_a_rule_left_out_or_an_accepted_risk_is_no_regression(project, now):
    verified(project)
    assert verified(project, baseline=stored(project), **now).failed_gates == []


def test_a_baseline_without_verdicts_shows_only_lost_links(project):
    project.setup()
    scanned = project.write("scan.json", causeval.scan().to_json())
    unsure = verified(project, BLIND, baseline=scanned)
    assert (unsure.failed_gates, "baseline-incomplete" in codes(unsure)) == ([], True)
    assert "(R01)" in verified(project, baseline=scanned, evals=[HELLO]).failed_gates[0]
