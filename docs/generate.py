"""Rewrite the docs that come from the code. Run `python docs/generate.py`; a test checks that they are current."""

import json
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


class AsTyped(GenerateJsonSchema):
    """Allows the short forms that the loaders take, so that an editor marks only what causeval would refuse."""

    def function_before_schema(self, schema):
        whole = super().function_before_schema(schema)
        shorter = {
            "_listed": [whole.get("items")],
            "_named": [{"type": "string"}],
            "_said": [{"type": "string"}],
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


PAGES = {
    "cli.md": cli_reference,
    "config.schema.json": lambda: schema_of(Config, WithVariables),
    "evals.schema.json": lambda: schema_of(EvalFile, AsTyped),
    "report.schema.json": lambda: schema_of(Report),
}

if __name__ == "__main__":
    for page, build in PAGES.items():
        (FOLDER / page).write_text(build(), encoding="utf-8")
