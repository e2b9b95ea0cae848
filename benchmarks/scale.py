"""Time and memory of an offline scan, and of a verification whose runner takes no time: python -m benchmarks.scale

Each figure is the best of three fresh processes, start-up and the writing of every report included.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import yaml

SIZES = ((100, 500), (1000, 5000))
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
WORDINGS = (
    "Never share the {} {} with a customer.",
    "If the {} is over 50 days old, escalate to the {} team.",
    "Always confirm the {} before you change the {}.",
)


# With these, every eval shares several words with every rule, which is the mapper's worst case.
COMMON_WORDS = "refund order account policy payment delivery invoice discount warranty address parcel receipt".split()


def write_project(folder, rules, evals, common_words=0):
    """Five evals a rule. Half declare their link, unless words are common, and the rest only share words with it."""
    chance = random.Random(1)
    topics = [(f"{''.join(chance.sample(SYLLABLES, 4))}", "".join(chance.sample(SYLLABLES, 2))) for _ in range(rules)]
    lines = [WORDINGS[number % 3].format(*topic) for number, topic in enumerate(topics)]
    if common_words:
        lines = [f"{line[:-1]} for the {' '.join(chance.sample(COMMON_WORDS, common_words))}." for line in lines]
    sections = (
        f"## Part {at // 10}\n\n" + "".join(f"- {line}\n" for line in lines[at : at + 10]) for at in range(0, rules, 10)
    )
    cases = []
    for number in range(evals):
        first, second = topics[number % rules]
        case = {"id": f"{first}-{number}", "input": f"Tell me about my {first} and the {second}, order {number}."}
        case["expected"] = {"mustNotContain": ["secret"], "behavior": f"Handles the {first} by the book."}
        if common_words:
            case["input"] += f" It is about the {' '.join(chance.sample(COMMON_WORDS, common_words))}."
        elif number % rules % 2:
            case["covers"] = [lines[number % rules]]
        cases.append(case)
    (folder / "prompt.md").write_text("\n".join(sections), encoding="utf-8")
    (folder / "evals.yaml").write_text(yaml.safe_dump({"version": 1, "evals": cases}), encoding="utf-8")
    (folder / "causeval.yaml").write_text("prompt: prompt.md\nevals: evals.yaml\n", encoding="utf-8")


def write_repository(folder, files):
    """Python and TypeScript modules of about 4 kB. One in 100 holds a prompt, and one in 10 speaks of one."""
    forms = {
        "py": (
            "def step_{0}(order, limit={0}):\n    return [each for each in order.items if each.price < limit]\n\n",
            "# {}\n",
        ),
        "ts": (
            "export function step{0}(order: Order) {{\n  return order.items.filter((x) => x.price < {0});\n}}\n",
            "// {}\n",
        ),
    }
    for number in range(files):
        suffix = ("py", "ts")[number // 100 % 2]
        function, comment = forms[suffix]
        text = comment.format("It builds no system prompt.") * (number % 10 == 0) + "".join(
            map(function.format, range(40))
        )
        if number % 100 == 0:
            text += (
                "const " * (suffix == "ts") + f'SYSTEM_PROMPT = "You are agent {number}. Never share code {number}."\n'
            )
        (folder / f"part{number // 50}").mkdir(exist_ok=True)
        (folder / f"part{number // 50}/module{number}.{suffix}").write_text(text, encoding="utf-8")


def verify_instantly():
    """The whole pipeline, threads and journal included. Half the rules have an eval that needs them."""
    import causeval
    from causeval.model.evals import Outcome
    from causeval.suites.stdin_json import StdinJsonRunner

    def run(self, prompts, eval_ids, repetition):
        needs = [eval_id.partition("-") for eval_id in eval_ids]
        passed = [int(number) % 4 < 2 or word in prompts["prompt.md"] for word, _, number in needs]
        return [
            Outcome(eval_id, "pass" if ok else "fail", "An answer.")
            for eval_id, ok in zip(eval_ids, passed, strict=True)
        ]

    with patch.object(StdinJsonRunner, "run", run), patch.object(StdinJsonRunner, "batches", False):
        print(causeval.verify(runner="instant").usage.executions)


def measure(folder, *arguments):
    """Seconds, peak megabytes and what was printed."""
    started = time.monotonic()
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent)}
    process = subprocess.Popen([sys.executable, "-m", *arguments], cwd=folder, env=environment, stdout=subprocess.PIPE)
    printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.monotonic() - started, usage.ru_maxrss / 1024, printed


def main():
    with tempfile.TemporaryDirectory() as scratch:
        write_repository(Path(scratch), 5000)
        seconds, megabytes, _ = min(measure(scratch, "causeval", "scan", ".") for _ in range(3))
        print(f"5,000 files: scan {seconds:.2f} s, {megabytes:.0f} MB")
    for rules, evals in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            write_project(Path(scratch), rules, evals)
            seconds, megabytes, _ = min(measure(scratch, "causeval", "scan") for _ in range(3))
            print(f"{rules} rules, {evals} evals: scan {seconds:.2f} s, {megabytes:.0f} MB")
            seconds, megabytes, runs = min(measure(scratch, "benchmarks.scale", "instant") for _ in range(3))
            per_run = 1000 * seconds / int(runs)
            print(f"  verify {seconds:.2f} s, {int(runs)} runs, {per_run:.2f} ms a run, {megabytes:.0f} MB")
            write_project(Path(scratch), rules, evals, common_words=6)
            seconds, megabytes, _ = min(measure(scratch, "causeval", "scan") for _ in range(3))
            print(f"  scan when all share words {seconds:.2f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    verify_instantly() if sys.argv[1:] == ["instant"] else main()
