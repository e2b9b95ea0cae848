"""Show edits as a unified diff. Its size, and the time that it takes, depend on the edits and not on the file."""

import difflib
import re
import string
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from causeval.files import BOM
from causeval.model.edits import Edit
from causeval.model.prompt import PromptFile
from causeval.prompts.loading import reader_for
from causeval.redact import redact

_CONTEXT_LINES = 2
# An unchanged stretch of a line that is longer than this is shortened to the words next to an edit, or else to its
# first words.
_LONGEST_STRETCH = 400
_KEPT = 100
_IN_A_WORD = string.ascii_letters + string.digits + string.punctuation


class Differ:
    def __init__(self, file: PromptFile) -> None:
        self._path, self._text = file.path, file.text
        is_embedded = file.name != file.path
        # When a prompt is embedded in another file, the lines around it may hold secrets, so no context is shown.
        self._context = 0 if is_embedded else _CONTEXT_LINES
        self._stops_at_quotes = is_embedded and reader_for(file.name).may_be_one_line
        first = len(BOM) if file.text.startswith(BOM) else 0
        self._line_starts = [first, *(found.end() for found in re.finditer("\n", file.text))]

    def diff(self, edits: Sequence[Edit]) -> str:
        lines = [f"--- a/{self._path}", f"+++ b/{self._path}"]
        added = 0
        for group in self._groups(edits):
            first, old, new = self._excerpts(group)
            lines += self._hunks(old, new, first, first + added)
            added += len(new) - len(old)
        return "\n".join(lines) + "\n"

    def _line(self, offset: int) -> int:
        return max(bisect_right(self._line_starts, offset) - 1, 0)

    def _line_end(self, line: int) -> int:
        """The offset just after the line's newline."""
        return self._line_starts[line + 1] if line + 1 < len(self._line_starts) else len(self._text)

    def _groups(self, edits: Sequence[Edit]) -> list[list[Edit]]:
        """Edits that are close enough to share a hunk."""
        groups: list[list[Edit]] = []
        for edit in sorted(edits):
            if groups and self._line(edit[0].start) - self._line(groups[-1][-1][0].end) <= 4 * _CONTEXT_LINES:
                groups[-1].append(edit)
            else:
                groups.append([edit])
        return groups

    def _excerpts(self, edits: Sequence[Edit]) -> tuple[int, list[str], list[str]]:
        """The lines around the edits: the number of the first, then the old lines, then the new ones."""
        head, tail = edits[0][0].start, max(span.end for span, _ in edits)
        start = self._line_starts[max(self._line(head) - _CONTEXT_LINES, 0)]
        end = self._line_end(self._line(tail) + 2 * _CONTEXT_LINES)
        if self._stops_at_quotes:
            start = max(start, self._text.rfind('"', start, head) + 1)
            end = closing if (closing := self._text.find('"', tail, end)) >= 0 else end
        before: list[str] = []
        after: list[str] = []
        position = start
        for span, replacement in edits:
            unchanged = self._abridged(position, span.start, follows_edit=bool(before), precedes_edit=True)
            before += [unchanged, self._text[max(position, span.start) : span.end]]
            after += [unchanged, replacement]
            position = max(position, span.end)
        rest = self._abridged(position, end, follows_edit=True, precedes_edit=False)
        old, new = ("".join([*side, rest]).replace("\r\n", "\n").split("\n") for side in (before, after))
        if old[-1] == new[-1] == "":
            del old[-1], new[-1]
        return self._line(start), old, new

    def _abridged(self, start: int, end: int, follows_edit: bool, precedes_edit: bool) -> str:
        pieces: list[str] = []
        while start < end:
            stop = min(self._line_end(self._line(start)), end)
            ending = "\n" if self._text[stop - 1] == "\n" else ""
            if stop - start <= _LONGEST_STRETCH:
                pieces.append(self._text[start:stop])
            elif precedes_edit and not ending:
                pieces.append(f"{self._head(start) if follows_edit and not pieces else ''}…{self._tail(stop)}")
            else:
                pieces.append(f"{self._head(start)}…{ending}")
            start = stop
        return "".join(pieces)

    # Half of a secret would not be recognised later, so `_head` and `_tail` redact first, and never cut a word in two.
    def _head(self, start: int) -> str:
        return redact(self._text[start : start + _LONGEST_STRETCH])[:_KEPT].rstrip(_IN_A_WORD)

    def _tail(self, end: int) -> str:
        return redact(self._text[end - _LONGEST_STRETCH : end])[-_KEPT:].lstrip(_IN_A_WORD)

    def _hunks(self, old: list[str], new: list[str], old_first: int, new_first: int) -> Iterator[str]:
        for hunk in difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(self._context):
            (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
            yield f"@@ -{_range(old_first, old_start, old_end)} +{_range(new_first, new_start, new_end)} @@"
            for operation, old_from, old_to, new_from, new_to in hunk:
                yield from ((" " if operation == "equal" else "-") + line for line in old[old_from:old_to])
                yield from ("+" + line for line in new[new_from:new_to] if operation != "equal")


def _range(first: int, start: int, end: int) -> str:
    return f"{first + start + (end > start)},{end - start}"
