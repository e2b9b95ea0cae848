"""The pooled method on simulated suites whose evals declare nothing."""

import pytest

from causeval.model.knowledge import Prior
from tests.support.simulation import Suite, brittle, experiment, needing, sentence, steady
from tests.support.world import Shape, World, rules_in


def undeclared(rules, *chances):
    suite = Suite(rules, declares=False)
    for chance in chances:
        suite.add(chance)
    return suite


def detectors(suite, seed=0, **options):
    conclusions, _ = experiment(suite, seed, method="pooled", **options)
    return {rule: result.killed_by for rule, result in enumerate(conclusions.results) if result.killed_by}


def test_needed_rules_are_found_with_no_link_and_nothing_else_is_credited():
    suite = undeclared(30, needing([4]), needing([11, 25]), steady(1), steady(0.5), steady(0))
    suite.add(brittle(suite.prompt, "salt"))
    assert detectors(suite) == {4: ["e0"], 11: ["e1"], 25: ["e1"]}


def test_a_loss_that_another_removal_hides_is_still_found():
    def exception(text):
        return float(sentence(7) in text or sentence(8) not in text)

    assert detectors(undeclared(30, exception, *[steady(1)] * 5)) == {7: ["e0"]}


def test_two_rules_that_stand_in_for_each_other_are_not_covered():
    assert detectors(undeclared(12, lambda text: float(sentence(2) in text or sentence(9) in text))) == {}


def test_no_run_lacks_more_rules_than_the_setting_allows():
    lacking = []

    def counting(text):
        lacking.append(20 - len(rules_in(text)))
        return needing([13])(text)

    assert detectors(undeclared(20, counting), max_rules_removed=4) == {13: ["e0"]}
    assert max(lacking) == 4


def test_pools_shrink_for_an_agent_that_large_ones_wreck():
    def bearing(number):
        return lambda text: float(len(rules_in(text)) > 24 and sentence(number) in text)

    assert detectors(undeclared(30, *map(bearing, (3, 9, 15, 21)))).keys() == {3, 9, 15, 21}


@pytest.mark.parametrize("seed", range(3))
def test_a_second_run_costs_a_fraction_and_trusts_no_detection(seed):
    world = World(seed, Shape(rules=20, tests=30, rates=(1,), leaks=(0,)))
    first, scheduler = experiment(world.suite(), seed, method="pooled")
    known, found = first.knowledge, {rule for rule, result in enumerate(first.results) if result.killed_by}
    assert found == world.truth().keys()

    prior = Prior(known.detectors, known.evals, known.held, known.most_removed)
    assert experiment(world.suite(), seed + 10, method="pooled", prior=prior)[1].executions < scheduler.executions / 2
    lost = min(found)
    for test in world.tests.values():
        test.needs.pop(lost, None)
    assert detectors(world.suite(), seed + 20, prior=prior).keys() == found - {lost}
