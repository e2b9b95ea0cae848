"""Anthropic's Messages API, also as Vertex AI serves it."""

from collections.abc import Iterator
from typing import Any

from causeval.providers.apis.base import Api, Json, Text, content_texts, kind_of, text_and_ending, tool_call
from causeval.providers.base import Reply

_THINKING = ("thinking", "redacted_thinking")
_INPUTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def texts(body: Json) -> Iterator[Text]:
    yield from content_texts("system", body.get("system"), ("system",))
    for index, message in enumerate(body["messages"]):
        content, place = message["content"], ("messages", index, "content")
        for number, block in enumerate(content if isinstance(content, list) else ()):
            if block.get("type") in ("tool_result", "search_result"):
                yield from content_texts("tool-result", block.get("content"), (*place, number, "content"))
            elif block.get("type") == "document" and block["source"].get("type") == "text":
                yield Text("tool-result", block["source"]["data"], (*place, number, "source", "data"))
        yield from content_texts(kind_of(message), content, place)


def read_reply(body: Any) -> Reply:
    blocks, usage = body["content"], body.get("usage") or {}
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    uses = [block for block in blocks if block["type"] == "tool_use"]
    return Reply(
        **text_and_ending(text, "stop_reason", body.get("stop_reason"), body.get("error")),
        tool_calls=tuple(tool_call(use["name"], use.get("partial_json") or use["input"], use["id"]) for use in uses),
        input_tokens=sum(usage.get(key) or 0 for key in _INPUTS) if usage else None,
        output_tokens=usage.get("output_tokens"),
        cached_tokens=usage.get("cache_read_input_tokens") or 0,
        cache_written_tokens=usage.get("cache_creation_input_tokens") or 0,
        hour_cache_written_tokens=(usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0,
        web_searches=(usage.get("server_tool_use") or {}).get("web_search_requests") or 0,
        service_tier=usage.get("service_tier"),
        model=body.get("model"),
        echo={"thinking": [block for block in blocks if block["type"] in _THINKING]},
    )


def join_events(events: list[Json]) -> Json:
    body: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                body = dict(event["message"])
            case "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta":
                block = blocks[event["index"]]
                for key in event["delta"].keys() & {"text", "partial_json", "thinking", "signature"}:
                    block[key] = block.get(key, "") + event["delta"][key]
            case "message_delta":
                counts = {key: count for key, count in (event.get("usage") or {}).items() if count is not None}
                body |= event["delta"] | {"usage": (body.get("usage") or {}) | counts}
            case "error":
                body["error"] = event.get("error") or event
    return body | {"content": list(blocks.values())}


MESSAGES = Api(
    "messages",
    "/messages|/anthropic/models/(?!count-tokens)[^/]+:(?:streamR|r)awPredict",
    texts,
    read_reply,
    join_events,
)
