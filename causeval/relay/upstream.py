"""Send a request to the address that the suite chose, as the suite's own client would have."""

import asyncio
import os
import socket
import ssl
import sys
from contextlib import suppress
from functools import cache
from urllib.parse import urlsplit

import aiohttp
import certifi
from yarl import URL

from causeval.errors import Fault
from causeval.providers import faults
from causeval.providers.apis.base import ModelRequest
from causeval.providers.apis.reading import read_response
from causeval.providers.base import Reply
from causeval.relay.calls import Call, Destination
from causeval.relay.proxies import LOOPBACK

CA_VARIABLES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "AWS_CA_BUNDLE",
)
# Many servers close an idle connection after 5 s, and a request that meets the close is lost.
_IDLE_SECONDS = 4


def new_session() -> aiohttp.ClientSession:
    """A session that adds no header, keeps no cookie, decompresses nothing and leaves time limits to the suite."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        auto_decompress=False,
        timeout=aiohttp.ClientTimeout(),
    )


async def send(session: aiohttp.ClientSession, method: str, to: Destination, body: bytes) -> aiohttp.ClientResponse:
    needs_trust = to.verify and any(url.startswith("https:") for url in (to.url, to.proxy or ""))
    return await session.request(
        method,
        URL(to.via or to.url, encoded=True),
        headers=to.headers,
        data=body or None,
        proxy=to.proxy,
        allow_redirects=False,
        ssl=_tls_context(*(os.environ.get(name, "") for name in CA_VARIABLES)) if needs_trust else to.verify,
    )


def lower_case_headers(message: aiohttp.ClientResponse) -> dict[str, str]:
    return {name.lower(): value for name, value in message.headers.items()}


def reason_of(error: Exception) -> str:
    """The cause of a connection error, without aiohttp's own message, which may quote a URL with a key in it."""
    cause = getattr(error, "os_error", None) or getattr(error, "certificate_error", None)
    return str(cause) if cause else type(error).__name__


def has_ended(call: Call) -> bool:
    """Whether the call went to a local server that has since stopped, such as one that the tests started."""
    address = urlsplit(call.address)
    if address.hostname not in LOOPBACK or not address.port:
        return False
    try:
        socket.create_connection((address.hostname, address.port), timeout=5).close()
    except OSError:
        return True
    return False


def replay(call: Call, request: ModelRequest, timeout_seconds: float = 120) -> Reply:
    """Send another request to the address of a call, with that call's headers. Raises Fault when no reply comes."""
    assert call.destination
    if not call.destination.takes_another_body:
        raise Fault(
            "signed", "the suite's request is signed or bound to its connection, so no other can be sent in its place"
        )
    destination = call.destination.for_plain_body()

    async def ask() -> Reply:
        async with (
            asyncio.timeout(timeout_seconds),
            new_session() as session,
            await send(session, "POST", destination, request.encoded()) as response,
        ):
            return read_response(request.api, response.status, lower_case_headers(response), await response.read())

    try:
        return asyncio.run(ask())
    except TimeoutError:
        raise faults.timeout_fault(round(timeout_seconds * 1000)) from None
    except aiohttp.ClientError as error:
        raise faults.connection_fault(call.address, ConnectionError(reason_of(error))) from None


@cache
def _tls_context(*named: str) -> ssl.SSLContext:
    """Trust the system's authorities, certifi's, and those that the user's variables name."""
    if sys.platform == "linux":
        context = ssl.create_default_context()
    else:
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # SSL_CERT_FILE takes the place of the usual authorities.
    usual = "" if named[0] else certifi.where()
    for path in filter(None, dict.fromkeys((usual, *named))):
        with suppress(OSError):
            context.load_verify_locations(**{"capath" if os.path.isdir(path) else "cafile": path})  # noqa: PTH112
    return context
