"""A chat model as a judge that answers with a letter. Probabilities come from logprobs, or else from sampling."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from causeval.errors import Fault
from causeval.model.config import ProviderConfig
from causeval.providers.base import Meter, Reply, Request, Token
from causeval.providers.client import Client
from causeval.providers.judges.base import Assessment, Judge, Question, Ruling, Rulings
from causeval.providers.recordings import FixtureProvider
from causeval.redact import excerpt

LETTERS = "ABC"
_NUMBERED = re.compile(rf"^\W*(?:Q(?:uestion)?\s*)?(\d+)\W+([{LETTERS}])(?![\w ]*\w)", re.MULTILINE)
_LONE = re.compile(rf"\W*(?:(?:Answer|1)\W+)?([{LETTERS}])(?![\w ]*\w)")
# If the letters together have a lower probability than this, the model was about to say something else.
_MIN_LETTER_SHARE = 0.5

Weights = dict[str, float]
"""The weight of each letter: its probability, or how many samples chose it."""


def most_calls(model: ProviderConfig | None, samples: int, separate_questions: bool, questions: int) -> int:
    """The most calls that one case can need, as when the server gives no logprobs.

    A model of None is TypeSafe's Jev.
    """
    if model is None:
        return 1
    return questions if model.type == "local" else samples * (questions if separate_questions else 1)


class LetterJudge(Judge):
    client: Client

    def __init__(self, client: Client, samples: int, separate_questions: bool) -> None:
        self.name = "replay" if client.settings.type == "fixture" else client.settings.type
        self.model = client.provider.model
        self.client = client
        self._samples = samples
        self._separate = separate_questions
        self._takes_logprobs = True

    def assess(self, assessment: Assessment, meter: Meter) -> Rulings:
        asked = list(assessment.questions.values())
        groups = [[question] for question in asked] if self._asks_separately(assessment, asked) else [asked]
        found = [self._weigh(assessment, group, meter) for group in groups]
        weights = [by_letter for group, _ in found for by_letter in group]
        rulings = {
            key: Ruling.weighed(question, {label: own.get(LETTERS[n], 0) for n, label in enumerate(question.options)})
            for (key, question), own in zip(assessment.questions.items(), weights, strict=True)
        }
        if any(is_sampled for _, is_sampled in found):
            return Rulings(self.model, rulings, "samples", self._samples)
        return Rulings(self.model, rulings, "logprobs")

    def _asks_separately(self, assessment: Assessment, questions: Sequence[Question]) -> bool:
        """Whether to ask one question per request. The embedded model needs that, as it mixes up lists of answers."""
        if isinstance(provider := self.client.provider, FixtureProvider):
            return not provider.holds(Request(messages_for(assessment, questions)))
        return self._separate or self.name == "local"

    def _weigh(self, assessment: Assessment, questions: Sequence[Question], meter: Meter) -> tuple[list[Weights], bool]:
        """The weights for each question, and whether they were sampled."""
        # At a lower temperature the samples would agree, and so claim a certainty that the model lacks.
        request = Request(messages_for(assessment, questions), temperature=1)
        if self.name == "local":
            request = replace(request, only_one_of=LETTERS)
        reply = self._with_logprobs(request, meter)
        if reply.tokens:
            return _from_logprobs(reply, len(questions)), False
        samples = [_letters(reply, reply.text, len(questions))]
        for repetition in range(2, self._samples + 1):
            reply = self.client.complete(replace(request, repetition=repetition), meter)
            samples.append(_letters(reply, reply.text, len(questions)))
        return [dict(Counter(letter for letter, _ in votes)) for votes in zip(*samples, strict=True)], True

    def _with_logprobs(self, request: Request, meter: Meter) -> Reply:
        if self._takes_logprobs:
            try:
                return self.client.complete(replace(request, logprobs=True), meter)
            except Fault as fault:
                if fault.code != "logprobs-refused":
                    raise
                self._takes_logprobs = False
        return self.client.complete(request, meter)


def messages_for(assessment: Assessment, questions: Sequence[Question]) -> list[dict[str, Any]]:
    """The messages that ask the questions. The case is written as JSON, to keep its text apart from them."""
    lines = [
        "Case:",
        *(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in assessment.material.items()),
    ]
    for number, question in enumerate(questions, start=1):
        lines += ["", f"Question{f' {number}' if len(questions) > 1 else ''}: {question.text}"]
        lines += [f"{letter}. {meaning}" for letter, meaning in zip(LETTERS, question.options.values(), strict=True)]
    many = 'Reply with one line for each question, in the form "number: letter", and nothing else.'
    lines += ["", many if len(questions) > 1 else "Reply with the letter only."]
    return [{"role": "system", "content": assessment.instructions}, {"role": "user", "content": "\n".join(lines)}]


def _letters(reply: Reply, text: str, count: int) -> list[tuple[str, int]]:
    """Each question's letter, and its place in the text."""
    start = text.rfind("</think>") + len("</think>") if "</think>" in text else 0
    if count == 1 and (lone := _LONE.match(text, start)):
        return [(lone[1], lone.start(1))]
    found = list(_NUMBERED.finditer(" " * start + text[start:]))
    if [line[1] for line in found] == [str(number) for number in range(1, count + 1)]:
        return [(line[2], line.start(2)) for line in found]
    if reply.truncated:
        raise Fault("truncated", "the judge's reply was cut off by the token limit. Raise its maxTokens.")
    raise Fault("malformed-reply", f"the judge's reply is not one letter a question: {excerpt(reply.text)!r}")


def _from_logprobs(reply: Reply, count: int) -> list[Weights]:
    places = [(token, offset) for token in reply.tokens for offset in range(len(token.text))]
    text = "".join(token.text for token in reply.tokens)
    return [_letter_weights(*places[place]) for _, place in _letters(reply, text, count)]


def _letter_weights(token: Token, offset: int) -> Weights:
    """Each letter's probability, summed over the tokens that stand for it, such as "A", " A" and "(A"."""
    weights = dict.fromkeys(LETTERS, 0.0)
    before = re.sub(r"\W", "", token.text[:offset])
    for text, logprob in token.alternatives.items():
        if (letter := re.sub(r"\W", "", text).removeprefix(before)) in weights:
            weights[letter] += math.exp(min(logprob, 0))
    if not sum(weights.values()) >= _MIN_LETTER_SHARE:
        raise Fault("malformed-reply", "the judge put most of its probability on something other than a letter")
    return weights
