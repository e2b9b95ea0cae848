"""One recorded conversation and its tool calls, whatever format it came in."""

import re
from dataclasses import dataclass, field
from typing import Any

from causeval.traces.loose_json import json_or_text, mapping, text_of

# "Error 503 from billing" and "error: busy" report a failure. "Errors: 0" and "Error-free" do not.
_ERROR_TEXT = re.compile(r"\s*((Error|ERROR)\b(?!-\w)|(?i:error)(:| \d))")


@dataclass(eq=False)
class TraceToolCall:
    name: str
    id: Any = None
    raw_input: Any = None
    raw_output: Any = None
    """The raw fields are as recorded, for replaying. `input` and `output` are their parsed forms, for grading."""
    failed: bool | None = None
    """None when the recording does not say."""
    error: str | None = None
    input: Any = None
    output: Any = None
    asked_at: int = 0
    """The call's position in the conversation, as a number that grows with each turn or step."""
    has_span: bool = False

    @property
    def error_in_output(self) -> Any:
        is_error_text = isinstance(self.output, str) and _ERROR_TEXT.match(self.output)
        return self.output if is_error_text else mapping(self.output).get("error")

    @property
    def is_failure(self) -> bool:
        """Whether the call failed: by its recorded status, or if there is none by an error in its output."""
        return bool(self.error_in_output) if self.failed is None else self.failed


@dataclass
class TraceTurn:
    role: str
    content: str
    name: str | None = None
    call: TraceToolCall | None = None
    """The call that a tool's turn answers."""


@dataclass
class Conversation:
    turns: list[TraceTurn] = field(default_factory=list)
    calls: list[TraceToolCall] = field(default_factory=list)
    """In the order in which they were made. Each is also in `waiting` or in `answered`."""
    waiting: list[TraceToolCall] = field(default_factory=list)
    answered: list[TraceToolCall] = field(default_factory=list)
    """In the order in which their results came."""
    source_id: Any = None
    stated: dict[str, Any] = field(default_factory=dict)
    """Fields of a rubric case that the recording gives directly, so that they need not be taken from the turns."""
    root_span: dict[str, Any] | None = None
    mcp_servers: list[str] | None = None
    """None where the format does not tell an agent's built-in tools from those of MCP servers."""

    def last(self, role: str) -> str | None:
        return next((turn.content for turn in reversed(self.turns) if turn.role == role and turn.content.strip()), None)

    def say(self, role: str, content: Any) -> None:
        if (text := text_of(content)).strip():
            self.turns.append(TraceTurn(role, text))

    def ask(self, call: TraceToolCall) -> None:
        arguments = json_or_text(call.raw_input or {})
        call.input = {"raw": arguments} if isinstance(arguments, str) else arguments
        self.calls.append(call)
        self.waiting.append(call)

    def answer(self, call_id: Any, name: Any, content: Any, failed: Any = None) -> None:
        """Pair a result with its call by id, or else by name and order."""
        # The latest calls come first, so that an old call that was never answered cannot take a later call's result.
        waiting = sorted(self.waiting, key=lambda call: -call.asked_at)
        same_id = (call for call in waiting if call_id and call.id == call_id)
        in_order = (call for call in waiting if not (call_id and call.id) and name in (None, call.name))
        text, call = text_of(content), next(same_id, None) or next(in_order, None)
        if call:
            call.raw_output, call.output = content, json_or_text(text)
            call.failed = failed if isinstance(failed, bool) else call.failed
            self._mark_answered(call)
        self.turns.append(TraceTurn("tool", text, call.name if call else name and str(name), call))

    def add_span(self, span: TraceToolCall) -> None:
        """Merge in a tool's span. Its data overrides what the messages show of the same call."""
        free = [call for call in self.calls if not call.has_span]
        same_id = (call for call in free if span.id and call.id == span.id)
        same_name = (call for call in free if call.name == span.name and not (span.id and call.id))
        call = next(same_id, None) or next(same_name, None)
        if call is None:
            self.calls.append(call := span)
            self.waiting.append(call)
        if span.raw_input is not None:
            call.raw_input, call.input = span.raw_input, json_or_text(span.raw_input)
        if span.raw_output is not None:
            call.raw_output, call.output = span.raw_output, json_or_text(span.raw_output)
        call.failed = call.failed if span.failed is None else span.failed
        call.error, call.has_span = span.error or call.error, True
        self._mark_answered(call)

    def _mark_answered(self, call: TraceToolCall) -> None:
        if call in self.waiting:
            self.waiting.remove(call)
            self.answered.append(call)
