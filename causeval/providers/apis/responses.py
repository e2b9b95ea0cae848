"""OpenAI's Responses API."""

from collections.abc import Iterator
from typing import Any

from causeval.providers.apis.base import Api, Json, Text, content_texts, kind_of, text_and_ending, tool_call
from causeval.providers.base import Reply, ToolCall

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")


def texts(body: Json) -> Iterator[Text]:
    yield from content_texts("system", body.get("instructions"), ("instructions",))
    # A request may name a stored prompt in place of any input.
    items = (body.get("input") or []) if "prompt" in body or "instructions" in body else body["input"]
    if isinstance(items, str):
        yield Text("user", items, ("input",))
    else:
        for index, item in enumerate(items):
            if "role" in item:
                yield from content_texts(kind_of(item), item.get("content"), ("input", index, "content"))
            else:
                yield from content_texts("tool-result", item.get("output"), ("input", index, "output"))


def read_reply(body: Any) -> Reply:
    """`echo["output"]` holds the reply's items, which the API wants back with the results of its calls."""
    items, usage = body["output"], body.get("usage") or {}
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    text = "".join(part["text"] for part in parts if part["type"] == "output_text")
    reason = (body.get("incomplete_details") or {}).get("reason") or body.get("status")
    refusal = "".join(part["refusal"] for part in parts if part["type"] == "refusal")
    return Reply(
        **text_and_ending(text, "status", reason, body.get("error"), refusal and f"refusal: {refusal}"),
        tool_calls=tuple(_tool_call(item) for item in items if item["type"].endswith(("_call", "_approval_request"))),
        input_tokens=usage.get("input_tokens"),
        output_tokens=usage.get("output_tokens"),
        cached_tokens=(usage.get("input_tokens_details") or {}).get("cached_tokens") or 0,
        cache_written_tokens=(usage.get("input_tokens_details") or {}).get("cache_write_tokens") or 0,
        web_searches=sum(item["type"] == "web_search_call" for item in items),
        service_tier=body.get("service_tier"),
        model=body.get("model"),
        echo={"output": items},
    )


def join_events(events: list[Json]) -> Json:
    """Join a stream into one body. The last event repeats the whole reply, though some servers omit its output."""
    written = "".join(event["delta"] for event in events if event.get("type") == "response.output_text.delta")
    items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    body: Json = {}
    for event in events:
        if event.get("type") in _LAST_EVENTS:
            body = {"status": event["type"].removeprefix("response.")} | event["response"] | body
        elif event.get("type") == "error" or event.get("error"):
            body["error"] = event.get("error") or event
    so_far = [{"type": "message", "content": [{"type": "output_text", "text": written}]}]
    return body | {"output": body.get("output") or items or so_far}


def _tool_call(item: Json) -> ToolCall:
    """A built-in tool, such as web search, has a type of its own in place of a name."""
    arguments = item.get("arguments") or item.get("input") or item.get("action")
    return tool_call(item.get("name") or item["type"].removesuffix("_call"), arguments, item.get("call_id"))


RESPONSES = Api("responses", "/responses", texts, read_reply, join_events)
