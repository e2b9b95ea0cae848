"""Write a request in OpenAI's chat-completions format, which Ollama, llama.cpp and the embedded model speak too."""

from typing import Any

from causeval.model.config import ProviderConfig
from causeval.providers.base import Request

_TOKEN_LIMIT_KEYS = {"max_tokens", "max_completion_tokens"}
# Some servers refuse a request for more alternatives than this.
_TOP_LOGPROBS = 5


def request_body(settings: ProviderConfig, request: Request) -> dict[str, Any]:
    """The request's body. It holds only configured settings, as some models reject any temperature or `max_tokens`."""
    messages = [_with_echo(message, request.echoes.get(index)) for index, message in enumerate(request.messages)]
    body: dict[str, Any] = {"messages": messages}
    if settings.temperature is not None:
        body["temperature"] = settings.temperature if request.temperature is None else request.temperature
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
    if request.logprobs:
        body |= {"logprobs": True, "top_logprobs": _TOP_LOGPROBS}
    if request.only_one_of:
        body |= {"grammar": f"root ::= [{request.only_one_of}]", "max_tokens": 1}
    return body | settings.extra_body


def _with_echo(message: dict[str, Any], echo: dict[str, Any] | None) -> dict[str, Any]:
    if not echo:
        return message
    calls = [call | extra for call, extra in zip(message["tool_calls"], echo["tool_calls"], strict=True)]
    return message | echo | {"tool_calls": calls}
