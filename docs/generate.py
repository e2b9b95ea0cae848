"""Rewrite the docs that come from the code. Run `python docs/generate.py`; a test checks that they are current.

With `--walk` it also runs the commands of getting-started.md and puts their output there, which takes some seconds.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from collections import defaultdict
from pathlib import Path

from pydantic.json_schema import GenerateJsonSchema
from typer.main import get_command

from causeval import Report
from causeval.cli import app
from causeval.model.config import Config
from causeval.model.evals import EvalFile

FOLDER = Path(__file__).parent
VARIABLE = {"type": "string", "pattern": r"\$\{"}

WALK = FOLDER / "getting-started.md"
# The comment gives the opening words of the paragraphs to show. Lines that start with "$ " are the commands.
STEP = re.compile(r"(<!-- Paragraphs: (.+) -->\n```console\n((?:\$ .+\n)+))((?:.*\n)*?)```")
WIDTH = 110


class AsTyped(GenerateJsonSchema):
    """Allows the short forms that the loaders take, so that an editor marks only what causeval would refuse."""

    def function_before_schema(self, schema):
        whole = super().function_before_schema(schema)
        shorter = {
            "_listed": [whole.get("items")],
            "_from_text": [{"type": "string"}],
            "_spelled_out": [{"type": ["string", "number", "boolean", "array"]}],
            "_switch": [{"type": "boolean"}],
            "_as_json": [{"type": "object"}],
        }.get(schema["function"]["function"].__name__)
        return {"anyOf": [whole, *shorter]} if shorter else whole

    def str_schema(self, schema):
        """Unquoted, 404 is a number to an editor and text to causeval."""
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}

    def field_title_should_be_set(self, schema):
        return False


class WithVariables(AsTyped):
    def default_schema(self, schema):
        whole = super().default_schema(schema)
        kinds = {
            option.get("type") if isinstance(option.get("type"), str) else None
            for option in whole.get("anyOf", [whole])
        }
        if not (kinds & {"integer", "number", "boolean"} or "enum" in whole):
            return whole
        return {"default": whole.pop("default", None), "anyOf": [whole, VARIABLE]}


def schema_of(shape, generator=GenerateJsonSchema):
    schema = shape.model_json_schema(schema_generator=generator)
    return json.dumps({"$schema": GenerateJsonSchema.schema_dialect} | schema, indent=2) + "\n"


def commands_of(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands_of(command, f"{name} ")
        elif not command.hidden:
            yield prefix + name, command


def flags_of(command):
    context = command.context_class(command)
    records = (
        parameter.get_help_record(context) for parameter in command.params if parameter.param_type_name == "option"
    )
    return [f"{names:<30} {text}".rstrip() for names, text in filter(None, records)]


def cli_reference():
    """A flag that several commands take stands once, under all their names."""
    commands, takers, by_takers = dict(commands_of(get_command(app))), defaultdict(list), defaultdict(list)
    for name, command in commands.items():
        for flag in flags_of(command):
            takers[flag].append(name)
    for flag, names in takers.items():
        by_takers[tuple(names)].append(flag)

    def block(names):
        return ["```text\n" + "\n".join(by_takers[names]) + "\n```"] if names in by_takers else []

    parts = [
        "# Commands",
        "`docs/generate.py` writes this page. `causeval COMMAND --help` has all of one command's flags.",
    ]
    for name, command in commands.items():
        arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
        described = [
            f"`{(argument.metavar or argument.name).upper()}`: {argument.help}"
            for argument in arguments
            if argument.help
        ]
        parts += [f"## {name}", " ".join([" ".join(command.help.split()), *described]), *block((name,))]
    parts.append("## Flags of several commands")
    for names in (takers for takers in by_takers if len(takers) > 1):
        parts += [f"### {', '.join(names)}", *block(names)]
    return "\n\n".join(parts) + "\n"


def shown_of(output, openings):
    """The chosen paragraphs, with long lines folded as a terminal would fold them."""
    paragraphs = [paragraph for paragraph in output.split("\n\n") if paragraph.startswith(tuple(openings.split(", ")))]
    folded = (
        textwrap.fill(line, WIDTH, subsequent_indent=re.match(" *", line)[0], break_on_hyphens=False)
        for line in "\n\n".join(paragraphs).splitlines()
    )
    return "".join(f"{line}\n" for line in folded)


def walk():
    """The first page, with what its commands print now."""
    page, end = WALK.read_text(encoding="utf-8"), "-- end of step --"
    script = "".join(re.sub(r"(?m)^\$ ", "", step[3]) + f"echo '{end}'\n" for step in STEP.finditer(page))
    author = {f"GIT_{who}_{what}": "demo" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with tempfile.TemporaryDirectory() as folder:
        printed = subprocess.check_output(
            ["bash", "-ec", script], cwd=folder, env=os.environ | author | {"PATH": path}, encoding="utf-8"
        )
    outputs = iter(printed.split(f"{end}\n"))
    return STEP.sub(lambda step: f"{step[1]}{shown_of(next(outputs), step[2])}```", page)


PAGES = {
    "cli.md": cli_reference,
    "config.schema.json": lambda: schema_of(Config, WithVariables),
    "evals.schema.json": lambda: schema_of(EvalFile, AsTyped),
    "report.schema.json": lambda: schema_of(Report),
}

if __name__ == "__main__":
    for page, build in PAGES.items():
        (FOLDER / page).write_text(build(), encoding="utf-8")
    if "--walk" in sys.argv:
        WALK.write_text(walk(), encoding="utf-8")
