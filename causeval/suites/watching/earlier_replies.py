"""Keep the first pass's replies on disk, so that a resumed verification does not pay for that pass again.

The tests still run, since only that can show that they send the same requests to the same model as before.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from pydantic import ValidationError

from causeval.files import digest, write_pieces
from causeval.model.base import Record
from causeval.providers.apis.base import MISSHAPEN
from causeval.providers.apis.reading import decompressed
from causeval.redact import redact
from causeval.relay.calls import Call, RecordedResponse


class StoredReply(Record):
    version: Literal[1] = 1
    request: str
    """A hash of the test, the address and the whole request."""
    content_type: str
    content: str


class EarlierReplies:
    def __init__(self, path: Path | None = None) -> None:
        self._waiting: defaultdict[str, list[RecordedResponse]] = defaultdict(list)
        for line in path.read_bytes().splitlines() if path and path.is_file() else ():
            with suppress(ValidationError):
                stored = StoredReply.model_validate_json(line)
                response = RecordedResponse((("content-type", stored.content_type),), stored.content.encode())
                self._waiting[stored.request].append(response)

    def take(self, call: Call) -> RecordedResponse | None:
        """The stored reply to this request, if there is one. Each reply is used only once."""
        alike = self._waiting and self._waiting.get(_key_of(call))
        return alike.pop(0) if alike else None


def store_replies(path: Path, calls: Sequence[Call]) -> None:
    write_pieces(path, (f"{stored.model_dump_json()}\n" for stored in _storable(calls)))


def _storable(calls: Sequence[Call]) -> Iterator[StoredReply]:
    """The replies to store. One that holds a secret is left out, since masking it would change what the test sees."""
    for call in calls:
        if call.response is None or call.reply is None:
            continue
        headers = {name.lower(): value for name, value in call.response.headers}
        with suppress(*MISSHAPEN):
            content = decompressed(headers, call.response.content).decode()
            # A stream can cut a secret in two, so the joined text is checked as well.
            texts = [content, call.reply.text, *(tool_call.arguments for tool_call in call.reply.tool_calls)]
            if all(redact(text) == text for text in texts):
                content_type = headers.get("content-type", "application/json")
                yield StoredReply(request=_key_of(call), content_type=content_type, content=content)


def _key_of(call: Call) -> str:
    address = urlsplit(call.address)
    return digest(call.caller.test, address.hostname, address.path, call.request.body)
