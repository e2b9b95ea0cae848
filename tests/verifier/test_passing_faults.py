"""A suite that never reads the prompt detects nothing, whenever an outage starts and however long it lasts."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import simulation
from tests.support.project import EVALS, SECRET_RULE
from tests.support.simulation import SimulatedRunner, Suite, verify

METHODS = [{"method": "pooled"}, {"method": "fixed"}]
# The rules of each eval, in a prompt of three.
LINKS = {"one": [[0]], "shared": [[0, 1]], "several": [[0], [0], [1]], "none": [[], []]}
# It counts its runs in a file, and fails those that the file `down` lists.
COUNTING = """
import os
def passes(eval_id, prompt):
    open("calls", "a").write(".")
    return str(os.path.getsize("calls")) not in open("down").read().split()
"""


def run_through(is_down, links, **settings):
    """How many rules were credited, and the number of runs."""
    suite, calls = Suite(3), itertools.count(1)
    for rules in links:
        suite.add(lambda text: not is_down(next(calls)), *rules)
    results, runs = verify(suite, **settings)
    return sum(result.classification == "causally-covered" for result in results), runs


def credited_windows(links, lengths=(1, 2, 3, 4, 6, 9, math.inf), **settings):
    _, runs = run_through(lambda call: False, links, **settings)
    return [
        (start, length)
        for start, length in itertools.product(range(1, runs + 1), lengths)
        if run_through(lambda call, start=start, end=start + length: start <= call < end, links, **settings)[0]
    ]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("links", LINKS)
def test_no_window_of_an_outage_is_credited(method, links):
    assert credited_windows(LINKS[links], **method) == []


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("batches", [False, True])
def test_nor_when_rules_run_side_by_side(monkeypatch, method, batches):
    monkeypatch.setattr(SimulatedRunner, "batches", batches)
    scheduler = simulation.Scheduler
    with ThreadPoolExecutor(4) as threads:
        monkeypatch.setattr(simulation, "Scheduler", lambda runner, *_, **__: scheduler(runner, threads, 4))
        assert credited_windows([[0, 1], [2]], (2, 3, 6, math.inf), **method) == []


@pytest.mark.parametrize("method", METHODS)
def test_a_fault_on_every_nth_run_is_not_credited(method):
    for period in range(2, 7):
        for offset in range(period):
            assert not run_through(lambda call, n=period, k=offset: call % n == k, LINKS["one"], **method)[0]


@pytest.fixture
def counted(project):
    project.setup(f"- {SECRET_RULE}\n", EVALS[:1])
    return "verify", "--method", "fixed", "--jobs", 1, "--runner", project.runner(COUNTING)


def test_an_outage_that_never_ends_is_no_detection(project, counted):
    project.write("down", " ".join(map(str, [2, 3, *range(6, 99)])))
    project.cli(*counted)
    assert project.verdicts == ["indeterminate"]
