"""How much removal the embedded model bears, and what each method finds on a suite that declares nothing.

Run: python -m benchmarks.real_pooling [truth|pooled|removal|adaptive ...]. The model's replies are kept beside the
prompt, so only a new question needs the model. Delete replies.json to ask them all again.
"""

import random
import sys
import tempfile
from pathlib import Path

import causeval
from benchmarks.kept_replies import keeping_replies
from causeval.pipeline import execution
from causeval.pipeline.mutations import ProjectMutations
from causeval.pipeline.opening import open_project
from causeval.pipeline.project import open_models
from causeval.pipeline.snapshots import take_snapshot
from causeval.project.options import Options

PROJECT = Path(__file__).parent / "real" / "library"
# The model is greedy, so repetitions differ only by their jitter.
REPETITIONS = range(1, 6)
POOL_SIZES, POOLS_PER_SIZE = (4, 8), 3


class Study:
    def __init__(self, folder):
        self.folder = folder
        options = Options(config=PROJECT, offline=True, out=folder / "out")
        project = open_project(options)
        found = take_snapshot(project, None)
        self.rules = [rule.id for rule in found.rules]
        self.mutations = ProjectMutations(project, found, found.rules)
        self.runner, _ = execution.choose_runner(project, open_models(project, options))
        self.evals = [case.id for case in self.runner.evals]

    def passes(self, removed, eval_id, repetition=1):
        texts = self.mutations.remove(*removed).texts if removed else self.mutations.original
        return self.runner.run(texts, [eval_id], repetition)[0].status == "pass"

    def rate(self, removed, eval_id):
        return sum(self.passes(removed, eval_id, each) for each in REPETITIONS) / len(REPETITIONS)

    def needs(self):
        """For each stable eval, the rules whose single removal it detects. A pair that passes once is not run again."""
        baselines = {eval_id: self.rate((), eval_id) for eval_id in self.evals}
        needs = {eval_id: set() for eval_id, rate in baselines.items() if rate >= 0.8}
        for rule_id in self.rules:
            for eval_id in [each for each in needs if not self.passes([rule_id], each)]:
                if baselines[eval_id] - self.rate([rule_id], eval_id) >= 0.5:
                    needs[eval_id].add(rule_id)
        return needs

    def truth(self):
        for eval_id, rule_ids in self.needs().items():
            print(f"{eval_id} is stable and needs {', '.join(sorted(rule_ids)) or 'no rule'}")

    def removal(self):
        needs, chance = self.needs(), random.Random(0)
        pools = {size: [chance.sample(self.rules, size) for _ in range(POOLS_PER_SIZE)] for size in POOL_SIZES}
        for size, each in (pools | {len(self.rules): [self.rules]}).items():
            runs = [(needs[name].isdisjoint(pool), self.passes(pool, name)) for pool in each for name in needs]
            spared, hit = ([passed for is_spared, passed in runs if is_spared == side] for side in (True, False))
            print(f"{size} rules removed: {sum(spared)} of {len(spared)} runs passed that kept their needed rules,")
            print(f"  and {sum(hit)} of {len(hit)} that lost one")

    def method(self, name):
        report = causeval.verify(config=PROJECT, method=name, offline=True, diagnose=False, out=self.folder / name)
        found = {each.rule_id for each in report.causal_results if each.killed_by}
        print(f"{name}: {report.usage.executions} runs, covered {sorted(found)}", flush=True)
        truth = set().union(*self.needs().values())
        print(f"  falsely covered {sorted(found - truth)}, lost {sorted(truth - found)}")


def main(*parts):
    with tempfile.TemporaryDirectory() as folder, keeping_replies(PROJECT / "replies.json"):
        study = Study(Path(folder))
        for part in parts or ("truth", "pooled", "removal", "adaptive"):
            getattr(study, part)() if part in ("truth", "removal") else study.method(part)
            sys.stdout.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
