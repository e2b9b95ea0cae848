"""The one way to load YAML or JSON: bounded, strict about repeated keys, and keeping what was typed."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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


@dataclass(frozen=True)
class Document:
    name: str
    text: str
    data: Any
    is_json: bool
    first_line: int = 1

    def tree(self) -> yaml.Node | None:
        """The same data with positions. Slow, so it is built only when a position is needed."""
        try:
            # YAML goes to the parser that accepted it. Only the slow one takes JSON's escapes for an emoji.
            events = yaml.parse(self._as_yaml, yaml.SafeLoader if self.is_json else _FAST_LOADER)
            return next((_node(event, events, {}) for event in events if isinstance(event, yaml.NodeEvent)), None)
        except yaml.YAMLError:
            return None

    def error(self, path: KeyPath, message: str, code: UsageCode = "bad-input") -> UsageError:
        line = 0
        with suppress(yaml.YAMLError):
            for mark in _marks_along(yaml.parse(self._as_yaml, _FAST_LOADER), _present(self.data, path)):
                line = mark.line
        return UsageError(f"{self.name}:{line + self.first_line}: {message}", code=code)

    @property
    def _as_yaml(self) -> str:
        return _NOT_YAML.sub(" ", self.text) if self.is_json else self.text


def _node(event: Any, events: Iterator[Any], anchors: dict[str, yaml.Node]) -> yaml.Node:
    """Unlike PyYAML's composer, this lets an anchor's name be used again, as YAML does."""
    if isinstance(event, yaml.AliasEvent):
        return anchors[event.anchor or ""]
    node: yaml.Node
    # Each of PyYAML's two parsers has a class of its own for marks.
    start: Any = event.start_mark
    end: Any = event.end_mark
    if isinstance(event, yaml.ScalarEvent):
        node = yaml.ScalarNode("", event.value, start, end, event.style)
    else:
        members = []
        while not isinstance(last := next(events), yaml.CollectionEndEvent):
            members.append(_node(last, events, anchors))
        end = last.end_mark
        if isinstance(event, yaml.MappingStartEvent):
            pairs = list(zip(members[::2], members[1::2], strict=True))
            node = yaml.MappingNode("", pairs, start, end, event.flow_style)
        else:
            node = yaml.SequenceNode("", members, start, end, event.flow_style)
    if event.anchor:
        anchors[event.anchor] = node
    return node


def _present(data: Any, path: KeyPath) -> KeyPath:
    """The path without the steps that are not in the data, such as the name of a union's member."""
    steps = []
    for step in path:
        if step in (data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()):
            steps.append(step)
            data = data[step]
    return steps


def _marks_along(events: Iterator[Any], path: KeyPath) -> Iterator[Any]:
    """Where each step of the path starts. It streams, since a tree of a large file would not fit in memory."""
    first = next((event for event in events if isinstance(event, yaml.CollectionStartEvent)), None)
    for step in path:
        is_mapping = isinstance(first, yaml.MappingStartEvent)
        if not isinstance(first, yaml.CollectionStartEvent):
            return
        for index, member in enumerate(_members(events)):
            first = next(events) if is_mapping else member
            if step == (getattr(member, "value", None) if is_mapping else index):
                yield member.start_mark
                break
            _skip(first, events)
        else:
            return


def _members(events: Iterator[Any]) -> Iterator[Any]:
    while not isinstance(event := next(events), yaml.CollectionEndEvent):
        yield event


def _skip(first: Any, events: Iterator[Any]) -> None:
    if isinstance(first, yaml.CollectionStartEvent):
        for member in _members(events):
            _skip(member, events)


def child(node: yaml.Node | None, step: str | int) -> tuple[yaml.Node, yaml.Node] | None:
    """The key and the value one step down. An item of a list stands as its own key."""
    if isinstance(node, yaml.MappingNode):
        return next(((key, value) for key, value in node.value if key.value == step), None)
    if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
        return node.value[step], node.value[step]
    return None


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
    return Document(name, text, data, is_json=False)


def _yaml_fix(text: str, line: int) -> str:
    # The parser often notices a slip only on the next line.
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
