"""The gate's second look at a rule that seems to have lost its protection."""

from dataclasses import replace

import pytest

from causeval.model.knowledge import Prior
from causeval.pipeline.past import earlier
from causeval.verifier.experiment import conduct
from tests.support import simulation
from tests.support.simulation import Suite, needing, steady


@pytest.mark.parametrize("is_luck", [True, False])
def test_a_test_that_only_the_second_look_credits_must_detect_again(monkeypatch, is_luck):
    suite = Suite(2, {"old": steady(1), "new": needing([0])})

    def conduct_and_end_the_luck(lab, scheduler):
        conclusions = conduct(lab, scheduler)
        suite.evals |= {"new": steady(1)} if is_luck else {}
        return conclusions

    def look_again(lab, scheduler, _):
        rule = lab.rules[0]
        return earlier._tried_again([rule], replace(lab, prior=Prior({rule.id: ["old"]})), scheduler)

    monkeypatch.setattr(earlier, "conduct", conduct_and_end_the_luck)
    monkeypatch.setattr(simulation, "conduct", look_again)
    [result, _], _ = simulation.experiment(suite)
    assert (result.is_gap, result.killed_by) == ((True, []) if is_luck else (False, ["new"]))
