"""Rewrite the docs that come from the code. Run `python docs/generate.py`; a test checks that they are current."""

import json
import os
import subprocess
import sys
from pathlib import Path

from causeval import Report
from causeval.cli import app

FOLDER = Path(__file__).parent


def report_schema():
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | Report.model_json_schema()
    return json.dumps(schema, indent=2) + "\n"


def cli_reference():
    sections = ["# Commands\n\nGenerated from `--help` by `docs/generate.py`. Exit codes are in [CI](ci.md).\n"]
    for name in (command.callback.__name__ for command in app.registered_commands):
        command = [sys.executable, "-m", "causeval", name, "--help"]
        text = subprocess.check_output(command, text=True, env=os.environ | {"COLUMNS": "110"})
        sections.append(f"## {name}\n\n```text\n{text}```\n")
    return "\n".join(sections)


PAGES = {"report.schema.json": report_schema, "cli.md": cli_reference}

if __name__ == "__main__":
    for page, build in PAGES.items():
        (FOLDER / page).write_text(build(), encoding="utf-8")
