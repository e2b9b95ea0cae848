"""Where in the project's code a model call was made."""

from typing import NamedTuple


class StackFrame(NamedTuple):
    file: str
    """Its absolute path in the user's own tree."""
    function: str
    line: int
    position: int
    """Tells apart two calls on one line."""
