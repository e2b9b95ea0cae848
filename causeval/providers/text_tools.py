"""Tool calls as plain text, for an embedded model whose chat template has no place for them.

SmolLM2's template drops tools and SmolLM3's drops earlier calls, though both models know these tags.
"""

import json
import re
from dataclasses import replace
from typing import Any

from causeval.errors import Fault
from causeval.providers.base import Reply, Request, ToolCall
from causeval.redact import excerpt

_OFFER = """\
### Tools

You can call these functions:

<tools>
{tools}
</tools>

To call a function, write its name and arguments as JSON in <tool_call></tool_call> tags:
<tool_call>
{{"name": <function-name>, "arguments": <args-json-object>}}
</tool_call>

### Instructions

"""
_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
# Small models forget the tags, or use other ones. Such a call must not be read as a decision not to call.
_BARE_CALL = re.compile(
    r'(?:(?:```(?:json)?|<\w+>)\s*)?((?:\[\s*)?\{\s*"name"\s*:\s*"[^"]*"\s*,\s*"arguments"(?:.*[}\]])?)', re.DOTALL
)


def in_text(request: Request, offer: bool = True) -> Request:
    """The request with its tools and calls written as text.

    With `offer`, the list of tools goes before the prompt, so that every mutant reuses that part of the engine's cache.
    """
    messages = [_plain(message) for message in request.messages]
    if offer:
        own = messages.pop(0)["content"] if messages[0]["role"] in ("system", "developer") else ""
        messages.insert(0, {"role": "system", "content": _OFFER.format(tools="\n".join(signatures(request))) + own})
    return replace(request, messages=messages, tools=None, echoes={})


def signatures(request: Request) -> list[str]:
    return [json.dumps(tool["function"], ensure_ascii=False) for tool in request.tools or ()]


def _plain(message: dict[str, Any]) -> dict[str, Any]:
    if message["role"] == "tool":
        return {"role": "user", "content": f"<tool_response>\n{message['content']}\n</tool_response>"}
    calls = (
        f'<tool_call>\n{{"name": {json.dumps(function["name"])}, "arguments": {function["arguments"]}}}\n</tool_call>'
        for function in (call["function"] for call in message.get("tool_calls", ()))
    )
    return {"role": message["role"], "content": "\n".join(filter(None, (message["content"], *calls)))}


def with_calls(reply: Reply) -> Reply:
    calls: list[ToolCall] = []
    # A call inside the model's reasoning does not count.
    thoughts, end, answer = reply.text.rpartition("</think>")
    if "<tool_call>" not in answer and (bare := _BARE_CALL.search(answer)):
        answer = f"{answer[: bare.start()]}<tool_call>{bare[1]}"
    for block in _CALL.findall(answer):
        try:
            calls += _calls(json.loads(block))
        except (ValueError, LookupError, TypeError, RecursionError):
            if not reply.truncated:
                # If it were left as text, the broken call would pass mustNotCall and fail mustCall.
                raise Fault("bad-tool-call", f"the model's tool call cannot be read: {excerpt(block)}") from None
    return reply.model_copy(update={"text": thoughts + end + _CALL.sub("", answer).strip(), "tool_calls": tuple(calls)})


def _calls(written: Any) -> list[ToolCall]:
    return [
        ToolCall(name=call["name"], arguments=json.dumps(call.get("arguments", {}), ensure_ascii=False))
        for call in (written if isinstance(written, list) else [written])
    ]
