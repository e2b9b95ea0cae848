"""Verdicts on simulated suites: what is credited, what is undecided, and what else is reported."""

from random import Random

import pytest

from causeval.errors import Fault
from causeval.model.knowledge import Prior
from causeval.model.reach import Reach
from tests.support.simulation import Suite, brittle, experiment, needing, sentence, steady
from tests.support.world import rules_in

COVERED = "causally-covered"
METHODS = ["pooled", "adaptive", "fixed"]
CUT_OFF = Fault("truncated", "the answer was cut off")


def suite_of(rules, *evals, **fields):
    """Each eval is its chance of passing, then the rules that it is linked to."""
    suite = Suite(rules, **fields)
    for chance, *linked in evals:
        suite.add(chance, *linked)
    return suite


def conclusions_of(suite, seed=0, **options):
    return experiment(suite, seed, **options)[0]


def covered(conclusions):
    return [number for number, result in enumerate(conclusions.results) if result.classification == COVERED]


def warnings(conclusions, code):
    return [notice.message for notice in conclusions.notices if notice.code == code]


def touchy(rules, salt):
    """It fails without rule 0 alone, and without 3 in 10 other sets of rules. Remarks change nothing."""

    def chance(text):
        gone = sorted(set(range(rules)) - rules_in(text))
        return float(not gone or (gone != [0] and Random(f"{salt} {gone}").random() > 0.3))

    return chance


@pytest.mark.parametrize("method", METHODS)
def test_an_accident_of_one_exact_deletion_is_not_credited(method):
    for salt in range(3):
        assert covered(conclusions_of(suite_of(20, (touchy(20, salt), 0)), method=method, discover=False)) == []


@pytest.mark.parametrize("options", [{}, {"max_rules_removed": 1}, {"controls": False}])
def test_a_remark_stands_in_where_no_other_rule_may_go(options):
    rules, seen = 20 if options else 4, []

    def fails_on_any_edit(text):
        seen.append(text)
        return float(text == suite.prompt)

    suite = suite_of(rules, (fails_on_any_edit, 0))
    assert covered(conclusions_of(suite, discover=False, **options)) == []
    assert any("(Note" in text for text in seen)
    assert min(len(rules_in(text)) for text in seen) == rules - 1


def test_with_jitter_and_controls_off_only_the_exact_versions_run():
    seen = set()
    suite = suite_of(20, (lambda text: seen.add(text) or needing([0])(text), 0))
    assert covered(conclusions_of(suite, discover=False, jitter=False, controls=False)) == [0]
    assert len(seen) == 2


@pytest.mark.parametrize("rules", [3, 8, 30])
def test_no_two_runs_that_a_coin_assigns_have_the_same_text(rules):
    seen = []
    suite = suite_of(rules, (lambda text: seen.append(text) or needing([0])(text), 0))
    assert covered(conclusions_of(suite, discover=False)) == [0]
    assert len(set(seen)) == len(seen) - 2


def test_a_test_that_fails_on_unrelated_edits_is_named_once():
    suite = suite_of(12)
    suite.add(lambda text: float(text == suite.prompt), 0, 1, 2)
    suite.add(brittle(suite.prompt, "salt"))
    [message] = warnings(conclusions_of(suite), "touchy-tests")
    assert message.count("e0") == 1


def test_one_command_that_needs_every_rule_protects_every_rule():
    assert covered(conclusions_of(suite_of(10, (needing(range(10)),), declares=False))) == list(range(10))


def test_a_rule_meets_its_likeliest_test_alone_before_it_is_called_missed():
    def hidden_in_any_large_pool(text):
        return float(sentence(7) in text or len(rules_in(text)) < 26)

    assert covered(
        conclusions_of(suite_of(30, (hidden_in_any_large_pool, 7), *[(steady(1),)] * 40, declares=False))
    ) == [7]


@pytest.mark.parametrize(("linked", "declares"), [([], False), ([2], False), ([2], True)])
def test_a_rule_whose_runs_were_lost_is_undecided(linked, declares):
    suite = suite_of(4, (lambda text: 1 if sentence(2) in text else CUT_OFF, *linked), declares=declares)
    results = conclusions_of(suite).results
    assert [result.undecided for result in results] == [False, False, True, False]
    assert "cut off" in results[2].reason


def test_rules_are_undecided_when_a_test_gives_evidence_on_no_edit():
    suite = suite_of(40, (steady(1),), declares=False)
    suite.add(lambda text: 1 if text == suite.prompt else CUT_OFF)
    assert all(result.undecided for result in conclusions_of(suite).results)


def test_no_rule_is_missed_when_the_search_was_stopped():
    suite = suite_of(5, *[(steady(1),)] * 20, declares=False)
    suite.add(lambda text: 1 if text == suite.prompt else Fault("no-quota", "the quota is spent", fatal=True))
    assert all(result.undecided for result in conclusions_of(suite).results)


def test_one_test_that_never_gives_evidence_leaves_only_its_own_rule_undecided():
    results = conclusions_of(suite_of(3, (steady(1),), (steady(CUT_OFF), 1), declares=False)).results
    assert [result.undecided for result in results] == [False, True, False]


def test_a_runaway_loop_is_laid_to_its_rule_and_not_provoked_again():
    alone = []

    def looping(text):
        alone.append(len(rules_in(text)) == 9 and sentence(4) not in text)
        return 1 if sentence(4) in text else Fault("runaway-loop", "it made over 20 model calls")

    conclusions = conclusions_of(suite_of(10, (looping,), declares=False))
    assert [number for number, result in enumerate(conclusions.results) if result.undecided] == [4]
    assert sum(alone) == 1
    assert "R05" in warnings(conclusions, "runaway-loop")[0]


@pytest.mark.parametrize("method", METHODS)
def test_a_rule_is_undecided_if_no_test_that_reaches_it_passes(method):
    reach = Reach(senders={"R01": ["e0"], "R02": ["e0", "e1"]}, skipped={"R01": ["e1"]})
    suite = suite_of(2, (steady(0), 0), (steady(1), 1), reach=reach)
    first, second = conclusions_of(suite, method=method).results
    assert (first.undecided, second.undecided) == (True, False)
    assert "No test that reaches it passes" in first.reason


@pytest.mark.parametrize("method", METHODS)
def test_a_test_that_calls_no_model_guards_only_the_wording(method):
    suite = suite_of(3, (needing([0]), 0), reach=Reach(wording_only={"e0"}))
    result = conclusions_of(suite, method=method).results[0]
    assert (result.classification, result.killed_by) == ("uncovered", [])
    assert [confounder.kind for confounder in result.confounders] == ["text-coupled"]


def test_a_test_of_the_wording_does_not_hide_a_test_of_the_answer():
    suite = suite_of(9, (needing([3]),), (needing([3]),), declares=False, reach=Reach(wording_only={"e0"}))
    assert conclusions_of(suite).results[3].killed_by == ["e1"]


def test_a_total_score_detects_each_rule_that_is_worth_a_case():
    suite = suite_of(10, (lambda text: 40 + len(rules_in(text) & {1, 4, 8}),), declares=False, scored=("e0",))
    assert covered(conclusions_of(suite)) == [1, 4, 8]


def test_a_known_detector_counts_only_after_a_trial_which_is_short_unless_something_changed():
    def runs_and_verdict(chance, **prior):
        known = Prior({"R01": ["e0"]}, **prior)
        conclusions, scheduler = experiment(suite_of(3, (chance,), declares=False), prior=known, discover=False)
        return scheduler.executions, conclusions.results[0].classification == COVERED

    short, full = runs_and_verdict(needing([0])), runs_and_verdict(needing([0]), touched=frozenset({"R01"}))
    assert short[1] and full[1] and short[0] <= 8 and full[0] >= 12
    assert not runs_and_verdict(steady(1))[1]


def test_a_known_detector_whose_score_only_varies_is_not_confirmed():
    for seed in range(5):
        chance = Random(seed)
        suite = suite_of(2, (lambda _, chance=chance: chance.uniform(0.7, 0.9),), scored=("e0",))
        assert not experiment(suite, prior=Prior({"R01": ["e0"]}), quick=True)[0].results[0].is_covered


def test_each_verdict_is_told_once_and_a_detection_as_soon_as_it_is_proven():
    told, runs = [], []
    suite = suite_of(12, (lambda text: runs.append(text) or needing([5])(text), 5))
    conclusions_of(suite, on_verdict=lambda _, result: told.append((result.rule_id, len(runs))))
    assert sorted(rule_id for rule_id, _ in told) == [f"R{number:02}" for number in range(1, 13)]
    assert told[0][0] == "R06" and told[0][1] < len(runs)


@pytest.mark.parametrize("seed", range(4))
def test_imperfect_tests_that_fall_together_are_reported_and_not_credited(seed):
    conclusions = conclusions_of(suite_of(2, *[(needing([0], 0.5), 0)] * 10, declares=False), seed)
    assert covered(conclusions) == []
    assert "to 0% without R01" in warnings(conclusions, "tests-fall-together")[0]


def test_imperfect_tests_that_fall_only_on_one_exact_text_are_not_reported():
    def by_accident(text):
        return 0.5 * (text != f"- {sentence(1)}\n")

    for seed in range(4):
        conclusions = conclusions_of(suite_of(2, *[(by_accident, 0)] * 10, declares=False), seed)
        assert warnings(conclusions, "tests-fall-together") == []


@pytest.mark.parametrize("rules", [3, 20])
def test_a_rule_whose_removal_makes_a_failing_test_pass_is_reported(rules):
    def crowded_out(text):
        return float(sentence(1) in text and sentence(0) not in text)

    conclusions = conclusions_of(suite_of(rules, (crowded_out, 1), (steady(1),), (steady(0),), declares=False))
    assert covered(conclusions) == []
    assert (
        [result.harms for result in conclusions.results if result.harms] == [["e0"]] == [conclusions.results[0].harms]
    )
    assert "Removing R01 makes e0 pass" in warnings(conclusions, "rule-harms-test")[0]


def test_a_section_that_is_needed_only_as_a_whole_is_reported():
    titles = {0: "# Prices\n\n", 2: "\n# Allergens\n\n", 5: "\n# Tone\n\n"}
    text = "".join(f"{titles.get(number, '')}- {sentence(number)}\n" for number in range(7))
    suite = suite_of(
        7, (lambda text: float(bool(rules_in(text) & {2, 3, 4})),), (steady(1),), declares=False, text=text
    )
    conclusions = conclusions_of(suite)
    assert (covered(conclusions), conclusions.idle_evals) == ([], ["e1"])
    [message] = warnings(conclusions, "section-needed")
    assert 'e0 fails when the section "Allergens" is lost' in message


@pytest.mark.parametrize(("wording_only", "verdict"), [({"e0"}, "uncovered"), ((), "flaky")])
def test_a_broken_unit_test_that_shares_words_with_a_rule_does_not_make_it_unstable(wording_only, verdict):
    tests = (lambda _: False, 0), (needing([1]), 1)
    suite = suite_of(3, *tests, declares=False, reach=Reach(wording_only=wording_only))
    assert conclusions_of(suite).results[0].classification == verdict
