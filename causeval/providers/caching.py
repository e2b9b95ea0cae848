"""Shape and order calls so that a provider reads the prompt from its cache, at a fraction of the price."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from causeval.files import digest
from causeval.providers.base import Request

INSTRUCTING_ROLES = ("system", "developer")
# No provider caches fewer than about 500 tokens.
_SHORTEST_CACHED_CHARACTERS = 2000
# A prompt is cached once it has been read, which is long before a slow answer ends.
_LONGEST_WAIT_SECONDS = 10


def system_text(request: Request) -> str:
    return "\n\n".join(message["content"] for message in request.messages if message["role"] in INSTRUCTING_ROLES)


def shared_prefix(request: Request) -> str | None:
    """The system text that other evals and repeats send too. None when it and the tools are too short to be cached."""
    prefix = system_text(request)
    is_long = len(prefix) + len(str(request.tools or "")) >= _SHORTEST_CACHED_CHARACTERS
    return prefix if is_long and prefix.strip() else None


class CacheWarmer:
    """Sends the first call with each prompt alone. Calls that start together would all miss the cache."""

    def __init__(self) -> None:
        self.has_seen_cache = False
        """Waiting takes time, so no call waits until a reply has shown that the endpoint has a cache."""
        self._warm: dict[str, threading.Event] = {}

    @contextmanager
    def turn(self, request: Request) -> Iterator[None]:
        prefix = shared_prefix(request)
        own = threading.Event()
        warm = self._warm.setdefault(digest(prefix, request.tools), own) if prefix else own
        if warm is not own and self.has_seen_cache:
            warm.wait(_LONGEST_WAIT_SECONDS)
        try:
            yield
        finally:
            own.set()
