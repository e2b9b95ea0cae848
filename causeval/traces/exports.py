"""Exports from Langfuse and LangWatch, and any other JSON whose fields the user maps."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from causeval.traces.chat import from_fullest, from_messages
from causeval.traces.conversation import Conversation, TraceToolCall, TraceTurn
from causeval.traces.entries import TraceEntry
from causeval.traces.loose_json import ABSENT, at_path, first, mapping, mappings, text_of, to_list

GENERIC_FIELDS = ("id", "input", "output", "messages", "policy", "context", "toolEvents", "metadata")
_FAILED_WORDS = ("failure", "failed", "fail", "error")
_SUCCEEDED_WORDS = ("success", "succeeded", "ok")


def is_langfuse(data: Any) -> bool:
    keys = mapping(data).keys()
    is_bare_trace = keys >= {"input", "output"} and not keys.isdisjoint(("sessionId", "htmlPath", "projectId"))
    return is_bare_trace or isinstance(mapping(data).get("observations"), list)


def read_langfuse(entry: TraceEntry) -> Iterator[Conversation]:
    record = mapping(entry.data)
    observations = sorted(
        mappings(record.get("observations")), key=lambda observation: str(observation.get("startTime") or "")
    )
    kinds = [(str(observation.get("type")).upper(), observation) for observation in observations]
    exchanges = [
        (observation.get("input"), observation.get("output")) for kind, observation in kinds if kind == "GENERATION"
    ]
    conversation = from_fullest(exchanges, (record.get("input"), record.get("output")))
    called = [call.name for call in conversation.calls]
    for kind, observation in kinds:
        if kind == "TOOL" or (kind == "SPAN" and observation.get("name") in called):
            call_id = first(
                mapping(observation.get("input")) | mapping(observation.get("metadata")), "tool_call_id", "toolCallId"
            )
            failed = str(observation["level"]).upper() == "ERROR" if observation.get("level") else None
            error = text_of(observation.get("statusMessage")) if failed else None
            conversation.add_span(
                TraceToolCall(
                    str(observation.get("name")),
                    call_id,
                    observation.get("input"),
                    observation.get("output"),
                    failed,
                    error,
                )
            )
    yield replace(conversation, source_id=record.get("id"))


def is_langwatch(data: Any) -> bool:
    return "trace_id" in mapping(data) and isinstance(data.get("spans"), list)


def read_langwatch(entry: TraceEntry) -> Iterator[Conversation]:
    def exchange(span_or_trace: dict[str, Any]) -> tuple[Any, Any]:
        given, answered = span_or_trace.get("input"), span_or_trace.get("output")
        return mapping(given).get("value", given), mapping(answered).get("value", answered)

    record = mapping(entry.data)
    spans = mappings(record.get("spans"))
    conversation = from_fullest([exchange(span) for span in spans if span.get("type") == "llm"], exchange(record))
    for span in (span for span in spans if span.get("type") == "tool"):
        error = span.get("error")
        failed = bool(mapping(error).get("has_error", error)) if "error" in span else None
        message = text_of(mapping(error).get("message", error)) if failed else None
        conversation.add_span(TraceToolCall(str(span.get("name")), None, *exchange(span), failed, message))
    chunks = [context for span in spans if span.get("type") == "rag" for context in to_list(span.get("contexts"))]
    yield replace(conversation, source_id=record.get("trace_id"), stated={"context": _context_documents(chunks)})


def is_generic(data: Any) -> bool:
    return mapping(data).keys() >= {"input", "output"}


def read_generic(entry: TraceEntry, paths: Mapping[str, str] | None = None) -> Iterator[Conversation]:
    fields = {name: at_path(entry.data, (paths or {}).get(name, name)) for name in GENERIC_FIELDS}
    found = {name: value for name, value in fields.items() if value is not ABSENT and value is not None}
    given = {"policy": text_of(found.get("policy")), "context": _context_documents(to_list(found.get("context")))}
    if "messages" in found:
        conversation = from_messages(found["messages"])
        given |= {name: text_of(found[name]) for name in ("input", "output") if name in found}
    elif isinstance(found.get("input"), str) and isinstance(found.get("output"), str):
        conversation = Conversation([TraceTurn("user", found["input"]), TraceTurn("assistant", found["output"])])
    else:
        conversation = from_messages(found.get("input"), found.get("output"))
    for event in mappings(found.get("toolEvents")):
        error = text_of(event.get("error")) if not isinstance(event.get("error"), bool) else None
        call = TraceToolCall(
            str(event.get("name")), None, event.get("input"), event.get("output"), _failed(event), error or None
        )
        conversation.add_span(call)
    no_calls: dict[str, Any] = {"toolEvents": []} if found.get("toolEvents") == [] else {}
    stated = given | no_calls | {"metadata": mapping(found.get("metadata"))}
    yield replace(conversation, source_id=found.get("id"), stated=stated)


def _failed(event: dict[str, Any]) -> bool | None:
    """None if the event does not say whether the call failed."""
    status = str(event.get("status")).lower()
    if status in _FAILED_WORDS + _SUCCEEDED_WORDS:
        return status in _FAILED_WORDS
    if isinstance(succeeded := first(event, "ok", "success"), bool):
        return not succeeded
    if event.get("error"):
        return True
    return event["failed"] if isinstance(event.get("failed"), bool) else None


def _context_documents(chunks: list[Any]) -> list[dict[str, Any]]:
    references = []
    for number, chunk in enumerate(chunks, start=1):
        fields = mapping(chunk)
        parts = [str(fields[key]) for key in ("id", "document_id", "chunk_id") if fields.get(key) not in (None, "")]
        if (content := text_of(first(fields, "content", "text", "page_content") or chunk)).strip():
            title = text_of(fields.get("title")) or None
            references.append({"id": ":".join(parts) or f"c{number}", "title": title, "content": content})
    return references
