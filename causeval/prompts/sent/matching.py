"""Find one sent sentence in one file, word by word and across the placeholders that the program filled in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import NamedTuple

from causeval.model.prompt import Span
from causeval.prompts.words import Placeholder, TextWords
from causeval.text import words_of

# A match whose words have fewer bytes than these limits could be chance.
_SURE_WHOLE = 12
_SURE_WITH_PLACEHOLDERS = 16
# A match with this many bytes of literal text is trusted, however much text its placeholders stand for.
_ALWAYS_SURE = 32
_SYNTAX = re.compile(r"""[\s"'`+\\]""")
_BOUNDARY = re.compile(r"""[\n\r"'`.!?:;>|<。！？：]""")
_PLAIN_PLACEHOLDER = re.compile(r"\$?\{(?!%).*\}|%.*[sdvfr]")
_KEYWORDS = frozenset(("self", "this", "str", "string", "if", "for"))


class _Filled(NamedTuple):
    """The words of the sentence from `first` up to `after` fill these adjacent placeholders of the file."""

    first: int
    after: int
    placeholders: tuple[Placeholder, ...]


class _Path(NamedTuple):
    """One way to match the rest of a sentence, up to the word of the file at `next_word`."""

    weight: int
    filled: tuple[_Filled, ...]
    next_word: int


@dataclass(frozen=True)
class Match:
    span: Span
    """The span in the file as it is written, before escapes are decoded."""
    weight: int
    """How many bytes of the sentence's words appear literally in the file."""
    values: tuple[tuple[Span, str], ...]
    """The parts of the sentence that the program filled in, each with the placeholder that stands for it."""
    words: tuple[tuple[int, int], ...]
    """For each word that the sentence and the file share, its index in the sentence and its index in the file."""
    is_sure: bool
    """Whether the match is too long to be chance. A match that is not sure counts only near a sure match."""


def weight_of(words: list[str]) -> int:
    """The words' length in bytes, so that a Chinese character counts for more than a letter."""
    return len("".join(words).encode(errors="replace"))


def find(sentence: TextWords, file: TextWords) -> list[Match]:
    return list(_Search(sentence, file).matches()) if sentence.words else []


class _Search:
    def __init__(self, sentence: TextWords, file: TextWords) -> None:
        self._sentence, self._file = sentence, file
        self._length = len(sentence.words)
        self._follow = cache(self._best_path)

    def matches(self) -> Iterator[Match]:
        sentence, file = self._sentence, self._file
        for start in file.positions.get(sentence.words[0], ()):
            if match := self._match(start, self._follow(0, start)):
                yield match
        for index, word in enumerate(sentence.words[1:], start=1):
            for placeholder in file.placeholders_before.get(word, ()):
                if self._closes(placeholder, index) and (rest := self._follow(index, placeholder.next_word)):
                    path = rest._replace(filled=(_Filled(0, index, (placeholder,)), *rest.filled))
                    if match := self._match(placeholder.next_word, path):
                        yield match

    def _best_path(self, index: int, position: int) -> _Path | None:
        """Match the rest of the sentence, from a word that is the same on both sides."""
        wanted, words, paths = self._sentence.words, self._file.words, []
        first = index
        while index < self._length and position < len(words) and wanted[index] == words[position]:
            index, position = index + 1, position + 1
            for placeholder in self._file.placeholders.get(position, ()) if index < self._length else ():
                if self._opens(placeholder, index, position):
                    weight = weight_of(wanted[first:index])
                    for path in self._across(index, (placeholder,)):
                        paths.append(path._replace(weight=path.weight + weight))
        if index == self._length:
            return _Path(weight_of(wanted[first:]), (), position)
        return max(paths, key=lambda path: path.weight, default=None)

    def _across(self, index: int, placeholders: tuple[Placeholder, ...]) -> Iterator[_Path]:
        """The ways to continue the match, if the sentence's words from `index` on fill the placeholders."""
        last, words = placeholders[-1], self._file.words
        following = words[last.next_word] if last.next_word < len(words) else ""
        for after in self._sentence.positions.get(following, ()):
            if after >= index and self._closes(last, after) and (rest := self._follow(after, last.next_word)):
                yield rest._replace(filled=(_Filled(index, after, placeholders), *rest.filled))
        for placeholder in self._file.placeholders.get(last.next_word, ()):
            if placeholder.span.start >= last.span.end:
                yield from self._across(index, (*placeholders, placeholder))
                break
        yield _Path(0, (_Filled(index, self._length, placeholders),), last.next_word)

    def _opens(self, placeholder: Placeholder, index: int, position: int) -> bool:
        """Whether the sentence has the punctuation that the file has before the placeholder."""
        written = self._file.decoded[self._file.end_of(position - 1) : placeholder.span.start]
        return _SYNTAX.sub("", self._sentence.gap_before(index)).startswith(_SYNTAX.sub("", written))

    def _closes(self, placeholder: Placeholder, index: int) -> bool:
        return _SYNTAX.sub("", self._sentence.gap_before(index)).endswith(_SYNTAX.sub("", self._after(placeholder)))

    def _after(self, placeholder: Placeholder) -> str:
        return self._file.decoded[placeholder.span.end : self._file.start_of(placeholder.next_word)]

    def _match(self, start: int, path: _Path | None) -> Match | None:
        if path is None:
            return None
        file, filled = self._file, [value for value in path.filled if value.first < value.after]
        first, last = file.start_of(start), file.end_of(path.next_word - 1)
        before, after = file.gap_before(start), file.gap_before(path.next_word)
        opens_there, ends_there = start == 0, path.next_word == len(file.words)
        if filled and filled[0].first == 0:
            first = filled[0].placeholders[0].span.start
            before, opens_there = file.decoded[max(first - 2, 0) : first + 1], first == 0
        if filled and filled[-1].after == self._length:
            last = filled[-1].placeholders[-1].span.end
            after = file.decoded[last - 1 : file.start_of(path.next_word)]
        stands_alone = bool((opens_there or _BOUNDARY.search(before)) and (ends_there or _BOUNDARY.search(after)))
        if filled:
            is_most = 2 * path.weight >= weight_of(self._sentence.words)
            is_sure = path.weight >= (_SURE_WITH_PLACEHOLDERS if is_most else _ALWAYS_SURE)
        else:
            is_sure = self._length > 1 and (stands_alone or (self._length > 2 and path.weight >= _SURE_WHOLE))
        if not (is_sure or stands_alone):
            return None
        values = tuple((self._value(value), self._name(value.placeholders[0])) for value in filled)
        span = Span(file.as_written(first), file.as_written(last))
        return Match(span, path.weight, values, tuple(self._pairs(start, path)), is_sure)

    def _pairs(self, position: int, path: _Path) -> Iterator[tuple[int, int]]:
        index = 0
        for filled in path.filled:
            yield from zip(range(index, filled.first), count(position), strict=False)
            index, position = filled.after, filled.placeholders[-1].next_word
        yield from zip(range(index, self._length), count(position), strict=False)

    def _value(self, filled: _Filled) -> Span:
        """The span of a filled-in value. Punctuation next to it belongs to the value, unless the file has it too."""
        sentence, (start, end) = self._sentence, (0, len(self._sentence.decoded))
        if filled.first:
            opening = filled.placeholders[0].span.start
            written = self._file.decoded[max(opening - 20, 0) : opening]
            start = sentence.end_of(filled.first - 1)
            start += _shared(sentence.gap_before(filled.first), re.split(r"[^\W_]", written)[-1])
        end = sentence.start_of(filled.after)
        end -= _shared(sentence.gap_before(filled.after)[::-1], self._after(filled.placeholders[-1])[::-1])
        return Span(sentence.as_written(start), sentence.as_written(end))

    def _name(self, placeholder: Placeholder) -> str:
        """The placeholder's text.

        It keeps the source's spelling if it can, so that the rule gets the key that `scan` gives.
        """
        written = placeholder.span.of(self._file.decoded)
        if _PLAIN_PLACEHOLDER.fullmatch(written):
            return written
        names = re.findall(r"[^\W\d]\w+(?:\.[^\W\d]\w+)*", written)
        name = next((name for name in names if name.lower() not in _KEYWORDS and words_of(name)), "value")
        return "{" + str(name).removeprefix("self.").removeprefix("this.") + "}"


def _shared(sent: str, written: str) -> int:
    """How many characters from the start of `sent` also appear in `written`, in the same order."""
    rest = iter(re.sub(r"\s", " ", written))
    return next((length for length, mark in enumerate(re.sub(r"\s", " ", sent)) if mark not in rest), len(sent))
