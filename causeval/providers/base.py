"""The interface of a provider: it takes a request, and gives a reply or raises a Fault."""

import json
import threading
from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic import Field

from causeval.model.base import Record, Usage
from causeval.model.evals import SeenReply
from causeval.redact import redact


@dataclass(frozen=True)
class Request:
    messages: list[dict[str, Any]]
    """In OpenAI's chat format."""
    tools: list[dict[str, Any]] | None = None
    schema: dict[str, Any] | None = None
    repetition: int = 1
    failed_calls: frozenset[str] = frozenset()
    """The ids of the tool calls whose results are errors."""
    echoes: dict[int, dict[str, Any]] = field(default_factory=dict)
    """The `echo` of each earlier reply, by the index of its message."""
    temperature: float | None = None
    """Overrides the configured temperature. If none is configured, no temperature is sent at all."""
    logprobs: bool = False
    only_one_of: str | None = None
    """Letters, one of which is the whole reply. Only llama.cpp can enforce that."""


class ToolCall(Record):
    name: str
    arguments: str
    """JSON text, as the model wrote it."""
    id: str = ""

    def parsed_arguments(self) -> dict[str, Any]:
        """Anything but a JSON object counts as no arguments."""
        try:
            arguments = json.loads(self.arguments)
        except (ValueError, RecursionError):
            return {}
        return arguments if isinstance(arguments, dict) else {}


class Token(Record):
    text: str
    alternatives: dict[str, float]
    """The logprobs of the likeliest tokens at this place."""


class Reply(Record):
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    truncated: bool = False
    ending: str | None = Field(default=None, exclude=True)
    """The provider's own reason for the reply's end. It tells a paused turn or a queued job from an answer."""
    withheld: str | None = None
    """Why the provider gave no answer of the model's own: a filter, a refusal, an abort."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int = Field(default=0, exclude=True)
    """The part of `input_tokens` that was read from the provider's cache."""
    cache_written_tokens: int = Field(default=0, exclude=True)
    """The part of `input_tokens` that was written to that cache, which some providers charge more for."""
    hour_cache_written_tokens: int = Field(default=0, exclude=True)
    """The part of `cache_written_tokens` that is kept for an hour, which costs more again."""
    web_searches: int = Field(default=0, exclude=True)
    """The searches that the provider ran for the model, and bills one by one."""
    service_tier: str | None = Field(default=None, exclude=True)
    """The tier that answered, which need not be the one that was asked for."""
    model: str | None = Field(default=None, exclude=True)
    """The model that answered, as the provider names it."""
    echo: dict[str, Any] = Field(default_factory=dict, exclude=True, repr=False)
    """Reasoning that the provider wants back with the results of these calls. It is never checked or stored."""
    tokens: tuple[Token, ...] = ()
    """Empty unless the provider gave logprobs."""

    def as_seen(self) -> SeenReply:
        """The reply, redacted now because a worker of a cluster may know secrets that the main process does not."""
        calls = tuple((call.name, redact(call.arguments)) for call in self.tool_calls)
        return SeenReply(redact(self.text), calls, self.truncated)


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
