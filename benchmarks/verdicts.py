"""How often each method is right, and at what cost, on simulated rules. Run: python -m benchmarks.verdicts"""

import random
from collections import Counter

from tests.support.mixes import COVERED, FLAKY, MIXES, PSEUDO, RULES_PER_PROMPT, covered, score, undeclared_suite
from tests.support.simulation import Suite, brittle, needing, verify

PROMPTS = 60
METHODS = {name: {"method": name} for name in ("fixed", "pooled")}


def covered_share(make_suite, prompts, **method):
    results = [result for seed in range(prompts) for result in verify(make_suite(seed), seed, quick=True, **method)[0]]
    linked = [result for result in results if result.mapped_eval_ids]
    return sum(result.classification == COVERED for result in linked) / len(linked)


def brittle_suite(seed):
    suite = Suite(20)
    for number in range(suite.rules):
        suite.add(brittle(suite.prompt, f"{seed} {number}"), number)
    return suite


def three_rule_suite(seed, declared):
    suite, needed = Suite(12), random.Random(seed).sample(range(12), 3)
    suite.add(needing(needed), *needed[:declared])
    return suite


def single_rule_suite(baseline, drop):
    suite = Suite(RULES_PER_PROMPT)
    for number in range(suite.rules):
        suite.add(needing([number], baseline, baseline - drop), number)
    return suite


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |")


def mixes():
    row(f"Mix of {PROMPTS * RULES_PER_PROMPT:,} rules", "Method", "Right", "Falsely covered", "Runs a rule", "Of fixed")
    for name, mix in MIXES.items():
        scores = {method: score(mix, PROMPTS, **settings) for method, settings in METHODS.items()}
        for method, (right, false, runs) in scores.items():
            row(name, method, f"{right:.1%}", f"{false:.2%}", f"{runs:.1f}", f"{runs / scores['fixed'][2]:.2f}")


def brittleness():
    row("Method", "Of 2,000 brittle evals, credited")
    for method, settings in METHODS.items():
        row(method, f"{covered_share(brittle_suite, 100, discover=False, **settings):.2%}")
    for declared in (3, 1, 0):
        whole = sum(covered(verify(three_rule_suite(seed, declared))[0]) == 3 for seed in range(100))
        print(f"An eval needs 3 of 12 rules and declares {declared}: all three covered in {whole} of 100 prompts")


def discovery():
    found = [verify(undeclared_suite(seed)) for seed in range(20)]
    fewest, runs = min(covered(results) for results, _ in found), [spent for _, spent in found]
    print(f"16 undeclared evals among 64 rules, 20 prompts: at least {fewest} found in {min(runs)} to {max(runs)} runs")


def grey_zones():
    row("Baseline", "True drop", "Covered", "Pseudo-covered", "Flaky", "Indeterminate", "Runs")
    drops = [(1, drop) for drop in (0, 0.2, 0.3, 0.4, 0.6, 1)]
    for baseline, drop in drops + [(rate, drop) for rate in (0.85, 0.8, 0.7) for drop in (0, rate)]:
        trials = [verify(single_rule_suite(baseline, drop), seed, quick=True, discover=False) for seed in range(20)]
        verdicts = Counter(result.classification for results, _ in trials for result in results)
        shares = [f"{verdicts[name] / verdicts.total():.1%}" for name in (COVERED, PSEUDO, FLAKY, "indeterminate")]
        row(f"{baseline:.2f}", f"{drop:.2f}", *shares, f"{sum(runs for _, runs in trials) / verdicts.total():.1f}")


if __name__ == "__main__":
    for section in (mixes, brittleness, discovery, grey_zones):
        section()
        print(flush=True)
