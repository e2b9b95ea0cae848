"""Google's Gemini API, also as Vertex AI serves it. A request may spell its keys in camelCase or in snake_case."""

from collections.abc import Iterator
from typing import Any

from causeval.providers.apis.base import (
    Api,
    BodyPath,
    Json,
    Text,
    TextKind,
    kind_of,
    strings_in,
    text_and_ending,
    tool_call,
)
from causeval.providers.base import Reply


def texts(body: Json) -> Iterator[Text]:
    for key in ("systemInstruction", "system_instruction"):
        yield from _parts("system", body.get(key) or {}, (key,))
    for content, place in _items(body["contents"], ("contents",)):
        yield from _parts(kind_of(content), content, place)


def read_reply(body: Any) -> Reply:
    blocked = (body.get("promptFeedback") or {}).get("blockReason")
    candidate = {} if blocked else body["candidates"][0]
    parts = [part for part in (candidate.get("content") or {}).get("parts") or () if not part.get("thought")]
    text = "".join(part.get("text") or "" for part in parts)
    finish, usage = candidate.get("finishReason"), body.get("usageMetadata") or {}
    calls = [part["functionCall"] for part in parts if part.get("functionCall")]
    thinking = usage.get("thoughtsTokenCount") or 0
    return Reply(
        **text_and_ending(text, "finishReason", finish, body.get("error"), blocked and f"blockReason {blocked}"),
        tool_calls=tuple(tool_call(call["name"], call.get("args"), call.get("id")) for call in calls),
        input_tokens=usage.get("promptTokenCount", 0) + usage.get("toolUsePromptTokenCount", 0) if usage else None,
        output_tokens=usage.get("candidatesTokenCount", 0) + thinking if usage else None,
        cached_tokens=usage.get("cachedContentTokenCount") or 0,
        web_searches=len((candidate.get("groundingMetadata") or {}).get("webSearchQueries") or ()),
        model=body.get("modelVersion"),
    )


def join_events(events: list[Json]) -> Json:
    body: Json = {}
    parts: list[Json] = []
    finish = grounding = None
    for event in events:
        body |= event
        for candidate in event.get("candidates") or ():
            if not candidate.get("index"):
                parts += (candidate.get("content") or {}).get("parts") or ()
                finish = candidate.get("finishReason") or finish
                grounding = candidate.get("groundingMetadata") or grounding
    return body | {
        "candidates": [{"content": {"parts": parts}, "finishReason": finish, "groundingMetadata": grounding}]
    }


def _items(value: Any, place: BodyPath) -> list[tuple[Json, BodyPath]]:
    """Each item of a list, with its place. The API also takes a single item wherever it takes a list."""
    if isinstance(value, dict):
        return [(value, place)]
    return [(item, (*place, index)) for index, item in enumerate(value or ())]


def _parts(kind: TextKind, content: Json, place: BodyPath) -> Iterator[Text]:
    for part, inner in _items(content.get("parts"), (*place, "parts")):
        if isinstance(part.get("text"), str) and not part.get("thought"):
            yield Text(kind, part["text"], (*inner, "text"))
        for key in ("functionResponse", "function_response"):
            yield from strings_in("tool-result", (part.get(key) or {}).get("response"), (*inner, key, "response"))


GEMINI = Api("gemini", "(?::|%3[Aa])(?:streamG|g)enerateContent", texts, read_reply, join_events)
