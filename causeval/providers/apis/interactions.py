"""Gemini's Interactions API. A reply is a list of steps, or on older servers a list of outputs."""

from collections.abc import Iterator
from typing import Any

from causeval.providers.apis.base import (
    Api,
    Json,
    Text,
    TextKind,
    content_texts,
    kind_of,
    strings_in,
    text_and_ending,
    tool_call,
)
from causeval.providers.base import Reply

_KIND_OF_STEP: dict[str, TextKind] = {"system_input": "system", "model_output": "assistant"}


def texts(body: Json) -> Iterator[Text]:
    yield from content_texts("system", body.get("system_instruction"), ("system_instruction",))
    given = body["input"]
    if isinstance(given, str):
        yield Text("user", given, ("input",))
    for index, item in enumerate(given if isinstance(given, list) else [given] if isinstance(given, dict) else ()):
        place = ("input", index) if isinstance(given, list) else ("input",)
        if item.get("type") == "function_result":
            results = strings_in("tool-result", {"result": item.get("result")}, place)
            yield from (text for text in results if text.place[-1] != "type")
        elif item.get("type") == "text":
            yield Text("user", item["text"], (*place, "text"))
        else:
            kind = _KIND_OF_STEP.get(item.get("type") or "") or kind_of(item)
            yield from content_texts(kind, item.get("content"), (*place, "content"))


def read_reply(body: Any) -> Reply:
    status, usage = body["status"], body.get("usage") or {}
    steps = body.get("steps") or body.get("outputs") or []
    # A reply may repeat the steps that it was given.
    given = [index for index, step in enumerate(steps) if step.get("type") in ("user_input", "function_result")]
    steps = steps[given[-1] + 1 :] if given else steps
    outputs = [step for step in steps if step.get("type") in ("model_output", "text")]
    text = "".join(part.get("text") or "" for step in outputs for part in step.get("content") or [step])
    errors = body.get("errors") or [step["error"] for step in outputs if step.get("error")]
    calls = [step for step in steps if step.get("type") == "function_call"]
    thinking = usage.get("total_thought_tokens") or 0
    return Reply(
        **text_and_ending(text, "status", "max_tokens" if status == "incomplete" else status, errors and errors[0]),
        tool_calls=tuple(tool_call(call["name"], call.get("arguments"), call.get("id")) for call in calls),
        input_tokens=usage.get("total_input_tokens", 0) + usage.get("total_tool_use_tokens", 0) if usage else None,
        output_tokens=usage.get("total_output_tokens", 0) + thinking if usage else None,
        cached_tokens=usage.get("total_cached_tokens") or 0,
        web_searches=sum(step.get("type") == "google_search_call" for step in steps),
        service_tier=body.get("service_tier"),
        model=body.get("model"),
    )


def join_events(events: list[Json]) -> Json:
    body: Json = {"status": "in_progress"}
    steps: dict[int, Json] = {}
    for event in events:
        body |= event.get("interaction") or {key: event[key] for key in ("status", "usage") if event.get(key)}
        if event.get("error"):
            body["errors"] = [event["error"]]
        if started := event.get("step") or event.get("content"):
            steps[event["index"]] = dict(started)
        if delta := event.get("delta"):
            step = steps.setdefault(event["index"], {"type": delta.get("type")})
            if delta.get("type") == "text":
                step["content"] = [*(step.get("content") or ()), delta]
            elif delta.get("type") == "arguments_delta":
                step["arguments"] = (step.get("arguments") or "") + (delta.get("arguments") or "")
            elif delta.get("type") == "function_call":
                step |= delta
    return body | {"steps": list(steps.values()) or body.get("steps")}


INTERACTIONS = Api("interactions", "/v1[a-z0-9]*/(?:projects/.+/)?interactions", texts, read_reply, join_events)
