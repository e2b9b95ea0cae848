"""Split a JSON or JSON Lines file into its entries, each with its place in the file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from causeval.errors import UsageError
from causeval.files import BOM, line_of
from causeval.model.base import to_json_value
from causeval.project.documents import Document, KeyPath, parse_json
from causeval.traces.loose_json import json_or_text, mapping, mappings


@dataclass(frozen=True)
class TraceEntry:
    place: str
    document: Document
    raw: Any
    """The entry as parsed, with numbers still as text, which `validate` expects. `data` has them as numbers."""
    at: KeyPath = ()

    @cached_property
    def data(self) -> Any:
        return to_json_value(self.raw)

    def inner(self, key: str | int) -> "TraceEntry":
        return replace(self, raw=self.raw[key], at=[*self.at, key])


def read_entries(name: str, text: str) -> tuple[list[TraceEntry], list[UsageError]]:
    """The entries, and an error for each line that cannot be read."""
    text = text.removeprefix(BOM)
    try:
        whole = parse_json(name, text)
    except UsageError:
        if printed := _console_spans(name, text):
            return printed, []
        if text.strip() and not _is_json_lines(text):
            raise
    else:
        items = enumerate(_items(name, whole), start=1)
        return [replace(item, place=f"{name}, record {number}") for number, item in items], []
    entries: list[TraceEntry] = []
    errors = []
    for number, line in enumerate(text.split("\n"), start=1):
        try:
            if line.strip():
                document = parse_json(name, line, number)
                entries += _split(TraceEntry(f"{name}:{number}", document, document.data))
        except UsageError as error:
            errors.append(error)
    return entries, errors


def _console_spans(name: str, text: str) -> list[TraceEntry]:
    """OpenTelemetry's console exporter prints one indented object after another, among the program's own output."""
    entries = []
    for found in re.finditer(r"^\{\r?\n.*?^\}", text, re.MULTILINE | re.DOTALL):
        if '"trace_id"' not in found[0]:
            continue
        document = parse_json(name, found[0], line_of(text, found.start()))
        entries.append(TraceEntry(f"{name}:{document.first_line}", document, document.data))
    return entries


def _is_json_lines(text: str) -> bool:
    lines = text.strip().split("\n")
    return lines[0].strip() not in ("[", "{") and any(isinstance(json_or_text(line), dict | list) for line in lines)


def _items(name: str, document: Document) -> Iterator[TraceEntry]:
    """The entries of a JSON document. An export from an API keeps them under `data` or `traces`."""
    whole = TraceEntry(name, document, document.data)
    key = next((key for key in ("data", "traces") if mapping(whole.raw).get(key)), None)
    return _split(whole.inner(key) if key and _is_list_of_entries(whole.raw[key]) else whole)


def _split(entry: TraceEntry) -> Iterator[TraceEntry]:
    return map(entry.inner, range(len(entry.raw))) if _is_list_of_entries(entry.raw) else iter([entry])


def _is_list_of_entries(value: Any) -> bool:
    """Whether the value lists several entries. A list of chat messages is a single entry."""
    return isinstance(value, list) and not any("role" in item for item in mappings(value))
