"""The messages of a conversation in which a model calls tools, in the form that every provider takes back."""

from typing import Any

from causeval.providers.base import Reply, Request, ToolCall


class ChatHistory:
    def __init__(self, opening: list[dict[str, Any]]) -> None:
        self._messages = list(opening)
        self._echoes: dict[int, dict[str, Any]] = {}
        self._failed_calls: set[str] = set()
        self._calls_made = 0

    def request(self, tools: list[dict[str, Any]] | None) -> Request:
        failed = frozenset(self._failed_calls)
        return Request(list(self._messages), tools, failed_calls=failed, echoes=dict(self._echoes))

    def add_text(self, role: str, text: str) -> None:
        self._messages.append({"role": role, "content": text})

    def add_calls(self, reply: Reply) -> dict[str, ToolCall]:
        """Add a reply that calls tools, and return its calls by the ids that their results must name."""
        # A provider's own ids are random, which no recording could replay. Mistral takes nine letters and digits.
        calls = {f"call{number:05}": call for number, call in enumerate(reply.tool_calls, self._calls_made + 1)}
        self._calls_made += len(calls)
        if reply.echo:
            self._echoes[len(self._messages)] = reply.echo
        listed = [{"id": call_id, "type": "function", "function": _function(call)} for call_id, call in calls.items()]
        self._messages.append({"role": "assistant", "content": reply.text, "tool_calls": listed})
        return calls

    def add_result(self, call_id: str, text: str, is_error: bool = False) -> None:
        self._messages.append({"role": "tool", "tool_call_id": call_id, "content": text})
        if is_error:
            self._failed_calls.add(call_id)


def _function(call: ToolCall) -> dict[str, str]:
    """The call as it is sent back. Arguments that are not a JSON object become {}, or servers would reject them."""
    return {"name": call.name, "arguments": call.arguments if call.parsed_arguments() else "{}"}
