"""What a step can read from GitHub Actions, and say to it."""

import json
import os
from pathlib import Path
from typing import Any

from causeval.errors import UsageError
from causeval.reports.screen import harmless

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})
_SWITCH = ("true", "false")
_CHOICES = {"MODE": ("scan", "verify", "diff", "compare", "scenarios", "merge"), "FAIL_ON": ("threshold", "never")}


def given(name: str) -> str:
    return os.environ.get(f"INPUT_{name}", "").strip()


def choice(name: str) -> str:
    allowed = _CHOICES.get(name, _SWITCH)
    if (value := given(name).lower()) not in allowed:
        raise UsageError(f'The input {name.lower().replace("_", "-")} takes {" or ".join(allowed)}, not "{value}".')
    return value


def event(*path: str) -> Any:
    """A value from the event that started the workflow; None if it has none there."""
    file = os.environ.get("GITHUB_EVENT_PATH")
    value = json.loads(Path(file).read_bytes()) if file else None
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def annotate(level: str, message: str, **properties: object) -> None:
    listed = ",".join(f"{name}={harmless(str(value)).translate(_IN_PROPERTY)}" for name, value in properties.items())
    print(f"::{level}{' ' * bool(listed)}{listed}::{harmless(message).translate(_IN_MESSAGE)}", flush=True)


def set_outputs(values: dict[str, object]) -> None:
    lines = (f"{name}={' '.join(str(value).splitlines())}\n" for name, value in values.items() if value is not None)
    append("GITHUB_OUTPUT", "".join(lines))


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8", newline="") as file:
        file.write(text)
