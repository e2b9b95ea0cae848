"""Read the commands that a project declares: in package.json, pyproject.toml, a Makefile, workflows and its README."""

import json
import re
import shlex
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from causeval.redact import redact, remember_environment

DECLARING_FILE = re.compile(r"package\.json|pyproject\.toml|(?:GNU)?[Mm]akefile|[Jj]ustfile|Procfile|(?i:readme\.md)")

_ASSIGNMENT = re.compile(r"[A-Z][A-Z\d_]*=")
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD")
# Only these variables of a workflow choose how tests run. The others are about its own machine and services.
_SWITCH = re.compile(r"(?:^|_)(?:LIVE|EVALS?|MODE|MOCK|OFFLINE|PYTHONPATH)(?:_|$)")
_MAKE_VARIABLE = re.compile(r"^(\w+)\s*[?:]?=\s*(.*)$", re.MULTILINE)
_TO_FILL_IN = re.compile(r"[$<`]|\.\.\.|\{\{| \[[A-Za-z-]")
_TASK_TABLES = ("tasks", "scripts")


@dataclass(frozen=True)
class DeclaredCommand:
    """One simple command. A line such as `cd api && X=1 pytest` gives its folder and its variables too."""

    name: str
    """The script's, target's or step's name."""
    file: Path
    folder: Path
    variables: tuple[str, ...]
    words: tuple[str, ...]

    def after(self, *programs: str) -> list[str] | None:
        """The arguments that it gives to one of these programs, or None if it starts none of them."""
        for place, word in enumerate(self.words):
            if re.sub(r"(?<=\w)@.*|\.[cm]?js$", "", word.rpartition("/")[2]) in programs:
                return (
                    None if {"install", "add", "i"}.intersection(self.words[:place]) else list(self.words[place + 1 :])
                )
        return None


def declared_commands(top: Path, files: Iterable[Path], read: Callable[[Path], str]) -> list[DeclaredCommand]:
    found: list[DeclaredCommand] = []
    for file in (*files, *sorted(top.glob(".github/workflows/*.y*ml"))):
        folder = top if file.suffix in (".yml", ".yaml") else file.parent
        # A file that cannot be parsed declares nothing.
        with suppress(ValueError, AttributeError, TypeError, RecursionError, yaml.YAMLError):
            for name, script in _scripts_in(file, read(file)):
                found += commands_in(script, name, file, folder)
    return found


def _scripts_in(file: Path, text: str) -> Iterator[tuple[str, str]]:
    if file.name == "package.json":
        yield from json.loads(text).get("scripts", {}).items()
    elif file.name == "pyproject.toml":
        data = tomllib.loads(text)
        yield from _tasks(data.get("tool", {}))
    elif file.suffix in (".yml", ".yaml"):
        workflow = yaml.safe_load(text)
        for job in workflow.get("jobs", {}).values():
            folder = job.get("defaults", {}).get("run", {}).get("working-directory", ".")
            for step in job.get("steps", ()):
                start = shlex.quote(step.get("working-directory", folder))
                variables = workflow.get("env", {}) | job.get("env", {}) | step.get("env", {})
                switches = [f"{name}={value}" for name, value in variables.items() if _SWITCH.search(name)]
                prefix = shlex.join(switch for switch in switches if "$" not in switch)
                lines = step.get("run", "").replace("\\\n", " ").splitlines()
                script = "\n".join(line if line.startswith("cd ") else f"{prefix} {line}" for line in lines)
                yield step.get("name", ""), f"cd {start}\n{script}"
    elif file.suffix.lower() == ".md":
        lines = re.findall(
            r"^[ \t]*(?:\$ )?((?:cd|\w+=\S+|python3?|uv|poetry|uvicorn|adk|inspect|pytest) .*)", text, re.M
        )
        yield from (("", line) for line in lines)
    else:
        values = dict(_MAKE_VARIABLE.findall(text))
        for name, rest, recipe in re.findall(r"^([\w.-]+):(?!=)(.*)\n?((?:[ \t].*\n?)*)", text, re.MULTILINE):
            script = rest if file.name == "Procfile" else re.sub(r"(?m)^\s*[@-]+", "", recipe)
            script = re.sub(r"\$[({](\w+)[)}]", lambda found: values.get(found[1], ""), script)
            yield from ((name, line) for line in script.replace("\\\n", " ").splitlines())


def _tasks(table: Mapping[str, Any], is_tasks: bool = False) -> Iterator[tuple[str, str]]:
    """Poe, taskipy, PDM, Hatch and Pixi all keep commands in a table that is named tasks or scripts."""
    for name, value in table.items():
        script = value.get("cmd", value.get("shell")) if isinstance(value, dict) else value
        if is_tasks and isinstance(script, str):
            yield name, script
        elif isinstance(value, dict):
            yield from _tasks(value, name in _TASK_TABLES)


def commands_in(script: str, name: str, file: Path, folder: Path) -> Iterator[DeclaredCommand]:
    for line in re.split(r"\n|&&|;", script.replace("\\\n", " ")):
        try:
            words = shlex.split(re.split(r"\s(?:\d?>|\||&\s*$)", line)[0], comments=True)
        except ValueError:
            continue
        if words[:1] == ["cd"] and len(words) == 2:
            folder = (folder / words[1]).resolve()
        # Skip a command with parts for the shell or the reader to fill in, and leave out variables that hold secrets.
        elif words and not _TO_FILL_IN.search(" ".join(word for word in words if not _is_secret(word))):
            variables = [word for word in words if _ASSIGNMENT.match(word)]
            rest = tuple(redact(word) for word in words if word not in variables)
            yield DeclaredCommand(name, file, folder, tuple(word for word in variables if not _is_secret(word)), rest)


def _is_secret(word: str) -> bool:
    """Whether the word sets a variable to a secret. It is left out of a suggestion, since a masked one would fail."""
    if not _ASSIGNMENT.match(word):
        return False
    name, _, value = word.partition("=")
    remember_environment({name: value})
    return bool(_SECRET_NAME.search(name)) or redact(word) != word
