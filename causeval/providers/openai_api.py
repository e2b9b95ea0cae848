"""The openai, compatible and ollama providers."""

import logging
import os

from causeval import redact
from causeval.errors import Fault
from causeval.model.base import Notice
from causeval.model.config import ProviderConfig
from causeval.providers import chat_format, responses_format
from causeval.providers.apis.chat import CHAT
from causeval.providers.apis.reading import read_text_of_reply
from causeval.providers.apis.responses import RESPONSES
from causeval.providers.base import Reply, Request
from causeval.providers.transport import PlainTransport, SdkTransport

log = logging.getLogger("causeval")

# Ollama cuts input at its context size, 2,048 tokens or more, and reports only what it kept.
_SMALLEST_OLLAMA_CONTEXT = 2000
_IMPLAUSIBLE_CHARACTERS_PER_TOKEN = 7


class OpenAIProvider:
    def __init__(self, settings: ProviderConfig, model: str, api_key: str | None) -> None:
        self.model = model
        self.notices: list[Notice] = []
        self._settings = settings
        self._uses_responses = settings.api == "responses"
        self._keeps_reasoning = True
        self._transport = _transport(settings, api_key)

    def send(self, request: Request) -> Reply:
        if not self._uses_responses:
            try:
                return self._through_chat(request)
            except Fault as fault:
                if fault.code != "needs-responses" or self._settings.api == "chat":
                    raise
                self._switch_to_responses()
        return self._through_responses(request)

    def _through_chat(self, request: Request) -> Reply:
        body = {"model": self.model} | chat_format.request_body(self._settings, request)
        reply = read_text_of_reply(CHAT, self._transport.post("/chat/completions", body))
        if self._settings.type == "ollama":
            _check_input_was_read(request, reply.input_tokens or 0)
        return reply

    def _through_responses(self, request: Request) -> Reply:
        keeps_reasoning = self._keeps_reasoning
        body = {"model": self.model} | responses_format.request_body(self._settings, request, keeps_reasoning)
        try:
            return read_text_of_reply(RESPONSES, self._transport.post("/responses", body))
        except Fault as fault:
            if fault.code != "reasoning-refused" or not keeps_reasoning:
                raise
            self._keeps_reasoning = False
            return self._through_responses(request)

    def _switch_to_responses(self) -> None:
        if not self._uses_responses:
            self._uses_responses = True
            message = (
                f"The provider asked for its Responses API for {self.model}, so causeval changed over. "
                "`api: responses` in the config starts there."
            )
            log.warning(message)
            self.notices.append(Notice(code="api-changed", message=message))


def _transport(settings: ProviderConfig, api_key: str | None) -> SdkTransport | PlainTransport:
    if settings.type != "openai":
        return PlainTransport(settings, api_key)
    # It takes a second to import.
    import openai

    # Older versions of the SDK do not read this variable.
    lines = (line.partition(":") for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines())
    custom = {name.strip(): value.strip() for name, colon, value in lines if colon}
    redact.remember_headers(custom.items())
    # The SDK lets a header replace its own only if the two are spelled alike.
    headers = {name.title(): value for name, value in (custom | settings.headers).items()}
    return SdkTransport(openai, openai.OpenAI, settings, api_key, headers)


def _check_input_was_read(request: Request, tokens: int) -> None:
    characters = sum(len(message["content"] or "") for message in request.messages)
    if tokens >= _SMALLEST_OLLAMA_CONTEXT and characters > tokens * _IMPLAUSIBLE_CHARACTERS_PER_TOKEN:
        message = f"Ollama read only {tokens} tokens of {characters} characters. Raise its context length."
        raise Fault("input-truncated", message)
