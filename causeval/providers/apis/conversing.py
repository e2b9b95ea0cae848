"""Write new turns into a request that an application made, in that request's own API."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from causeval.providers.apis.base import Json, ModelRequest
from causeval.providers.apis.bedrock import CONVERSE
from causeval.providers.apis.chat import CHAT
from causeval.providers.apis.gemini import GEMINI
from causeval.providers.apis.interactions import INTERACTIONS
from causeval.providers.apis.messages import MESSAGES
from causeval.providers.apis.ollama import OLLAMA
from causeval.providers.apis.responses import RESPONSES
from causeval.providers.base import Request
from causeval.providers.caching import INSTRUCTING_ROLES, system_text

_CONVERSATION_KEYS = {RESPONSES: "input", INTERACTIONS: "input", GEMINI: "contents"}
# Anthropic's API needs a limit, and the application's own may be too low for a JSON answer.
_ROOM_FOR_AN_ANSWER = 1024


def followed_by(request: ModelRequest, messages: Sequence[Json]) -> ModelRequest:
    """The request with `messages` appended. They are plain user and assistant turns, in OpenAI's chat format."""
    if not messages:
        return request
    if request.api not in _CONVERSATION_KEYS and "messages" not in request.body:
        # A plain completion has one text in place of turns.
        text = request.of_kind("user")[-1]
        return request.with_texts(
            {text: "\n\n".join([text.text, *(message["content"] for message in messages)]).strip()}
        )
    key = _CONVERSATION_KEYS.get(request.api, "messages")
    earlier = request.body.get(key) or []
    earlier = [_turn(request, {"role": "user", "content": earlier})] if isinstance(earlier, str) else earlier
    turns = [_turn(request, message) for message in messages]
    return replace(request, body=request.body | {key: [*(earlier if isinstance(earlier, list) else [earlier]), *turns]})


def asked_of_its_model(request: ModelRequest, question: Request) -> ModelRequest:
    """Put a question of causeval's own to the request's model, without the application's prompt, tools or formats."""
    body: Json = {key: request.body[key] for key in ("model", "anthropic_version") if key in request.body}
    system = system_text(question)
    if request.api is OLLAMA:
        body["stream"] = False
    if request.api not in _CONVERSATION_KEYS and "messages" not in request.body:
        text = request.of_kind("user")[-1]
        body[str(text.place[0])] = system
    elif request.api in (CHAT, OLLAMA):
        body["messages"] = [{"role": "system", "content": system}]
        if question.schema and request.api is CHAT:
            schema = {"name": "answer", "strict": True, "schema": question.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
    elif request.api is RESPONSES:
        body |= {"instructions": system, "store": False}
    elif request.api is MESSAGES:
        body |= {"system": system, "max_tokens": _ROOM_FOR_AN_ANSWER, "messages": []}
    elif request.api is CONVERSE:
        body |= {"system": [{"text": system}], "messages": []}
    elif request.api is INTERACTIONS:
        body |= {"system_instruction": system, "store": False}
    else:
        body["systemInstruction"] = {"parts": [{"text": system}]}
    turns = [message for message in question.messages if message["role"] not in INSTRUCTING_ROLES]
    return followed_by(replace(request, body=body), turns)


def _turn(request: ModelRequest, message: Json) -> dict[str, Any]:
    text = message["content"] or "(no text)"
    if request.api is GEMINI:
        return {"role": "user" if message["role"] == "user" else "model", "parts": [{"text": text}]}
    if request.api is INTERACTIONS:
        step = "user_input" if message["role"] == "user" else "model_output"
        return {"type": step, "content": [{"type": "text", "text": text}]}
    return {"role": message["role"], "content": [{"text": text}] if request.api is CONVERSE else text}
