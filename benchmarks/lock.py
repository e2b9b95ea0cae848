"""What a run with causeval.lock costs a simulated team, and how often the gate of --baseline is right.

Run: python -m benchmarks.lock [WORLDS [FIRST_SEED]]. Each run is a whole `verify`, with only the runner simulated.
It makes a first pass as a watched suite does, and the costs leave that pass out.
"""

import json
import random
import shutil
import sys
import tempfile
from collections import defaultdict
from copy import deepcopy
from pathlib import Path
from statistics import mean
from unittest.mock import patch

import causeval
from benchmarks.verdicts import row
from causeval.pipeline import execution
from tests.support.simulation import SimulatedRunner, sentence
from tests.support.world import Case, World


def verify(world, folder, luck, **options):
    """A test's description names its guessed rules, so that the real mapper makes the world's guesses."""
    evals = [
        {"id": test_id, "description": " ".join(f"p{rule}" for rule in sorted(test.guesses)) or "General."}
        for test_id, test in world.tests.items()
    ]
    (folder / "evals.json").write_text(json.dumps({"evals": evals}), encoding="utf-8")
    (folder / "prompt.md").write_text(world.prompt, encoding="utf-8")
    (folder / "causeval.yaml").write_text("prompt: prompt.md\nevals: [evals.json]\n", encoding="utf-8")

    def simulated(project, _):
        runner = SimulatedRunner(world.suite(), (world.seed, luck))
        runner.evals, runner.batches = project.suite.evals, True
        runner.listing_run = runner.run(project.texts, list(world.tests), 1)
        return runner, []

    with patch.object(execution, "choose_runner", simulated):
        return causeval.verify(config=folder, runner="simulated", offline=True, jobs=1, **options)


def suite_runs(report):
    return report.usage.executions / len(report.evals) - 1


def reword(world, rule):
    world.prompt = world.prompt.replace(sentence(rule), sentence(rule).replace("honour", "fully honour"))


def remove(world, rule):
    world.prompt = world.prompt.replace(sentence(rule), "")


def add_test(world, rule):
    world.tests["added"] = Case("steady", 1, guesses={rule})


def lose_protection(world, rule):
    """No file changes: the tests just stop depending on the rule."""
    for test in world.tests.values():
        test.needs.pop(rule, None)


def measure(seed, folder, figures):
    world, chance, first = World(seed), random.Random(seed), folder / "first"
    first.mkdir()
    report = verify(world, first, "first", lock=True)
    figures["First run, in suite runs"].append(suite_runs(report))
    covered = [rule for rule in sorted(world.truth()) if report.causal_results[rule].killed_by]
    uncovered = sorted(set(range(world.shape.rules)) - set(world.truth()))

    def later(name, change=None, rule=None, **options):
        changed, copy = deepcopy(world), shutil.copytree(first, folder / name)
        if change:
            change(changed, rule)
        return verify(changed, copy, name, **options)

    gate = {"baseline": first / ".causeval/last-verify.json", "fail_on": "threshold"}
    same, any_rule = later("same", **gate), chance.randrange(world.shape.rules)
    costs = {
        "nothing changed": same,
        "one rule reworded": later("reworded", reword, any_rule),
        "one test added": later("added", add_test, any_rule),
        "one rule removed": later("removed", remove, chance.choice(uncovered)),
    }
    for name, later_report in costs.items():
        figures[f"With the lock, {name}, in suite runs"].append(suite_runs(later_report))
    gates = {
        "nothing changed, with the lock": same,
        "nothing changed, without the lock": later("unlocked", no_lock=True, **gate),
        "a protection was lost": later("lost", lose_protection, chance.choice(covered), **gate),
    }
    for name, later_report in gates.items():
        figures[f"The gate fails: {name}"].append(later_report.exit_code == 1)


def main(worlds=200, first_seed=2000):
    figures = defaultdict(list)
    for seed in range(first_seed, first_seed + worlds):
        with tempfile.TemporaryDirectory() as folder:
            measure(seed, Path(folder), figures)
    for name, values in figures.items():
        row(name, f"{sum(values)} of {len(values)}" if "gate" in name else f"{mean(values):.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
