"""Ollama's own API: /api/chat and /api/generate. Both stream unless the request says otherwise."""

import json
from collections.abc import Iterator
from typing import Any

from causeval.providers.apis import chat
from causeval.providers.apis.base import Api, Json, Text, content_texts, field_descriptions
from causeval.providers.base import Reply, ToolCall
from causeval.providers.endings import is_cut_off, why_withheld

_OWN_KEYS = frozenset(("stream", "options", "format", "keep_alive", "think"))


def is_for_ollama(body: Json, url: str, user_agent: str) -> bool:
    """Many applications have an /api/chat of their own, which may be told a model too."""
    return bool(_OWN_KEYS & body.keys()) or ":11434/" in url or "ollama" in (url + user_agent).lower()


def texts(body: Json) -> Iterator[Text]:
    if "messages" in body:
        yield from chat.texts(body)
    else:
        yield from content_texts("system", body.get("system"), ("system",))
        yield from content_texts("user", body["prompt"], ("prompt",))
    yield from field_descriptions(body.get("format"), ("format",))


def read_reply(body: Any) -> Reply:
    message, error = body.get("message") or {}, body.get("error")
    text = message.get("content") or body.get("response") or ""
    # Older servers give no reason.
    reason = None if error else body["done"] and (body.get("done_reason") or "stop")
    calls = [call["function"] for call in message.get("tool_calls") or ()]
    return Reply(
        text=text,
        tool_calls=tuple(
            ToolCall(name=call["name"], arguments=json.dumps(call.get("arguments") or {}, ensure_ascii=False))
            for call in calls
        ),
        truncated=is_cut_off(reason),
        withheld=f"an error came with it: {error}" if error else why_withheld("done_reason", reason, text),
        input_tokens=body.get("prompt_eval_count"),
        output_tokens=body.get("eval_count"),
        model=body.get("model"),
    )


def join_events(events: list[Json]) -> Json:
    messages = [event.get("message") or {"content": event.get("response")} for event in events]
    text = "".join(message.get("content") or "" for message in messages)
    calls = [call for message in messages for call in message.get("tool_calls") or ()]
    return events[-1] | {"message": {"content": text, "tool_calls": calls}}


OLLAMA = Api("ollama", "/api/(?:chat|generate)", texts, read_reply, join_events)
