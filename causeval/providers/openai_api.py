"""The openai, compatible and ollama providers."""

import json
import os
from typing import Any

import openai

from causeval.errors import Fault
from causeval.model.config import ProviderConfig
from causeval.providers import faults
from causeval.providers.base import Reply, Request
from causeval.providers.chat_format import read_reply, request_body
from causeval.providers.deadline import deadline_hooks

# Ollama cuts input at its context size, 2,048 tokens or more, and reports only what it kept.
_SMALLEST_OLLAMA_CONTEXT = 2000
_IMPLAUSIBLE_CHARACTERS_PER_TOKEN = 7


class OpenAIProvider:
    def __init__(self, settings: ProviderConfig, model: str, api_key: str | None) -> None:
        self.model = model
        self._settings = settings
        self._sdk = openai.OpenAI(
            # The SDK demands a key, and would otherwise send OPENAI_API_KEY to any server.
            api_key=api_key or "unused",
            base_url=settings.base_url,
            timeout=settings.timeout_ms / 1000,
            max_retries=0,
            default_headers=None if settings.type == "openai" else _without_openais_headers(),
            http_client=openai.DefaultHttpxClient(event_hooks=deadline_hooks(settings.timeout_ms / 1000)),
        )

    def send(self, request: Request) -> Reply:
        body = {"model": self.model} | request_body(self._settings, request)
        try:
            text = self._sdk.post("/chat/completions", body=body, cast_to=str)
        except openai.APIStatusError as error:
            raise faults.http_fault(error.status_code, error.response.headers, error.response.text) from None
        except openai.APITimeoutError:
            raise faults.timeout_fault(self._settings.timeout_ms) from None
        except openai.APIConnectionError as error:
            raise faults.connection_fault(self._sdk.base_url, error.__cause__) from None
        try:
            reply = read_reply(json.loads(text))
        except ValueError:
            raise faults.malformed_fault(text) from None
        if self._settings.type == "ollama":
            _check_input_was_read(request, reply.input_tokens or 0)
        return reply


def _without_openais_headers() -> dict[str, Any]:
    """The SDK takes these from the environment, and would send them to any server."""
    custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
    return dict.fromkeys(filter(None, ["OpenAI-Organization", "OpenAI-Project", *custom]), openai.Omit())


def _check_input_was_read(request: Request, tokens: int) -> None:
    characters = sum(len(message["content"] or "") for message in request.messages)
    if tokens >= _SMALLEST_OLLAMA_CONTEXT and characters > tokens * _IMPLAUSIBLE_CHARACTERS_PER_TOKEN:
        message = f"Ollama read only {tokens} tokens of {characters} characters. Raise its context length."
        raise Fault("input-truncated", message)
