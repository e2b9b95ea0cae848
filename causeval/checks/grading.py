"""The interface through which rubrics grade the answers to causeval's own evals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from causeval.model.evals import Eval
from causeval.providers.base import Meter


@dataclass(frozen=True)
class ToolEvent:
    """A call that the model made, and what it was told."""

    name: str
    arguments: str
    """JSON text, as the model wrote it."""
    result: str
    is_error: bool = False


class Grader(Protocol):
    identity: str
    """A hash of all that decides its grades."""

    def failure(
        self, case: Eval, conversation: list[dict[str, Any]], answer: str, events: Sequence[ToolEvent], meter: Meter
    ) -> str | None:
        """Why the answer fails the eval's rubrics, or None when it passes. Raises Fault when it cannot tell."""

    def most_calls(self, case: Eval) -> int: ...

    def stop(self) -> None:
        """End the calls that are under way."""
