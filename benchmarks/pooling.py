"""The default method on simulated teams that declare no links.

Run: python -m benchmarks.pooling [WORLDS [WORLDS_A_HAZARD [FIRST_SEED [METHOD]]]]. It was tuned on seeds below 100.
"""

import sys
from collections import Counter

from benchmarks.verdicts import row
from tests.support.simulation import experiment
from tests.support.world import HAZARDS, TOUCHY, USUAL, World

# A world with more rules than this takes so long that it gets an eighth of the seeds.
LARGE = 100


def tally(shape, seeds, method):
    total = Counter()
    for seed in seeds:
        world = World(seed, shape)
        conclusions, scheduler = experiment(world.suite(), seed, batches=True, quick=True, method=method)
        truth = set(world.truth())
        found = {rule for rule, result in enumerate(conclusions.results) if result.killed_by}
        total.update(covered=len(truth), lost=len(truth - found), other=shape.rules - len(truth))
        total.update(false=len(found - truth), runs=scheduler.executions, calls=scheduler.runner.calls)
        total.update(rounds=len(scheduler.runner.rounds))
    return total


def report(name, shape, seeds, method):
    total = tally(shape, seeds, method)
    row(
        f"{name} ({len(seeds)})",
        f"{total['false'] / total['other']:.2%} ({total['false']} of {total['other']:,})",
        f"{total['lost'] / total['covered']:.1%} ({total['lost']} of {total['covered']:,})",
        f"{total['runs'] / shape.tests / len(seeds):.1f}",
        *(f"{total[key] / len(seeds):.0f}" for key in ("calls", "rounds")),
    )
    sys.stdout.flush()


def main(worlds=200, worlds_a_hazard=24, first_seed=2000, method="pooled"):
    worlds, worlds_a_hazard, first_seed = int(worlds), int(worlds_a_hazard), int(first_seed)
    row("Worlds", "Falsely covered", "Lost", "Suite runs", "Runner calls", "Rounds")
    for name, shape in {"Calm": USUAL, "A quarter of the tests are touchy": TOUCHY}.items():
        report(name, shape, range(first_seed, first_seed + worlds), method)
    for name, shape in HAZARDS.items():
        count = worlds_a_hazard // 8 if shape.rules > LARGE else worlds_a_hazard
        if count:
            report(name, shape, range(first_seed, first_seed + count), method)


if __name__ == "__main__":
    main(*sys.argv[1:])
