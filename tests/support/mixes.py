"""Random mixes of simulated rules, and how many of their verdicts come out right."""

import random
from collections import Counter
from dataclasses import dataclass

from tests.support.simulation import Suite, needing, steady, verify

COVERED, PSEUDO, FLAKY = "causally-covered", "pseudo-covered", "flaky"
RULES_PER_PROMPT = 50


@dataclass(frozen=True)
class Mix:
    shares: tuple[float, float, float]
    steady: tuple[float, ...]
    without_rule: tuple[float, ...]
    flaky: tuple[float, ...]
    most_evals: int


MIXES = {
    "Standard": Mix((0.5, 0.4, 0.1), (1, 1, 0.97, 0.93), (0, 0, 0.05, 0.2), (0.5,), 3),
    "Noisier": Mix((0.25, 0.55, 0.2), (1, 0.98, 0.95, 0.9), (0, 0.1, 0.2, 0.3), (0, 0.3, 0.45, 0.6), 5),
}


def draw(mix, rules, seed):
    chance = random.Random(seed)
    suite, truths = Suite(rules), chance.choices((COVERED, PSEUDO, FLAKY), mix.shares, k=rules)
    for number, truth in enumerate(truths):
        rates = chance.choices(mix.steady, k=chance.randint(1, mix.most_evals))
        evals = [steady(chance.choice(mix.flaky))] if truth == FLAKY else list(map(steady, rates))
        if truth == COVERED:
            place = chance.randrange(len(rates))
            evals[place] = needing([number], rates[place], chance.choice(mix.without_rule))
        for case in evals:
            suite.add(case, number)
    return suite, truths


def score(mix, prompts, **method):
    """The share right, the share falsely covered among those not covered, and runs a rule."""
    pairs, runs = Counter(), 0
    for seed in range(prompts):
        suite, truths = draw(mix, RULES_PER_PROMPT, f"suite {seed}")
        results, spent = verify(suite, seed, quick=True, **method)
        pairs.update((truth, result.classification) for truth, result in zip(truths, results, strict=True))
        runs += spent
    right = sum(count for (truth, found), count in pairs.items() if truth == found)
    not_covered = sum(count for (truth, _), count in pairs.items() if truth != COVERED)
    return right / pairs.total(), (pairs[PSEUDO, COVERED] + pairs[FLAKY, COVERED]) / not_covered, runs / pairs.total()


def undeclared_suite(seed):
    suite = Suite(64)
    for number in random.Random(seed).sample(range(64), 16):
        suite.add(needing([number]))
    return suite


def covered(results):
    return sum(result.classification == COVERED for result in results)
