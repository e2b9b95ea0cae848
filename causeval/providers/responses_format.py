"""Write a request for OpenAI's Responses API. Nothing is stored there, so each request holds the whole conversation."""

from collections.abc import Iterator
from typing import Any

from causeval.errors import Fault
from causeval.model.config import ProviderConfig
from causeval.providers.base import Request

_Json = dict[str, Any]


def request_body(settings: ProviderConfig, request: Request, keeps_reasoning: bool) -> _Json:
    """With `keeps_reasoning`, the model's reasoning comes back encrypted, to be sent again with a tool's result."""
    if request.logprobs:
        raise Fault("logprobs-refused", "logprobs are read only from chat completions")
    items = [
        item for index, message in enumerate(request.messages) for item in _items(message, request.echoes.get(index))
    ]
    body: _Json = {"input": items, "store": False}
    if settings.temperature is not None:
        body["temperature"] = settings.temperature if request.temperature is None else request.temperature
    if settings.max_tokens:
        body["max_output_tokens"] = settings.max_tokens
    if request.tools:
        # This API makes tools strict by default, and most schemas written for chat completions would be refused.
        body["tools"] = [{"type": "function", "strict": False, **tool["function"]} for tool in request.tools]
        body |= {"include": ["reasoning.encrypted_content"]} if keeps_reasoning else {}
    extra = _from_chat_settings(settings.extra_body)
    if request.schema:
        schema = {"type": "json_schema", "name": "answer", "strict": True, "schema": request.schema}
        extra["text"] = extra.get("text", {}) | {"format": schema}
    return body | extra


def _items(message: _Json, echo: _Json | None) -> Iterator[_Json]:
    """The input items for one chat message. `echo` is the provider's own reply, if the message was one."""
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
        return
    calls = [
        {"type": "function_call", "call_id": call["id"], **call["function"]} for call in message.get("tool_calls", ())
    ]
    earlier = (echo or {}).get("output", ())
    if not any(item.get("encrypted_content") for item in earlier):
        if message["content"] or not calls:
            yield {"role": message["role"], "content": message["content"] or ""}
        yield from calls
        return
    # Reasoning must come back in its place, before the items that it led to.
    for item in earlier:
        if item["type"] == "function_call":
            yield item | calls.pop(0)
        elif item["type"] != "reasoning" or item.get("encrypted_content"):
            yield item


def _from_chat_settings(extra_body: _Json) -> _Json:
    """Rename the settings of chat completions to this API's, so that one config works for both."""
    extra = dict(extra_body)
    for name in ("max_tokens", "max_completion_tokens"):
        if name in extra:
            extra["max_output_tokens"] = extra.pop(name)
    for name, section, key in (("reasoning_effort", "reasoning", "effort"), ("verbosity", "text", "verbosity")):
        if name in extra:
            extra[section] = {key: extra.pop(name)} | extra.get(section, {})
    if isinstance(form := extra.pop("response_format", None), dict):
        extra["text"] = {"format": {"type": form.get("type"), **form.get("json_schema", {})}} | extra.get("text", {})
    if isinstance(choice := extra.get("tool_choice"), dict) and "function" in choice:
        extra["tool_choice"] = {"type": "function", **choice["function"]}
    return extra
