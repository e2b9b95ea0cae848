"""Decide whether a call goes to the relay, and note why when it does not.

Each client is hooked twice. At the top, `observed` sees a call begin. At the bottom, beneath every mock, `route` sees
it about to leave. A call that begins and never gets to the bottom was taken by a mock.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from . import RELAY, append_to_log, beneath, fence, fence_hooks, project_use, running_test, tls

HEADER = "x-causeval"

RELAY_HOST = "127.0.0.1"


class _Attempt:
    def __init__(self, url: str) -> None:
        self.url = url
        self.reached_bottom = False


_attempt: ContextVar[_Attempt | None] = ContextVar("causeval_attempt", default=None)


def relay_address() -> str:
    return f"{RELAY_HOST}:{RELAY['port']}"


def is_model_path(url: str) -> bool:
    return _path_matches("paths", url) or _path_matches("otherPaths", url)


def is_model_call(method: str, url: str, body: Any) -> bool:
    """Whether a request is a model call.

    At a path that may be the application's own, such as /messages, the body must name a model or be unreadable.
    """
    if method.upper() != "POST" or not is_model_path(url):
        return False
    if _path_matches("certainPaths", url) or not isinstance(body, (bytes, str, dict)):
        return True
    if isinstance(body, dict):
        return "model" in body
    return b'"model"' in body if isinstance(body, bytes) else '"model"' in body


def is_observed() -> bool:
    return _attempt.get() is not None


@contextmanager
def observed(method: str, url: str, body: Any) -> Iterator[None]:
    # One client may be built on another, as LiteLLM's httpx is on aiohttp.
    if is_observed() or not is_model_call(method, url, body):
        yield
        return
    attempt = _Attempt(url)
    token = _attempt.set(attempt)
    try:
        yield
    finally:
        # A coroutine that is thrown away ends in another context.
        with suppress(ValueError):
            _attempt.reset(token)
        if not attempt.reached_bottom:
            note(url, "mock")


def give_up_on_error(prepare: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a function that redirects a call, so that an error in it gives None and the call goes on unchanged."""

    @wraps(prepare)
    def prepare_or_give_up(*arguments: Any) -> Any:
        try:
            return prepare(*arguments)
        except fence.Refused:
            raise
        except Exception:
            if attempt := _attempt.get():
                attempt.reached_bottom = True
            note(attempt.url if attempt else "", "hook-error")
            return None

    return prepare_or_give_up


def route(
    url: str,
    *,
    obstacle: str | None,
    proxy: tuple[str, int] | None,
    context: Any,
    tls_files: tuple[Any, ...] = (),
    verify: bool = True,
) -> str | None:
    """The header with which to send a model call to the relay, or None to leave it alone.

    `obstacle` is a cause that the client's own hook has found.
    """
    if attempt := _attempt.get():
        attempt.reached_bottom = True
    parts = urlsplit(url)
    is_https = parts.scheme == "https"
    proxy_address = proxy and f"{proxy[0]}:{proxy[1]}"
    if obstacle == "mock":
        cause = obstacle
    elif beneath.is_network_blocked(parts.hostname or "", parts.port or (443 if is_https else 80)):
        cause = "network-block"
    elif not _path_matches("paths", url):
        cause = "other-api"
    elif proxy and proxy_address not in RELAY["proxies"]:
        cause = "own-proxy"
    elif obstacle:
        cause = obstacle
    elif is_https and tls.is_own(context, tls_files, RELAY["authorities"], is_bedrock="/model/" in parts.path):
        cause = "own-tls"
    else:
        # The relay forwards whatever it gets, so check the fence here: this may be an application's own /messages.
        fence_hooks.guarded(fence.check_request, "POST", url)
        details: dict[str, Any] = {"url": url, "proxy": proxy_address, "verify": verify and tls.verifies(context)}
        details["frames"] = project_use.frames()
        return json.dumps({"token": RELAY["token"], **details, **running_test.caller()})
    note(url, cause)
    return None


def note(url: str, cause: str) -> None:
    if RELAY:
        append_to_log(RELAY, {"host": urlsplit(url).hostname or "", "cause": cause, **running_test.caller()})


def _path_matches(pattern: str, url: str) -> bool:
    return bool(RELAY and re.search(RELAY[pattern], url.partition("#")[0].partition("?")[0]))
