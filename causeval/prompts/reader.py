"""The interface for prompt formats. A format subclasses Reader and gets an entry in `loading.READERS`."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import NamedTuple

from causeval.errors import UsageError
from causeval.files import BOM
from causeval.model.edits import Edit
from causeval.model.prompt import Passage, PromptFile, Span
from causeval.prompts import editing

WATCH_INSTEAD = "To test the prompts that your suite sends, run `causeval verify` with the suite and no prompt."


class ImportedName(NamedTuple):
    """A name that goes into a prompt, and is imported from another module."""

    module: str
    name: str
    is_sure: bool
    """Whether the name is known to go into a prompt.

    If so, any sentence that it leads to counts, instruction or not.
    """


@dataclass
class Chosen:
    """The prompts that were found in one file, and the names to follow into others."""

    selectors: list[str] = field(default_factory=list)
    """An empty selector stands for the whole file."""
    imported_names: list[ImportedName] = field(default_factory=list)


class Reader(ABC):
    """Reads and edits the prompts of one file format. A subclass's methods get the file's text without any BOM."""

    is_readable = True
    """False if only a run of the suite can find the prompts in such a file."""
    selector_hint: str | None = None
    """How to name a prompt inside such a file. None if the format takes no ::selector."""
    escapes: tuple[editing.Escape, ...] = (str,)
    """The ways in which new text may have to be written in the file, tried in order."""
    placeholders: tuple[str, ...] = ()
    """Patterns for the variables that the language's own formatting fills in. Mutations keep them."""
    may_be_one_line = False
    """Whether the whole file may be one line. A diff then stops at the nearest quotes, to leave out other values."""

    @abstractmethod
    def read(self, name: str, text: str) -> PromptFile:
        """Find the messages in the text."""

    def may_hold_prompt(self, path: str, text: str) -> bool:
        """A quick check that is made on each file of a folder before `find`."""
        return True

    def find(self, path: str, text: str) -> Chosen:
        """The prompts, if any, in a file that came up in the search of a folder."""
        return Chosen([""])

    def choose(self, path: str, text: str, selector: str) -> Chosen:
        """The prompts that the user means by a file's name, with or without a selector."""
        return Chosen([selector])

    def every_text(self, path: str, text: str) -> Iterator[tuple[str, str]]:
        """The selector of each text in the file, prompt or not, and roughly what it says."""
        return iter(())

    def follow(self, path: str, text: str, imported: ImportedName) -> Chosen:
        """The texts behind a name that another file imports from this file."""
        return Chosen()

    def parse(self, name: str, text: str) -> PromptFile:
        file = self.read(name, text.removeprefix(BOM))
        if text.startswith(BOM):
            file = replace(file, text=text, passages=tuple(map(_after_bom, file.passages)))
        if any(passage.instructs for passage in file.passages):
            return file
        # The user messages after the first answer are examples or inputs.
        opening = [
            replace(passage, stands_in=True)
            for passage in takewhile(lambda passage: passage.role == "user", file.passages)
        ]
        if not opening:
            raise UsageError(f"{name}: there is no system message here, and no user message in its place.")
        return replace(file, passages=(*opening, *file.passages[len(opening) :]))

    def reread(self, file: PromptFile, text: str) -> PromptFile:
        """Read the same prompt from the mutated text of its file."""
        edited = self.parse(file.name, text)
        originals = {passage.selector: passage for passage in file.passages}
        passages = (passage.as_seen_in(originals.get(passage.selector, passage)) for passage in edited.passages)
        return replace(edited, passages=tuple(passages))

    def file_edits(self, file: PromptFile, edits: editing.PassageEdits) -> list[Edit] | None:
        """Translate edits to the passages into edits to the file. None if they would break the file."""
        return editing.carry_into_file(file, edits, self.parse, self.escapes)


def _after_bom(passage: Passage) -> Passage:
    starts, ends = (array("l", (offset + 1 for offset in offsets)) for offsets in (passage.starts, passage.ends))
    return replace(passage, starts=starts, ends=ends, place=Span(passage.place.start + 1, passage.place.end + 1))
