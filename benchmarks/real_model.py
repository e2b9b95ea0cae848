"""Both methods on the embedded model, against each rule's truth from 20 sampled runs a side.

Run: python -m benchmarks.real_model FOLDER [ROUNDS]. Reports are kept in FOLDER, and one that is
already there is not run again. On two cores the truth takes about 20 minutes, and a round about 7.
"""

import json
import os
import sys
from collections import Counter
from itertools import product
from pathlib import Path

import causeval

PROJECTS = ("triage", "hotel")
COVERED = "causally-covered"


def report(folder, project, name, temperature, method, runs=None):
    path = folder / f"{project}-{name}.json"
    if not path.exists():
        os.environ["TEMPERATURE"] = str(temperature)
        config = Path(__file__).parent / "real" / project
        found = causeval.verify(config=config, method=method, runs=runs, diagnose=False, out=folder / "out")
        path.write_text(found.to_json(), encoding="utf-8")
    return json.loads(path.read_bytes())


def truth_of(result):
    """The thresholds, applied to each eval's rates."""
    rates = [
        (tally["baselinePasses"] / tally["baselineRuns"], tally["mutantPasses"] / max(tally["mutantRuns"], 1))
        for tally in result["perEval"]
    ]
    drops = [round(baseline - mutant, 6) for baseline, mutant in rates if baseline >= 0.8]
    if not drops:
        return "flaky"
    return COVERED if max(drops) >= 0.5 else "pseudo-covered" if max(drops) <= 0.1 else "indeterminate"


def main(folder, rounds=2):
    folder.mkdir(parents=True, exist_ok=True)
    truths = {}
    print("| Project | Rule | Passes with / without the rule | Truth |")
    for project in PROJECTS:
        found = report(folder, project, "truth", 0.7, "fixed", runs=20)
        for rule, result in zip(found["rules"], found["causalResults"], strict=True):
            if result["perEval"]:
                truths[project, rule["id"]] = truth_of(result)
                counts = "; ".join(
                    "{evalId} {baselinePasses} of {baselineRuns} / {mutantPasses} of {mutantRuns}".format(**tally)
                    for tally in result["perEval"]
                )
                print(f"| {project} | {rule['source']['exactQuote']} | {counts} | {truth_of(result)} |")

    tallies = {}
    for number in range(rounds + 1):
        # Greedy decoding repeats itself, so it gets one round.
        temperature = 0.7 if number else 0
        for project, method in product(PROJECTS, ("fixed", "adaptive")):
            found = report(folder, project, f"{method}-{number}", temperature, method)
            tally = tallies.setdefault((temperature, method), Counter())
            tally["runs"] += found["usage"]["executions"]
            for result in found["causalResults"]:
                tally.update(score(result, truths.get((project, result["ruleId"]))))
    print()
    for (temperature, method), tally in tallies.items():
        print(f"Temperature {temperature}, {method}: {dict(tally)}")


def score(result, truth):
    verdict, runs = result["classification"], result["evidence"]["runs"]
    repeats = [run for run in runs if run["side"] in ("baseline", "mutant") and run["status"] != "no-evidence"]
    statuses = Counter(side for *_, side in {(run["status"], (run["evalId"], run["side"])) for run in repeats})
    return {
        "verdicts": truth is not None,
        "agree": verdict == truth,
        "falsely covered": truth is not None and verdict == COVERED != truth,
        "unlinked rules found covered": truth is None and verdict == COVERED,
        "control runs": sum(run["side"] == "control" for run in runs),
        "kills refused by controls": sum(confounder["kind"] == "brittle" for confounder in result["confounders"]),
        "sides whose repeats disagreed": sum(count > 1 for count in statuses.values()),
    }


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
