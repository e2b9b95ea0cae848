"""A model call that a suite made, and the texts in its request that the project may have written."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from causeval.model.frames import StackFrame
from causeval.model.prompt import plain_newlines
from causeval.prompts.words import decoded_words
from causeval.providers.apis.base import ModelRequest, TextKind, strings_in
from causeval.providers.base import Reply

_JSON_OPENING = re.compile(r'[\[{](?=[\s\[{]*")')
# A longer text is a book or a dump, and slow to trace.
_LONGEST_TRACED = 300_000


class RequestText(NamedTuple):
    kind: TextKind
    text: str
    """The text with plain newlines, and with any JSON replaced by the strings in that JSON."""


@dataclass(frozen=True, eq=False)
class SentCall:
    test: str | None
    frames: tuple[StackFrame, ...]
    request: ModelRequest
    reply: Reply | None

    @cached_property
    def texts(self) -> list[RequestText]:
        found = (RequestText(text.kind, unwrapped(text.text[:_LONGEST_TRACED])) for text in self.request.texts)
        return [text for text in dict.fromkeys(found) if text.text.strip()]

    @cached_property
    def answers(self) -> list[str]:
        """What the model said, and each string in its JSON, since an application may pass on just one field."""
        said = [self.reply.text, *(call.arguments for call in self.reply.tool_calls)] if self.reply else []
        fields = [field for text in said for _, _, strings in _json_in(text) for field in strings]
        return [text for text in (*said, *fields) if text.strip()]

    @cached_property
    def question(self) -> tuple[str, ...]:
        """What the user said before the first answer. The calls of one conversation share it."""
        turns = self.request.of_kind("user", "assistant", "tool-result")
        first_answer = next((index for index, turn in enumerate(turns) if turn.kind != "user"), len(turns))
        return tuple(turn.text for turn in turns[:first_answer] or self.request.of_kind("user"))


def words_sent(request: ModelRequest) -> set[str]:
    return {word for text in request.of_kind("system", "user") for word in decoded_words(text.text)}


def unwrapped(text: str) -> str:
    pieces, position = [], 0
    for start, end, strings in _json_in(text):
        pieces += [text[position:start], *map(unwrapped, strings)]
        position = end
    return plain_newlines("\n\n".join([*pieces, text[position:]]))


def _json_in(text: str) -> Iterator[tuple[int, int, list[str]]]:
    """The start, the end and the strings of each JSON object or list."""
    decoder, position = json.JSONDecoder(), 0
    while opening := _JSON_OPENING.search(text, position):
        try:
            value, position = decoder.raw_decode(text, opening.start())
            yield opening.start(), position, [string.text for string in strings_in("user", value, ())]
        except (ValueError, RecursionError):
            position = opening.end()
