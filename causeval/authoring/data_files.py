"""Add an item to a list in a YAML or JSON file of the team's, and change no other line."""

import json
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from causeval.errors import UsageError
from causeval.files import BOM, read_text, shown, write_text
from causeval.model.base import to_json_value
from causeval.project.documents import parse_json, parse_yaml
from causeval.project.yaml_output import dump_yaml

# The YAML parser can also find positions in JSON, once each of these characters is replaced by a space.
_NOT_YAML = re.compile(r"[\t\x7f-\x9f\u2028\u2029\ufffe\uffff]")


class _AnchorReusingLoader(yaml.SafeLoader):
    """YAML lets an anchor's name be used again, which PyYAML refuses."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)
        return super().compose_node(parent, index)


def append_to_list(path: Path, key: str | None, items: Sequence[Any]) -> None:
    """Append items to the list under `key`, or to the whole file if `key` is None. A single value becomes a list."""
    original = read_text(path)
    text, is_json = original.removeprefix(BOM).replace("\r\n", "\n"), path.suffix.lower() == ".json"
    parse = parse_json if is_json else parse_yaml
    before = to_json_value(parse(shown(path), text).data)
    listed = before.get(key) if key else before
    wanted = [*(listed if isinstance(listed, list) else [listed] if listed else []), *items]
    changed = _appended(text, key, items, is_json)
    if to_json_value(parse(shown(path), changed).data) != (before | {key: wanted} if key else wanted):
        raise UsageError(f"{shown(path)}: its layout is one that nothing can be added to safely. Nothing was changed.")
    write_text(
        path, BOM * original.startswith(BOM) + (changed.replace("\n", "\r\n") if "\r\n" in original else changed)
    )


def _appended(text: str, key: str | None, items: Sequence[Any], is_json: bool) -> str:
    node: Any = yaml.compose(_NOT_YAML.sub(" ", text) if is_json else text, _AnchorReusingLoader)
    if key:
        node = next((value for name, value in node.value if name.value == key), None)
        if node is None:
            return f"{text.rstrip()}\n{key}:\n{_block(items, 2)}"
    start, end = node.start_mark.index, node.end_mark.index
    if not isinstance(node, yaml.SequenceNode):
        old = [text[start:end]] if text[start:end] else []
        if is_json:
            return f"{text[:start]}[{', '.join([*old, *map(_json, items)])}]{text[end:]}"
        line_end = text.find("\n", end) + 1 or len(text)
        first = f"  - {text[start:line_end].rstrip()}\n" if old else ""
        return f"{text[:start].rstrip()}\n{first}{_block(items, 2)}{text[line_end:]}"
    if node.flow_style:
        return _in_brackets(text, node, items)
    last = _end_of(node)
    line_end = last if text[last - 1] == "\n" else text.find("\n", last) + 1 or len(text)
    return (
        text[:line_end] + "\n" * (text[line_end - 1] != "\n") + _block(items, node.start_mark.column) + text[line_end:]
    )


def _in_brackets(text: str, node: yaml.SequenceNode, items: Sequence[Any]) -> str:
    if not node.value:
        return text[: node.start_mark.index + 1] + ", ".join(map(_json, items)) + text[node.start_mark.index + 1 :]
    last = node.value[-1]
    margin = text[text.rfind("\n", 0, last.start_mark.index) + 1 : last.start_mark.index]
    if margin.strip():
        added = "".join(f", {_json(item)}" for item in items)
    else:
        step = re.search(r"^[ \t]+", text, re.MULTILINE)
        added = "".join(f",\n{textwrap.indent(_json(item, step[0] if step else None), margin)}" for item in items)
    return text[: last.end_mark.index] + added + text[last.end_mark.index :]


def _end_of(node: Any) -> int:
    """Where a node's last value ends. The parser's own end includes later comments, which belong to the next node."""
    if isinstance(node, yaml.ScalarNode) or node.flow_style or not node.value:
        return int(node.end_mark.index)
    last = node.value[-1]
    # An alias has the position of its anchor, so its key's position is used when that is later.
    return max(map(_end_of, last if isinstance(last, tuple) else [last]))


def _block(items: Sequence[Any], column: int) -> str:
    return textwrap.indent(dump_yaml(list(items)), " " * column)


def _json(item: Any, indent: str | None = None) -> str:
    return json.dumps(item, ensure_ascii=False, indent=indent)
