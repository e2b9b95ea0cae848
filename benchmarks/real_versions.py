"""`compare` from SmolLM2-1.7B to SmolLM2-360M, and `prune` on SmolLM2-360M with its patch applied.

Run: python -m benchmarks.real_versions [compare|prune]. The replies are kept, so only a new question needs a model.
"""

import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import causeval
from benchmarks.kept_replies import keeping_replies
from causeval.cli import app
from causeval.providers.local import DEFAULT_MODEL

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
    # So small a model cannot judge, and asking it takes longer than all the runs. Only code reads the answers.
    with (
        keeping_replies(REAL / "pool" / "replies.json"),
        patch("causeval.pipeline.effects.rule_judge", lambda *_: None),
    ):
        command("run")
        command("prune")
        if not Path(".causeval/prune.patch").exists():
            return
        git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
        for words in ("init -q", "add .", "commit -q -m Before", "apply .causeval/prune.patch", "diff"):
            subprocess.run([*git, "--no-pager", *words.split()], check=True)
        command("run")
        print("Rules that the answers now break:", [found.rule.text for found in causeval.compare("HEAD").broken_rules])


if __name__ == "__main__":
    for part in sys.argv[1:] or ("compare", "prune"):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            {"compare": compare, "prune": prune}[part]()
