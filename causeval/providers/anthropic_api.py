"""The anthropic provider."""

import json
from typing import Any

import anthropic

from causeval.model.config import ProviderConfig
from causeval.providers.apis.messages import MESSAGES
from causeval.providers.apis.reading import read_text_of_reply
from causeval.providers.base import Reply, Request
from causeval.providers.caching import INSTRUCTING_ROLES, shared_prefix, system_text
from causeval.providers.transport import SdkTransport

# The API requires a limit, and thinking counts against it.
DEFAULT_MAX_TOKENS = 8192
# The API's version of 2026-10-21, which the SDK asks for, rejects these settings.
_SAMPLING = {"temperature", "top_p", "top_k"}
_VERSION_WITH_SAMPLING = "2023-06-01"


class AnthropicProvider:
    def __init__(self, settings: ProviderConfig, model: str, api_key: str | None) -> None:
        self.model = model
        self._settings = settings
        version = {"anthropic-version": _VERSION_WITH_SAMPLING} if _SAMPLING & settings.extra_body.keys() else {}
        headers = version | {name.lower(): value for name, value in settings.headers.items()}
        self._transport = SdkTransport(anthropic, anthropic.Anthropic, settings, api_key, headers)

    def send(self, request: Request) -> Reply:
        return read_text_of_reply(MESSAGES, self._transport.post("/v1/messages", self._body(request)))

    def _body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self.model,
            "max_tokens": self._settings.max_tokens or DEFAULT_MAX_TOKENS,
            "messages": _messages(request),
        }
        system = system_text(request)
        # A cache setting of the user's own could clash with ours.
        if "cache_control" not in self._settings.extra_body and (prefix := shared_prefix(request)):
            body["system"] = [{"type": "text", "text": prefix, "cache_control": {"type": "ephemeral"}}]
        elif system.strip():
            body["system"] = system
        if request.tools:
            body["tools"] = [_tool(tool["function"]) for tool in request.tools]
        if request.schema:
            body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
        return body | self._settings.extra_body


def _messages(request: Request) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    for index, message in enumerate(request.messages):
        if message["role"] == "tool":
            key = message["tool_call_id"]
            result = {"type": "tool_result", "tool_use_id": key, "content": message["content"]}
            # All the results of one reply go in one user message.
            if request.messages[index - 1]["role"] != "tool":
                messages.append({"role": "user", "content": []})
            messages[-1]["content"].append(result | ({"is_error": True} if key in request.failed_calls else {}))
        elif message.get("tool_calls"):
            thinking = request.echoes.get(index, {}).get("thinking", [])
            text = [{"type": "text", "text": message["content"]}] if (message["content"] or "").strip() else []
            messages.append({"role": "assistant", "content": [*thinking, *text, *map(_use, message["tool_calls"])]})
        elif message["role"] not in INSTRUCTING_ROLES:
            messages.append(message)
    return messages


def _use(call: dict[str, Any]) -> dict[str, Any]:
    function = call["function"]
    return {"type": "tool_use", "id": call["id"], "name": function["name"], "input": json.loads(function["arguments"])}


def _tool(function: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": function["name"],
        "description": function.get("description", ""),
        "input_schema": function.get("parameters") or {"type": "object"},
    }
