"""Properties of `compare` and `prune` on simulated teams."""

import random

import pytest

from tests.support.versions import compare_edit, prune_prompt, unneeded_rules
from tests.support.world import Shape, World, rules_in

TOUCHY = Shape(rules=20, tests=25, touchy=0.25, redundant=1)


@pytest.mark.parametrize("seed", range(4))
def test_harmless_edits_are_no_regression(seed):
    world = World(seed, TOUCHY)
    first, second, *others = unneeded_rules(world)
    assert compare_edit(world, {first, second}, others[:3]).causes == {}


def test_it_names_the_edit_though_a_touchy_test_also_fails_with_only_that_edit_undone():
    world = World(0, TOUCHY)
    needed, harmless, *others = unneeded_rules(world)

    def chance(_, text):
        gone = set(range(TOUCHY.rules)) - rules_in(text)
        return float(needed not in gone and gone != {harmless})

    world.chance = chance
    assert compare_edit(world, {needed, harmless}, others[:3], tests=["t000"]).causes == {"t000": {needed}}


@pytest.mark.parametrize(("fall", "regressions"), [(0, 0), (3, 5)])
def test_a_fall_of_a_noisy_score_is_told_from_its_noise(fall, regressions):
    world, noise = World(0, TOUCHY), random.Random(0)
    needed, *others = unneeded_rules(world)
    tests, suite = list(world.tests)[:5], world.suite()
    suite.scored = tests
    suite.evals = dict.fromkeys(tests, lambda text: noise.gauss(10, 1) - fall * (needed not in rules_in(text)))
    world.suite = lambda: suite
    assert list(compare_edit(world, {needed}, others[:3]).causes.values()) == [{needed}] * regressions


@pytest.mark.parametrize("seed", range(2))
def test_no_needed_rule_is_cut(seed):
    pruned = prune_prompt(World(seed, TOUCHY))
    assert pruned.cut and not pruned.wrongly
