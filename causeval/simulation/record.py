"""simulate record: from a recorded run to tool overrides."""

import sys
from pathlib import Path

from causeval.errors import UsageError
from causeval.files import MAX_INPUT_BYTES, decode, read_text, shown, write_text
from causeval.project.dot_env import remember_secrets
from causeval.simulation.recorder import ToolRecorder
from causeval.traces.conversation import Conversation
from causeval.traces.entries import read_entries
from causeval.traces.formats import KNOWN_FORMATS, conversations_in


def record(source: str, output: str | None, recorder: ToolRecorder) -> str:
    """Return the overrides as YAML, and write them to `output` if it is given. The recorder keeps the warnings."""
    remember_secrets()
    if source == "-":
        name, text = "stdin", decode("stdin", sys.stdin.buffer.read(MAX_INPUT_BYTES + 1))
    else:
        path = Path(source, "results.jsonl") if Path(source).is_dir() else Path(source)
        if output and Path(output).resolve() == path.resolve():
            raise UsageError(f"{shown(path)}: --output would overwrite the input. Name another file.")
        name, text = shown(path), read_text(path)
    block = recorder.block(read_runs(name, text))
    if output:
        write_text(Path(output), block)
    return block


def read_runs(name: str, text: str) -> list[Conversation]:
    entries, errors = read_entries(name, text)
    if errors:
        raise errors[0]
    if runs := list(conversations_in(entries)):
        return runs
    raise UsageError(f"{name}: holds no trajectory. {KNOWN_FORMATS}")
