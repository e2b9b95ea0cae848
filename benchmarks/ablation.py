"""Replay a real model's recorded ablations through the verifier.

Run: python -m benchmarks.ablation FILE.csv [RUNS]. Each row of the file names the removed blocks, and gives for each
eval how many of 3 runs passed. Eval N was written for block N. A set of removals that the file lacks takes the nearest
recorded row, and an added remark is taken to change nothing.
"""

import csv
import random
import sys
from collections import Counter
from functools import cache, partial
from pathlib import Path

from benchmarks.verdicts import row
from tests.support.simulation import Suite, verify
from tests.support.world import rules_in

RECORDED_RUNS = 3
# Several rows are often equally near. Each of these picks one, given a source of chance.
TIES = {
    "at random": lambda rows, chance: chance.choice(rows),
    "the first": lambda rows, chance: rows[0],
    "the last": lambda rows, chance: rows[-1],
}


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        _, *lines = csv.reader(file)
    return {frozenset(map(int, line[0].split())): [int(cell) / RECORDED_RUNS for cell in line[1:]] for line in lines}


def replayed_suite(rows, pick, seed, links):
    blocks = len(rows[frozenset()])

    @cache
    def nearest(removed):
        least = min(len(removed ^ recorded) for recorded in rows)
        near = [recorded for recorded in rows if len(removed ^ recorded) == least]
        return rows[pick(near, random.Random(f"{seed} {sorted(removed)}"))]

    def chance(number, text):
        return nearest(frozenset(range(blocks)) - rules_in(text))[number]

    evals = {f"eval{number} of run {seed}": partial(chance, number) for number in range(blocks)}
    own = {number: [eval_id] for number, eval_id in enumerate(evals)}
    return Suite(blocks, evals, {} if links == "none" else own, declares=links == "declared")


def main(path, runs=20):
    rows, runs = read_rows(path), int(runs)
    row("Links", "Of equally near rows", "Credited through another rule's eval", "Through its own", "Suite runs")
    for links, (name, pick) in ((links, tie) for links in ("guessed", "none", "declared") for tie in TIES.items()):
        total = Counter()
        for seed in range(runs):
            suite = replayed_suite(rows, pick, seed, links)
            results, spent = verify(suite, seed, quick=True)
            for own, result in zip(suite.evals, results, strict=True):
                total["own" if own in result.killed_by else "other"] += bool(result.killed_by)
            total["runs"] += spent / len(suite.evals)
        row(links, name, *(f"{total[key] / runs:.2f}" for key in ("other", "own", "runs")))


if __name__ == "__main__":
    main(*sys.argv[1:])
