"""How well `compare` and `prune` do on simulated teams with noisy and touchy tests.

Run: python -m benchmarks.versions [compare|prune] [FIRST_SEED SEEDS]. Tuning used seeds below 1000, and for
`prune` also those below 3000.
"""

import random
import sys
from statistics import mean

from causeval.verifier.versions.screening import USUAL_RUNS
from tests.support.versions import compare_edit, prune_prompt, unneeded_rules
from tests.support.world import Shape, World

TEAMS = {"noisy": Shape(rules=20, tests=50), "noisy and touchy": Shape(rules=20, tests=50, touchy=0.25)}
PRUNING_TEAM = Shape(rules=20, tests=25, touchy=0.25, redundant=1)


def share(hits):
    return f"{sum(hits)} of {len(hits)} ({mean(hits):.1%})"


def measure_compare(name, shape, seeds, runs):
    """Each change has five edits. Three reword a rule and one removes a rule that no test needs. The fifth varies."""
    harmless, found, named, halved = [], [], [], []
    for seed in seeds:
        world, draws = World(seed, shape), random.Random(seed)
        first, second, *reworded = draws.sample(unneeded_rules(world), 5)
        harmless.append(compare_edit(world, {first, second}, reworded, runs))

        rule, detectors = draws.choice(sorted(world.truth().items()))
        causes = compare_edit(world, {first, rule}, reworded, runs, detectors).causes
        found += [test in causes for test in detectors]
        named += [causes[test] == {rule} for test in detectors if test in causes]

        # The hardest case that the target covers: one test falls from always passing to passing half the time.
        test = draws.choice([key for key, case in world.tests.items() if (case.kind, case.rate) == ("steady", 1)])
        world.tests[test].needs[second] = 0.5
        halved.append((compare_edit(world, {first, second}, reworded, runs, [test]), {second}))
    print(f"compare --runs {runs}, {name}")
    print(f"  false regression: {share([bool(run.causes) for run in harmless])}")
    print(f"  the same, by one run a side: {share([run.fails_once for run in harmless])}")
    print(f"  says that a touchy test now fails: {share([bool(run.touchy) for run in harmless])}")
    print(f"  suite runs when nothing regressed: {mean(run.suite_runs for run in harmless):.2f}")
    print(f"  finds a test that lost its rule, and 74 points or more: {share(found)}")
    print(f"  names exactly the right edit: {share(named)}")
    print(f"  confirms a fall of exactly 50 points: {share([bool(run.causes) for run, _ in halved])}")
    print(f"  confirms it, or says that it now fails: {share([bool(run.causes or run.touchy) for run, _ in halved])}")
    print(f"  names its edit: {share([cause == edit for run, edit in halved for cause in run.causes.values()])}")


def measure_prune(seeds):
    runs = [prune_prompt(World(seed, PRUNING_TEAM)) for seed in seeds]
    found, possible = sum(run.found for run in runs), sum(run.possible for run in runs)
    print(f"prune\n  cuts a rule that is needed: {share([bool(run.wrongly) for run in runs])}")
    print(f"  finds the rules that could be cut: {found} of {possible} ({found / possible:.1%})")
    print(f"  suite runs: {mean(run.suite_runs for run in runs):.1f}")


if __name__ == "__main__":
    part, first, count = [*sys.argv[1:], *("all", 2000, 200)[len(sys.argv) - 1 :]]
    seeds = range(int(first), int(first) + int(count))
    for name, shape in TEAMS.items() if part != "prune" else ():
        for runs in (USUAL_RUNS, 2, 1):
            measure_compare(name, shape, seeds, runs)
    if part != "compare":
        measure_prune(seeds)
