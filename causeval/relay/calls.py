"""The model calls that the relay saw. These records are not redacted, so redact whatever you store of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NoReturn, Self

from causeval.errors import Fault
from causeval.model.frames import StackFrame
from causeval.providers.apis.base import ModelRequest
from causeval.providers.base import Reply

Cause = Literal[
    "mock", "network-block", "own-proxy", "own-tls", "own-transport", "websocket", "other-api", "hook-error"
]
# Each ends the sentence "The call was not watched, because ...".
CAUSES: dict[Cause, str] = {
    "mock": "a mock or a cassette took it",
    "network-block": "a mock or a network block stands in its way",
    "own-proxy": "its client has a proxy of its own",
    "own-tls": "its client has a CA, a certificate or TLS settings of its own",
    "own-transport": "its client makes connections in a way of its own",
    "websocket": "it goes over a websocket",
    "other-api": "causeval cannot read its API",
    "hook-error": "causeval's hook does not work with this version of its client",
}
NOT_LIVE: tuple[Cause, ...] = ("mock", "network-block")
"""A call that went unwatched for one of these causes reached no model, and cost nothing."""


@dataclass(frozen=True)
class Caller:
    """The test that was running."""

    test: str | None = None
    """pytest's node id, or in Node the names of the suites and the test, joined by " > " (by " " in jest).

    None outside any test, and where tests cannot be told apart.
    """
    file: str | None = None
    """In Node, the absolute path of the test's file."""
    phase: str | None = None
    """In pytest: setup, call or teardown. In Node: concurrent, while tests run at the same time."""
    frames: tuple[StackFrame, ...] = field(default=(), compare=False)
    """The project's frames on the call's stack, outermost first. Frames outside its thread or task are missing."""
    is_hooked: bool = field(default=True, compare=False)
    """False for a program with no hook, which a base URL variable sent to the relay. It is not fenced."""

    @classmethod
    def named_in(cls, note: Mapping[str, Any]) -> Self:
        """The caller in a hook's log entry, or in the header that it added to a request."""
        test, file, phase = (note.get(key) or None for key in ("test", "file", "phase"))
        return cls(test, file, phase, tuple(StackFrame(*frame) for frame in note.get("frames", ())))


@dataclass(frozen=True, repr=False)
class Destination:
    """Where the suite sent a request, and with which headers. It holds the suite's key."""

    url: str
    headers: tuple[tuple[str, str], ...]
    proxy: str | None
    verify: bool = True
    """False when the suite's own client checks no certificate, which is promptfoo's default."""

    via: str | None = None
    """A server in the suite's process, which sends the request over the suite's own HTTP/2 connection."""

    @property
    def takes_another_body(self) -> bool:
        return not self.via and not any(value.startswith("AWS4-") for _, value in self.headers)

    def for_plain_body(self) -> Self:
        """This destination without Content-Encoding, since a body that causeval writes is never compressed."""
        return replace(self, headers=tuple(pair for pair in self.headers if pair[0].lower() != "content-encoding"))

    def __reduce__(self) -> NoReturn:
        raise TypeError("A destination holds a key, so it must stay in memory.")


@dataclass(frozen=True, repr=False)
class RecordedResponse:
    """A provider's successful response as it came, with which the same request can be answered again."""

    headers: tuple[tuple[str, str], ...]
    content: bytes


@dataclass(frozen=True)
class Call:
    """One request, and how it ended. Each retry of an SDK is a call of its own, with an equal request."""

    caller: Caller
    address: str
    """The URL without its query and credentials."""
    request: ModelRequest
    """The request as the suite wrote it."""
    sent: ModelRequest
    """The request as it went to the provider. It is the same object as `request` unless it was rewritten."""
    reply: Reply | None
    """As much of the reply as could be read, even when there is a fault."""
    fault: Fault | None
    """Set when the call ended in an error, or in a filtered, cut-off, broken-off or empty reply."""
    refused: bool = False
    """Whether the relay refused the call, so that it never reached the provider."""
    is_recalled: bool = False
    """Whether the relay answered the call with an earlier response, so that it cost nothing."""
    seconds: float = 0.0
    started: float = field(default=0.0, compare=False)
    """The start time, on the monotonic clock."""
    destination: Destination | None = field(default=None, repr=False, compare=False)
    response: RecordedResponse | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Unwatched:
    """A model call that did not go through the relay, or that the relay could not read."""

    caller: Caller
    host: str
    cause: Cause
