"""A text as a list of words. In any programming language, a sent sentence and its source have the same words.

Quotes, indentation, line breaks and the operators that join literals all fall between the words.
"""

import html
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from causeval.model.placeholders import POSSIBLE_FORMS
from causeval.model.prompt import Span
from causeval.text import WORD, words_of

_ESCAPE = re.compile(
    r"""\\+(?:u(?P<high>[dD][89abAB][0-9a-fA-F]{2})\\+u(?P<low>[dD][c-fC-F][0-9a-fA-F]{2})
          | u\{(?P<code>[0-9a-fA-F]{1,5})\} | u(?P<short>[0-9a-fA-F]{4}) | U(?P<long>000[0-9a-fA-F]{5})
          | x(?P<byte>[0-9a-fA-F]{2}) | (?P<named>N\{[A-Z -]+\}) | (?P<space>[nrt]) | (?P<quote>["'`$]))
    | (?P<entity>&(?:[a-z]{2,6}|\#\d{1,6}|\#x[0-9a-fA-F]{1,5});)
    | (?<![^\s(\[,=+])(?P<prefix>[fFrRbu]{1,2})(?=["'])""",
    re.VERBOSE,
)

_QUOTE = r"""["'`]"""
_JOIN = r"(?:\+|\.\.|\s\.\s|&|<<|<>|\|\||~)"
_VALUE = r"[$@]?[^\W\d](?:[\w.]|->|::|\((?:[^()\n]|\([^()\n]*\))*\)|\[[^\[\]\n]*\]){0,200}"
# What a program may fill in. Any of these may also be plain text, so a match tries both readings.
_PLACEHOLDERS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        *POSSIBLE_FORMS,
        r"\{%-?\s*(if|for)\b.{0,600}?\{%-?\s*end\1\s*-?%\}",
        rf"{_QUOTE}\s*{_JOIN}\s*{_VALUE}(?:\s*{_JOIN}\s*{_VALUE})*(?:\s*{_JOIN}\s*{_QUOTE})?",
        rf"(?<![\w.]){_VALUE}\s*{_JOIN}\s*{_QUOTE}",
        # A sentence that goes on in the next statement, as with `prompt += "..."` or `builder.append("...")`.
        rf"{_QUOTE}\)?;?\s*(?:[\w.]+\s*(?:[+.]=|<<|\()\s*(?:{_VALUE}\)?;?\s*)?){{1,3}}{_QUOTE}",
    )
]


class Placeholder(NamedTuple):
    span: Span
    """In the decoded text."""
    next_word: int
    """The index of the first word after it."""


class TextWords:
    def __init__(self, text: str) -> None:
        self.text = text
        self.decoded = decode(text)
        self.words = words_of(self.decoded)

    @cached_property
    def spans(self) -> list[Span]:
        """Each word's place in the decoded text."""
        return [Span(*found.span()) for found in WORD.finditer(self.decoded)]

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for index, word in enumerate(self.words):
            found[word].append(index)
        return dict(found)

    @cached_property
    def placeholders(self) -> dict[int, list[Placeholder]]:
        """The placeholders, by the index of the first word that ends after each starts.

        In "{n}th", the "th" may be part of the value, so that placeholder is listed both with and without it.
        """
        starts, ends = [span.start for span in self.spans], [span.end for span in self.spans]
        placeholders = defaultdict(list)
        for found in (placeholder for pattern in _PLACEHOLDERS for placeholder in pattern.finditer(self.decoded)):
            first, after = bisect_right(ends, found.start()), bisect_left(starts, found.end())
            placeholders[first].append(Placeholder(Span(*found.span()), after))
            if after < len(starts) and starts[after] == found.end():
                placeholders[first].append(Placeholder(Span(found.start(), ends[after]), after + 1))
        return dict(placeholders)

    @cached_property
    def placeholders_before(self) -> dict[str, list[Placeholder]]:
        """The placeholders, by the word that follows each."""
        found = defaultdict(list)
        for placeholder in chain.from_iterable(self.placeholders.values()):
            if placeholder.next_word < len(self.words):
                found[self.words[placeholder.next_word]].append(placeholder)
        return dict(found)

    def end_of(self, index: int) -> int:
        """The offset at which a word ends. An index before the first word gives 0."""
        return self.spans[index].end if index >= 0 else 0

    def start_of(self, index: int) -> int:
        return self.spans[index].start if index < len(self.spans) else len(self.decoded)

    def gap_before(self, index: int) -> str:
        return self.decoded[self.end_of(index - 1) : self.start_of(index)]

    def as_written(self, offset: int) -> int:
        """Convert an offset in the decoded text to the matching offset in the text as it is written."""
        decoded, written = self._shifts
        index = bisect_right(decoded, offset) - 1
        return written[index] + offset - decoded[index]

    @cached_property
    def _shifts(self) -> tuple[list[int], list[int]]:
        decoded, written = [0], [0]
        for found in _ESCAPE.finditer(self.text):
            decoded.append(decoded[-1] + found.start() - written[-1] + len(_unescaped(found)))
            written.append(found.end())
        return decoded, written


def decode(text: str) -> str:
    return _ESCAPE.sub(_unescaped, text)


def decoded_words(text: str) -> tuple[str, ...]:
    return tuple(words_of(decode(text)))


def _unescaped(found: re.Match[str]) -> str:
    if found["high"]:
        return bytes.fromhex(found["high"] + found["low"]).decode("utf-16-be")
    if digits := found["code"] or found["short"] or found["long"] or found["byte"]:
        return chr(int(digits, 16))
    if found["entity"]:
        return html.unescape(found["entity"])
    if found["space"]:
        return "\t" if found["space"] == "t" else "\n"
    return found["quote"] or (" " if found["named"] else "")
