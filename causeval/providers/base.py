"""The provider seam: a request goes in, and a reply or a Fault comes out."""

import threading
from dataclasses import dataclass
from typing import Any, Protocol

from causeval.model.base import Record, Usage


@dataclass(frozen=True)
class Request:
    messages: list[dict[str, Any]]
    """In OpenAI's chat format."""
    tools: list[dict[str, Any]] | None = None
    schema: dict[str, Any] | None = None
    repetition: int = 1


class ToolCall(Record):
    name: str
    arguments: str
    """JSON text, as the model wrote it."""
    id: str = ""


class Reply(Record):
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    truncated: bool = False
    withheld: str | None = None
    """Why the provider gave no answer of the model's own: a filter, a refusal, an abort."""
    input_tokens: int | None = None
    output_tokens: int | None = None


class Provider(Protocol):
    model: str

    def send(self, request: Request) -> Reply: ...


class Meter:
    """Adds up what a piece of work spends, failed attempts included."""

    def __init__(self) -> None:
        self.usage = Usage()
        self._lock = threading.Lock()

    def add(self, usage: Usage) -> None:
        with self._lock:
            self.usage += usage
