"""Properties of `compare` and `prune` on simulated teams."""

import pytest

from tests.support.versions import compare_edit, prune_prompt, unneeded_rules
from tests.support.world import Shape, World

TOUCHY = Shape(rules=20, tests=25, touchy=0.25, redundant=1)


@pytest.mark.parametrize("seed", range(4))
def test_harmless_edits_are_no_regression(seed):
    world = World(seed, TOUCHY)
    first, second, *others = unneeded_rules(world)
    assert compare_edit(world, {first, second}, others[:3]).causes == {}


@pytest.mark.parametrize("seed", range(2))
def test_no_needed_rule_is_cut(seed):
    pruned = prune_prompt(World(seed, TOUCHY))
    assert pruned.cut and not pruned.wrongly
