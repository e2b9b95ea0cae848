"""OpenAI's chat-completions format, which Ollama, llama.cpp and the embedded model speak too."""

import json
from typing import Any

from causeval.model.config import ProviderConfig
from causeval.providers.base import Reply, Request, ToolCall
from causeval.providers.faults import malformed_fault

_TOKEN_LIMIT_KEYS = {"max_tokens", "max_completion_tokens"}
_WITHHELD = {"content_filter", "error", "abort", "insufficient_system_resource"}


def request_body(settings: ProviderConfig, request: Request) -> dict[str, Any]:
    """Only what was configured: some models reject any temperature, `n` or `max_tokens`."""
    body: dict[str, Any] = {"messages": request.messages}
    if settings.temperature is not None:
        body["temperature"] = settings.temperature
    if settings.seed is not None:
        # With one seed, every repeat would be the same sample.
        body["seed"] = settings.seed + request.repetition - 1
    if settings.max_tokens and not _TOKEN_LIMIT_KEYS & settings.extra_body.keys():
        body["max_completion_tokens" if settings.type == "openai" else "max_tokens"] = settings.max_tokens
    if request.tools:
        body["tools"] = request.tools
    if request.schema:
        schema = {"name": "answer", "strict": True, "schema": request.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return body | settings.extra_body


def read_reply(body: Any) -> Reply:
    try:
        choice = body["choices"][0]
        message, finish = choice["message"], choice.get("finish_reason")
        usage = body.get("usage") or {}
        withheld = f"finish_reason {finish}" if finish in _WITHHELD else None
        return Reply(
            text=_text(message.get("content") or ""),
            tool_calls=tuple(map(_tool_call, message.get("tool_calls") or ())),
            truncated=finish in ("length", "model_length"),
            withheld=f"refusal: {message['refusal']}" if message.get("refusal") else withheld,
            input_tokens=usage.get("prompt_tokens"),
            output_tokens=usage.get("completion_tokens"),
        )
    except (LookupError, TypeError, AttributeError, ValueError):
        raise malformed_fault(body) from None


def _text(content: Any) -> Any:
    """Reasoning comes in fields or parts of its own, and is left out."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return content


def _tool_call(call: dict[str, Any]) -> ToolCall:
    arguments = call["function"].get("arguments") or "{}"
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(name=call["function"]["name"], arguments=text, id=call.get("id") or "")
