"""Hook aiohttp, requests and urllib. Calls over a bare http.client or a websocket are only noted."""

from __future__ import annotations

import copy
import sys
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from . import RELAY, routing
from .beneath import Originals

_BENEATH_AIOHTTP = """
    TCPConnector._create_connection TCPConnector._create_direct_connection TCPConnector._resolve_host
    ClientRequest.send
"""
_AIOHTTP_CONNECTS = "_create_connection _create_direct_connection _wrap_create_connection _resolve_host"
_BENEATH_URLLIB3 = """
    HTTPConnectionPool.ConnectionCls HTTPSConnectionPool.ConnectionCls HTTPConnectionPool._make_request
    HTTPConnectionPool._get_conn HTTPSConnectionPool._get_conn HTTPConnectionPool._new_conn
    HTTPSConnectionPool._new_conn connection.HTTPConnection.request connection.HTTPConnection.connect
    connection.HTTPSConnection.connect connection.HTTPConnection._new_conn util.connection.create_connection
"""
_BENEATH_URLLIB = """
    HTTPConnection HTTPSConnection HTTPConnection.connect HTTPSConnection.connect
    HTTPConnection.request HTTPSConnection.request
"""


def hook_aiohttp(aiohttp: Any) -> None:
    connect, post, request = aiohttp.BaseConnector.connect, aiohttp.ClientSession.post, aiohttp.ClientSession.request
    originals = Originals(aiohttp, _BENEATH_AIOHTTP)

    def observed(manager: Any, method: str, url: Any, options: dict[str, Any]) -> Any:
        """Wrap a request's coroutine in `routing.observed`. A hook on `_request` would be replaced by mocks."""
        body = options.get("json") or options.get("data")
        if hasattr(manager, "_coro") and routing.is_model_call(method, str(url), body):
            sending = manager._coro

            async def send_observed() -> Any:
                with routing.observed(method, str(url), body):
                    return await sending

            manager._coro = send_observed()
        return manager

    @wraps(post)
    def post_observed(self: Any, url: Any, **options: Any) -> Any:
        return observed(post(self, url, **options), "POST", url, options)

    @wraps(request)
    def request_observed(self: Any, method: str, url: Any, **options: Any) -> Any:
        return observed(request(self, method, url, **options), method, url, options)

    @routing.give_up_on_error
    def for_the_relay(connector: Any, req: Any) -> Any:
        # A middleware may send the same request again, to another address.
        req.headers.popall(routing.HEADER, None)
        url = str(req.url)
        if req.headers.get("upgrade", "").lower() == "websocket" and routing.is_model_path(url):
            routing.note(url, "websocket")
        if not routing.is_model_call(req.method, url, getattr(req.body, "_value", None)):
            return None
        settings = req.ssl if req.ssl not in (None, True) else getattr(connector, "_ssl", None)
        obstacle = None
        if originals.are_replaced():
            obstacle = "mock"
        elif not _inherits(type(connector), aiohttp.TCPConnector, _AIOHTTP_CONNECTS) or not _connects_as_usual(
            connector
        ):
            obstacle = "own-transport"
        elif isinstance(settings, aiohttp.Fingerprint) or getattr(req, "server_hostname", None):
            obstacle = "own-tls"
        proxy = req.proxy and (req.proxy.host, req.proxy.port)
        header = routing.route(url, obstacle=obstacle, proxy=proxy, context=settings, verify=settings is not False)
        if header is None:
            return None
        # The copy only makes aiohttp connect to the relay. The original request is then sent, with its URL unchanged.
        relayed = copy.copy(req)
        relayed.url, relayed.proxy = type(req.url)(f"http://{routing.relay_address()}"), None
        req.headers[routing.HEADER] = header
        return relayed

    @wraps(connect)
    async def connect_to_relay(self: Any, req: Any, *arguments: Any, **options: Any) -> Any:
        return await connect(self, for_the_relay(self, req) or req, *arguments, **options)

    aiohttp.ClientSession.post = post_observed
    aiohttp.ClientSession.request = request_observed
    aiohttp.BaseConnector.connect = connect_to_relay


def _inherits(subclass: Any, base: Any, names: str) -> bool:
    """Whether the subclass overrides none of these methods. SDKs also subclass for harmless ends, such as closing."""
    return all(getattr(subclass, name, None) is getattr(base, name, None) for name in names.split())


def _connects_as_usual(connector: Any) -> bool:
    has_usual_resolver = type(connector._resolver).__module__ == "aiohttp.resolver"
    is_bound = any(address[4][0] != "0.0.0.0" for address in getattr(connector, "_local_addr_infos", None) or ())
    return has_usual_resolver and not is_bound


def hook_requests(requests: Any) -> None:
    send = requests.Session.send

    @wraps(send)
    def send_observed(self: Any, request: Any, **options: Any) -> Any:
        with routing.observed(str(request.method), str(request.url), getattr(request, "body", None)):
            return send(self, request, **options)

    requests.Session.send = send_observed


def hook_urllib3(urllib3: Any) -> None:
    plain_pool, tls_pool = urllib3.HTTPConnectionPool, urllib3.HTTPSConnectionPool
    urlopen = plain_pool.urlopen
    originals = Originals(urllib3, _BENEATH_URLLIB3)

    @routing.give_up_on_error
    def for_the_relay(pool: Any, method: str, url: str, body: Any, headers: Any) -> Any:
        host = f"[{pool.host}]" if ":" in pool.host else pool.host
        port = f":{pool.port}" if pool.port not in (None, 443 if pool.scheme == "https" else 80) else ""
        # A proxy is given the whole address.
        address = f"{pool.scheme}://{host}{port}{url}" if url.startswith("/") else url
        if hasattr(pool, "_causeval_relay") or not routing.is_model_call(method, address, body):
            return None
        usual = tls_pool if pool.scheme == "https" else plain_pool
        obstacle = None
        if originals.are_replaced():
            obstacle = "mock"
        elif "source_address" in pool.conn_kw or not (
            _inherits(type(pool), usual, "_new_conn _get_conn _make_request")
            and _inherits(pool.ConnectionCls, usual.ConnectionCls, "_new_conn connect")
        ):
            obstacle = "own-transport"
        elif pool.conn_kw.get("ca_cert_data") or getattr(pool, "assert_fingerprint", None):
            obstacle = "own-tls"
        header = routing.route(
            address,
            obstacle=obstacle,
            proxy=pool.proxy and (pool.proxy.host, pool.proxy.port),
            context=pool.conn_kw.get("ssl_context"),
            tls_files=tuple(getattr(pool, name, None) for name in ("ca_certs", "ca_cert_dir", "cert_file")),
            verify=getattr(pool, "cert_reqs", None) not in ("CERT_NONE", "NONE", 0),
        )
        if header is None:
            return None
        relay = plain_pool(routing.RELAY_HOST, RELAY["port"], timeout=pool.timeout, retries=pool.retries)
        relay._causeval_relay = True
        # botocore's values are bytes, which urllib3's own mapping of headers cannot join.
        given = (pool.headers if headers is None else headers).items()
        sent = {name: value for name, value in given if name.lower() != "connection"}
        return (
            relay,
            method,
            "/" + address.split("/", 3)[3],
            body,
            {**sent, routing.HEADER: header, "Connection": "close"},
        )

    @wraps(urlopen)
    def open_at_relay(
        self: Any, method: str, url: str, body: Any = None, headers: Any = None, *arguments: Any, **options: Any
    ) -> Any:
        call = (self, method, url, body, headers)
        return urlopen(*(for_the_relay(*call) or call), *arguments, **options)

    plain_pool.urlopen = open_at_relay


def hook_urllib(urllib_request: Any) -> None:
    client = sys.modules["http.client"]
    do_open, open_url = urllib_request.AbstractHTTPHandler.do_open, urllib_request.OpenerDirector._open
    usual_classes = (client.HTTPConnection, client.HTTPSConnection)
    originals = Originals(client, _BENEATH_URLLIB)

    @wraps(open_url)
    def open_observed(self: Any, req: Any, data: Any = None) -> Any:
        with routing.observed(req.get_method(), req.full_url, req.data):
            return open_url(self, req, data)

    @routing.give_up_on_error
    def for_the_relay(http_class: Any, req: Any, context: Any) -> Any:
        if not routing.is_model_call(req.get_method(), req.full_url, req.data):
            return None
        proxy = urlsplit(f"//{req.host}") if req.has_proxy() or req._tunnel_host else None
        obstacle = None if http_class in usual_classes else "own-transport"
        header = routing.route(
            req.full_url,
            obstacle="mock" if originals.are_replaced() else obstacle,
            proxy=proxy and (proxy.hostname or "", proxy.port or 80),
            context=context or (_default_context() if req.full_url.startswith("https:") else None),
        )
        if header is None:
            return None
        relayed = copy.copy(req)
        relayed.host, relayed.selector = routing.relay_address(), "/"
        relayed._tunnel_host = None
        relayed.unredirected_hdrs = {**req.unredirected_hdrs, routing.HEADER: header}
        return relayed

    @wraps(do_open)
    def open_at_relay(self: Any, http_class: Any, req: Any, **options: Any) -> Any:
        if relayed := for_the_relay(http_class, req, options.get("context")):
            return do_open(self, usual_classes[0], relayed)
        return do_open(self, http_class, req, **options)

    urllib_request.OpenerDirector._open = open_observed
    urllib_request.AbstractHTTPHandler.do_open = open_at_relay


def _default_context() -> Any:
    """The TLS context that the program has made urllib's default, or None. The standard one is slow to build."""
    import ssl

    create = ssl._create_default_https_context
    return None if create is ssl.create_default_context else create()


def hook_http_client(client: Any) -> None:
    request = client.HTTPConnection.request

    @wraps(request)
    def request_noted(self: Any, method: str, url: str, body: Any = None, *arguments: Any, **options: Any) -> Any:
        # urllib and urllib3 also call this, and their own hooks have dealt with the request already.
        is_bare = type(self).__module__ == "http.client" and not routing.is_observed()
        if is_bare and routing.is_model_call(method, url, body):
            routing.note(f"//{self.host}", "own-transport")
        return request(self, method, url, body, *arguments, **options)

    client.HTTPConnection.request = request_noted


def hook_websockets(uri_module: Any) -> None:
    parse = uri_module.parse_uri

    @wraps(parse)
    def parse_noted(uri: str) -> Any:
        if routing.is_model_path(uri):
            routing.note(uri, "websocket")
        return parse(uri)

    uri_module.parse_uri = parse_noted
