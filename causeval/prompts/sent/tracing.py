"""Choose the place in the project that each sentence of a sent text comes from."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache

from causeval.model.frames import StackFrame
from causeval.model.prompt import Span
from causeval.prompts.sent.matching import weight_of
from causeval.prompts.sent.requests import RequestText
from causeval.prompts.sent.sentences import Sentence, parts_of, sentence_spans
from causeval.prompts.sent.sources import Place, SourceFile, Sources
from causeval.text import words_of

Reading = tuple[Sentence, ...]
"""One way to read a sent text: its sentences, each with the place in the project that it came from."""

# How near a doubtful match must be to a sure one, in characters.
_NEARBY = 2000
_MOST_PLACES = 24
# Penalties for unlikely places. The sentences of a text get the places with the lowest total, and going on to the next
# words of the same file has no penalty.
_OTHER_FILE, _BACKWARDS, _SAME_PLACE_AGAIN = 16, 6, 30
_IN_TEST, _IN_QUOTATION, _OUTSIDE_THE_FOLDER, _INSIDE_A_STRING, _NOT_ON_THE_STACK = 2, 3, 1, 0.5, 0.25
_QUOTE = re.compile("[\"'`]")


class Tracer:
    def __init__(self, texts: Collection[RequestText], sources: Sources) -> None:
        self._saw_all_files = sources.saw_all
        self._spans = {text: list(sentence_spans(text)) for text in {text.text for text in texts}}
        self._places = sources.search(self._pieces(self._spans), sources.loaded)
        # The run may have used a compiled or installed copy of a file, or read it in a child process. So texts that are
        # still unexplained are also searched for in the files that the run was not seen to load.
        unexplained = {
            text for kind, text in texts if not self._saw_all_files or (kind == "system" and self._is_unplaced(text))
        }
        if unexplained:
            for piece, places in sources.search(self._pieces(unexplained), sources.not_loaded).items():
                self._places[piece] += places
        self._options = {text: self._sentences_with_places(text) for text in self._spans}
        self._readings = cache(self._read)

    def readings(self, text: str, frames: Sequence[StackFrame]) -> list[Reading]:
        """The readings of a sent text, the best first.

        There are several only if the project has copies of the whole text.
        """
        return self._readings(text, frozenset(frame.file for frame in frames))

    def _pieces(self, texts: Collection[str]) -> set[str]:
        return {part.of(text) for text in texts for span in self._spans[text] for part in (span, *parts_of(text, span))}

    def _best_weight(self, text: str, span: Span) -> int:
        return max((place.match.weight for place in self._places[span.of(text)] if place.match.is_sure), default=0)

    def _is_unplaced(self, text: str) -> bool:
        return any(not self._best_weight(text, span) for span in self._spans[text])

    def _sentences_with_places(self, text: str) -> list[tuple[Span, list[Place]]]:
        spans: list[Span] = []
        for span in self._spans[text]:
            parts = parts_of(text, span)
            is_joined = sum(self._best_weight(text, part) for part in parts) > self._best_weight(text, span)
            spans += parts if is_joined else [span]
        share: Counter[SourceFile] = Counter()
        sure: dict[SourceFile, list[int]] = {}
        for span in spans:
            places = [place for place in self._places[span.of(text)] if place.match.is_sure]
            share.update({place.file: place.match.weight for place in places})
            for place in places:
                sure.setdefault(place.file, []).append(place.match.span.start)
        outside_loaded = weight_of(words_of(text)) - max((share[file] for file in share if file.is_loaded), default=0)

        def is_credible(place: Place) -> bool:
            file, start = place.file, place.match.span.start
            # The run did not load this file, so a few words that it shares with the text are chance.
            if self._saw_all_files and not file.is_loaded and (file.quotes_others or 2 * share[file] < outside_loaded):
                return False
            return place.match.is_sure or any(abs(start - other) < _NEARBY for other in sure.get(file, ()))

        return [(span, _likeliest(list(filter(is_credible, self._places[span.of(text)])), share)) for span in spans]

    def _read(self, text: str, on_stack: Collection[str]) -> list[Reading]:
        spans = [span for span, _ in self._options[text]]
        options = [places for _, places in self._options[text] if places]
        readings: list[Reading] = []
        least = math.inf
        while all(options) and len(readings) < (_MOST_PLACES if options else 1):
            cost, path = _cheapest_path(options, on_stack)
            if cost > least:
                break
            least, taken, chosen = cost, {place.key for place in path}, iter(path)
            places = [next(chosen) if found else None for _, found in self._options[text]]
            ends = [0, *(span.end for span in spans)]
            readings.append(
                tuple(
                    Sentence(span.of(text), text[end : span.start], place)
                    for span, end, place in zip(spans, ends, places, strict=False)
                )
            )
            options = [[place for place in found if place.key not in taken] for found in options]
        return readings


def _likeliest(places: Sequence[Place], share: Counter[SourceFile]) -> list[Place]:
    def rank(place: Place) -> tuple[bool, ...]:
        return place.file.is_loaded, place.match.is_sure

    best = max(map(rank, places), default=())
    ranked = sorted((place for place in places if rank(place) == best), key=lambda place: -share[place.file])
    return ranked[:_MOST_PLACES]


def _cheapest_path(options: Sequence[Sequence[Place]], on_stack: Collection[str]) -> tuple[float, list[Place]]:
    """Choose a place for each sentence by the Viterbi algorithm, so a repeated sentence stays near its neighbours."""
    paths: list[tuple[float, list[Place]]] = [(0, [])]
    for number, places in enumerate(options):
        fullest = max(place.match.weight for place in places)
        extended = []
        for place in places:
            cost, path = min(
                ((cost + (_step_penalty(path[-1], place) if path else 0), path) for cost, path in paths),
                key=lambda way: way[0],
            )
            cost += _place_penalty(place, on_stack) + _OTHER_FILE * (1 - place.match.weight / fullest)
            # A text that starts and ends where a string does is likelier than a part of a longer string.
            edges = [place.match.words[0][1]] * (number == 0)
            edges += [place.match.words[-1][1] + 1] * (number == len(options) - 1)
            extended.append(
                (cost + _INSIDE_A_STRING * sum(not _is_at_string_edge(place.file, at) for at in edges), [*path, place])
            )
        paths = extended
    return min(paths, key=lambda way: way[0])


def _place_penalty(place: Place, on_stack: Collection[str]) -> float:
    file = place.file
    return (
        _IN_TEST * file.is_among_tests
        + _IN_QUOTATION * file.quotes_others
        + _OUTSIDE_THE_FOLDER * file.name.startswith("../")
        + _NOT_ON_THE_STACK * (file.is_code and str(file.path) not in on_stack)
    )


def _step_penalty(earlier: Place, later: Place) -> float:
    if earlier.file is not later.file:
        return _OTHER_FILE
    if earlier.key == later.key:
        return _SAME_PLACE_AGAIN
    skipped = later.match.words[0][1] - earlier.match.words[-1][1] - 1
    return min(math.log2(1 + abs(skipped)) + _BACKWARDS * (skipped < 0), _OTHER_FILE - 1)


def _is_at_string_edge(file: SourceFile, word: int) -> bool:
    return word in (0, len(file.words.words)) or bool(_QUOTE.search(file.words.gap_before(word)))
