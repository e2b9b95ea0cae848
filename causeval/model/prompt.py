"""A prompt file, and the messages that it holds."""

import re
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import NamedTuple, Self

from causeval.model.base import Notice

CHARACTER = re.compile(r"\r\n|.", re.DOTALL)
"""Matches one character of a passage's text. A CRLF counts as one character."""
SEPARATOR = "::"
"""Separates a prompt's file from its selector, and one selector from the next."""
SKILL_FILE = "skill.md"
"""The name of an Agent Skill's main file, in lower case."""
SENT_SUFFIX = " (as sent)"
"""Ends the name of a prompt that --sent took from a suite's requests, and that is mutated in those requests."""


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
    """`starts` and `ends` give the offsets in the file of each character of `text`."""
    place: Span
    """The span of the whole message in the file, with its quotes if it has any."""
    selector: str = ""
    """Its name within its file, if it has one."""
    parts: tuple[tuple[str, str], ...] = ()
    """The placeholders in its text that another text fills, each with that text's name."""
    stands_in: bool = False
    """Whether this is a user message that holds the instructions, because its prompt has no system message."""
    describes_tool: bool = False
    """Whether a suite sent the text as the description of a tool."""
    continues: tuple[str, str | int] | None = None
    """The path and the selector or index of a passage that a suite always sent with this one.

    The two are one prompt.
    """

    @classmethod
    def at(cls, role: str, content: str, places: Iterable[tuple[int, int]], place: Span) -> Self:
        """`places` gives the start and end in the file of each CHARACTER of the content."""
        starts, ends = array("l"), array("l")
        for start, end in places:
            starts.append(start)
            ends.append(end)
        return cls(role, content, plain_newlines(content), starts, ends, place)

    def named(self, selector: str, parts: tuple[tuple[str, str], ...] = ()) -> Self:
        return replace(self, selector=selector, parts=parts)

    def as_seen_in(self, original: "Passage") -> Self:
        """Copy `describes_tool` and `continues` from the unedited passage, since only a run can show them."""
        return replace(self, describes_tool=original.describes_tool, continues=original.continues)

    @property
    def instructs(self) -> bool:
        return self.stands_in or self.role in ("system", "developer")

    def in_file(self, span: Span) -> Span:
        return Span(self.starts[span.start], self.ends[span.end - 1])


@dataclass(frozen=True)
class PromptFile:
    name: str
    """Its path from the project's folder, with forward slashes, and then a ::selector for each part that is read."""
    text: str
    """The text of the whole file, even if a selector picks a part."""
    passages: tuple[Passage, ...]
    code: frozenset[str] = frozenset()
    """The placeholders for computed parts, such as an f-string's fields. No mutant adds or changes one."""
    notices: tuple[Notice, ...] = ()
    """What could not be read when the prompts were loaded."""

    @property
    def path(self) -> str:
        return split_name(self.name)[0]


def split_name(name: str) -> tuple[str, str]:
    """A prompt's path, and its selector or an empty string."""
    path, _, selector = name.partition(SEPARATOR)
    return path, selector


def skill_of(path: str, prompt_paths: Iterable[str]) -> str | None:
    """The folder of the nearest SKILL.md among the prompts that is beside or above this prompt."""
    folders = {path.parent for path in map(PurePosixPath, prompt_paths) if path.name.lower() == SKILL_FILE}
    return next((str(folder) for folder in PurePosixPath(path).parents if folder in folders), None)


def plain_newlines(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)


PromptTexts = dict[str, str]
"""What a runner is given: the whole text of each prompt file, by name."""
