"""What a first run of a skill costs: real skills with their own cases, answered by a simulation with a known truth.

    python -m benchmarks.skill_cost ../shared/data/skills [--seed N] [--needing SHARE]

Of the statements, a tenth always fail and a tenth pass half of the time. SHARE of them need one rule: half of those
the rule that shares most words with them, and the others any rule. The rest need none. A steady statement passes 98
times in 100, and 5 times without its rule.
"""

import argparse
import random
import statistics
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import causeval
from causeval.files import digest
from causeval.model.evals import Outcome
from causeval.suites.skills.runner import SkillRunner


def plant(report, seed, needing):
    """For each statement, its chance of passing and the rule that it needs."""
    chance, rules, truth = random.Random(seed), {rule.id: rule for rule in report.rules}, {}
    for case in report.evals:
        links = sorted((link for link in report.mappings if link.eval_id == case["id"]), key=lambda x: -x.confidence)
        rule = rules[links[0].rule_id] if links and chance.random() < 0.5 else chance.choice(report.rules)
        kinds = [(0, None), (0.5, None), (0.98, rule), (0.98, None)]
        [truth[case["id"]]] = chance.choices(kinds, [0.1, 0.1, needing, 0.8 - needing])
    return truth


def measure(folder, seed, needing):
    with chdir(folder), TemporaryDirectory() as out:
        scanned = causeval.scan(".", out=out, offline=True)
        if not (scanned.evals and scanned.rules):
            return None
        truth = plant(scanned, f"{seed} {folder.name}", needing)

        def run_case(runner, prompts, repetition, case):
            text, outcomes = "".join(prompts.values()), []
            for eval_id in case.statements:
                rate, rule = truth[eval_id]
                rate = 0.05 if rule and rule.source.exact_quote not in text else rate
                passed = random.Random(digest(seed, text, eval_id, repetition)).random() < rate
                outcomes.append(Outcome(eval_id, "pass" if passed else "fail", executions=int(not outcomes)))
            return outcomes

        # The model is never called.
        with patch.object(SkillRunner, "_run_case", run_case):
            verify = partial(causeval.verify, ".", out=out, offline=True, provider="ollama", model="none", lock=False)
            expected, report = verify(dry_run=True).expected.executions, verify()
    needed = {rule.id for _, rule in truth.values() if rule}
    covered = {result.rule_id for result in report.causal_results if result.killed_by}
    cases = len({case["id"].rpartition("#")[0] for case in report.evals})
    sizes = len(report.rules), cases, len(report.evals), expected, report.usage.executions
    return *sizes, len(needed), len(needed - covered), len(covered - needed), report.exit_code


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+", help="each holds skills")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--needing", type=float, default=0.4)
    arguments = parser.parse_args()
    titles = ("rules", "cases", "statements", "expected", "answers", "covered", "lost", "false", "exit code")
    print(" " * 30 + "".join(f"{title:>11}" for title in titles))
    rows = []
    for main_file in sorted(path for folder in arguments.folders for path in folder.absolute().glob("*/SKILL.md")):
        if row := measure(main_file.parent, arguments.seed, arguments.needing):
            rows.append(row)
            print(f"{main_file.parent.name[:30]:30}" + "".join(f"{cell:>11}" for cell in row), flush=True)
    for name, combine in (("median", statistics.median), ("total", sum)):
        print(f"{name:30}" + "".join(f"{combine(column):>11g}" for column in zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
