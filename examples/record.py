"""Record what the examples replay: python -m examples.record [NAME...]

Only requests that a recordings file lacks go to the model, and replies that nothing asks for any more are dropped.
Delete the file to start afresh.
"""

import os
import shutil
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

from benchmarks.kept_replies import keep_only, keeping_replies
from causeval.cli import main
from causeval.pipeline.demo import model_of

EXAMPLES = Path(__file__).parent.absolute()
CLOSING_GAPS = ["generate", "review --accept proven", "verify", "run"]
# The model, and each run of commands that must work with no key.
RECORDED = {
    "support-agent": (
        "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        [
            ["run", "verify", "verify --method fixed"],
            ["verify", *CLOSING_GAPS],
            ["drop-evals", *CLOSING_GAPS],
        ],
    ),
    "tool-agent": ("HuggingFaceTB/SmolLM3-3B", [["run", "verify"]]),
    "grounded-answers": ("HuggingFaceTB/SmolLM3-3B", [["run", "verify"]]),
    "bike-shop": (
        "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        [
            ["verify --pytest tests", "generate --pytest tests", "review --accept proven", "verify --pytest tests"],
            [
                "check-the-price",
                "verify --pytest tests --lock",
                "verify --pytest tests",
                "verify --pytest tests --rule R04 --no-lock",
            ],
        ],
    ),
    "skill": ("HuggingFaceTB/SmolLM2-1.7B-Instruct", [["run", "verify"]]),
}


def record(name):
    model, flows = RECORDED[name]
    os.environ.update(CAUSEVAL_PROVIDER="local", CAUSEVAL_MODEL=model)
    path, used = EXAMPLES / name / "recordings.json", []
    for commands in flows:
        with (
            tempfile.TemporaryDirectory() as folder,
            chdir(folder),
            keeping_replies(path) as asked,
        ):
            shutil.copytree(EXAMPLES / name, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
            with model_of(Path(), "local"):
                for command in commands:
                    carry_out(command)
        used += asked
    keep_only(path, model, used)


def carry_out(command):
    if command == "drop-evals":
        shutil.rmtree("evals")
        return
    if command == "check-the-price":
        # The demo's report advises this edit.
        tests = Path("tests/test_assistant.py")
        tests.write_text(tests.read_text().replace('"$" in', '"$45" in'))
        return
    sys.argv = ["causeval", *command.split()]
    with suppress(SystemExit):
        main()


if __name__ == "__main__":
    for example in sys.argv[1:] or RECORDED:
        record(example)
