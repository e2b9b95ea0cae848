"""Notice that a test has mocked or blocked the network at a lower level than our hook.

If we redirected the call, that mock or block would see only the relay's address, and might let it through. So such a
call is not redirected.
"""

from __future__ import annotations

import sys
from functools import reduce
from typing import Any


class Originals:
    """Remembers a module's attributes as they were at import, to tell later whether a test has replaced any."""

    def __init__(self, module: Any, names: str) -> None:
        self._module = module
        self._values = {name: self._value(name) for name in names.split()}

    def are_replaced(self) -> bool:
        return any(self._value(name) is not value for name, value in self._values.items())

    def _value(self, name: str) -> Any:
        return reduce(lambda owner, part: getattr(owner, part, None), name.split("."), self._module)


_network: list[Originals] = []


def remember_socket(socket: Any) -> None:
    _network.append(Originals(socket, "socket socket.connect socket.connect_ex create_connection getaddrinfo"))


def remember_asyncio(asyncio: Any) -> None:
    names = "BaseEventLoop.create_connection BaseEventLoop.getaddrinfo SelectorEventLoop.sock_connect"
    _network.append(Originals(asyncio, names))


def is_network_blocked(host: str, port: int) -> bool:
    if any(originals.are_replaced() for originals in _network):
        return True
    import socket

    # A test may also block the network with an audit hook. These events trigger that hook, but connect to nothing.
    try:
        sys.audit("socket.getaddrinfo", host, port, 0, socket.SOCK_STREAM, 0)
        with socket.socket() as unused:
            sys.audit("socket.connect", unused, (host, port))
    except Exception:
        return True
    return False
