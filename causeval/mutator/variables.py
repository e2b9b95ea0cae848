"""Keep a prompt's variables when the rule around them is removed.

Any variable may carry the input. An eval that lost its input fails whatever the rule said, which would read as
coverage.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from causeval.model.edits import Edit
from causeval.model.placeholders import UNMISTAKABLE
from causeval.model.prompt import PromptFile, Span
from causeval.prompts.loading import reader_for

_FORMAT_FIELD = r"(?<!`)\{[^\W\d]\w*(?:\.\w+|\[[^\[\]\n]{1,40}\])*(?:![rsa])?(?::[^{}\s]{0,20})?\}"
_STATEMENT = re.compile(r"\{%|\{\{[-~]?\s*(?:[#/^]|(?:if|else|end|range|with)\b)")
_COMMENT = re.compile(r"\{\{[-~]?\s*(?:!|/\*)")
_SPACE = re.compile(r"\s")


class Variables:
    def __init__(self, file: PromptFile) -> None:
        self._file = file

    def outside(self, text: str, spans: Sequence[Span]) -> list[Span]:
        """The spans to remove, split so that each variable that appears nowhere else in the prompt is kept."""
        lost = self._lost(text, [(span, "") for span in spans])
        return [piece for span in spans for piece in self._around(text, span, lost)]

    def restored(self, text: str, edits: Sequence[Edit]) -> list[Edit]:
        """The edits, each followed by any variable that its new wording dropped."""
        lost = self._lost(text, edits)
        return [
            (span, " ".join([new, *(tag[0] for tag in self._tags(text, span) if _name(tag[0]) in lost)]))
            for span, new in edits
        ]

    def _lost(self, text: str, edits: Sequence[Edit]) -> set[str]:
        """The variables that the prompt would lose through these edits."""
        removed = Counter(
            _name(tag[0]) for span, _ in edits for tag in self._tags(text, span) if _prints_a_value(tag[0])
        )
        removed.subtract(_name(tag[0]) for _, new in edits for tag in self._pattern.finditer(new))
        # Each {} or %s takes the next value, so none of them can stand in for another.
        always_kept = {"{}", "%s", *map(_name, self._file.code)}
        return {
            name
            for name, count in removed.items()
            if count > 0 and (name in always_kept or count >= self._counts[text][name])
        }

    def _around(self, text: str, span: Span, lost: set[str]) -> list[Span]:
        """The pieces of the span that lie between the variables which must stay."""
        tags = list(self._tags(text, span))
        if not any(_name(tag[0]) in lost for tag in tags):
            return [span]
        # A loop or a condition stays with its variable, and so does the white space that sets them apart.
        kept = [Span(*tag.span()) for tag in tags if _name(tag[0]) in lost or _STATEMENT.match(tag[0])]
        clause = span.of(text)
        position, end = span.end - len(clause.lstrip()), span.start + len(clause.rstrip())
        pieces = []
        for number, tag in enumerate(kept):
            if number and (space := _SPACE.search(text, position, tag.start)):
                pieces.append(Span(position, space.start()))
                position = space.end()
            pieces.append(Span(position, tag.start))
            position = tag.end
        return [piece for piece in [*pieces, Span(position, end)] if piece.start < piece.end]

    def _tags(self, text: str, span: Span) -> Iterator[re.Match[str]]:
        return self._pattern.finditer(text, *span)

    @cached_property
    def _counts(self) -> dict[str, Counter[str]]:
        """For each system message's text, how often each variable stands in it or in the user's messages.

        Other system messages do not count, since the same mutant may remove the variable there too.
        """

        def count(text: str) -> Counter[str]:
            return Counter(_name(tag[0]) for tag in self._pattern.finditer(text))

        passages = self._file.passages
        in_user_messages = count(
            "\n".join(passage.text for passage in passages if passage.role == "user" and not passage.instructs)
        )
        return {passage.text: count(passage.text) + in_user_messages for passage in passages if passage.instructs}

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        forms = [*map(re.escape, sorted(self._file.code)), UNMISTAKABLE]
        if placeholders := reader_for(self._file.name).placeholders:
            forms += [_FORMAT_FIELD, *placeholders]
        elif not any(re.search(r"\{\{\s*[^\W\d]", passage.text) for passage in self._file.passages):
            # In a prompt that uses {{x}}, single braces are plain text, so they are fields only in other prompts.
            forms.append(_FORMAT_FIELD)
        return re.compile("|".join(forms), re.DOTALL)


def _name(tag: str) -> str:
    return "".join(tag.split())


def _prints_a_value(tag: str) -> bool:
    """Whether the tag prints a value. Statements, comments and JSON in str.format's doubled braces do not."""
    return not (_STATEMENT.match(tag) or _COMMENT.match(tag) or re.match(r'\{\{\s*"[^"]*"\s*:', tag))
