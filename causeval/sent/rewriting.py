"""Carry a mutant of the stand-in files into requests, sentence by sentence."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cache
from typing import NamedTuple

from causeval.model.edits import Edit, apply
from causeval.model.prompt import PromptTexts, Span
from causeval.providers.apis.base import ModelRequest, Text
from causeval.relay.calls import Caller
from causeval.sent.graders import GraderMarks
from causeval.sent.stand_in import BARE_MARKER, StandIn
from causeval.sent.tracing import Sentence

_TOKEN = r"\w+|\W"
_LONGEST_VALUE = 2000
_MARKER = re.compile(BARE_MARKER)

Changes = Mapping[str, str]
"""By a sentence's template, what takes its place."""


class _Found(NamedTuple):
    sentence: Sentence
    match: re.Match[str]


class Rewriter:
    def __init__(self, stand_ins: Sequence[StandIn], graders: GraderMarks) -> None:
        self._stand_ins, self._graders = stand_ins, graders
        self._sentences: defaultdict[tuple[str, str | None], dict[str, Sentence]] = defaultdict(dict)
        for each in stand_ins:
            self._sentences[each.kind, each.tool] |= {one.template: one for _, one in each.sentences}

    def for_version(self, texts: PromptTexts) -> Callable[[ModelRequest, Caller], ModelRequest] | None:
        """None for the prompts as they are, whose requests must pass byte for byte."""
        changes: dict[str, str] = {}
        for each in self._stand_ins:
            mutant = texts.get(each.file.name, each.file.text)
            changes |= changes_in(each, mutant)
        if not changes:
            return None
        return lambda request, _: self._rewrite(request, changes)

    def _rewrite(self, request: ModelRequest, changes: Changes) -> ModelRequest:
        if self._graders.fit(request):
            return request
        rewritten: dict[Text, str] = {}
        for text in request.texts:
            sentences = self._sentences.get((text.kind, text.tool), {})
            found = _find(text.text, list(sentences.values()))
            # A user who quotes one rule is not giving the prompt.
            if len(found) > (text.kind == "user"):
                rewritten[text] = _changed(text.text, found, changes)
        return request.with_texts(rewritten)


def changes_in(stand_in: StandIn, mutant: str) -> dict[str, str]:
    """Sentences that are still whole are compared as one token, so that no change is laid to its neighbour."""
    original = stand_in.file.text
    if mutant.rstrip("\n") == original.rstrip("\n"):
        return {}
    templates = sorted({each.template for _, each in stand_in.sentences}, key=len, reverse=True)
    new = re.findall(
        "|".join([*(rf"{re.escape(each)}(?!(?<=[A-Za-z])[A-Za-z])" for each in templates), _TOKEN]), mutant
    )
    whole, position = set(new), 0
    old: list[tuple[str, int | None]] = []
    for index, (span, sentence) in enumerate(stand_in.sentences):
        old += [(token, None) for token in re.findall(_TOKEN, original[position : span.start])]
        tokens = [sentence.template] if sentence.template in whole else re.findall(_TOKEN, sentence.template)
        old += [(token, index) for token in tokens]
        position = span.end
    old += [(token, None) for token in re.findall(_TOKEN, original[position:])]
    left = [""] * len(stand_in.sentences)
    matcher = SequenceMatcher(None, [token for token, _ in old], new, autojunk=False)
    for operation, start, end, new_start, new_end in matcher.get_opcodes():
        if operation == "equal":
            for token, owner in old[start:end]:
                if owner is not None:
                    left[owner] += token
        elif (added := "".join(new[new_start:new_end])).strip():
            nearby = (*old[start:end], *old[max(start - 1, 0) : start], *old[end:], *reversed(old))
            left[next(owner for _, owner in nearby if owner is not None)] += added.strip("\n")
    pairs = ((each.template, text.strip()) for (_, each), text in zip(stand_in.sentences, left, strict=True))
    return {template: "" if _MARKER.fullmatch(text) else text for template, text in pairs if text != template}


def _find(text: str, sentences: Sequence[Sentence]) -> list[_Found]:
    """Where one sentence is part of another, the longer one has the place."""
    found: list[_Found] = []
    for sentence in sorted(sentences, key=lambda each: -each.weight):
        for match in _pattern(sentence.literals).finditer(text):
            if not any(match.start() < other.end() and other.start() < match.end() for _, other in found):
                found.append(_Found(sentence, match))
    return found


@cache
def _pattern(literals: tuple[str, ...]) -> re.Pattern[str]:
    """A value at either end of the sentence is left outside the match, since nothing says how far it reaches."""
    pieces = [r"\s+".join(map(re.escape, re.split(r"\s+", each))) for each in _inner(literals)]
    opening = "(?<![A-Za-z])" if re.match("[A-Za-z]", literals[0]) else ""
    closing = "(?![A-Za-z])" if re.search(r"[A-Za-z]\Z", literals[-1]) else ""
    return re.compile(opening + f"(.{{0,{_LONGEST_VALUE}}}?)".join(pieces) + closing, re.DOTALL)


def _inner(literals: tuple[str, ...]) -> tuple[str, ...]:
    return literals[not literals[0] : len(literals) - (not literals[-1])]


def _changed(text: str, found: Sequence[_Found], changes: Changes) -> str:
    edits = [
        (Span(*match.span()), _filled(changes[sentence.template], sentence, match))
        for sentence, match in found
        if sentence.template in changes
    ]
    gone = [span for span, new in edits if not new]
    return apply(text, [*(edit for edit in edits if edit[1]), *_with_their_room(text, gone)])


def _filled(template: str, sentence: Sentence, match: re.Match[str]) -> str:
    """Every value stays, since it may be the test's input."""
    if not sentence.holes:
        return template
    # Values outside the match are still in the text, and only need a space to keep them apart from it.
    before, after = [""] * (not sentence.literals[0]), [""] * (not sentence.literals[-1])
    values = list(zip(sentence.holes, [*before, *match.groups(), *after], strict=True))

    def fill(hole: re.Match[str]) -> str:
        place = next((place for place, (name, _) in enumerate(values) if name == hole[0]), None)
        return "" if place is None else values.pop(place)[1]

    filled = re.sub("|".join(map(re.escape, sentence.holes)), fill, template)
    return " ".join([filled, *(value for _, value in values if value)]) or " " * bool(before and after)


def _with_their_room(text: str, spans: Sequence[Span]) -> Iterator[Edit]:
    """A line that loses all its sentences goes whole, with its bullet. Otherwise one space goes too."""
    joined: list[Span] = []
    for span in sorted(spans):
        is_next = joined and not text[joined[-1].end : span.start].strip(" \t")
        joined.append(Span(joined.pop().start, span.end) if is_next else span)
    for start, end in joined:
        line_start, line_end = text.rfind("\n", 0, start) + 1, (text.find("\n", end) + 1) or len(text)
        if _MARKER.fullmatch(text, line_start, start) and not text[end:line_end].strip():
            yield Span(line_start, line_end), ""
        elif text[end : end + 1] == " ":
            yield Span(start, end + 1), ""
        else:
            yield Span(start - (text[start - 1 : start] == " " and not text[end:line_end].strip()), end), ""
