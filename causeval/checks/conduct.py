"""What the model said and did. Checks never see a tool's results or the user's words."""

from collections.abc import Sequence
from dataclasses import dataclass

from causeval.errors import Fault
from causeval.providers.base import Reply, ToolCall


def cut_off() -> Fault:
    message = "the answer was cut off by the token limit, and more text could change the result. Raise maxTokens."
    return Fault("truncated", message)


def call_line(call: ToolCall) -> str:
    return f"[tool call] {call.name}({call.arguments})"


@dataclass(frozen=True)
class ToolEvent:
    """A call that the model made, and what it was told."""

    name: str
    arguments: str
    """JSON text, as the model wrote it."""
    result: str
    is_error: bool = False


@dataclass(frozen=True)
class Conduct:
    replies: Sequence[Reply]
    unfinished: Fault | None = None
    """Why the run was cut off, if it was."""
    could_reply_again: bool = False
    """Whether the model could have given further replies if left to finish, and not only a longer last one."""
    earlier_calls: Sequence[ToolCall] = ()
    """The calls made before these replies, to which a check's `after` and `before` may refer."""

    @property
    def prose(self) -> str:
        return "\n".join(reply.text for reply in self.replies if reply.text)

    @property
    def call_lines(self) -> str:
        return "\n".join(call_line(call) for reply in self.replies for call in reply.tool_calls)

    def require_finished(self) -> None:
        if self.unfinished:
            raise self.unfinished
