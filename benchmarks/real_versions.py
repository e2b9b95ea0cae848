"""`compare` from SmolLM2-1.7B to SmolLM2-360M, and `prune` on SmolLM2-1.7B with its patch applied.

Run: python -m benchmarks.real_versions [compare|prune]. The replies are kept, so only a new question needs a model.
"""

import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

from benchmarks.kept_replies import keep_only, keeping_replies
from causeval.cli import app
from causeval.extractor.extract import extract
from causeval.prompts.loading import parse_prompt
from causeval.providers.local import DEFAULT_MODEL
from causeval.verifier.effects.answers import SeenAnswer
from causeval.verifier.versions.criteria import rule_criteria

REAL = Path(__file__).absolute().parent / "real"
EXAMPLE = REAL.parents[1] / "examples" / "support-agent"
SMALL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def command(*words):
    print("$ causeval", *words, flush=True)
    print("exit", app(list(words), standalone_mode=False), flush=True)


def compare():
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns(".causeval"))
    with keeping_replies(REAL / "support-agent-{model}.json"):
        command("compare", "--provider", "local", "--model", DEFAULT_MODEL, "--new-model", SMALL)


def prune():
    shutil.copytree(REAL / "pool", ".", dirs_exist_ok=True)
    replies, prompt = REAL / "pool" / "replies.json", Path("prompt.md").read_text()
    # Asking so small a model to judge takes longer than all the runs, so only code reads the answers.
    with keeping_replies(replies) as asked, patch("causeval.pipeline.effects.rule_judge", lambda *_: None):

        def run_suite():
            start = len(asked)
            command("run")
            return {request.messages[-1]["content"]: SeenAnswer([reply.as_seen()]) for request, reply in asked[start:]}

        before = run_suite()
        command("prune")
        subprocess.run(["git", "apply", "--stat", "--apply", ".causeval/prune.patch"], check=True)
        after = run_suite()
    rules = extract([parse_prompt("prompt.md", prompt)]).rules
    checks = list(rule_criteria(rules, prompt, before, ("binding", "value", "hint")))
    kept = sum(bool(check.holds(after[check.eval_id])) for check in checks)
    print(f"Of the {len(checks)} checks of rules that the answers passed before the patch, they still pass {kept}.")
    keep_only(replies, DEFAULT_MODEL, asked)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("compare", "prune"):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            {"compare": compare, "prune": prune}[part]()
