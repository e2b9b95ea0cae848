"""Rewrite the docs that come from the code. Run `python docs/generate.py`; a test checks that they are current."""

import json
from pathlib import Path

from pydantic.json_schema import GenerateJsonSchema
from typer.testing import CliRunner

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
            each.get("type") if isinstance(each.get("type"), str) else None for each in whole.get("anyOf", [whole])
        }
        if not (kinds & {"integer", "number", "boolean"} or "enum" in whole):
            return whole
        return {"default": whole.pop("default", None), "anyOf": [whole, VARIABLE]}


def schema_of(shape, generator=GenerateJsonSchema):
    schema = shape.model_json_schema(schema_generator=generator)
    return json.dumps({"$schema": GenerateJsonSchema.schema_dialect} | schema, indent=2) + "\n"


def command_names(group):
    for command in group.registered_commands:
        yield [command.name or command.callback.__name__.replace("_", "-")]
    for inner in group.registered_groups:
        yield from ([inner.name, *words] for words in command_names(inner.typer_instance))


def cli_reference():
    sections = ["# Commands\n\nGenerated from `--help` by `docs/generate.py`. Exit codes are in [CI](ci.md).\n"]
    for words in command_names(app):
        text = CliRunner().invoke(app, [*words, "--help"], prog_name="causeval", terminal_width=110).output
        sections.append(f"## {' '.join(words)}\n\n```text\n{text}```\n")
    return "\n".join(sections)


PAGES = {
    "cli.md": cli_reference,
    "config.schema.json": lambda: schema_of(Config, WithVariables),
    "evals.schema.json": lambda: schema_of(EvalFile, AsTyped),
    "report.schema.json": lambda: schema_of(Report),
}

if __name__ == "__main__":
    for page, build in PAGES.items():
        (FOLDER / page).write_text(build(), encoding="utf-8")
