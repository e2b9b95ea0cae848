"""Prompts in JSON or YAML: a list of chat messages, the fields of agents, or the values that selectors name."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from causeval.errors import UsageError
from causeval.model.edits import Edit, apply
from causeval.model.prompt import CHARACTER, Passage, PromptFile, Span, plain_newlines, split_name
from causeval.project.documents import Document, KeyPath, parse_json, parse_yaml
from causeval.prompts import signs
from causeval.prompts.data_reader import DataReader, prompt_selectors
from causeval.prompts.editing import PassageEdits, in_double_quotes, reads_as
from causeval.prompts.reader import Chosen
from causeval.prompts.selectors import select_text, split_selectors

_CHAT_IN_JSON = re.compile(r'\s*\[\s*\{\s*"(?:role|content)"')
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")
_ANCHOR_OR_TAG = re.compile(r"(?:[&!]\S*\s+)+")
# For each style of quotes, a pattern for the source of one character of the value.
_UNIT_BY_STYLE = {
    '"': rf"\\u[dD][89abAB]\w\w\\u\w{{4}}|\\U\w{{8}}|\\u\w{{4}}|\\x\w\w|\\r\\n|\\\r\n|\\.|{CHARACTER.pattern}",
    "'": rf"''|{CHARACTER.pattern}",
}
_ESCAPED_SPACE = re.compile(r"\\(?:[ntrfv \tN_LP]|r\\n|(?i:x|u00)(?:0[9a-dA-D]|20|85|[aA]0)|u202[89])")


class JsonReader(DataReader):
    # The last of these is for YAML's single quotes.
    escapes = (str, in_double_quotes, lambda text: text.replace("'", "''"))
    may_be_one_line = True
    parse_document: Callable[[str, str], Document] = staticmethod(parse_json)

    def read(self, name: str, text: str) -> PromptFile:
        path, selector = split_name(name)
        document = self.parse_document(path, text)
        if not selector:
            return PromptFile(name, text, tuple(_chat_passages(document)))
        passages = (
            passage.named(single)
            for single in split_selectors(document, selector)
            for passage in _selected_passages(document, single)
        )
        return PromptFile(name, text, tuple(passages))

    def find(self, path: str, text: str) -> Chosen:
        try:
            data = self.parse_document(path, text).data
        except UsageError:
            # Many YAML files are templates or hold several documents. That is an error only if a prompt is likely here.
            if signs.is_prompt_path(path) or "backstory:" in text:
                raise
            return Chosen()
        if _is_chat(data) and signs.is_prompt_path(path):
            return Chosen([""])
        return Chosen(list(prompt_selectors(data, [], path)) if isinstance(data, dict | list) else [])

    def choose(self, path: str, text: str, selector: str) -> Chosen:
        if not selector and _is_chat(self.parse_document(path, text).data):
            return Chosen([""])
        return super().choose(path, text, selector)


class YamlReader(JsonReader):
    may_be_one_line = False
    parse_document = staticmethod(parse_yaml)

    def file_edits(self, file: PromptFile, edits: PassageEdits) -> list[Edit] | None:
        if placed := super().file_edits(file, edits):
            return placed
        # An unquoted YAML value cannot start with a variable's brace, so the whole value is rewritten in quotes.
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


def _selected_passages(document: Document, selector: str) -> list[Passage]:
    """The passages of the selected value: the value itself, or its messages if it holds a chat in JSON."""
    outer = _scalar_passage(document, "system", *select_text(document, selector))
    if not _CHAT_IN_JSON.match(outer.text):
        return [outer]
    messages = _chat_passages(parse_json(f"{document.name}::{selector}", outer.text))
    return [
        replace(
            inner,
            starts=[outer.starts[start] for start in inner.starts],
            ends=[outer.ends[end - 1] for end in inner.ends],
            place=outer.in_file(inner.place),
        )
        for inner in messages
    ]


def _chat_passages(document: Document) -> Iterator[Passage]:
    messages, path = document.data, []
    if isinstance(messages, dict):
        if "system" in messages:
            yield from _content_passages(document, "system", ["system"], messages["system"])
        messages, path = messages.get("messages", []), ["messages"]
    if not isinstance(messages, list):
        raise document.error(path, "a JSON or YAML prompt is a list of {role, content} messages.")
    for index, message in enumerate(messages):
        if not isinstance(message, dict) or not isinstance(message.get("role"), str):
            raise document.error([*path, index], "each message needs a role and a content.")
        role = message["role"].lower()
        yield from _content_passages(document, role, [*path, index, "content"], message.get("content"))


def _content_passages(document: Document, role: str, path: KeyPath, content: Any) -> Iterator[Passage]:
    if isinstance(content, str):
        yield _scalar_passage(document, role, path, content)
    elif isinstance(content, list):
        for index, part in enumerate(content):
            if isinstance(part, dict) and isinstance(part.get("text"), str):
                yield _scalar_passage(document, role, [*path, index, "text"], part["text"])
    elif role in ("system", "developer"):
        raise document.error(path, "a system message's content must be text.")


def _scalar_passage(document: Document, role: str, path: KeyPath, content: str) -> Passage:
    scalar = document.scalar_at(path)
    if scalar is None:
        raise document.error(path, "this text cannot be located. Write it in place, without a merge key.")
    if _HALF_CHARACTER.search(content):
        raise document.error(path, "this text has half of a character: an escape from \\ud800 to \\udfff. Remove it.")
    anchor_or_tag = _ANCHOR_OR_TAG.match(document.text, scalar.start_mark.index)
    place = Span(anchor_or_tag.end() if anchor_or_tag else scalar.start_mark.index, scalar.end_mark.index)
    places = _align(document.text, place, scalar.style or "", plain_newlines(content))
    return Passage.at(role, str(content), places, place)


def _align(source: str, place: Span, style: str, value: str) -> Iterator[tuple[int, int]]:
    """Pair each character of a decoded scalar with the source that stands for it.

    Visible characters pair one to one. White space takes the next white space there is, which
    skips over indentation and folding.
    """
    start, end = place
    if style in _UNIT_BY_STYLE:
        start, end = start + 1, end - 1
    elif style:
        start = source.find("\n", start, end) + 1 or end
    pattern = re.compile(_UNIT_BY_STYLE.get(style, CHARACTER.pattern), re.DOTALL)
    units = [unit for unit in pattern.finditer(source, start, end) if unit[0] not in ("\\\n", "\\\r\n")]
    position = 0
    for character in value:
        while position < len(units) and _is_padding(units[position][0], character):
            position += 1
        yield units[position].span() if position < len(units) else (end, end)
        position += 1


def _is_padding(unit: str, character: str) -> bool:
    """Whether this white space in the source is only layout, and does not stand for `character`."""
    if character == "\n":
        return unit in (" ", "\t")
    return not character.isspace() and (unit.isspace() or bool(_ESCAPED_SPACE.fullmatch(unit)))
