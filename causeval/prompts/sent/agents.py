"""Group the calls of a run into agents, and find the later calls whose requests contain each answer."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from causeval.model.frames import StackFrame
from causeval.prompts.sent.requests import SentCall
from causeval.prompts.sent.sentences import Sentence
from causeval.prompts.sent.sources import SourceFile, Sources
from causeval.prompts.sent.tracing import Reading
from causeval.prompts.words import decoded_words
from causeval.providers.apis.base import TextKind

ReadTexts = Sequence[tuple[TextKind, Reading]]
Phrase = tuple[str, ...]

_ASKS_TO_GRADE = re.compile(
    r"\b(?:grad(?:e[rs]?|ing)|judg(?:e|ing)|evaluat\w+|assess\w*|scor(?:e|ing)|rat(?:e|ing) (?:the|this|how|it)|rubric"
    r"|verdict|criteri\w+|pass\W+(?:or\W+)?fail|yes\W+(?:or\W+)?no|(?:check|decide|determine) (?:whether|if))\b",
    re.IGNORECASE,
)
_VERDICT = re.compile(
    r"\W*(?:pass|fail|yes|no\b|true|false|(?:in)?correct|\d|\w+\W*\Z)|.*\b(?:verdict|score|pass(?:ed)?|grade|rating)\W*[:=]",
    re.IGNORECASE | re.DOTALL,
)
_FLAG = re.compile(r'"\s*:\s*(?:true|false)\b')
_PLAYS_A_USER = re.compile(
    r"\b(?:simulat\w+|role.?play\w*|pretend\w*|impersonat\w+|play(?:s|ing)? (?:an?|the))\b"
    r"|\b(?:you are|act as) (?:an?|the) (?:\w+ )?(?:user|customer|client|caller|patient|passenger|student|guest)"
    r"(?:[.,]| (?:who|of|at|in|with|named|\w+ing)\b)",
    re.IGNORECASE,
)
# A request counts as showing an answer if it has this many of the answer's words in a row, or all of a shorter answer.
PHRASE_LENGTH = 5
# A shorter reply can appear in a later message by chance.
_FEWEST_WORDS_QUOTED = 3


@dataclass(eq=False)
class CallingAgent:
    """The calls that one place in the code makes with one prompt."""

    calls: list[SentCall] = field(default_factory=list)
    instructions: list[Sentence] = field(default_factory=list)
    shown: dict[SentCall, set[SentCall]] = field(default_factory=dict)
    """For each call whose request shows other agents' answers, the calls that gave those answers."""
    speaks_to: set["CallingAgent"] = field(default_factory=set)
    """The agents that get this agent's reply as their whole user message."""
    quoted_to: set["CallingAgent"] = field(default_factory=set)
    """The agents that get this agent's reply inside their user message, as when a template wraps the reply."""
    opens_unasked: bool = False
    """Whether this agent starts a conversation with no input from the test."""
    takes_input: bool = False
    """Whether one of its calls is shown an input from the test and no other agent's answer."""

    @cached_property
    def wording(self) -> str:
        return " ".join(sentence.template for sentence in self.instructions)

    @cached_property
    def files(self) -> set[SourceFile]:
        return {sentence.place.file for sentence in self.instructions if sentence.place}

    @property
    def stands_in_tests(self) -> bool:
        return any(file.is_test for file in self.files)

    @property
    def is_kept_with_tests(self) -> bool:
        """Whether all of its prompt is in test files or test folders.

        This is weaker evidence than `stands_in_tests`, since a text file beside the tests is often the prompt under
        test.
        """
        return bool(self.files) and all(file.is_among_tests for file in self.files)

    @cached_property
    def asks_to_grade(self) -> bool:
        return bool(_ASKS_TO_GRADE.search(self.wording))

    @cached_property
    def signs_of_grading(self) -> int:
        """A point if its prompt asks for a grade, plus a point if every reply reads as a verdict."""
        return self.asks_to_grade + self._always_says(_VERDICT.match)

    @cached_property
    def gives_flags(self) -> bool:
        """Whether every reply has a JSON boolean. Graders reply so in any language, but so do classifiers."""
        return self._always_says(_FLAG.search)

    @property
    def acts_as_judge(self) -> bool:
        return self.signs_of_grading > 1 or (self.asks_to_grade and self.gives_flags)

    @property
    def may_grade(self) -> bool:
        return self.acts_as_judge or self.is_kept_with_tests

    def _always_says(self, matches: Callable[[str], object]) -> bool:
        replies = [call.answers[0] for call in self.calls if call.answers]
        return bool(replies) and all(map(matches, replies))

    @property
    def plays_a_user(self) -> bool:
        return bool(_PLAYS_A_USER.search(self.wording))


class Agents:
    def __init__(self, texts: Mapping[SentCall, ReadTexts], sources: Sources) -> None:
        """`texts` must list the calls in the order in which they ended."""
        self._texts, self._sources = texts, sources
        # A script that makes calls outside any test is the suite's harness, and counts as test code whatever its name.
        self.harness = {
            call.frames[0].file
            for call in texts
            if call.test is None and call.frames and call.frames[0].function in ("<module>", "")
        }
        agents: dict[Hashable, CallingAgent] = defaultdict(CallingAgent)
        self.of_call = {call: agents[self._identity(call)] for call in texts}
        self.all = list(agents.values())
        self._follow_answers()

    def own_frames(self, call: SentCall) -> tuple[StackFrame, ...]:
        return tuple(frame for frame in call.frames if not self._is_in_tests(frame))

    def _test_frames(self, call: SentCall) -> tuple[StackFrame, ...]:
        return tuple(filter(self._is_in_tests, call.frames))

    def _is_in_tests(self, frame: StackFrame) -> bool:
        return frame.file in self.harness or self._sources.is_among_tests(Path(frame.file))

    def _instructions(self, call: SentCall) -> list[Sentence]:
        """The system text, or where there is none, the first message."""
        system = [sentence for kind, reading in self._texts[call] if kind == "system" for sentence in reading]
        return system or next((list(reading) for kind, reading in self._texts[call] if kind == "user"), [])

    def _identity(self, call: SentCall) -> Hashable:
        instructions = self._instructions(call)
        places = [sentence.place for sentence in instructions if sentence.place]
        opening = places[0].key if places else tuple(re.sub(r"\d", "", first.text) for first in instructions[:1])
        has_system = bool(call.request.of_kind("system"))
        return self.own_frames(call), opening, has_system and any(place.file.is_test for place in places)

    def _follow_answers(self) -> None:
        """Record which earlier answers each call is shown, and which of those answers are its user message."""
        # These map a phrase or a whole answer to the call that gave it. Two are also keyed by that call's test.
        given_by: dict[tuple[str | None, Phrase], SentCall] = {}
        given_in_any_test: dict[Phrase, SentCall] = {}
        said_by: dict[tuple[str | None, Phrase], SentCall] = {}
        for call, agent in self.of_call.items():
            agent.calls.append(call)
            agent.instructions = agent.instructions or self._instructions(call)
            tests, material = {call.test, None}, decoded_words(" ".join(self.material(call)))
            phrases = (phrase for length in range(1, PHRASE_LENGTH + 1) for phrase in _phrases(material, length))
            givers = {given_by.get((test, phrase)) for phrase in phrases for test in tests}
            # A fixture or a cache lets one test grade the answer that another asked for.
            givers |= {given_in_any_test.get(phrase) for phrase in _phrases(material, PHRASE_LENGTH)}
            if others := {giver for giver in givers if giver and self.of_call[giver] is not agent}:
                agent.shown[call] = others
            elif self._has_input(call):
                agent.takes_input = True
            else:
                agent.opens_unasked = True
            for turn in (decoded_words(text.text) for text in call.request.of_kind("user")[-1:]):
                for speaker in filter(None, (said_by.get((test, turn)) for test in tests)):
                    if self.of_call[speaker] is not agent and self._may_speak_as_user(speaker, call):
                        self.of_call[speaker].speaks_to.add(agent)
                for speaker in others:
                    if _is_quoted(speaker, turn) and self._may_speak_as_user(speaker, call):
                        self.of_call[speaker].quoted_to.add(agent)
            asked = set(_phrases(decoded_words(" ".join(text.text for text in call.texts)), PHRASE_LENGTH))
            for answer in filter(None, map(decoded_words, call.answers)):
                said_by[call.test, answer] = call
                phrases_said = set(_phrases(answer, PHRASE_LENGTH)) - asked or {answer[:PHRASE_LENGTH]}
                given_by |= {(call.test, phrase): call for phrase in phrases_said}
                given_in_any_test |= dict.fromkeys(phrases_said - asked, call)

    def _may_speak_as_user(self, speaker: SentCall, listener: SentCall) -> bool:
        return self.of_call[speaker].plays_a_user or not self.shared_frame(speaker, listener)

    def is_called_apart(self, first: SentCall, second: SentCall) -> bool:
        """Whether the test made the calls from two different lines.

        False if a thread or a task hides the test's frames, since both calls may then come from one call of the
        application.
        """
        return self._test_frames(second) not in ((), self._test_frames(first))

    def material(self, call: SentCall) -> Iterator[str]:
        """The parts of a request other than the application's own wording and the agent's own earlier turns."""
        for kind, reading in self._texts[call]:
            for sentence in reading if kind in ("system", "user") else ():
                is_wording = sentence.place and not sentence.place.file.is_among_tests
                if is_wording and not (kind == "user" and len(reading) == 1 and not sentence.values):
                    yield from (span.of(sentence.text) for span, _ in sentence.values)
                else:
                    yield sentence.text

    def _has_input(self, call: SentCall) -> bool:
        """Whether the user's messages hold an input. A fixed cue such as "Begin." in the prompt's file is not one."""
        files = {sentence.place.file for sentence in self._instructions(call) if sentence.place}
        written = [" ".join(file.words.words) for file in files if str(file.path) not in self.harness]
        return not all(any(" ".join(decoded_words(turn)) in words for words in written) for turn in call.question)

    def shared_frame(self, first: SentCall, second: SentCall) -> StackFrame | None:
        """The frame outside the tests from which both calls were made."""
        shared = None
        for one, other in zip(first.frames, second.frames, strict=False):
            if (one.file, one.function) != (other.file, other.function):
                break
            shared = shared or (None if self._is_in_tests(one) else one)
            if one != other:
                return shared
        # Equal stacks come from a loop, or from a thread that runs one helper for any caller.
        return shared if first.frames and self._is_in_tests(first.frames[0]) else None


def _is_quoted(speaker: SentCall, turn: Phrase) -> bool:
    answers = (answer for answer in map(decoded_words, speaker.answers) if len(answer) >= _FEWEST_WORDS_QUOTED)
    return any(answer in _phrases(turn, len(answer)) for answer in answers)


def _phrases(words: Phrase, length: int) -> Iterator[Phrase]:
    return (words[start : start + length] for start in range(len(words) - length + 1))
