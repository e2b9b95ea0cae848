"""The trial on its own. Each guard of a detection has a test here that fails without it."""

from collections import Counter
from dataclasses import replace
from itertools import count
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from causeval.errors import Fault
from causeval.model.config import Causal
from causeval.model.evals import Outcome
from causeval.verifier.runs import Variant
from causeval.verifier.trial import FLAWLESS_RUNS, Arms, Standard, hold_trial

USUAL = Standard.of(Causal())
LOST = Fault("timeout", "it timed out")
SIDES = ("baseline", "mutant", "control", "trial")


class LabelledArms(Arms):
    """Each variant's label names its side."""

    def draw(self, random, number):
        return Variant({"": f"with {number}"}, "control"), Variant({"": f"without {number}"}, "trial")


def trial_of(result_of, standard=USUAL, seed=0, eval_ids=("e",), by_score=False):
    """`result_of` is given a run's side, its number on that side and its round. It gives a bool, a score or a fault."""
    arms = LabelledArms(Variant({"": "with"}, "baseline"), Variant({"": "without"}, "mutant"))
    inquiry, made, outcomes = hold_trial(arms, eval_ids, standard, str(seed), by_score), Counter(), None
    rounds = count()
    while True:
        round_ = next(rounds)
        try:
            runs = inquiry.send(outcomes)
        except StopIteration as finished:
            return finished.value
        outcomes = []
        for run in runs:
            made[run.variant.label] += 1
            outcomes.append(outcome_of(run.eval_id, result_of(run.variant.label, made[run.variant.label], round_)))


def outcome_of(eval_id, result):
    if isinstance(result, Fault):
        return Outcome.lost(eval_id, result)
    if isinstance(result, bool):
        return Outcome(eval_id, "pass" if result else "fail")
    return Outcome(eval_id, "pass", score=result)


def flawless(side, *_):
    return side in ("baseline", "control")


def flawless_but(**sides):
    """Each keyword names a side, and gives the result of each of its runs by number."""
    return lambda side, number, _: sides[side](number) if side in sides else flawless(side)


def at_rates(seed, *rates):
    chance, by_side = Random(seed), dict(zip(SIDES, rates, strict=True))
    return lambda side, *_: chance.random() < by_side[side]


def verdicts(rates, trials, **options):
    return Counter(trial_of(at_rates(seed, *rates), seed=seed, **options).verdict for seed in range(trials))


@pytest.mark.parametrize("seed", range(8))
def test_a_flawless_detector_takes_about_ten_tosses(seed):
    result = trial_of(flawless, seed=seed)
    assert result.detects and result.wealth >= 200
    assert 8 <= result.counts("control", "trial").runs <= FLAWLESS_RUNS + 4
    assert result.counts("baseline").passes in (2, 3) and result.counts("mutant").fails == 2


def test_the_same_seed_tosses_the_same_coins():
    tosses = [[run.side for run in trial_of(flawless, seed=seed).runs] for seed in (1, 1, 2)]
    assert tosses[0] == tosses[1] != tosses[2]


@pytest.mark.parametrize("rate", [0.5, 0.7])
def test_a_test_that_fails_only_by_accident_wins_the_bet_as_seldom_as_promised(rate):
    # The exact runs look like a perfect detection, and nothing else may stop the trial, so only the bet is left.
    only_the_bet = replace(USUAL, hopeless=0, confidence=0, most_runs=10, wealth=20)
    found = verdicts((1, 0, rate, rate), 200, standard=only_the_bet)
    assert found["detects"] <= 200 / 20


def test_a_test_that_fails_on_unrelated_edits_is_called_touchy():
    assert verdicts((1, 0, 0.5, 0.5), 20).most_common(1)[0][0] == "touchy"


def test_a_test_that_passes_on_the_exact_change_is_not_credited():
    assert not trial_of(flawless_but(mutant=lambda number: True)).detects
    for seed in range(5):
        assert not trial_of(flawless_but(mutant=lambda number: number % 3 != 1), seed=seed).detects


def test_a_test_that_is_unstable_on_the_prompt_as_it_is_is_not_credited():
    assert trial_of(flawless_but(baseline=lambda number: number % 2 == 0)).verdict == "unstable"
    strict = Standard.of(Causal(minimum_baseline_pass_rate=0.9, max_runs_per_eval=9))
    assert trial_of(flawless_but(baseline=lambda number: number != 1), strict).verdict == "unstable"


def test_the_pass_rate_that_the_report_shows_must_itself_meet_the_threshold():
    trusting = replace(USUAL, assumed=USUAL.assumed._replace(flaky=0), most_runs=4)
    assert trial_of(flawless_but(baseline=lambda number: number != 1), trusting).verdict == "unstable"


def test_two_lucky_passes_do_not_make_a_flaky_test_stable():
    def lucky_at_first(seed):
        rest = at_rates(seed, 0.6, 0, 0.6, 0)
        return lambda side, number, _: (side == "baseline" and number <= 2) or rest(side)

    assert sum(trial_of(lucky_at_first(seed), seed=seed).detects for seed in range(60)) <= 9


def test_a_drop_below_the_threshold_is_no_detection_though_it_is_real():
    assert verdicts((1, 0.7, 1, 0.7), 200, standard=replace(USUAL, wealth=2, hopeless=0))["detects"] <= 16


def test_a_streak_of_the_coin_does_not_stand_in_for_failures_without_the_rule():
    for seed in range(40):
        result = trial_of(flawless, replace(USUAL, wealth=4), seed)
        assert result.detects and result.counts("trial").fails >= 2


@pytest.mark.parametrize("standard", [replace(USUAL, wealth=1.5, confidence=0), USUAL.short()])
def test_a_pass_lies_between_two_failures(standard):
    for seed in range(20):
        events = []

        def noting(side, _, round_, events=events):
            events.append((side, round_))
            return flawless(side)

        assert trial_of(noting, standard, seed).detects
        failures = [round_ for side, round_ in events if side in ("mutant", "trial")]
        assert any(side == "control" and failures[0] < round_ < failures[-1] for side, round_ in events)


def test_the_runs_that_decide_are_shared_with_no_other_trial():
    def keys(seed):
        inquiry = hold_trial(Arms(Variant({"": "a"}, "baseline"), Variant({"": "b"}, "mutant")), ["e"], USUAL, seed)
        runs, later = next(inquiry), []
        with pytest.raises(StopIteration):
            while True:
                runs = inquiry.send([outcome_of("e", flawless(run.variant.label)) for run in runs])
                later += [run.key for run in runs]
        return later

    assert set(keys("one")).isdisjoint(keys("other"))


def test_lost_runs_on_the_exact_change_count_as_passes():
    result = trial_of(flawless_but(mutant=lambda number: LOST if number % 5 in (0, 2, 3) else False))
    assert result.verdict == "errors"


@pytest.mark.parametrize("side", ["control", "trial"])
def test_a_lost_run_counts_against_the_detection(side):
    def tosses(result_of):
        results = [trial_of(result_of, seed=seed) for seed in range(10)]
        assert all(result.detects for result in results)
        return sum(result.counts("control", "trial").runs for result in results) / 10

    with_an_error = flawless_but(**{side: lambda number: LOST if number == 1 else flawless(side)})
    assert tosses(with_an_error) >= tosses(flawless) + 2


def test_a_miss_is_not_made_of_lost_runs():
    assert trial_of(flawless_but(mutant=lambda number: LOST)).verdict == "errors"
    assert trial_of(flawless_but(mutant=lambda number: LOST if number % 2 else True)).verdict == "errors"


@pytest.mark.parametrize("code", ["runaway-loop", "fenced"])
def test_a_fault_that_the_mutant_causes_is_not_provoked_again(code):
    result = trial_of(flawless_but(mutant=lambda number: Fault(code, "it was stopped")))
    assert (result.verdict, len(result.outcomes("mutant", "trial"))) == ("errors", 1)


def test_one_case_of_a_total_is_a_detection():
    result = trial_of(lambda side, *_: 0.9 if flawless(side) else 0.88, by_score=True)
    assert result.detects
    assert {outcome.score for outcome in result.outcomes("mutant")} == {0.88}
    assert trial_of(lambda *_: 0.9, by_score=True).verdict == "blind"
    assert not trial_of(lambda side, *_: 0.9 if flawless(side) else 0.95, by_score=True).detects
    assert trial_of(lambda side, *_: 0.9 if flawless(side) else 0.5).verdict == "blind"


def test_a_noisy_score_detects_a_drop_and_not_its_own_noise():
    def detections(drop):
        def scoring(chance):
            return lambda side, *_: float(sum(chance.random() < 0.97 for _ in range(20)) - drop * (not flawless(side)))

        return sum(trial_of(scoring(Random(seed)), seed=seed, by_score=True).detects for seed in range(20))

    assert detections(0) == 0
    assert detections(2) >= 16


def test_imperfect_tests_feed_one_bet():
    group = {"eval_ids": list("abcde"), "standard": replace(USUAL.relative(), most_runs=48)}
    assert verdicts((0.5, 0, 0.5, 0), 20, **group)["detects"] >= 17
    assert verdicts((0.5, 0.5, 0.5, 0.5), 20, **group)["detects"] == 0


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.integers(),
    st.lists(st.sampled_from([0, 0.1, 0.5, 0.9, 1]), min_size=4, max_size=4),
    st.sampled_from([0, 0.05, 0.4]),
    st.builds(
        Causal,
        runs_per_eval=st.sampled_from([None, 5]),
        max_runs_per_eval=st.sampled_from([2, 24]),
        minimum_baseline_pass_rate=st.sampled_from([0.5, 0.8, 1]),
        minimum_detection_effect=st.sampled_from([0.2, 0.5, 1]),
    ),
)
def test_a_trial_ends_within_its_limits_and_a_detection_meets_the_thresholds(seed, rates, errors, causal):
    standard, chance, result_of = Standard.of(causal), Random(seed), at_rates(seed, *rates)
    result = trial_of(lambda side, *_: LOST if chance.random() < errors else result_of(side), standard, seed)
    assert max(len(result.outcomes(side)) for side in SIDES[:2]) <= standard.most_runs
    assert len(result.outcomes("control", "trial")) <= 2 * max(standard.most_runs, FLAWLESS_RUNS)
    if result.detects:
        baseline, mutant = result.counts("baseline"), result.counts("mutant")
        assert min(baseline.runs, mutant.runs) >= standard.least_runs
        assert baseline.rate >= causal.minimum_baseline_pass_rate - 1e-9
        assert baseline.rate - mutant.lost_as(True).rate >= causal.minimum_detection_effect - 1e-9
