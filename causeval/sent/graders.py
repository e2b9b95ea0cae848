"""Tell a grader's requests from the application's, in the first pass and later in flight.

A grader that lost a rule could fail a sound answer, which would read as coverage. So doubt counts for the grader.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from causeval.model.prompt import plain_newlines
from causeval.providers.apis.base import ModelRequest
from causeval.relay.calls import Call
from causeval.sent.tracing import Sentence, Traced
from causeval.sent.words import decode, words_of

_GRADING_FILE = re.compile(r"judge|grader|grading|evaluator|scorer|rubric", re.IGNORECASE)
# A shorter sentence could also turn up in an answer or an input.
_SHORTEST_MARK = 16


@dataclass(frozen=True)
class GraderMarks:
    """What only graders sent in the first pass."""

    system_texts: Collection[str] = ()
    sentences: Collection[str] = ()

    def fit(self, request: ModelRequest) -> bool:
        if system_text(request) in self.system_texts:
            return True
        texts = [plain_newlines(each.text) for each in request.of_kind("system", "user")[:2]]
        return any(sentence in text for sentence in self.sentences for text in texts)


def system_text(request: ModelRequest) -> str:
    return plain_newlines("\n\n".join(each.text for each in request.of_kind("system")))


def opening_texts(request: ModelRequest) -> list[str]:
    """The texts that can hold instructions: all the system texts as one, and the first user message."""
    first_user = (plain_newlines(each.text) for each in request.of_kind("user")[:1])
    return [text for text in (system_text(request), *first_user) if text.strip()]


def graders_among(calls: Sequence[Call], traced: Mapping[str, Traced]) -> Iterator[Call]:
    """A grader is shown an earlier answer, and brings no instruction of the application's that is new."""
    answers: dict[str | None, set[str]] = {}
    sent_before: set[str] = set()
    application_texts: set[str] = set()
    for call in calls:
        texts = opening_texts(call.request)
        sentences = [each for text in texts for each in traced[text].sentences]
        own = {each.template for each in sentences if _is_the_applications(each)}
        earlier = answers.setdefault(call.caller.test, set()) | answers.get(None, set())
        shown = _as_words(" ".join(each.text for each in call.request.of_kind("system", "user")))
        # An agent's next turn may quote its own answer too, but under the same instructions as before.
        instructions = _instructions(traced[texts[0]]) if texts else ""
        if any(answer in shown for answer in earlier) and own <= sent_before and instructions not in application_texts:
            yield call
            continue
        sent_before |= own
        application_texts.add(instructions)
        if call.reply:
            said = (call.reply.text, *(each.arguments for each in call.reply.tool_calls))
            answers[call.caller.test].update(_as_words(each) for each in said if words_of(each))


def marks_of(graders: Sequence[Call], others: Sequence[Call], traced: Mapping[str, Traced]) -> GraderMarks:
    elsewhere = "\n".join(
        {plain_newlines(text.text) for call in others for text in call.request.texts}
        | {call.reply.text for call in others if call.reply}
    )
    sentences = {
        each.text
        for call in graders
        for text in opening_texts(call.request)
        for each in traced[text].sentences
        if each.weight >= _SHORTEST_MARK and each.text not in elsewhere
    }
    systems = {system_text(call.request) for call in graders} - {system_text(call.request) for call in others}
    return GraderMarks(systems - {""}, sentences)


def _is_the_applications(sentence: Sentence) -> bool:
    if not sentence.place or not sentence.is_own or _GRADING_FILE.search(sentence.place.file.name):
        return False
    # A document or a saved result, whatever its name, may only be quoting a grader that the tests define.
    # Code still counts, since tests often quote the application's own rules.
    return sentence.place.file.is_code or not sentence.is_in_tests


def _instructions(text: Traced) -> str:
    return "\n".join(each.template for each in text.sentences if each.instructs)


def _as_words(text: str) -> str:
    """A grader may be shown the answer inside JSON, or wrapped anew."""
    return f" {' '.join(words_of(decode(text)))} "
