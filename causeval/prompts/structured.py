"""Prompts in JSON or YAML: a list of chat messages, the fields of agents, or the values that selectors name."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import yaml

from causeval.errors import UsageError
from causeval.files import BOM
from causeval.model.edits import Edit, apply
from causeval.model.prompt import CHARACTER, Passage, PromptFile, Span, plain_newlines, split_name
from causeval.project.documents import Document, KeyPath, child, parse_json, parse_yaml
from causeval.prompts import signs
from causeval.prompts.agent_data import has_prompt_key, prompt_selectors, selectors_under
from causeval.prompts.editing import PassageEdits, in_double_quotes, reads_as
from causeval.prompts.reader import Chosen, Reader
from causeval.prompts.selectors import select_text, split_selectors, text_selectors

_CHAT_IN_JSON = re.compile(r'\s*\[\s*\{\s*"(?:role|content)"')
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")
_ANCHOR_OR_TAG = re.compile(r"(?:[&!]\S*\s+)+")
# What stands for one character of the value, by the way the scalar is quoted.
_UNIT_BY_STYLE = {
    '"': rf"\\u[dD][89abAB]\w\w\\u\w{{4}}|\\U\w{{8}}|\\u\w{{4}}|\\x\w\w|\\r\\n|\\\r\n|\\.|{CHARACTER.pattern}",
    "'": rf"''|{CHARACTER.pattern}",
}
_ESCAPED_SPACE = re.compile(r"\\(?:[ntrfv \tN_LP]|r\\n|(?i:x|u00)(?:0[9a-dA-D]|20|85|[aA]0)|u202[89])")


class JsonReader(Reader):
    selector_hint = "FILE::key.key for YAML, JSON or TOML"
    # The last of these is for YAML's single quotes.
    escapes = (str, in_double_quotes, lambda text: text.replace("'", "''"))
    may_be_one_line = True
    parse_document: Callable[[str, str], Document] = staticmethod(parse_json)

    def read(self, name: str, text: str, start: int) -> PromptFile:
        path, selector = split_name(name)
        # A space in place of the BOM would indent YAML, so the offsets are shifted instead.
        document = self.parse_document(path, text[start:])
        if not selector:
            return PromptFile(name, text, tuple(_chat_passages(document, start)))
        tree = document.tree()
        passages = (
            passage.named(single)
            for single in split_selectors(document, selector)
            for passage in _selected_passages(document, tree, single, start)
        )
        return PromptFile(name, text, tuple(passages))

    def may_hold_prompt(self, path: str, text: str) -> bool:
        return has_prompt_key(path, text)

    def find(self, path: str, text: str) -> Chosen:
        try:
            data = self.parse_document(path, text.removeprefix(BOM)).data
        except UsageError:
            # Much YAML is a template or holds several documents, and is no prompt either way.
            if signs.is_prompt_path(path) or "backstory:" in text:
                raise
            return Chosen()
        if _is_chat(data) and signs.is_prompt_path(path):
            return Chosen([""])
        return Chosen(list(prompt_selectors(data, [], path)) if isinstance(data, dict | list) else [])

    def every_text(self, path: str, text: str) -> Iterator[tuple[str, str]]:
        return text_selectors(self.parse_document(path, text.removeprefix(BOM)).data)

    def choose(self, path: str, text: str, selector: str) -> Chosen:
        document = self.parse_document(path, text.removeprefix(BOM))
        if not selector and (_is_chat(document.data) or not isinstance(document.data, dict | list)):
            return Chosen([""])
        return Chosen(selectors_under(document, selector))


class YamlReader(JsonReader):
    may_be_one_line = False
    parse_document = staticmethod(parse_yaml)

    def file_edits(self, file: PromptFile, edits: PassageEdits) -> list[Edit] | None:
        if placed := super().file_edits(file, edits):
            return placed
        # A value without quotes cannot start with a variable's brace, so it is written again with them.
        wanted = [apply(passage.text, edits.get(index, ())) for index, passage in enumerate(file.passages)]
        if not any(wanted[index].startswith("{") for index in edits):
            return None
        placed = [(file.passages[index].place, json.dumps(wanted[index], ensure_ascii=False)) for index in edits]
        return placed if reads_as(self.parse, file, apply(file.text, placed), wanted, str.rstrip) else None


def _is_chat(data: Any) -> bool:
    if isinstance(data, dict):
        return isinstance(data.get("system"), str | list) or _is_chat(data.get("messages"))
    return isinstance(data, list) and any(
        isinstance(item, dict) and str(item.get("role")).lower() in signs.ROLES for item in data
    )


def _selected_passages(document: Document, tree: yaml.Node | None, selector: str, shift: int) -> list[Passage]:
    path, content = select_text(document, selector)
    outer = _scalar_passage(document, tree, "system", path, content, shift)
    if not _CHAT_IN_JSON.match(outer.text):
        return [outer]
    messages = _chat_passages(parse_json(f"{document.name}::{selector}", outer.text), 0)
    return [
        replace(
            inner,
            starts=[outer.starts[start] for start in inner.starts],
            ends=[outer.ends[end - 1] for end in inner.ends],
            place=outer.in_file(inner.place),
        )
        for inner in messages
    ]


def _chat_passages(document: Document, shift: int) -> Iterator[Passage]:
    tree = document.tree()
    for role, path, content in _chat_texts(document):
        yield _scalar_passage(document, tree, role, path, content, shift)


def _scalar_passage(
    document: Document, node: yaml.Node | None, role: str, path: KeyPath, content: str, shift: int
) -> Passage:
    for step in path:
        node = found[1] if (found := child(node, step)) else None
    if not isinstance(node, yaml.ScalarNode):
        raise document.error(path, "this text cannot be located. Write it in place, without a merge key.")
    if _HALF_CHARACTER.search(content):
        raise document.error(path, "this text has half of a character: an escape from \\ud800 to \\udfff. Remove it.")
    places = _align(document.text, node, plain_newlines(content))
    shifted = ((start + shift, end + shift) for start, end in places)
    place = Span(_value_start(document.text, node) + shift, node.end_mark.index + shift)
    return Passage.at(role, str(content), shifted, place)


def _chat_texts(document: Document) -> Iterator[tuple[str, KeyPath, str]]:
    messages, path = document.data, []
    if isinstance(messages, dict):
        if "system" in messages:
            yield from _content(document, "system", ["system"], messages["system"])
        messages, path = messages.get("messages", []), ["messages"]
    if not isinstance(messages, list):
        raise document.error(path, "a JSON or YAML prompt is a list of {role, content} messages.")
    for index, message in enumerate(messages):
        if not isinstance(message, dict) or not isinstance(message.get("role"), str):
            raise document.error([*path, index], "each message needs a role and a content.")
        role = message["role"].lower()
        yield from _content(document, role, [*path, index, "content"], message.get("content"))


def _content(document: Document, role: str, path: KeyPath, content: Any) -> Iterator[tuple[str, KeyPath, str]]:
    if isinstance(content, str):
        yield role, path, content
    elif isinstance(content, list):
        for index, part in enumerate(content):
            if isinstance(part, dict) and isinstance(part.get("text"), str):
                yield role, [*path, index, "text"], part["text"]
    elif role in ("system", "developer"):
        raise document.error(path, "a system message's content must be text.")


def _value_start(source: str, node: yaml.ScalarNode) -> int:
    properties = _ANCHOR_OR_TAG.match(source, node.start_mark.index)
    return properties.end() if properties else int(node.start_mark.index)


def _align(source: str, node: yaml.ScalarNode, value: str) -> Iterator[tuple[int, int]]:
    """Pair each character of a decoded scalar with the source that stands for it.

    Visible characters pair one to one. White space takes the next white space there is, which
    skips over indentation and folding.
    """
    start, end = _value_start(source, node), node.end_mark.index
    if node.style in _UNIT_BY_STYLE:
        start, end = start + 1, end - 1
    elif node.style:
        start = source.find("\n", start, end) + 1 or end
    pattern = re.compile(_UNIT_BY_STYLE.get(node.style or "", CHARACTER.pattern), re.DOTALL)
    units = [unit for unit in pattern.finditer(source, start, end) if unit[0] not in ("\\\n", "\\\r\n")]
    position = 0
    for character in value:
        while position < len(units) and _is_padding(units[position][0], character):
            position += 1
        yield units[position].span() if position < len(units) else (end, end)
        position += 1


def _is_padding(unit: str, character: str) -> bool:
    """Whether this white space in the source is layout, and not the character that we look for."""
    if character == "\n":
        return unit in (" ", "\t")
    return not character.isspace() and (unit.isspace() or bool(_ESCAPED_SPACE.fullmatch(unit)))
