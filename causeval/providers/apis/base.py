"""What every API's reader gives, and what they have in common."""

import copy
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from causeval.providers.base import Reply, ToolCall
from causeval.providers.endings import is_cut_off, why_withheld
from causeval.text import text_or_json

Json = dict[str, Any]
BodyPath = tuple[str | int, ...]
TextKind = Literal["system", "tool-description", "field-description", "user", "assistant", "tool-result"]
# What a reader raises when a body is not shaped as its API says.
MISSHAPEN = (LookupError, TypeError, AttributeError, ValueError)

_KIND_OF_ROLE: dict[str, TextKind] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool-result",
    "function": "tool-result",
}
# Where the APIs keep their tools, and the schema of the reply.
_TOOL_KEYS = ("tools", "functions", "toolConfig")
_SCHEMA_KEYS = (
    *("response_format", "text", "format", "output_format"),
    *("output_config", "outputConfig", "generationConfig", "generation_config"),
)


@dataclass(frozen=True)
class Text:
    """One piece of text in a request."""

    kind: TextKind
    text: str
    place: BodyPath
    """The keys and indexes that lead to the text in the request's body."""


@dataclass(frozen=True)
class Api:
    name: str
    path: str
    """A pattern for the end of the URL's path, which the hooks use in Python and in JavaScript."""
    texts: Callable[[Json], Iterable[Text]]
    """Finds the system texts and the conversation."""
    read_reply: Callable[[Any], Reply]
    join_events: Callable[[list[Json]], Json]
    """Turns the events of a stream into the body that the same reply would have had in one piece."""


@dataclass(frozen=True)
class ModelRequest:
    api: Api = field(repr=False)
    model: str
    body: Json = field(repr=False)

    @cached_property
    def texts(self) -> tuple[Text, ...]:
        """The system texts and the conversation in their order, then the descriptions in tools and schemas."""
        return (*self.api.texts(self.body), *_descriptions(self.body))

    def of_kind(self, *kinds: TextKind) -> list[Text]:
        return [text for text in self.texts if text.kind in kinds]

    def with_texts(self, replacements: Mapping[Text, str]) -> "ModelRequest":
        """This request with some of its texts replaced. It is the same object when nothing changes."""
        changes = {text.place: new for text, new in replacements.items() if new != text.text}
        if not changes:
            return self
        body = copy.deepcopy(self.body)
        # From the end, so that dropping a part moves none of those still to come.
        for text in reversed(self.texts):
            if text.place in changes:
                _put(body, text.place, changes[text.place])
        return replace(self, body=body)

    def encoded(self) -> bytes:
        return json.dumps(self.body, separators=(",", ":")).encode()


def _put(body: Json, place: BodyPath, text: str) -> None:
    """Write a text at a place in the body.

    Anthropic and Gemini refuse a blank part, so a blank part is dropped, along with a message that has no other part.
    """

    def at(steps: BodyPath) -> Any:
        value: Any = body
        for step in steps:
            value = value[step]
        return value

    if text.strip() or place[-1] != "text":
        at(place[:-1])[place[-1]] = text
        return
    dropped = place[:-1]
    parts = at(dropped[:-1])
    if isinstance(parts, list) and len(parts) == 1:
        dropped = dropped[:-2] or dropped[:-1]
    del at(dropped[:-1])[dropped[-1]]


def kind_of(message: Json) -> TextKind:
    return _KIND_OF_ROLE.get(message.get("role") or "", "user")


def content_texts(kind: TextKind, content: Any, place: BodyPath) -> Iterator[Text]:
    """The texts of a message's content, which is a string or a list of parts."""
    if isinstance(content, str):
        yield Text(kind, content, place)
    elif isinstance(content, list):
        for index, part in enumerate(content):
            if isinstance(part, dict) and isinstance(part.get("text"), str) and not part.get("thought"):
                yield Text(kind, part["text"], (*place, index, "text"))


def strings_in(kind: TextKind, value: Any, place: BodyPath) -> Iterator[Text]:
    for key, inner in _children(value):
        if isinstance(inner, str):
            yield Text(kind, inner, (*place, key))
        yield from strings_in(kind, inner, (*place, key))


def _descriptions(body: Json) -> Iterator[Text]:
    for key in _TOOL_KEYS:
        yield from _tool_descriptions(body.get(key), (key,))
    for key in _SCHEMA_KEYS:
        yield from _field_descriptions(body.get(key), (key,))


def _tool_descriptions(value: Any, place: BodyPath) -> Iterator[Text]:
    """Find the tools' descriptions. In every API, a tool is the outermost object with a name or a description."""
    is_tool = isinstance(value, dict) and ("name" in value or "description" in value)
    if is_tool and isinstance(value.get("description"), str):
        yield Text("tool-description", value["description"], (*place, "description"))
    for key, inner in _children(value):
        yield from (_field_descriptions if is_tool else _tool_descriptions)(inner, (*place, key))


def _field_descriptions(schema: Any, place: BodyPath) -> Iterator[Text]:
    return (text for text in strings_in("field-description", schema, place) if text.place[-1] == "description")


def _children(value: Any) -> Iterable[tuple[str | int, Any]]:
    return value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()


def tool_call(name: str, arguments: Any, call_id: str | None = None) -> ToolCall:
    """The arguments may be JSON text, or the value itself."""
    return ToolCall(name=name, arguments=text_or_json(arguments or {}), id=call_id or "")


def text_and_ending(text: str, key: str, reason: object, error: object, withheld: str | None = None) -> Json:
    """The fields of a `Reply` that say how it ended, and its text.

    `key` is the API's name for the field that holds `reason`. Pass `withheld` for a cause that only this API has.
    """
    withheld = withheld or (f"an error came with it: {error}" if error else why_withheld(key, reason, text))
    return {"text": text, "ending": str(reason or ""), "truncated": is_cut_off(reason), "withheld": withheld}
