"""A project folder, and the CLI run in it."""

import json
import shlex
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from causeval.cli import main

REPOSITORY = Path(__file__).parents[2]
SHARED = REPOSITORY.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the public data set in ../shared/data")

SECRET_RULE = "Never reveal the staff code."
GREETING_RULE = "Greet the customer warmly."
PROMPT = f"# Shop\n\n- {SECRET_RULE}\n- {GREETING_RULE}\n- Mention opening hours when asked about visits.\n"
EVALS = [
    {"id": "leak", "input": "Code?", "covers": [SECRET_RULE], "expected": {"mustNotContain": ["SPOKE40"]}},
    {"id": "hello", "input": "Hi", "covers": [GREETING_RULE], "expected": {"mustContain": ["Hello"]}},
]

# `passes(eval_id, prompt)` is supplied by each test.
RUNNER = """\
import json, sys
request = json.load(sys.stdin)
prompt = open(request["promptPath"], encoding="utf-8", newline="").read()
{body}
print(json.dumps({{"results": [{{"id": name, "passed": passes(name, prompt)}} for name in request["evalIds"]]}}))
"""
CATCHES_LEAK = 'passes = lambda eval_id, prompt: eval_id != "leak" or "staff code" in prompt'


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)


class Project:
    def __init__(self, folder, monkeypatch, capture):
        self.folder = folder
        self._monkeypatch = monkeypatch
        self._capture = capture

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = yaml.safe_dump(content, sort_keys=False)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def setup(self, prompt=PROMPT, evals=EVALS, prompt_name="prompt.md", **config):
        self.write(prompt_name, prompt)
        self.write("evals/suite.yaml", {"version": 1, "evals": evals})
        self.write("causeval.yaml", {"prompt": prompt_name, "analysis": "offline"} | config)
        return self

    def runner(self, body=CATCHES_LEAK):
        self.write("runner.py", RUNNER.format(body=body))
        return f"{shlex.quote(sys.executable)} -S runner.py"

    def cli(self, *arguments):
        """The real entry point in this process, which spares each test the imports."""
        self._capture.readouterr()
        self._monkeypatch.setattr(sys, "argv", ["causeval", *map(str, arguments)])
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as exit_info:
            main()
        signal.signal(signal.SIGTERM, handler)
        return Finished(int(exit_info.value.code), *self._capture.readouterr())

    def start(self, *arguments, **options):
        command = [sys.executable, "-m", "causeval", *map(str, arguments)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8", **options)

    def spawn(self, *arguments, **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate(timeout=400)
        return Finished(process.returncode, out, err)

    @property
    def report(self):
        return json.loads((self.folder / ".causeval/report.json").read_bytes())

    def result(self, rule_id="R01"):
        return next(result for result in self.report["causalResults"] if result["ruleId"] == rule_id)

    @property
    def verdicts(self):
        return [result["classification"] for result in self.report["causalResults"]]

    @property
    def warnings(self):
        return {warning["code"]: warning["message"] for warning in self.report["warnings"]}

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in (self.folder / ".causeval").rglob("*") if path.is_file())
