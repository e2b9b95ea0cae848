"""The anthropic provider."""

import json
from typing import Any

import anthropic

from causeval.model.config import ProviderConfig
from causeval.providers import faults
from causeval.providers.base import Reply, Request, ToolCall

# The API requires a limit, and thinking counts against it.
DEFAULT_MAX_TOKENS = 8192
_INSTRUCTING = ("system", "developer")


class AnthropicProvider:
    def __init__(self, settings: ProviderConfig, model: str, api_key: str | None) -> None:
        self.model = model
        self._settings = settings
        self._sdk = anthropic.Anthropic(
            api_key=api_key or "unused",
            base_url=settings.base_url,
            timeout=settings.timeout_ms / 1000,
            # The SDK would obey a Retry-After of any length.
            max_retries=0,
        )

    def send(self, request: Request) -> Reply:
        try:
            text = self._sdk.post("/v1/messages", body=self._body(request), cast_to=str)
        except anthropic.APIStatusError as error:
            raise faults.http_fault(error.status_code, error.response.headers, error.response.text) from None
        except anthropic.APITimeoutError:
            raise faults.timeout_fault(self._settings.timeout_ms) from None
        except anthropic.APIConnectionError as error:
            raise faults.connection_fault(self._sdk.base_url, error.__cause__) from None
        try:
            return _read_reply(json.loads(text))
        except (LookupError, TypeError, AttributeError, ValueError):
            raise faults.malformed_fault(text) from None

    def _body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self.model,
            "max_tokens": self._settings.max_tokens or DEFAULT_MAX_TOKENS,
            "messages": [message for message in request.messages if message["role"] not in _INSTRUCTING],
        }
        system = "\n\n".join(each["content"] for each in request.messages if each["role"] in _INSTRUCTING)
        if system.strip():
            body["system"] = system
        if request.tools:
            body["tools"] = [_tool(tool["function"]) for tool in request.tools]
        if request.schema:
            body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
        return body | self._settings.extra_body


def _tool(function: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": function["name"],
        "description": function.get("description", ""),
        "input_schema": function.get("parameters") or {"type": "object"},
    }


def _read_reply(body: Any) -> Reply:
    blocks, stop, usage = body["content"], body.get("stop_reason"), body.get("usage") or {}
    inputs = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    return Reply(
        text="".join(block["text"] for block in blocks if block["type"] == "text"),
        tool_calls=tuple(
            ToolCall(name=block["name"], arguments=json.dumps(block["input"]), id=block["id"])
            for block in blocks
            if block["type"] == "tool_use"
        ),
        truncated=stop in ("max_tokens", "model_context_window_exceeded", "pause_turn"),
        withheld=f"stop_reason {stop}" if stop in ("refusal", "schema_enforcement_failed") else None,
        input_tokens=sum(usage.get(key) or 0 for key in inputs) if usage else None,
        output_tokens=usage.get("output_tokens"),
    )
