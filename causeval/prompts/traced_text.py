"""Prompts in files that no reader knows. Their passages come from tracing what a suite sent."""

import re
from bisect import bisect_left
from dataclasses import replace

from causeval.errors import UsageError
from causeval.model.edits import Edit, edits_between
from causeval.model.prompt import Passage, PromptFile, split_name
from causeval.prompts.alignment import edits_in_source
from causeval.prompts.editing import PassageEdits
from causeval.prompts.reader import WATCH_INSTEAD, Reader

TRACED_MARK = "@"
"""The first character of the selector of such a passage, as in shop.go::@1."""

# These characters need no escape in a string of any language.
_NEEDS_NO_ESCAPE = re.compile(r"[\w ,.;:()?’-]*")


class TracedReader(Reader):
    is_readable = False
    may_be_one_line = True

    def read(self, name: str, text: str) -> PromptFile:
        raise UsageError(f"{split_name(name)[0]}: only a run of the suite can find the prompt here. {WATCH_INSTEAD}")

    def reread(self, file: PromptFile, text: str) -> PromptFile:
        edits = edits_between(file.text, text)
        return replace(file, text=text, passages=tuple(_edited(passage, edits) for passage in file.passages))

    def file_edits(self, file: PromptFile, edits: PassageEdits) -> list[Edit] | None:
        placed = [
            (span, new.replace("'", "’"))
            for index, in_passage in edits.items()
            for span, new in edits_in_source(file.passages[index], in_passage)
        ]
        return placed if placed and all(_NEEDS_NO_ESCAPE.fullmatch(new) for _, new in placed) else None


def _edited(passage: Passage, edits: list[Edit]) -> Passage:
    """The passage after these edits to its file. Its positions still refer to the unedited file."""
    characters = list(passage.text)
    own = sorted((start, offset) for offset, start in enumerate(passage.starts) if start < passage.ends[offset])
    for span, new in edits:
        first, after = bisect_left(own, (span.start, 0)), bisect_left(own, (span.end, 0))
        for _, offset in own[first:after]:
            characters[offset] = ""
        if first < after:
            characters[own[first][1]] = new
        elif first and passage.ends[own[first - 1][1]] == span.start:
            characters[own[first - 1][1]] += new
    places = ((passage.starts[offset], passage.ends[offset]) for offset, piece in enumerate(characters) for _ in piece)
    edited = Passage.at(passage.role, "".join(characters), places, passage.place)
    return edited.named(passage.selector).as_seen_in(passage)
