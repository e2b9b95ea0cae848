"""How many of the rules that matter to the embedded model get a proven draft, and whether those drafts detect again.

Run: python -m benchmarks.generation FOLDER [PROJECT...]. The model's replies are kept in FOLDER, so a run that
is stopped goes on where it was. Decoding is greedy, and a request that was answered once is not sent again.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import yaml

import causeval
from benchmarks.kept_replies import keeping_replies
from causeval.pipeline.drafts.generate import generate
from causeval.pipeline.drafts.review import Review
from causeval.pipeline.opening import open_project
from causeval.project.options import Options

REAL = Path(__file__).parent / "real"
# These played no part in development. Each has evals in its folder, which were written before the first run.
PROMPTS = {
    "gym": REAL / "gym/prompt.md",
    "bakery": REAL / "bakery/prompt.md",
    "speech-tag": REAL.parents[2] / "shared/data/prompts/promptpex-speech-tag.prompty",
}
SETTINGS = {
    "provider": {"type": "local", "maxTokens": 48},
    "generate": {"casesPerRule": 1},
    "causal": {"discover": False},
}


def covered(report):
    return {result.rule_id for result in report.causal_results if result.killed_by}


def measure(name, folder):
    """The benchmark's own evals show which rules matter. Drafting starts from none of them."""
    prompt, config = PROMPTS.get(name, REAL / name / "prompt.md"), folder / "causeval.yaml"
    shutil.copy(prompt, folder)
    config.write_text(yaml.safe_dump({"prompt": prompt.name} | SETTINGS), encoding="utf-8")
    truth = causeval.verify(config=config, evals=str(REAL / name / "evals.yaml"), diagnose=False, out=folder / "truth")
    matter = sorted(covered(truth))
    print(f"{name}: of {len(truth.rules)} rules, these change the answers: {matter}", flush=True)
    if not matter:
        return
    options = Options(config=config, rules=matter)
    done = generate(open_project(options), options)
    for draft in done.drafts:
        print(f"  {draft.rule_id} {draft.proof}: {draft.input!r} {draft.checks}. {draft.evidence}")
    print(f"  Not kept: {done.discarded}", flush=True)
    proven = [draft for draft in done.drafts if draft.proof == "proven"]
    Review(Options(config=config)).decide([draft.id for draft in proven], ())
    again = covered(causeval.verify(config=config, diagnose=False))
    detecting = sum(draft.rule_id in again for draft in proven)
    print(f"  {len(proven)} of {len(matter)} proven in {done.requests} calls; {detecting} detect again", flush=True)


if __name__ == "__main__":
    for project in sys.argv[2:] or PROMPTS:
        with tempfile.TemporaryDirectory() as scratch, keeping_replies(Path(sys.argv[1], f"{project}.json")):
            measure(project, Path(scratch))
