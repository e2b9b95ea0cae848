"""ATIF 2.0, which is JSON Lines: a row for the file, then rows for sessions, trajectories and their steps."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from causeval.traces.conversation import Conversation, TraceToolCall
from causeval.traces.entries import TraceEntry
from causeval.traces.loose_json import mapping, mappings, text_of

_ROW_TYPES = ("meta", "session", "trajectory", "step", "event", "extension")


def is_atif_row(data: Any) -> bool:
    row = mapping(data)
    return row.get("type") in _ROW_TYPES and not row.keys().isdisjoint((row["type"], "step_id", "document_type"))


def join_rows(entries: list[TraceEntry]) -> list[TraceEntry]:
    """One entry for each trajectory, which lists its rows."""
    trajectories: dict[str, tuple[TraceEntry, list[Any]]] = {}
    for entry in entries:
        row = entry.data
        if row["type"] == "event" or _payload(row).get("document_type") == "events":
            raise entry.document.error(entry.at, "this is ATIF's log of events. Import its trajectories file instead.")
        if row["type"] in ("trajectory", "step"):
            trajectories.setdefault(str(row.get("trajectory_id")), (entry, []))[1].append(entry.raw)
    return [replace(entry, raw=rows) for entry, rows in trajectories.values()]


def read_rows(entry: TraceEntry) -> Iterator[Conversation]:
    conversation = Conversation(source_id=entry.data[0].get("trajectory_id"), mcp_servers=[])
    for number, row in enumerate(entry.data):
        step = _payload(row)
        if row["type"] == "trajectory":
            conversation.say("system", mapping(step.get("agent")).get("system_instructions"))
            continue
        source = step.get("source")
        conversation.say(source if source in ("system", "user") else "assistant", step.get("content"))
        for action in (action for action in mappings(step.get("actions")) if action.get("type") != "internal"):
            name, call_id = str(action.get("name") or "unknown"), action.get("action_id")
            conversation.ask(TraceToolCall(name, call_id, action.get("arguments"), asked_at=number))
            if "output" in action or action.get("errored"):
                conversation.answer(call_id, name, _result(action.get("output")), bool(action.get("errored")))
    yield conversation


def _payload(row: dict[str, Any]) -> dict[str, Any]:
    return mapping(row.get(row["type"])) or row


def _result(parts: Any) -> Any:
    match parts:
        case [{"type": "data", "data": data}]:
            return data
    return text_of(parts)
