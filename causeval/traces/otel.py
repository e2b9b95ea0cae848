"""OpenTelemetry spans by the GenAI or the OpenInference conventions, alone or in OTLP envelopes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from causeval.traces.chat import from_fullest, messages_in
from causeval.traces.conversation import Conversation, TraceToolCall
from causeval.traces.entries import TraceEntry
from causeval.traces.loose_json import first, json_or_text, mapping, mappings, text_of

OtelSpan = dict[str, Any]

_MESSAGE_ATTRIBUTE = re.compile(r"llm\.(?P<side>input|output)_messages\.(?P<number>\d+)\.message\.(?P<field>.+)")
_TOOL_ATTRIBUTES = {
    "tool.name": "gen_ai.tool.name",
    "tool.id": "gen_ai.tool.call.id",
    "input.value": "gen_ai.tool.call.arguments",
    "output.value": "gen_ai.tool.call.result",
}


def is_otel(data: Any) -> bool:
    match data:
        case {"resourceSpans": _} | {"traceId": _, "spanId": _}:
            return True
        case {"attributes": dict() | list()}:
            return "messages" not in data
    return False


def join_spans(entries: list[TraceEntry]) -> list[TraceEntry]:
    """One entry for each trace, which lists its spans."""
    traces: dict[str, tuple[TraceEntry, list[OtelSpan]]] = {}
    for entry in entries:
        for span in _spans_in(entry.data):
            traces.setdefault(str(span["traceId"] or entry.place), (entry, []))[1].append(span)
    return [replace(entry, raw=spans) for entry, spans in traces.values()]


def _spans_in(record: Any) -> Iterator[OtelSpan]:
    """Each span comes with its attributes as a plain map, and its trace's id under `traceId`."""
    resources = mappings(mapping(record).get("resourceSpans"))
    scopes = [scope for resource in resources for scope in mappings(resource.get("scopeSpans"))]
    for span in [span for scope in scopes for span in mappings(scope.get("spans"))] or mappings([record]):
        trace_id = first(mapping(span.get("context")) | span, "traceId", "trace_id")
        yield span | {"traceId": trace_id, "attributes": _with_gen_ai_names(_as_map(span.get("attributes")))}


def _with_gen_ai_names(attributes: dict[str, Any]) -> dict[str, Any]:
    """The attributes, with OpenInference's names also given as their GenAI equivalents."""
    if str(attributes.get("openinference.span.kind")).upper() == "TOOL":
        added = {new: attributes.get(old) for old, new in _TOOL_ATTRIBUTES.items()}
        return {"gen_ai.operation.name": "execute_tool"} | added | attributes
    renamed: dict[str, Any] = {}
    for key, value in attributes.items():
        if found := _MESSAGE_ATTRIBUTE.fullmatch(key):
            field = re.sub(r"^contents\.\d+\.message_content\.text$", "content", found["field"])
            name = f"gen_ai.{'prompt' if found['side'] == 'input' else 'completion'}.{found['number']}."
            name += re.sub(r"\.tool_call\.(?:function\.)?", ".", field)
            renamed[name] = f"{renamed[name]}\n{value}" if name in renamed else value
    return renamed | attributes


def _root_of(spans: list[OtelSpan]) -> OtelSpan:
    return next((span for span in spans if not first(span, "parentSpanId", "parentId", "parent_id")), spans[0])


def read_otel(entry: TraceEntry) -> Iterator[Conversation]:
    spans = sorted(entry.data, key=_start)
    conversation = from_fullest([_exchange(span["attributes"]) for span in spans])
    for span in spans:
        attributes, name = span["attributes"], str(span.get("name"))
        operation = attributes.get("gen_ai.operation.name")
        is_named_as_tool = "gen_ai.tool.name" in attributes or name.startswith("execute_tool ")
        if operation == "execute_tool" or (operation is None and is_named_as_tool):
            status = mapping(span.get("status"))
            code = str(first(status, "code", "status_code") if status else span.get("status")).upper().split("_")[-1]
            failed = True if code in ("2", "ERROR") or attributes.get("error.type") else None
            call = TraceToolCall(
                name=str(attributes.get("gen_ai.tool.name") or name.removeprefix("execute_tool ")),
                id=attributes.get("gen_ai.tool.call.id"),
                raw_input=attributes.get("gen_ai.tool.call.arguments"),
                raw_output=attributes.get("gen_ai.tool.call.result"),
                failed=failed or (False if code in ("1", "OK") else None),
                error=text_of(first(status, "message", "description") or attributes.get("error.type")) or None,
            )
            conversation.add_span(call)
    yield replace(conversation, source_id=spans[0]["traceId"], root_span=_root_of(entry.data))


def _start(span: OtelSpan) -> tuple[int, str]:
    """A sort key for the span's start, whether that is a count of nanoseconds or an ISO time."""
    start = first(span, "startTimeUnixNano", "start_time", "startTime") or ""
    text = "".join(str(part).zfill(9) for part in start) if isinstance(start, list) else str(start)
    return len(text), text


def _exchange(attributes: dict[str, Any]) -> tuple[Any, Any]:
    given = messages_in(attributes.get("gen_ai.input.messages") or _legacy(attributes, "gen_ai.prompt", "user"), "user")
    instructions = text_of(json_or_text(attributes.get("gen_ai.system_instructions")))
    if instructions and not any(message.get("role") == "system" for message in given):
        given.insert(0, {"role": "system", "content": instructions})
    return given, attributes.get("gen_ai.output.messages") or _legacy(attributes, "gen_ai.completion", "assistant")


def _legacy(attributes: dict[str, Any], prefix: str, role: str) -> Any:
    """The messages that older instrumentations store in numbered attributes, such as gen_ai.prompt.0.content."""
    messages: defaultdict[int, dict[str, Any]] = defaultdict(lambda: {"role": role})
    calls: defaultdict[int, defaultdict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    for key, value in attributes.items():
        if found := re.fullmatch(rf"{prefix}\.(\d{{1,6}})\.(?:tool_calls\.(\d+)\.)?(\w+)", key):
            message = messages[int(found[1])]
            (calls[int(found[1])][found[2]] if found[2] else message)[found[3]] = value
    numbered = [messages[index] | {"tool_calls": list(calls[index].values())} for index in sorted(messages)]
    return numbered or attributes.get(prefix)


def _as_map(attributes: Any) -> dict[str, Any]:
    return mapping(attributes) or {
        str(attribute.get("key")): _unwrap(attribute.get("value")) for attribute in mappings(attributes)
    }


def _unwrap(value: Any) -> Any:
    match value:
        case {"arrayValue": inner}:
            return [_unwrap(item) for item in mappings(mapping(inner).get("values"))]
        case {"kvlistValue": inner}:
            return _as_map(mapping(inner).get("values"))
        case {"intValue": inner}:
            return json_or_text(inner)
    return first(mapping(value), "stringValue", "boolValue", "doubleValue")
