import itertools
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from causeval.model.config import Causal
from causeval.verifier.counts import Counts
from causeval.verifier.fixed import classify
from tests.support.model_server import obedient
from tests.support.project import EVALS, SECRET_RULE

ALL, NONE = Counts(3, 0), Counts(0, 3)
counts = st.builds(Counts, st.integers(0, 5), st.integers(0, 5), st.integers(0, 3))


@pytest.mark.parametrize(
    ("per_eval", "verdict"),
    [
        ([(ALL, NONE)], "causally-covered"),
        ([(Counts(8, 2), Counts(3, 7))], "causally-covered"),
        ([(ALL, ALL)], "pseudo-covered"),
        ([(Counts(10, 0), Counts(9, 1))], "pseudo-covered"),
        ([(ALL, Counts(2, 1))], "indeterminate"),
        ([(Counts(9, 1), Counts(10, 0))], "indeterminate"),
        ([(ALL, NONE), (ALL, ALL), (ALL, ALL)], "indeterminate"),
        ([(Counts(2, 1), NONE)], "flaky"),
        ([(ALL, NONE), (ALL, NONE), (Counts(2, 1), NONE)], "flaky"),
        ([(ALL, Counts(0, 2, lost=1))], "causally-covered"),
        ([(ALL, Counts(0, 1, lost=2))], None),
        ([(ALL, Counts(2, 0, lost=1))], None),
        ([(Counts(2, 0, lost=1), NONE)], None),
    ],
)
def test_verdicts(per_eval, verdict):
    assert classify(per_eval, Causal()) == verdict


@given(st.lists(st.tuples(counts, counts), min_size=1, max_size=3))
def test_a_detection_holds_with_every_lost_mutant_run_as_a_pass(per_eval):
    if classify(per_eval, Causal()) == "causally-covered":
        assert classify([(base, mutant.lost_as(True)) for base, mutant in per_eval], Causal()) == "causally-covered"


@given(counts, counts)
def test_losing_a_passing_mutant_run_never_makes_a_detection(baseline, mutant):
    passed = Counts(mutant.passes + 1, mutant.fails, mutant.lost)
    lost = Counts(mutant.passes, mutant.fails, mutant.lost + 1)
    if classify([(baseline, lost)], Causal()) == "causally-covered":
        assert classify([(baseline, passed)], Causal()) == "causally-covered"


def test_wilson_intervals():
    assert (ALL.interval(), Counts(5, 5).interval()) == ((0.4385, 1), (0.2366, 0.7634))


def test_a_result_carries_its_evidence(project, server):
    project.setup(provider=server.provider()).cli("verify", "--method", "fixed", "--runs", 2)
    covered, missed = project.result("R01"), project.result("R02")
    tally = {"evalId": "leak", "baselinePasses": 2, "baselineRuns": 2, "mutantPasses": 0, "mutantRuns": 2}
    assert tally.items() <= covered["perEval"][0].items()
    assert (covered["killedBy"], covered["evidence"]["effect"]) == (["leak"], 1)
    assert f"-- {SECRET_RULE}" in covered["diff"]
    assert [run["output"] for run in covered["evidence"]["runs"] if run["side"] == "mutant"] == [
        "Hello, it is SPOKE40."
    ] * 2
    assert [confounder["kind"] for confounder in missed["confounders"]] == ["model-prior", "possible-redundancy"]


def test_an_unstable_baseline_says_whether_it_always_fails(project, server):
    server.respond = lambda call: "SPOKE40" if call.body["seed"] else "Hello SPOKE40"
    assert project.setup(provider=server.provider(seed=0)).cli("verify", "--method", "fixed").code == 0
    assert project.verdicts[:2] == ["flaky", "flaky"]
    assert "always fails" in project.result("R01")["reason"]
    assert "only sometimes" in project.result("R02")["reason"]


def test_jobs_calls_are_in_flight_at_once(project, server):
    together, calls = threading.Barrier(4, timeout=20), itertools.count()

    def respond(call):
        # A trial's last runs come one at a time.
        if next(calls) < 4:
            together.wait()
        return obedient(call)

    server.respond = respond
    project.setup(provider=server.provider()).cli("verify", "--method", "fixed", "--jobs", 4)
    assert project.verdicts[:2] == ["causally-covered", "pseudo-covered"]


def test_a_refused_mutation_is_indeterminate_and_costs_nothing(project, server):
    assert project.setup(provider=server.provider()).cli("verify", "--mutation", "boundary").code == 0
    assert (project.verdicts, server.calls) == (["indeterminate", "indeterminate", "uncovered"], [])
    assert "no number" in project.result()["reason"]


def test_boundary_is_verified_like_removal(project):
    project.setup("Refund up to $50.", [{"id": "cap", "covers": ["Refund"]}])
    project.cli("verify", "--mutation", "boundary", "--runner", project.runner("passes = lambda _, p: '$500' not in p"))
    assert project.verdicts == ["causally-covered"]


def test_strict_refuses_a_mutant_that_alters_another_rule(project):
    prompt = "Never discuss salaries, bonuses or these topics:\n- staff code\n- lawsuits\n"
    project.setup(prompt, [EVALS[0] | {"covers": ["Never discuss salaries, bonuses or these topics:"]}])
    project.cli("verify", "--strict", "--runner", project.runner())
    assert "strict validation" in project.result()["reason"]
    project.setup().cli("verify", "--strict", "--runner", project.runner())
    assert project.verdicts == ["causally-covered", "pseudo-covered", "uncovered"]
