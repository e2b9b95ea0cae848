"""Read a request or a reply as it went over the wire. To add an API, give it a module and a place in `APIS`."""

import json
import re
import sys
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import brotli

from causeval.errors import Fault
from causeval.providers import faults
from causeval.providers.apis import bedrock, ollama
from causeval.providers.apis.base import MISSHAPEN, Api, Json, ModelRequest
from causeval.providers.apis.chat import CHAT
from causeval.providers.apis.gemini import GEMINI
from causeval.providers.apis.interactions import INTERACTIONS
from causeval.providers.apis.messages import MESSAGES
from causeval.providers.apis.responses import RESPONSES
from causeval.providers.base import Reply
from causeval.providers.endings import PAUSED, is_paused, is_queued
from causeval.redact import excerpt

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

APIS = (CHAT, RESPONSES, MESSAGES, GEMINI, INTERACTIONS, ollama.OLLAMA, bedrock.CONVERSE, bedrock.INVOKE)

# Gemini, Vertex AI, Azure and Bedrock name the model in the path.
_MODEL_IN_PATH = re.compile(r"/(?:models|tunedModels|deployments)/([^/:]+)|/model/(.+)/(?:converse|invoke)")
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
# Decompressors by encoding. They work incrementally where they can, so a broken-off body gives its first part.
_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "identity": bytes,
    "gzip": lambda data: zlib.decompressobj(_GZIP_OR_ZLIB).decompress(data),
    "deflate": lambda data: zlib.decompressobj(_GZIP_OR_ZLIB).decompress(data),
    "br": lambda data: brotli.Decompressor().process(data),
    "zstd": zstd.decompress,
}


def api_at(url: str) -> Api | None:
    """The API that a URL belongs to, told by the end of its path, since Azure and gateways add prefixes."""
    path = urlsplit(url).path
    return next((api for api in APIS if re.search(f"(?:{api.path})/?$", path)), None)


def read_request(url: str, headers: Mapping[str, str], content: bytes) -> ModelRequest | None:
    """Parse a model call, or give None if it is not one in a known format. Header names must be in lower case."""
    api = api_at(url)
    if api is None:
        return None
    path = unquote(urlsplit(url).path)
    with suppress(*MISSHAPEN):
        body = json.loads(decompressed(headers, content))
        named = _MODEL_IN_PATH.search(path)
        model = str(body.get("model") or ((named[1] or named[2]) if named else ""))
        if api is ollama.OLLAMA and not ollama.is_for_ollama(body, url, headers.get("user-agent", "")):
            return None
        request = ModelRequest(bedrock.api_of_invocation(body) if api is bedrock.INVOKE else api, model, body)
        # Many other services have a path that ends in /messages or /responses, so the body must fit too.
        if (request.texts or model) and (model or api is CHAT or "prompt" in body):
            return request
    return None


def read_body(api: Api, body: object) -> Reply:
    """Read a reply that came in one piece, as parsed JSON. Raises Fault when it is misshapen."""
    try:
        return api.read_reply(body)
    except MISSHAPEN:
        raise faults.malformed_fault(body) from None


def read_text_of_reply(api: Api, text: str) -> Reply:
    """Read the body of a response with status 200. An error inside it is raised as if it had its own status."""
    try:
        body = json.loads(text)
    except ValueError:
        raise faults.malformed_fault(text) from None
    if fault := faults.fault_in_body(body):
        raise fault
    return read_body(api, body)


def read_response(api: Api, status: int, headers: Mapping[str, str], content: bytes) -> Reply:
    """Read a reply, streamed or not. Raises Fault for an HTTP error or a misshapen body."""
    text = "a body that cannot be decompressed"
    with suppress(*MISSHAPEN):
        content = decompressed(headers, content)
        text = content.decode("utf-8-sig", errors="replace")
    if status >= 300:
        raise faults.http_fault(status, headers, text)
    try:
        body: Any
        if bedrock.EVENT_STREAM in headers.get("content-type", ""):
            body = bedrock.events_in(content)
        elif api is ollama.OLLAMA:
            body = _lines(text) or json.loads(text)
        else:
            body = json.loads(text) if text.lstrip().startswith(("{", "[")) else _events(text)
        return api.read_reply(api.join_events(body) if isinstance(body, list) and body else body)
    except MISSHAPEN:
        raise faults.malformed_fault(text) from None


def fault_in(reply: Reply, request: ModelRequest | None = None) -> Fault | None:
    """Why a reply that could be read is still not the model's whole answer."""
    if request and request.body.get("background") and is_queued(reply.ending):
        return None
    if reply.withheld:
        return Fault("withheld", f"the provider withheld the answer ({excerpt(reply.withheld)})")
    if is_paused(reply.ending):
        return Fault(PAUSED, f"the provider paused the turn ({reply.ending}), and it was not continued")
    if reply.truncated:
        return Fault("truncated", "the answer was cut off at the token limit")
    # A model that has said everything before it called a tool may have nothing to add.
    if not (reply.text.strip() or reply.tool_calls or (request and _ends_in_a_tool_result(request))):
        return Fault("empty-reply", "the provider's reply was empty")
    return None


def _ends_in_a_tool_result(request: ModelRequest) -> bool:
    turns = request.of_kind("user", "assistant", "tool-result")
    return any(text.kind == "tool-result" and text.place[:2] == turns[-1].place[:2] for text in turns)


def decompressed(headers: Mapping[str, str], content: bytes) -> bytes:
    try:
        for name in reversed(headers.get("content-encoding", "").lower().replace(",", " ").split()):
            content = _DECOMPRESSORS[name](content)
    except (zlib.error, brotli.error, zstd.ZstdError) as error:
        raise ValueError(error) from None
    return content


def _lines(stream: str) -> list[Json]:
    """The objects of a stream that has one on each line. A line that was cut short holds none."""
    events = []
    for line in stream.split("\n"):
        with suppress(ValueError):
            events.append(json.loads(line))
    return [event for event in events if isinstance(event, dict)]


def _events(stream: str) -> list[Json]:
    """The JSON of each server-sent event. `[DONE]`, comments and an event that was cut short hold none."""
    events = []
    for block in re.sub(r"\r\n?", "\n", stream).split("\n\n"):
        with suppress(ValueError):
            events.append(json.loads("\n".join(line[5:] for line in block.split("\n") if line.startswith("data:"))))
    return events
