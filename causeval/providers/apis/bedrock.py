"""Amazon Bedrock: the Converse API, and InvokeModel, whose body is in the format of the model's maker."""

import base64
import json
import re
import struct
from collections.abc import Iterator
from typing import Any

from causeval.providers.apis.base import Api, Json, Text, content_texts, kind_of, strings_in, text_and_ending, tool_call
from causeval.providers.apis.chat import CHAT
from causeval.providers.apis.messages import MESSAGES
from causeval.providers.base import Reply

EVENT_STREAM = "application/vnd.amazon.eventstream"
# A frame starts with its length, that of its headers and a checksum, and ends with another checksum.
_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
# A header's name is followed by its type, which is 7 for text, and by two bytes of length.
_EVENT_TYPE = re.compile(rb":(?:event-type|exception-type|error-code)\x07(..)", re.DOTALL)
_PROMPT_KEYS = ("prompt", "inputText", "message")


def converse_texts(body: Json) -> Iterator[Text]:
    yield from content_texts("system", body.get("system"), ("system",))
    for index, message in enumerate(body.get("messages") or ()):
        place = ("messages", index, "content")
        for number, block in enumerate(message["content"]):
            result = (block.get("toolResult") or {}).get("content")
            yield from strings_in("tool-result", result, (*place, number, "toolResult", "content"))
            guarded = (block.get("guardContent") or {}).get("text") or {}
            yield from content_texts("user", guarded.get("text"), (*place, number, "guardContent", "text", "text"))
        yield from content_texts(kind_of(message), message["content"], place)


def read_converse(body: Any) -> Reply:
    blocks, usage = body["output"]["message"]["content"], body.get("usage") or {}
    cited = [part for block in blocks for part in (block.get("citationsContent") or {}).get("content") or [block]]
    text = "".join(part.get("text") or "" for part in cited)
    read, written = (usage.get(f"cache{use}InputTokens") or 0 for use in ("Read", "Write"))
    uses = [block["toolUse"] for block in blocks if block.get("toolUse")]
    return Reply(
        **text_and_ending(text, "stopReason", body.get("stopReason"), body.get("error")),
        tool_calls=tuple(tool_call(use["name"], use.get("input"), use.get("toolUseId")) for use in uses),
        input_tokens=usage.get("inputTokens", 0) + read + written if usage else None,
        output_tokens=usage.get("outputTokens"),
        cached_tokens=read,
        cache_written_tokens=written,
    )


def join_converse(events: list[Json]) -> Json:
    body: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        body |= event.get("messageStop", {}) | event.get("metadata", {})
        if event.get("error"):
            body["error"] = event["error"]
        if part := event.get("contentBlockStart") or event.get("contentBlockDelta"):
            block, delta = blocks.setdefault(part["contentBlockIndex"], part.get("start") or {}), part.get("delta", {})
            block["text"] = block.get("text", "") + delta.get("text", "")
            if "toolUse" in delta:
                block["toolUse"]["input"] = block["toolUse"].get("input", "") + delta["toolUse"]["input"]
    return body | {"output": {"message": {"content": list(blocks.values())}}}


def completion_texts(body: Json) -> Iterator[Text]:
    """The texts of a plain completion. Llama, Mistral, DeepSeek, Titan and Command take one text for everything."""
    yield from content_texts("system", body.get("preamble"), ("preamble",))
    [key] = body.keys() & _PROMPT_KEYS
    yield from content_texts("user", body[key], (key,))


def read_completion(body: Any) -> Reply:
    text, stop = _completed(body)
    if text is None:
        raise ValueError("the reply holds no text")
    return Reply(
        **text_and_ending(text, "stop_reason", stop, body.get("error")),
        input_tokens=body.get("prompt_token_count") or body.get("inputTextTokenCount") or body.get("inputTokenCount"),
        output_tokens=body.get("generation_token_count") or body.get("outputTokenCount"),
    )


def join_completion(events: list[Json]) -> Json:
    pieces = [_completed(event) for event in events]
    stop = next((stop for _, stop in reversed(pieces) if stop), None)
    counts = events[-1].get("amazon-bedrock-invocationMetrics") or {}
    text = "".join(text or "" for text, _ in pieces)
    return {"text": text, "stop_reason": stop, "error": events[-1].get("error"), **counts}


def _completed(body: Json) -> tuple[str | None, str | None]:
    """The text and the reason for its end. Each maker has its own names for them."""
    result = next((body[key][0] for key in ("outputs", "results", "choices") if body.get(key)), body)
    text = next((result[key] for key in ("generation", "completion", "outputText", "text") if key in result), None)
    return text, result.get("stop_reason") or result.get("completionReason") or result.get("finish_reason")


def api_of_invocation(body: Json) -> Api:
    if "messages" not in body:
        return INVOKE
    if "anthropic_version" in body:
        return MESSAGES
    # Amazon's Nova takes the Converse format, whose parts have no type.
    content = body["messages"][-1]["content"]
    return CONVERSE if isinstance(content, list) and "type" not in content[0] else CHAT


def events_in(stream: bytes) -> list[Json]:
    """The events of AWS's binary stream, each under the name of its type, or as the model's maker wrote it."""
    events = []
    while len(stream) >= _PRELUDE.size:
        length, headers_length, _ = _PRELUDE.unpack_from(stream)
        start = _PRELUDE.size + headers_length
        named = _EVENT_TYPE.search(stream, _PRELUDE.size, start)
        if not (named and start + _CHECKSUM_BYTES <= length <= len(stream)):
            break
        name = stream[named.end() : named.end() + int.from_bytes(named[1])].decode()
        payload = json.loads(stream[start : length - _CHECKSUM_BYTES] or b"{}")
        if not named[0].startswith(b":event-type"):
            events.append({"type": "error", "error": f"{name}: {payload.get('message', '')}"})
        else:
            events.append(json.loads(base64.b64decode(payload["bytes"])) if name == "chunk" else {name: payload})
        stream = stream[length:]
    return events


CONVERSE = Api("converse", "/model/.+/converse(?:-stream)?", converse_texts, read_converse, join_converse)
INVOKE = Api(
    "invoke",
    "/model/(?!.*(?:embed|rerank|image|canvas|stability)).+/invoke(?:-with-response-stream)?",
    completion_texts,
    read_completion,
    join_completion,
)
