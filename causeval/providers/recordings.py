"""Record a real model's replies, and replay them as the fixture provider."""

import json
import threading
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from causeval.errors import UsageError
from causeval.files import BOM, digest, read_text, shown, write_text
from causeval.model.base import Record
from causeval.providers.base import Reply, Request
from causeval.redact import redact_data

CHOOSE_A_MODEL = """\
  --provider openai --model NAME      your own model (also: anthropic, ollama)
  --base-url URL --model NAME         any OpenAI-compatible server
  --provider local                    the small embedded model; needs no key
A verdict holds only for the model tested. To keep the choice, set `provider` in causeval.yaml."""


class Recordings(Record):
    version: Literal[1] = 1
    provider: str
    model: str
    replies: dict[str, Reply]
    """Each reply, by the hash of its request. The hash includes the repetition number."""
    method: str | None = None
    procedures: dict[str, int] = Field(default_factory=dict)
    """Some files hold these two fields, which say how they were made. Neither affects a replay."""


def _key(request: Request) -> str:
    # A checkout on Windows may have turned the prompt's line ends into CRLF.
    messages = json.dumps(request.messages, sort_keys=True).replace("\\r\\n", "\\n")
    return digest(messages, request.tools, request.schema, request.repetition)[:24]


def load_recordings(path: Path) -> Recordings:
    if not path.is_file():
        raise UsageError(f"{shown(path)}: no recordings here. Choose a model:\n{CHOOSE_A_MODEL}")
    try:
        return Recordings.model_validate_json(read_text(path).removeprefix(BOM))
    except ValidationError:
        raise UsageError(f"{shown(path)}: not a version 1 recordings file. Make one with --record.") from None


class FixtureProvider:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._recordings = load_recordings(path)
        self.model = self._recordings.model

    def holds(self, request: Request) -> bool:
        return _key(request) in self._recordings.replies

    def send(self, request: Request) -> Reply:
        if reply := self._recordings.replies.get(_key(request)):
            return reply
        raise UsageError(
            f"{shown(self._path)} has no recording of this request: the prompt, an eval, a setting "
            "or the version of causeval differs from the recorded run. "
            f"Choose a model (add --record FILE to record it):\n{CHOOSE_A_MODEL}"
        )


class Recorder:
    """Records replies. It adds to an existing file, so that several commands can build one set of recordings."""

    def __init__(self, path: Path, provider: str, model: str) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._recordings = Recordings(provider=provider, model=model, replies={})
        if path.exists():
            self._recordings = load_recordings(path)
        if self._recordings.model != model:
            raise UsageError(f"{shown(path)} holds replies of {self._recordings.model}. Record to another file.")

    def add(self, request: Request, reply: Reply) -> None:
        with self._lock:
            self._recordings.replies[_key(request)] = reply

    def save(self) -> None:
        with self._lock:
            data = self._recordings.model_dump(exclude_defaults=True) | {"version": self._recordings.version}
        if data["replies"]:
            text = json.dumps(redact_data(data), indent=1, sort_keys=True, ensure_ascii=False)
            write_text(self._path, text + "\n")
