"""A prompt file, and the messages that it holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Span(NamedTuple):
    start: int
    end: int

    def of(self, text: str) -> str:
        return text[self.start : self.end]


@dataclass(frozen=True)
class Passage:
    """One message's text, decoded and with plain newlines, and where each character sits in its file."""

    role: str
    content: str
    """What a model is sent. Unlike `text`, it keeps the file's line ends."""
    text: str
    starts: Sequence[int]
    ends: Sequence[int]
    place: Span
    """All of it in the file, with its quotes if it has any."""
    is_encoded: bool = False
    """It is a value in JSON, YAML or Python."""
    is_nested: bool = False
    """It is a message in JSON that is itself such a value."""

    @property
    def instructs(self) -> bool:
        return self.role in ("system", "developer")

    def in_file(self, span: Span) -> Span:
        return Span(self.starts[span.start], self.ends[span.end - 1])


@dataclass(frozen=True)
class PromptFile:
    name: str
    """Its path from the project's folder, with forward slashes, and then any ::selector."""
    text: str
    """The whole file's, even if a selector picks a part."""
    passages: tuple[Passage, ...]
    code: frozenset[str] = frozenset()
    """The fields of an f-string. They are run, so no mutant may add one."""

    @property
    def path(self) -> str:
        return self.name.partition("::")[0]


PromptTexts = dict[str, str]
"""What a runner is given: the whole text of each prompt file, by name."""
