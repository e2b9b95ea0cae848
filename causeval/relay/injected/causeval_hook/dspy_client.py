"""Hook DSPy: its cache, and its client lm15, which writes HTTP straight to a socket."""

from __future__ import annotations

import copy
from functools import wraps
from typing import Any

from . import routing


def hook_cache(cache_module: Any) -> None:
    """DSPy keeps answers on disk by default, so every run after the first would repeat one answer and call no model."""
    cache_module.Cache.enable_disk_cache = property(lambda _: False, lambda *_: None)


def hook_lm15(transports: Any) -> None:
    plain, asynchronous = transports.StdlibTransport, transports.StdlibAsyncTransport
    for transport_class in (plain, asynchronous):
        transport_class.stream = _through_the_relay(transports, transport_class.stream)


def _through_the_relay(transports: Any, stream: Any) -> Any:
    @routing.give_up_on_error
    def for_the_relay(transport: Any, request: Any) -> Any:
        if not routing.is_model_call(request.method, request.url, request.body):
            return None
        parsed = transports._url.parse_url(request.url)
        proxy = transports._proxy.proxy_route_for(parsed, proxy=transport._proxy, trust_env=transport._trust_env)
        header = routing.route(
            request.url,
            obstacle=None,
            proxy=proxy and (proxy.host, proxy.port),
            context=None,
            tls_files=(transport._ca_bundle,),
            verify=transport._verify,
        )
        if header is None:
            return None
        # The transport's copy shares its connection pool, but reaches the relay without a proxy.
        direct, relayed = copy.copy(transport), copy.copy(request)
        direct._proxy, direct._trust_env = None, False
        relayed.url = f"http://{routing.relay_address()}/"
        relayed.headers = [*request.headers, (routing.HEADER, header)]
        return direct, relayed

    @wraps(stream)
    def stream_from_relay(self: Any, request: Any) -> Any:
        return stream(*(for_the_relay(self, request) or (self, request)))

    return stream_from_relay
