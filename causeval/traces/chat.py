"""Chat messages in the shapes of OpenAI, Anthropic and OpenTelemetry, and logs of them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from causeval.traces.conversation import Conversation, TraceToolCall
from causeval.traces.entries import TraceEntry
from causeval.traces.loose_json import first, json_or_text, mapping, mappings

_ROLES = {"developer": "system", "human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}


def is_chat(data: Any) -> bool:
    match data:
        case list() | {"messages": list()} | {"choices": list()} | {"request": dict() | list()}:
            return True
        case {"body": {"messages": list()} | {"input": _, "model": _}} | {"object": "response"}:
            return True
        case {"input": _, "model": _, "output": [{"type": _}, *_]} | {"input": _, "response": {"output": list()}}:
            return True
    return _is_message(data)


def join_messages(entries: list[TraceEntry]) -> list[TraceEntry]:
    """A log with one message on each line is one conversation."""
    if all(_is_message(entry.raw) and "messages" not in entry.raw for entry in entries):
        return [replace(entries[0], raw=[entry.raw for entry in entries])]
    return entries


def read_chat(entry: TraceEntry) -> Iterator[Conversation]:
    if isinstance(entry.data, list):
        yield from_messages(entry.data)
        return
    log = mapping(entry.data)
    request, response = log.get("request") or log, log.get("response")
    body = mapping(request).get("body")
    messages = mapping(body).get("messages") or mapping(request).get("messages") or log.get("messages")
    answer = {"choices": log["choices"]} if log.get("choices") else mapping(response).get("body", response)
    asked = mapping(body) or mapping(request)
    if not messages and ("input" in asked or "output" in log):
        given = asked.get("input") or []
        messages = [{"role": "system", "content": asked.get("instructions")}]
        messages += [{"role": "user", "content": given}] if isinstance(given, str) else mappings(given)
        answer = answer or {"object": "response", "output": log.get("output") or []}
    source_id = first(log, "id", "conversation_id", "conversationId", "trace_id", "traceId", "custom_id")
    yield replace(from_messages(messages or mappings(request), answer), source_id=source_id)


def from_messages(given: Any, answered: Any = None) -> Conversation:
    conversation = Conversation()
    for message in (*messages_in(given, "user"), *messages_in(answered, "assistant")):
        _add(conversation, message)
    return conversation


def from_fullest(model_calls: list[tuple[Any, Any]], fallback: tuple[Any, Any] = (None, None)) -> Conversation:
    """Read the model call that was given the most messages, since an agent's last call has the whole history."""
    by_size = sorted(model_calls, key=lambda call: len(messages_in(call[0], "user")))
    for given, answered in reversed(by_size):
        conversation = from_messages(given, answered)
        if conversation.last("user") and conversation.last("assistant"):
            return conversation
    return from_messages(*fallback)


def messages_in(value: Any, role: str) -> list[dict[str, Any]]:
    """A value that holds no messages becomes one message from `role`."""
    match json_or_text(value) if isinstance(value, str) and value.lstrip().startswith(("[", "{")) else value:
        case None | "" | []:
            return []
        case {"choices": [{"message": dict(message)}, *_]}:
            return [{"role": role} | message]
        case (
            {"messages": list(messages)}
            | {"output": [{"type": _}, *_] as messages}
            | {"object": "response", "output": messages}
        ):
            return mappings(messages)
        case ({"role": _} | {"tool_calls": _}) as message:
            return [{"role": role, **message}]
        case list(items) if any("role" in item for item in mappings(items)):
            return mappings(items)
    return [{"role": role, "content": value}]


def _is_message(data: Any) -> bool:
    keys = mapping(data).keys()
    return "role" in keys and not keys.isdisjoint(("content", "parts", "tool_calls", "function_call", "tool_call_id"))


def _add(conversation: Conversation, message: dict[str, Any]) -> None:
    # In the Responses API, calls and results are separate items and not parts of a message.
    if message.get("type") in ("function_call", "custom_tool_call") and "role" not in message:
        arguments = first(message, "arguments", "input")
        conversation.ask(
            TraceToolCall(str(message.get("name")), message.get("call_id"), arguments, asked_at=len(conversation.turns))
        )
    elif str(message.get("type")).endswith("_call_output"):
        conversation.answer(message.get("call_id"), None, message.get("output"))
    role = str(message.get("role")).lower()
    role = _ROLES.get(role, role)
    if role not in ("system", "user", "assistant", "tool"):
        return
    content = first(message, "content", "parts", "refusal")
    parts = mappings(content)
    results = [part for part in parts if part.get("type") in ("tool_result", "tool_call_response")]
    for part in results:
        result = first(part, "content", "response", "result")
        conversation.answer(first(part, "tool_use_id", "id"), None, result, part.get("is_error"))
    if role != "tool":
        conversation.say(role, content)
    elif not results:
        conversation.answer(message.get("tool_call_id"), message.get("name"), content)
    blocks = [part for part in parts if part.get("type") in ("tool_use", "tool_call")]
    for asked in (*mappings(message.get("tool_calls")), *mappings([message.get("function_call")]), *blocks):
        inner = mapping(first(asked, "function", "custom")) or asked
        name, arguments = str(inner.get("name") or "unknown"), first(inner, "arguments", "input", "args")
        conversation.ask(TraceToolCall(name, asked.get("id"), arguments, asked_at=len(conversation.turns)))
