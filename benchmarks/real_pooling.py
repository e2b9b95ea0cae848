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

    def passes(self, removed, eval_id):
        texts = self.mutations.remove(*removed).texts if removed else self.mutations.original
        return self.runner.run(texts, [eval_id], 1)[0].status == "pass"

    def needs(self):
        """For each eval that passes, the rules whose deletion fails it. The model is greedy, so one run tells."""
        passing = [eval_id for eval_id in self.evals if self.passes((), eval_id)]
        return {name: {rule_id for rule_id in self.rules if not self.passes([rule_id], name)} for name in passing}

    def truth(self):
        for eval_id, rule_ids in self.needs().items():
            print(f"{eval_id} passes, and needs {', '.join(sorted(rule_ids)) or 'no rule'}")

    def removal(self):
        needs, chance = self.needs(), random.Random(0)
        pools = {size: [chance.sample(self.rules, size) for _ in range(POOLS_PER_SIZE)] for size in POOL_SIZES}
        for size, same_size in (pools | {len(self.rules): [self.rules]}).items():
            runs = [(needs[name].isdisjoint(pool), self.passes(pool, name)) for pool in same_size for name in needs]
            spared, hit = ([passed for is_spared, passed in runs if is_spared == side] for side in (True, False))
            print(f"{size} rules removed: {sum(spared)} of {len(spared)} runs passed that kept their needed rules,")
            print(f"  and {sum(hit)} of {len(hit)} that lost one")

    def method(self, name):
        report = causeval.verify(config=PROJECT, method=name, offline=True, effects=False, out=self.folder / name)
        found = {result.rule_id for result in report.causal_results if result.killed_by}
        print(f"{name}: {report.usage.executions} runs, covered {sorted(found)}", flush=True)
        truth = set().union(*self.needs().values())
        print(f"  falsely covered {sorted(found - truth)}, lost {sorted(truth - found)}")


def main(*parts):
    with tempfile.TemporaryDirectory() as folder, keeping_replies(PROJECT / "replies.json"):
        study = Study(Path(folder))
        for part in parts or ("truth", "removal", "pooled"):
            getattr(study, part)() if part in ("truth", "removal") else study.method(part)
            sys.stdout.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
