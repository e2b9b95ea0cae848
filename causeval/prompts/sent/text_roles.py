"""Within the application's own requests, tell its instructions from retrieved documents and from the tests' inputs."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from causeval.extractor import cues
from causeval.extractor.markup import has_skill_front_matter
from causeval.model.choices import SeenRole
from causeval.model.frames import StackFrame
from causeval.model.prompt import Span
from causeval.project.tree import entries
from causeval.prompts import signs
from causeval.prompts.sent.sentences import Sentence
from causeval.prompts.sent.sources import Place, SourceFile
from causeval.prompts.sent.tracing import Reading
from causeval.providers.apis.base import TextKind

# Code may put a few words between two sentences of one text, as in `prompt += "..."`.
_MOST_WORDS_BETWEEN = 2
# One rule alone in a user's message may be a quotation, or the test's own request.
_FEWEST_RULES_OF_A_TEMPLATE = 2


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Sentences that follow each other both in a sent text and in a file."""

    kind: TextKind
    reading: Reading
    """The whole sent text that the excerpt is part of."""
    sentences: Sequence[Sentence]

    @cached_property
    def places(self) -> list[Place]:
        return [sentence.place for sentence in self.sentences if sentence.place]

    @property
    def file(self) -> SourceFile:
        return self.places[0].file

    @property
    def span(self) -> Span:
        return Span(self.places[0].match.span.start, self.places[-1].match.span.end)

    @cached_property
    def text(self) -> str:
        return " ".join(sentence.template for sentence in self.sentences)

    @cached_property
    def instructions(self) -> int:
        return sum(sentence.instructs for sentence in self.sentences)

    @property
    def instructs(self) -> bool:
        """Whether the excerpt gives instructions.

        Outside code, a third of its sentences must, since manuals have some too.
        """
        return self.instructions > 0 and (self.file.is_code or 3 * self.instructions >= len(self.sentences))

    @property
    def has_placeholders(self) -> bool:
        return any(sentence.values for sentence in self.sentences)


def excerpts_in(kind: TextKind, reading: Reading) -> Iterator[Excerpt]:
    sentences: list[Sentence] = []
    last: Place | None = None
    for sentence in reading:
        if place := sentence.place:
            skipped = place.match.words[0][1] - last.match.words[-1][1] - 1 if last and last.file is place.file else -1
            if sentences and not 0 <= skipped <= _MOST_WORDS_BETWEEN:
                yield Excerpt(kind, reading, sentences)
                sentences = []
            sentences.append(sentence)
            last = place
    if sentences:
        yield Excerpt(kind, reading, sentences)


@dataclass(frozen=True)
class OwnRequest:
    """One request of the application."""

    frames: tuple[StackFrame, ...]
    """The stack frames of the application's code that made the request."""
    question: Hashable
    excerpts: Sequence[Excerpt]


class TextRoles:
    def __init__(self, requests: Sequence[OwnRequest], harness: Collection[str]) -> None:
        self._harness = harness
        excerpts = [excerpt for request in requests for excerpt in request.excerpts]
        # Many eval scripts hold the prompt themselves. It counts as the application's only if the project has no other.
        self._is_prompt_in_tests = not any(
            not excerpt.file.is_among_tests
            and (excerpt.kind == "system" or (excerpt.file.is_code and excerpt.instructs))
            for excerpt in excerpts
        )
        self._questions: dict[Hashable, set[Hashable]] = defaultdict(set)
        self._sent_words: dict[SourceFile, set[int]] = defaultdict(set)
        for request in requests:
            for place in (place for excerpt in request.excerpts for place in excerpt.places):
                self._questions[request.frames, place.key].add(request.question)
                self._sent_words[place.file].update(word for _, word in place.match.words)
        self._varying: dict[Hashable, set[tuple[str, int]]] = defaultdict(set)
        for request in requests:
            for excerpt in request.excerpts:
                if self._varies(excerpt, request):
                    self._varying[_similarity_key(excerpt)].add(excerpt.places[0].key)

    def of(self, excerpt: Excerpt, request: OwnRequest) -> SeenRole | None:
        """The excerpt's role. None for a test's input, and for a label that gives no instruction."""
        file, is_turn = excerpt.file, excerpt.kind in ("user", "assistant", "tool-result")
        if self._is_prompt_in_tests and (file.is_test or str(file.path) in self._harness):
            is_around_inputs = excerpt.instructs and len(self._questions_sent_with(excerpt, request)) > 1
            if excerpt.kind == "system" or (excerpt.kind == "user" and is_around_inputs):
                return "application" if excerpt.instructs or not self._is_retrieved(excerpt, request) else "document"
        if file.is_test or (is_turn and str(file.path) in self._harness):
            return None if is_turn else "unclear"
        if excerpt.kind in ("tool-description", "field-description"):
            return "application"
        if excerpt.kind in ("user", "assistant") and not self._is_template(excerpt, request):
            is_input = file.is_among_tests or (
                len(excerpt.reading) == len(excerpt.sentences) and excerpt.instructions < 2
            )
            if is_input:
                return None
            return "unclear" if excerpt.instructs and not self._is_retrieved(excerpt, request) else "document"
        if signs.opens_as_prompt(excerpt.text) or has_skill_front_matter(file.words.text):
            return "application"
        if self._is_retrieved(excerpt, request) and not (file.is_code and excerpt.instructs):
            return "document"
        if self._may_be_retrieved(excerpt, request):
            return "unclear" if excerpt.instructs else "document"
        if excerpt.instructs or not is_turn:
            return "application"
        if cues.is_foreign(excerpt.text):
            # Instructions are recognised by English words, so their absence says nothing here.
            return "unclear" if excerpt.kind == "tool-result" else "application"
        return None if file.is_code and excerpt.kind != "tool-result" else "document"

    def _is_template(self, excerpt: Excerpt, request: OwnRequest) -> bool:
        """Whether the application wraps the user's input in this excerpt."""
        if excerpt.has_placeholders or len(self._questions_sent_with(excerpt, request)) > 1:
            return True
        if any(frame.file == str(excerpt.file.path) for frame in request.frames):
            return True
        has_input = len(excerpt.reading) > len(excerpt.sentences)
        is_plain = not (excerpt.file.is_among_tests or self._is_retrieved(excerpt, request))
        return has_input and is_plain and excerpt.instructions >= _FEWEST_RULES_OF_A_TEMPLATE

    def _questions_sent_with(self, excerpt: Excerpt, request: OwnRequest) -> set[Hashable]:
        return self._questions[request.frames, excerpt.places[0].key]

    def _other_instructions(self, excerpt: Excerpt, request: OwnRequest) -> list[Excerpt]:
        """The request's other excerpts that may be instructions. A retrieved document would be sent along with them."""
        kinds = ("system",) if excerpt.kind == "system" else ("system", "user")
        return [
            other
            for other in request.excerpts
            if other.kind in kinds and (other.file is not excerpt.file or other.file.is_code)
            if self._is_prompt_in_tests or not other.file.is_test
            if other is not excerpt
        ]

    def _varies(self, excerpt: Excerpt, request: OwnRequest) -> bool:
        """Whether the excerpt is sent with only some of the questions that the request's other instructions are."""
        asked = self._questions_sent_with(excerpt, request)
        return any(
            asked < self._questions_sent_with(other, request) for other in self._other_instructions(excerpt, request)
        )

    def _is_retrieved(self, excerpt: Excerpt, request: OwnRequest) -> bool:
        """Whether other questions get a similar text in its place, as they do when documents are retrieved."""
        return (
            not excerpt.has_placeholders
            and self._varies(excerpt, request)
            and len(self._varying[_similarity_key(excerpt)]) > 1
        )

    def _may_be_retrieved(self, excerpt: Excerpt, request: OwnRequest) -> bool:
        """Whether an excerpt sent with only one question looks retrieved, because similar texts were not sent."""
        file = excerpt.file
        if file.is_code or excerpt.has_placeholders or len(self._questions_sent_with(excerpt, request)) > 1:
            return False
        earlier = [other for other in self._other_instructions(excerpt, request) if other.instructs]
        earlier = [other for other in earlier if request.excerpts.index(other) < request.excerpts.index(excerpt)]
        if not earlier:
            return False
        similar = {Path(entry) for entry in entries(file.path.parent) if entry.name.endswith(file.path.suffix)}
        # An instruction file that was also sent belongs to another agent, so it does not count as a similar text.
        similar -= {sent.path for sent in self._sent_words} if excerpt.instructs else {file.path}
        has_own_folder = all(other.file.path.parent != file.path.parent for other in earlier) and "/" in file.name
        return (has_own_folder and bool(similar)) or 2 * len(self._sent_words[file]) < len(file.words.words)


def _similarity_key(excerpt: Excerpt) -> Hashable:
    """A key that similar texts share: their code file, or else their top folder and file suffix."""
    file = excerpt.file
    top_folder = file.name.rpartition("/")[0].partition("/")[0]
    return (excerpt.kind, file.name) if file.is_code else (excerpt.kind, top_folder, file.path.suffix)
