"""OpenAI's chat completions, which Azure, most gateways, Ollama, llama.cpp and the embedded model speak too."""

from collections.abc import Iterator
from typing import Any

from causeval.providers.apis.base import Api, Json, Text, content_texts, kind_of, text_and_ending, tool_call
from causeval.providers.base import Reply, Token, ToolCall

_ECHOED = ("reasoning_content", "reasoning_details", "extra_content")


def texts(body: Json) -> Iterator[Text]:
    for index, message in enumerate(body["messages"]):
        yield from content_texts(kind_of(message), message.get("content"), ("messages", index, "content"))


def read_reply(body: Any) -> Reply:
    choice = body["choices"][0]
    message, finish = choice["message"], str(choice.get("finish_reason")).lower()
    usage = body.get("usage") or {}
    cache = usage.get("prompt_tokens_details") or {}
    text = _text(message.get("content") or (message.get("audio") or {}).get("transcript") or "")
    calls = message.get("tool_calls") or []
    if not calls and message.get("function_call"):
        calls = [{"function": message["function_call"]}]
    withheld = f"refusal: {message['refusal']}" if message.get("refusal") else None
    if finish in ("tool_calls", "function_call") and not calls:
        withheld = withheld or f"finish_reason {finish}, but no tool call came with it"
    error = choice.get("error") or body.get("error")
    return Reply(
        **text_and_ending(text, "finish_reason", choice.get("finish_reason"), error, withheld),
        tool_calls=tuple(map(_tool_call, calls)),
        input_tokens=usage.get("prompt_tokens"),
        output_tokens=_output_tokens(usage),
        # The fallback keys on the next two lines are DeepSeek's and LiteLLM's.
        cached_tokens=cache.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
        cache_written_tokens=cache.get("cache_write_tokens") or usage.get("cache_creation_input_tokens") or 0,
        web_searches=(usage.get("server_tool_use") or {}).get("web_search_requests") or 0,
        service_tier=body.get("service_tier"),
        model=body.get("model"),
        echo=_echoed(message) | {"tool_calls": [_echoed(call) for call in calls]},
        tokens=_tokens(choice.get("logprobs") or {}),
    )


def join_events(events: list[Json]) -> Json:
    message: Json = {"content": "", "refusal": ""}
    choice: Json = {"message": message}
    body: Json = {"choices": [choice]}
    calls: dict[object, Json] = {}
    for event in events:
        body |= {key: event[key] for key in ("model", "service_tier", "usage", "error") if event.get(key)}
        for part in event.get("choices") or ():
            if part.get("index"):
                continue
            choice |= {key: part[key] for key in ("finish_reason", "error") if part.get(key)}
            delta = part.get("delta") or {}
            message["content"] += _text(delta.get("content") or "")
            message["refusal"] += delta.get("refusal") or ""
            old_style = [{"function": delta["function_call"]}] if delta.get("function_call") else []
            for piece in delta.get("tool_calls") or old_style:
                empty = {"id": piece.get("id"), "function": {"name": "", "arguments": ""}}
                function = calls.setdefault(piece.get("index", piece.get("id")), empty)["function"]
                for key in function:
                    function[key] += (piece.get("function") or {}).get(key) or ""
    message["tool_calls"] = list(calls.values())
    return body


def _output_tokens(usage: Json) -> int | None:
    """The output tokens, thinking included. xAI and Gemini count thinking only in `total_tokens`."""
    written: int | None = usage.get("completion_tokens")
    if written is None or usage.get("prompt_tokens") is None:
        return written
    return max(written, int((usage.get("total_tokens") or 0) - usage["prompt_tokens"]))


def _echoed(fields: Json) -> Json:
    return {key: fields[key] for key in _ECHOED if fields.get(key) is not None}


def _text(content: Any) -> Any:
    """The text of a message's content, without any reasoning parts."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return content


def _tokens(logprobs: Json) -> tuple[Token, ...]:
    """The reply's tokens with their alternatives. Empty if any lacks them, since logprobs alone are of no use."""
    tokens = logprobs.get("content") or ()
    if not all(token.get("top_logprobs") for token in tokens):
        return ()
    return tuple(
        Token(
            text=token["token"],
            alternatives={
                option["token"]: option["logprob"]
                for option in token["top_logprobs"][::-1]
                if option["logprob"] is not None
            },
        )
        for token in tokens
    )


def _tool_call(call: Json) -> ToolCall:
    function = call.get("function") or call["custom"]
    return tool_call(function["name"], function.get("arguments") or function.get("input"), call.get("id"))


CHAT = Api("chat", "/chat/completions", texts, read_reply, join_events)
