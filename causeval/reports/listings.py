"""What a report keeps of the prompt files, so that it can be drawn without them."""

import os
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from pathlib import Path

from causeval.files import BOM
from causeval.model.prompt import Passage, PromptFile, Span
from causeval.model.report import Listing, RulePlace
from causeval.model.rules import Occurrence
from causeval.redact import MASK, redact


def list_prompts(files: Sequence[PromptFile], occurrences: Mapping[str, Sequence[Occurrence]]) -> list[Listing]:
    quotes: dict[tuple[str, int], list[tuple[Span, str]]] = {}
    for rule_id, places in occurrences.items():
        for place in places:
            quotes.setdefault((place.file, place.passage), []).append((place.quote, rule_id))
    listings = []
    for file in files:
        first = len(BOM) if file.text.startswith(BOM) else 0
        line_starts = [first, *(found.end() for found in re.finditer(r"\r\n?|\n", file.text))]
        for index, passage in enumerate(file.passages):
            if passage.text:
                own = sorted(quotes.get((file.name, index), ()))
                listings.append(_listing(file.path, passage, line_starts, own))
    return listings


def folder_in_repository(root: Path) -> str:
    root = root.resolve()
    tops = [folder for folder in (root, *root.parents) if (folder / ".git").exists()]
    # On GitHub, a machine without git gets the files of a checkout but no .git.
    if workspace := os.environ.get("GITHUB_WORKSPACE"):
        tops.append(Path(workspace).resolve())
    return next((root.relative_to(top).as_posix() for top in tops if root.is_relative_to(top)), ".")


def _listing(name: str, passage: Passage, line_starts: Sequence[int], quotes: Sequence[tuple[Span, str]]) -> Listing:
    def column(offset: int) -> int:
        return offset - line_starts[bisect_right(line_starts, offset) - 1] + 1

    redacted = _Redacted(passage.text)
    places = []
    for quote, rule_id in quotes:
        start, end = redacted.span(quote)
        first, last = passage.in_file(quote)
        places.append(
            RulePlace(
                rule_id=rule_id, start=start, end=end, column_start=column(first), column_end=column(last - 1) + 1
            )
        )
    breaks = [0, *(found.end() for found in re.finditer("\n", redacted.text))]
    origins = (redacted.origin(offset) for offset in breaks)
    starts = (passage.starts[origin] if origin < len(passage.text) else passage.ends[-1] for origin in origins)
    lines = [bisect_right(line_starts, start) for start in starts]
    return Listing(file=redact(name), role=redact(passage.role), text=redacted.text, lines=lines, places=places)


class _Redacted:
    """A redacted text, with a map between its offsets and the original's.

    The text is redacted as a whole, since a secret may straddle two rules.
    """

    def __init__(self, original: str) -> None:
        self.text = redact(original)
        original = original.encode(errors="replace").decode()
        pieces = self.text.split(MASK)
        self._lengths = [len(piece) for piece in pieces]
        self._old, self._new = [0], [0]
        for number, piece in enumerate(pieces[1:], start=1):
            after = self._old[-1] + self._lengths[number - 1]
            is_last = number == len(pieces) - 1
            self._old.append(len(original) - len(piece) if is_last else max(original.find(piece, after + 1), after))
            self._new.append(self._new[-1] + self._lengths[number - 1] + len(MASK))

    def span(self, span: Span) -> Span:
        """The span's place in the redacted text. If it starts or ends inside a secret, it covers the whole mask."""
        return Span(self._moved(span.start, 0), self._moved(span.end, len(MASK)))

    def origin(self, offset: int) -> int:
        piece = bisect_right(self._new, offset) - 1
        return self._old[piece] + offset - self._new[piece]

    def _moved(self, offset: int, into_mask: int) -> int:
        piece = bisect_right(self._old, offset) - 1
        within, length = offset - self._old[piece], self._lengths[piece]
        return self._new[piece] + (within if within <= length else length + into_mask)
