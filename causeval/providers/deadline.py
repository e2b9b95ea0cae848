"""Limit a whole reply's time. The SDKs limit each read, so a server that sends filler never times out."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import httpx2


class _Bounded(httpx2.SyncByteStream):
    def __init__(self, response: httpx2.Response) -> None:
        self._stream: Any = response.stream
        self._deadline = response.request.extensions["causeval_deadline"]

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            if time.monotonic() > self._deadline:
                raise httpx2.ReadTimeout("the reply took too long")
            yield chunk

    def close(self) -> None:
        self._stream.close()


def deadline_hooks(seconds: float) -> dict[str, list[Callable[[Any], None]]]:
    def start(request: httpx2.Request) -> None:
        request.extensions.setdefault("causeval_deadline", time.monotonic() + seconds)

    def bound(response: httpx2.Response) -> None:
        response.stream = _Bounded(response)

    return {"request": [start], "response": [bound]}
