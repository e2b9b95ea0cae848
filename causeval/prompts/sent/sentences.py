"""Cut a sent text into the pieces that are looked for in the project."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from causeval.extractor import cues
from causeval.extractor.clauses import find_clauses
from causeval.model.edits import apply
from causeval.model.prompt import Span
from causeval.prompts.sent.sources import Place
from causeval.text import words_of

# Programs add fences, tags, bullets and numbers of their own, so these are not searched for in the files.
_MARKUP = re.compile(r"^[ \t]*(?:```|~~~).*$|</?[^\W\d][\w.:-]*>", re.MULTILINE)
_LINE = re.compile(r"(?:[ \t]|[-*+•#>]+[ \t]|\d{1,3}[.)][ \t])*+([^\n]*\S)")
_PART = re.compile(r"\S(?:[^\n]*?(?:[:;](?=\s)|[：；]|['\"],(?= ['\"]))|[^\n]*\S)?")


@dataclass(frozen=True)
class Sentence:
    """A sentence, a list item or a heading of a sent text."""

    text: str
    before: str
    """The text between the previous sentence and this one."""
    place: Place | None

    @property
    def values(self) -> Sequence[tuple[Span, str]]:
        """The parts that the program fills in, each with the placeholder that stands for it."""
        return self.place.match.values if self.place else ()

    @cached_property
    def template(self) -> str:
        """Its text with placeholders in place of what the program filled in, and so the same in every call."""
        return apply(self.text, self.values)

    @cached_property
    def instructs(self) -> bool:
        text = cues.plain(self.template)
        return cues.instructs(text, strict=True) or text.lower().startswith(("you ", "you'"))


def sentence_spans(text: str) -> Iterator[Span]:
    """The spans of the clauses that could be rules, and of each line of the text between those clauses."""
    masked, position = _MARKUP.sub(lambda found: "\n" * len(found[0]), text), 0
    for clause in [*sorted(clause.span for clause in find_clauses(text)), Span(len(text), len(text))]:
        between = (Span(*line.span(1)) for line in _LINE.finditer(masked, position, clause.start))
        for span in (*between, clause):
            if words_of(re.sub(r"^\d{1,3}[.)]$", "", span.of(masked))):
                yield span
        position = clause.end


def parts_of(text: str, span: Span) -> list[Span]:
    """Split a sentence at line ends and after labels, since a program may join it from strings that are far apart."""
    return [Span(*found.span()) for found in _PART.finditer(text, *span) if words_of(found[0])]
