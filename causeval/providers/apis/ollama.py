"""Ollama's own API: /api/chat and /api/generate. Both stream unless the request says otherwise."""

from collections.abc import Iterator
from typing import Any

from causeval.providers.apis import chat
from causeval.providers.apis.base import Api, Json, Text, content_texts, text_and_ending, tool_call
from causeval.providers.base import Reply

_OWN_KEYS = frozenset(("stream", "options", "format", "keep_alive", "think"))


def is_for_ollama(body: Json, url: str, user_agent: str) -> bool:
    """Whether a request is meant for Ollama. Many applications have their own /api/chat that takes a model's name."""
    return bool(_OWN_KEYS & body.keys()) or ":11434/" in url or "ollama" in (url + user_agent).lower()


def texts(body: Json) -> Iterator[Text]:
    if "messages" in body:
        yield from chat.texts(body)
    else:
        yield from content_texts("system", body.get("system"), ("system",))
        yield from content_texts("user", body["prompt"], ("prompt",))


def read_reply(body: Any) -> Reply:
    message, error = body.get("message") or {}, body.get("error")
    text = message.get("content") or body.get("response") or ""
    # Older servers give no reason.
    reason = None if error else body["done"] and (body.get("done_reason") or "stop")
    calls = [call["function"] for call in message.get("tool_calls") or ()]
    return Reply(
        **text_and_ending(text, "done_reason", reason, error),
        tool_calls=tuple(tool_call(call["name"], call.get("arguments")) for call in calls),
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
