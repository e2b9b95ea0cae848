"""Hook httpx and httpx2, which are built alike, on httpcore and httpcore2."""

from __future__ import annotations

from contextlib import nullcontext
from functools import wraps
from typing import Any

from . import routing
from .beneath import Originals

# These hand a request to the application under test, in this process.
_IN_PROCESS = ("ASGITransport", "WSGITransport", "_TestClientTransport")
_BENEATH_THE_POOL = """
    HTTPConnection.handle_request HTTP11Connection.handle_request SyncBackend.connect_tcp
    AsyncHTTPConnection.handle_async_request AsyncHTTP11Connection.handle_async_request AnyIOBackend.connect_tcp
"""


def hook_httpx(httpx: Any) -> None:
    send, send_async = httpx.Client._send_single_request, httpx.AsyncClient._send_single_request

    def observed(client: Any, request: Any) -> Any:
        if type(getattr(client, "_transport", None)).__name__ in _IN_PROCESS:
            return nullcontext()
        return routing.observed(request.method, str(request.url), getattr(request, "_content", None))

    @wraps(send)
    def send_observed(self: Any, request: Any, *arguments: Any, **options: Any) -> Any:
        with observed(self, request):
            return send(self, request, *arguments, **options)

    @wraps(send_async)
    async def send_observed_async(self: Any, request: Any, *arguments: Any, **options: Any) -> Any:
        with observed(self, request):
            return await send_async(self, request, *arguments, **options)

    httpx.Client._send_single_request = send_observed
    httpx.AsyncClient._send_single_request = send_observed_async


def hook_httpcore(httpcore: Any) -> None:
    """Send model calls to the relay. Each gets a new connection, which cannot outlive an event loop or cross a fork."""
    handle, handle_async = httpcore.ConnectionPool.handle_request, httpcore.AsyncConnectionPool.handle_async_request
    originals = Originals(httpcore, _BENEATH_THE_POOL)

    @wraps(handle)
    def handle_request(self: Any, request: Any) -> Any:
        relayed = _for_the_relay(httpcore, originals, self, request)
        if relayed is None:
            return handle(self, request)
        return httpcore.HTTPConnection(relayed.url.origin).handle_request(relayed)

    @wraps(handle_async)
    async def handle_async_request(self: Any, request: Any) -> Any:
        relayed = _for_the_relay(httpcore, originals, self, request)
        if relayed is None:
            return await handle_async(self, request)
        return await httpcore.AsyncHTTPConnection(relayed.url.origin).handle_async_request(relayed)

    httpcore.ConnectionPool.handle_request = handle_request
    httpcore.AsyncConnectionPool.handle_async_request = handle_async_request


@routing.give_up_on_error
def _for_the_relay(httpcore: Any, originals: Originals, pool: Any, request: Any) -> Any:
    url = _url(request.url)
    body = getattr(request.stream, "_stream", None)
    if not routing.is_model_call(request.method.decode(), url, body):
        return None
    proxy = getattr(pool, "_proxy_url", None) or getattr(getattr(pool, "_proxy", None), "url", None)
    has_own_backend = type(pool._network_backend).__name__ not in ("SyncBackend", "AutoBackend", "AnyIOBackend")
    obstacle = None
    if originals.are_replaced():
        obstacle = "mock"
    elif has_own_backend or pool._uds or pool._local_address not in (None, "0.0.0.0"):
        obstacle = "own-transport"
    elif request.extensions.get("sni_hostname"):
        obstacle = "own-tls"
    header = routing.route(
        url,
        obstacle=obstacle,
        proxy=proxy and (proxy.host.decode(), proxy.origin.port),
        context=pool._ssl_context,
    )
    if header is None:
        return None
    headers = [header for header in request.headers if header[0].lower() != b"connection"]
    return httpcore.Request(
        request.method,
        f"http://{routing.relay_address()}/",
        headers=[*headers, (b"Connection", b"close"), (routing.HEADER.encode(), header.encode())],
        content=request.stream,
        extensions=request.extensions,
    )


def _url(url: Any) -> str:
    host = url.host.decode()
    authority = (f"[{host}]" if ":" in host else host) + (f":{url.port}" if url.port else "")
    return f"{url.scheme.decode()}://{authority}{url.target.decode('latin-1')}"
