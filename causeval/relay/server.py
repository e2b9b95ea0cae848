"""The relay: a server on loopback that passes each request on to where it was going, and notes what happened."""

import asyncio
import hmac
import json
import os
import secrets
import socket
import threading
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import urljoin, urlsplit

import aiohttp
from aiohttp import web

from causeval import redact
from causeval.errors import Fault
from causeval.providers import faults
from causeval.providers.apis.base import ModelRequest
from causeval.providers.apis.reading import fault_in, read_request, read_response
from causeval.providers.base import Reply
from causeval.relay import paths, upstream
from causeval.relay.calls import Call, Caller, Destination, RecordedResponse, Unwatched
from causeval.relay.proxies import can_reach, proxy_for, usable_proxies

Rewrite = Callable[[ModelRequest, Caller], ModelRequest]
Admit = Callable[[Call], Awaitable[Fault | RecordedResponse | None]]
"""Gives a fault to refuse a call, or a response to answer it with. It may wait, which holds up that call alone."""

# A hook says in this header, as JSON, where the request was going and who sent it.
OUR_HEADER = "x-causeval"
# Headers that are not forwarded: those that describe one connection, the length, and our own.
_NOT_PASSED_ON = {
    *("connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "trailer", "transfer-encoding"),
    *("upgrade", "expect", "content-length", OUR_HEADER),
}
# No SDK retries this status.
_REFUSED = 402
_LONGEST_HEADER = 2**20
_SIGNED = Fault("signed", "--sent cannot change a request that is signed or sent over HTTP/2. Name the prompt's file")


@dataclass
class _Received:
    """As much of the provider's response as came."""

    status: int = 0
    headers: dict[str, str] = field(default_factory=dict)
    content: bytearray = field(default_factory=bytearray)
    interruption: Fault | None = None


class Relay:
    """A server that forwards and records a suite's model calls. It runs in its own thread, within a `with` block."""

    def __init__(
        self,
        rewrite: Rewrite | None = None,
        admit: Admit | None = None,
        on_call: Callable[[Call], None] = lambda _: None,
    ) -> None:
        """`rewrite` returns the request to send, or its argument to send the suite's own bytes.

        Then `admit` is asked, and `on_call` hears of each call when it has ended. They run in the relay's thread and
        hold up every other call, so they must be quick.
        """
        self.calls: list[Call] = []
        """The calls, in the order in which they ended."""
        self.unwatched: list[Unwatched] = []
        self.token = secrets.token_hex(16)
        self.proxies = usable_proxies()
        self._rewrite = rewrite
        self._admit = admit
        self._on_call = on_call
        self._under_way: set[asyncio.Task[object]] = set()
        self._error: Exception | None = None

    def __enter__(self) -> Self:
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        self.port: int = self._listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="causeval-relay", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        """Ends the calls that are under way, and raises any error that a callback raised."""
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        if self._error:
            raise self._error

    def _note(self, call: Call) -> None:
        self.calls.append(call)
        self._on_call(call)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        handler = web.Server(
            self._handle,
            handler_cancellation=True,
            auto_decompress=False,
            access_log=None,
            max_field_size=_LONGEST_HEADER,
            max_line_size=_LONGEST_HEADER,
        )
        async with upstream.new_session() as self._session:
            server = await self._loop.create_server(handler, sock=self._listener, backlog=socket.SOMAXCONN)
            await self._closing.wait()
            server.close()
            for task in self._under_way:
                task.cancel()
            await asyncio.gather(*self._under_way, return_exceptions=True)
            handler.pre_shutdown()
            await handler.shutdown(0.1)

    async def _handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        addressed = self._destination_and_caller(incoming)
        if addressed is None:
            return web.Response(status=403, text="This relay serves only the suite that causeval runs.")
        task = asyncio.current_task()
        assert task
        self._under_way.add(task)
        try:
            return await self._pass_on(incoming, *addressed)
        except ConnectionError:
            return _hang_up(incoming)
        except Exception as error:
            # A request that could not be rewritten must never pass for one that was.
            self._error = self._error or error
            return _hang_up(incoming)
        finally:
            self._under_way.discard(task)

    def _destination_and_caller(self, incoming: web.BaseRequest) -> tuple[Destination, Caller] | None:
        """Where a request was going and who sent it. None if it lacks the relay's token."""
        # Drop a Host header that names the relay: the HTTP client added it, and the suite did not.
        own_host = ("host", f"127.0.0.1:{self.port}")
        headers = tuple(
            header for header in _passed_on(incoming.headers.items()) if (header[0].lower(), header[1]) != own_host
        )
        with suppress(LookupError, TypeError, ValueError):
            if OUR_HEADER in incoming.headers:
                note = json.loads(incoming.headers[OUR_HEADER])
                if not hmac.compare_digest(note["token"], self.token):
                    return None
                proxy = self.proxies[note["proxy"]] if note.get("proxy") else None
                caller = Caller.named_in(note)
                return Destination(note["url"], headers, proxy, note.get("verify", True), note.get("via")), caller
            _, token, rest = incoming.raw_path.split("/", 2)
            name, slash, path = rest.partition("/")
            if hmac.compare_digest(token, self.token):
                # `name` is a base URL variable's name, or else the URL and the test as a hook encoded them, in hex.
                note = {"url": os.environ[name]} if name in os.environ else json.loads(bytes.fromhex(name))
                proxy = proxy_for(note["url"]) if can_reach(note["url"]) else None
                caller = replace(Caller.named_in(note), is_hooked=False)
                # A client sends the credentials of a URL only when it has no others.
                base_url = _without_secrets(note["url"]) if "authorization" in incoming.headers else note["url"]
                return Destination(base_url.rstrip("/") + slash + path, headers, proxy), caller
        return None

    async def _pass_on(self, incoming: web.BaseRequest, to: Destination, caller: Caller) -> web.StreamResponse:
        redact.remember_headers(to.headers, to.url)
        body = await incoming.content.read()
        headers = {name.lower(): value for name, value in to.headers}
        request = read_request(to.url, headers, body) if incoming.method == "POST" else None
        received = _Received()
        if request is None:
            host = urlsplit(to.url).hostname or ""
            if incoming.headers.get("upgrade", "").lower() == "websocket":
                self.unwatched.append(Unwatched(caller, host, "websocket"))
            elif incoming.method == "POST" and paths.is_model_call(to.url, body):
                self.unwatched.append(Unwatched(caller, host, "other-api"))
            return await self._exchange(incoming, to, body, received)

        sent = self._rewrite(request, caller) if self._rewrite else request
        call = Call(
            caller, _without_secrets(to.url), request, sent, None, None, started=time.monotonic(), destination=to
        )
        cannot_be_sent = _SIGNED if sent is not request and not to.takes_another_body else None
        refusal = cannot_be_sent or await self._ask_to_admit(call)
        if isinstance(refusal, RecordedResponse):
            reply, fault = _reply_and_fault(sent, _Received(200, dict(refusal.headers), bytearray(refusal.content)))
            self._note(replace(call, reply=reply, fault=fault, response=refusal, is_recalled=True))
            return web.Response(body=refusal.content, headers=refusal.headers)
        if refusal:
            self._note(replace(call, fault=refusal, refused=True))
            error = {"type": "causeval_refused", "code": refusal.code, "message": f"causeval: {refusal}"}
            return web.json_response({"error": error}, status=_REFUSED, headers={"x-should-retry": "false"})
        if sent is not request:
            body, to = sent.encoded(), to.for_plain_body()
        call = replace(call, started=time.monotonic())
        try:
            return await self._exchange(incoming, to, body, received)
        finally:
            reply, fault = _reply_and_fault(sent, received)
            response = (
                RecordedResponse(_passed_on(received.headers.items()), bytes(received.content)) if reply else None
            )
            seconds = time.monotonic() - call.started
            self._note(replace(call, reply=reply, fault=fault, seconds=seconds, response=response))

    async def _ask_to_admit(self, call: Call) -> Fault | RecordedResponse | None:
        try:
            return await self._admit(call) if self._admit else None
        except asyncio.CancelledError:
            # Unless this is noted, the suite's timeout reads as a failed test.
            fault = Fault("held-back", "the suite hung up while its call waited for room in the budget")
            self._note(replace(call, fault=fault, refused=True))
            raise

    async def _exchange(
        self, incoming: web.BaseRequest, to: Destination, body: bytes, received: _Received
    ) -> web.StreamResponse:
        """Forward a request, and stream the response back. If the provider's connection fails, the suite's does too."""
        received.interruption = Fault("abandoned", "the suite hung up before the reply ended, as on a timeout")
        try:
            async with await upstream.send(self._session, incoming.method, to, body) as response:
                received.status, received.headers = response.status, upstream.lower_case_headers(response)
                redact.remember_headers(("set-cookie", cookie) for cookie in response.headers.getall("set-cookie", ()))
                outgoing = web.StreamResponse(
                    status=response.status, reason=response.reason, headers=_passed_on(response.headers.items())
                )
                outgoing.content_length = response.content_length
                if "location" in outgoing.headers and OUR_HEADER not in incoming.headers:
                    # This client takes the relay for the provider, so a relative redirect would lead to the relay.
                    outgoing.headers["location"] = urljoin(to.url, outgoing.headers["location"])
                await outgoing.prepare(incoming)
                async for piece in response.content.iter_any():
                    received.content += piece
                    await outgoing.write(piece)
                received.interruption = None
                return outgoing
        except aiohttp.ClientError as error:
            if incoming.transport and not incoming.transport.is_closing():
                cause = ConnectionError(upstream.reason_of(error))
                broken_off = Fault("broken-off", "the provider's reply was broken off")
                unreachable = faults.connection_fault(_without_secrets(to.url), cause)
                received.interruption = broken_off if received.status else unreachable
            return _hang_up(incoming)


def _reply_and_fault(request: ModelRequest, received: _Received) -> tuple[Reply | None, Fault | None]:
    if not received.status:
        return None, received.interruption
    try:
        reply = read_response(request.api, received.status, received.headers, bytes(received.content))
    except Fault as fault:
        return None, received.interruption or fault
    found = fault_in(reply, request)
    # A client that hangs up after a stream's last event has its whole reply, so that is no fault. A provider that
    # breaks off at the same point still makes the client fail.
    if received.interruption and (found or received.interruption.code != "abandoned"):
        return reply, received.interruption
    return reply, found


def _hang_up(incoming: web.BaseRequest) -> web.StreamResponse:
    if incoming.transport:
        incoming.transport.close()
    return web.Response(status=502)


def _passed_on(headers: Iterable[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    return tuple((name, value) for name, value in headers if name.lower() not in _NOT_PASSED_ON)


def _without_secrets(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
