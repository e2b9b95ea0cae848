"""Load YAML or JSON with limits on size and depth, refusing repeated keys, and keeping scalars as they were typed."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from causeval.errors import UsageCode, UsageError
from causeval.files import BOM, read_text, shown
from causeval.model.base import Unquoted

MAX_DEPTH = 100
MAX_EVALS = 20_000
MAX_ALIASED_NODES = 1_000_000

KeyPath = Sequence[str | int]
_FAST_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# Legal in JSON but not in YAML. Blanking them keeps every offset.
_NOT_YAML = re.compile("[\t\x7f-\x9f\u2028\u2029\ufffe\uffff]")


class _Entry(NamedTuple):
    """The parser's events that open a key and its value. An item of a list is its own key."""

    path: KeyPath
    key: Any
    value: Any


@dataclass(frozen=True)
class Document:
    name: str
    text: str
    data: Any
    is_json: bool = False
    first_line: int = 1

    def error(self, path: KeyPath, message: str, code: UsageCode = "bad-input") -> UsageError:
        wanted, line = _present(self.data, path), 0
        with suppress(yaml.YAMLError):
            for entry in self._entries(_FAST_LOADER) if wanted else ():
                if entry.path == wanted[: len(entry.path)]:
                    line = entry.key.start_mark.line
                if entry.path == wanted:
                    break
        return UsageError(f"{self.name}:{line + self.first_line}: {message}", code=code)

    def scalar_at(self, path: KeyPath) -> Any:
        """The parser's event for this value, with its place and style. None if it comes through a merge key."""
        entry = None
        for step in path:
            if (entry := self._by_path.get((*(entry.path if entry else ()), step))) is None:
                break
        return entry.value if entry and isinstance(entry.value, yaml.ScalarEvent) else None

    @cached_property
    def _by_path(self) -> dict[KeyPath, _Entry]:
        """The entry at each key path. An alias has the entry of its anchor."""
        by_path: dict[KeyPath, _Entry] = {}
        anchors: dict[str, _Entry] = {}
        # YAML uses the same parser that loaded it. JSON needs the slow parser, which alone accepts its escapes for
        # emoji.
        with suppress(yaml.YAMLError):
            for entry in self._entries(yaml.SafeLoader if self.is_json else _FAST_LOADER):
                if isinstance(entry.value, yaml.AliasEvent):
                    by_path[entry.path] = anchors.get(entry.value.anchor or "", entry)
                else:
                    by_path[entry.path] = anchors[entry.value.anchor] = entry
        return by_path

    def _entries(self, loader: Any) -> Iterator[_Entry]:
        """Yield the entries one at a time, since all the entries of a large file would not fit in memory."""
        events = yaml.parse(_NOT_YAML.sub(" ", self.text) if self.is_json else self.text, loader)
        top = next((event for event in events if isinstance(event, yaml.CollectionStartEvent)), None)
        return _entries_in(top, events, ())


def _entries_in(opening: Any, events: Iterator[Any], path: KeyPath) -> Iterator[_Entry]:
    is_mapping = isinstance(opening, yaml.MappingStartEvent)
    for index, key in enumerate(_members(events) if isinstance(opening, yaml.CollectionStartEvent) else ()):
        step, value = (getattr(key, "value", ""), next(events)) if is_mapping else (index, key)
        yield _Entry((*path, step), key, value)
        yield from _entries_in(value, events, (*path, step))


def _members(events: Iterator[Any]) -> Iterator[Any]:
    while not isinstance(event := next(events), yaml.CollectionEndEvent):
        yield event


def _present(data: Any, path: KeyPath) -> KeyPath:
    """The path without the steps that are not in the data, such as the name of a union's member."""
    steps = []
    for step in path:
        if step in (data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()):
            steps.append(step)
            data = data[step]
    return tuple(steps)


def load_document(path: Path) -> Document:
    text = read_text(path).removeprefix(BOM)
    return parse_json(shown(path), text) if path.suffix.lower() == ".json" else parse_yaml(shown(path), text)


def parse_yaml(name: str, text: str) -> Document:
    try:
        data = _Builder(name, yaml.parse(text, _FAST_LOADER)).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        # libyaml has a limit of its own, and no code or type for this error.
        if "nesting depth" in str(error.problem):
            raise UsageError(f"{name}:{line}: nested more than {MAX_DEPTH} deep. Flatten it.") from None
        raise UsageError(f"{name}:{line}: not valid YAML: {error.problem}. {_yaml_fix(text, line)}") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{name}: not valid YAML: {str(error).splitlines()[0]}.") from None
    return Document(name, text, data)


def _yaml_fix(text: str, line: int) -> str:
    # The parser often notices a mistake only on the next line.
    near = "\n".join(text.split("\n")[max(line - 2, 0) : line])
    if "\t" in near.rpartition("\n")[2]:
        return "Indent with spaces, not tabs."
    if "\xa0" in near:
        return "Replace the non-breaking space here or on the line above with a plain one."
    if near.rpartition("\n")[2].startswith("```"):
        return "Remove the Markdown code fence."
    return "Check indentation, and quote text with : or {."


def parse_json(name: str, text: str, first_line: int = 1) -> Document:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            # The YAML reader finds the same repeat, and knows its line.
            parse_yaml(name, "\n" * (first_line - 1) + _NOT_YAML.sub(" ", text))
            raise UsageError(f"{name}: a key is repeated. Keep one.")
        return mapping

    try:
        data = json.loads(text, object_pairs_hook=without_repeats, parse_int=Unquoted, parse_float=Unquoted)
        too_deep = _is_too_deep(data)
    except json.JSONDecodeError as error:
        fix = " JSON Lines has one whole record on each line." if name.lower().endswith(".jsonl") else ""
        raise UsageError(f"{name}:{error.lineno + first_line - 1}: not valid JSON: {error.msg}.{fix}") from None
    except RecursionError:
        too_deep = True
    if too_deep:
        raise UsageError(f"{name}:{first_line}: nested more than {MAX_DEPTH} deep. Flatten it.")
    return Document(name, text, data, is_json=True, first_line=first_line)


def check_eval_count(count: int, name: str) -> None:
    if count > MAX_EVALS:
        raise UsageError(f"{name}: the suite passes the limit of {MAX_EVALS:,} evals. Narrow it with --evals.")


def _is_too_deep(value: Any, depth: int = 0) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth >= MAX_DEPTH or any(_is_too_deep(item, depth + 1) for item in items)


class _Builder:
    """Builds values from parser events, so that limits apply before anything grows."""

    def __init__(self, name: str, events: Iterator[Any]) -> None:
        self._name = name
        self._events = events
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._nodes = 0
        self._aliased_nodes = 0
        self._deepest = 0
        self._in_evals = False

    def document(self) -> Any:
        data = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(next(self._events), 0)
                if data and value:
                    raise self._error(event, "a second YAML document starts here. Put each in a file of its own.")
                data = data or value
        return None if data == "" else data

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        nodes_before, deepest_before = self._nodes, self._deepest
        self._nodes += 1
        self._deepest = depth
        self._check_depth(event)
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else Unquoted(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            for item in _members(self._events):
                value.append(self._value(item, depth + 1))
                if depth == 1 and self._in_evals:
                    check_eval_count(len(value), self._name)
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._nodes - nodes_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(event, f"the alias *{event.anchor} has no anchor. Quote text that starts with *.")
        value, nodes, height = self._anchors[event.anchor]
        self._nodes += nodes
        self._aliased_nodes += nodes
        if self._aliased_nodes > MAX_ALIASED_NODES:
            raise self._error(event, f"aliases expand past {MAX_ALIASED_NODES:,} nodes. Use fewer.")
        self._deepest = max(self._deepest, depth + height)
        self._check_depth(event)
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for event in _members(self._events):
            key = self._value(event, depth)
            first = next(self._events)
            self._in_evals = key == "evals" if depth == 1 else self._in_evals
            value = self._value(first, depth)
            if not isinstance(key, str):
                raise self._error(event, "a key must be text. Quote a value that starts with {{.")
            if key in own:
                raise self._error(event, f'the key "{key}" is repeated. Keep one.')
            sources = value if isinstance(value, list) else [value]
            if key == "<<" and all(isinstance(source, dict) for source in sources):
                for source in reversed(sources):
                    merged |= source
            else:
                own[str(key)] = value
        return merged | own

    def _check_depth(self, event: Any) -> None:
        if self._deepest > MAX_DEPTH:
            raise self._error(event, f"nested more than {MAX_DEPTH} deep. Flatten it.")

    def _error(self, event: Any, message: str) -> UsageError:
        return UsageError(f"{self._name}:{event.start_mark.line + 1}: {message}")
