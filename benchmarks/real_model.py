"""Both methods on the embedded model, against each rule's truth from 20 sampled runs a side.

Run: python -m benchmarks.real_model FOLDER [ROUNDS]. Reports are kept in FOLDER, and one that is
already there is not run again. On two cores the truth takes about 15 minutes, and so does a round.
"""

import json
import os
import sys
from collections import Counter
from pathlib import Path

import causeval

PROJECTS = ("triage", "hotel")
COVERED = "causally-covered"
SETUPS = {
    "fixed": ("fixed", "true", "true"),
    "adaptive": ("adaptive", "true", "true"),
    "adaptive, no jitter": ("adaptive", "false", "true"),
    "adaptive, no controls": ("adaptive", "true", "false"),
}


def report(folder, project, name, temperature, setup, runs=None):
    path = folder / f"{project}-{name}.json"
    if not path.exists():
        method, jitter, controls = SETUPS[setup]
        os.environ.update(TEMPERATURE=str(temperature), JITTER=jitter, CONTROLS=controls)
        config = Path(__file__).parent / "real" / project
        found = causeval.verify(config=config, method=method, runs=runs, diagnose=False, out=folder / "out")
        path.write_text(found.to_json(), encoding="utf-8")
    return json.loads(path.read_bytes())


def truth_of(result):
    """The thresholds, applied to each eval's rates."""
    rates = [
        (each["baselinePasses"] / each["baselineRuns"], each["mutantPasses"] / max(each["mutantRuns"], 1))
        for each in result["perEval"]
    ]
    drops = [round(baseline - mutant, 6) for baseline, mutant in rates if baseline >= 0.8]
    if not drops:
        return "flaky"
    return COVERED if max(drops) >= 0.5 else "pseudo-covered" if max(drops) <= 0.1 else "indeterminate"


def main(folder, rounds=3):
    folder.mkdir(parents=True, exist_ok=True)
    truths = {}
    print("| Project | Rule | Passes with / without the rule | Truth |")
    for project in PROJECTS:
        found = report(folder, project, "truth", 0.7, "fixed", runs=20)
        for rule, result in zip(found["rules"], found["causalResults"], strict=True):
            if result["perEval"]:
                truths[project, rule["id"]] = truth_of(result)
                counts = "; ".join(
                    "{evalId} {baselinePasses} of {baselineRuns} / {mutantPasses} of {mutantRuns}".format(**each)
                    for each in result["perEval"]
                )
                print(f"| {project} | {rule['source']['exactQuote']} | {counts} | {truth_of(result)} |")

    tallies = {}
    for number in range(rounds + 1):
        # Greedy decoding repeats itself, so it gets one round.
        temperature = 0.7 if number else 0
        for project in PROJECTS:
            for setup in SETUPS:
                found = report(folder, project, f"{setup}-{number}", temperature, setup)
                tally = tallies.setdefault((temperature, setup), Counter())
                tally["runs"] += found["usage"]["executions"]
                for result in found["causalResults"]:
                    truth, verdict = truths.get((project, result["ruleId"])), result["classification"]
                    tally["unlinked"] += truth is None and verdict == COVERED
                    if truth:
                        tally.update(verdicts=1, right=verdict == truth, false=verdict == COVERED != truth)
    print("\n| Temperature | Method | Agrees | Falsely covered | Unlinked rules found covered | Runs a rule |")
    for (temperature, setup), each in tallies.items():
        agrees = f"{each['right']} of {each['verdicts']}"
        print(
            f"| {temperature} | {setup} | {agrees} | {each['false']} | {each['unlinked']} | {each['runs'] / each['verdicts']:.1f} |"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
