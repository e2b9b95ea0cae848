"""Tell who makes each call: the application, a grader or a simulated user. It goes by what is done with the replies.

A grader that lost a rule could fail a sound answer, which would read as coverage. So doubt never counts for the
application.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from causeval.extractor import cues
from causeval.model.choices import SeenRole
from causeval.model.frames import StackFrame
from causeval.prompts.sent.requests import SentCall
from causeval.prompts.sent.sentences import Sentence
from causeval.prompts.sent.sources import Sources
from causeval.prompts.sent.tracing import Reading
from causeval.prompts.words import decode
from causeval.providers.apis.base import Kind, ModelRequest
from causeval.text import words_of

ReadTexts = Sequence[tuple[Kind, Reading]]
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
_PLAYS_A_USER = re.compile(
    r"\b(?:simulat\w+|role.?play\w*|pretend\w*|impersonat\w+|play(?:s|ing)? (?:an?|the))\b"
    r"|\b(?:you are|act as) (?:an?|the) (?:\w+ )?(?:user|customer|client|caller|patient|passenger|student|guest)"
    r"(?:[.,]| (?:who|of|at|in|with|named|\w+ing)\b)",
    re.IGNORECASE,
)
_RUNS_EVALS = re.compile(r"eval|bench|test|case|suite|scor", re.IGNORECASE)
# An answer counts as shown when this many of its words are, or all of them.
_PHRASE = 5
# Less than once in this many calls.
_RARELY = 4


@dataclass(eq=False)
class _Agent:
    """The calls that one place in the code makes with one prompt."""

    calls: list[SentCall] = field(default_factory=list)
    instructions: list[Sentence] = field(default_factory=list)
    shown: dict[SentCall, set[SentCall]] = field(default_factory=dict)
    """For each of its calls that is shown other agents' answers, the calls that gave them."""
    speaks_to: set["_Agent"] = field(default_factory=set)
    """The agents that get its reply as their user's turn."""
    opens_unasked: bool = False
    """It starts a conversation with no input from the test."""
    takes_input: bool = False

    @cached_property
    def wording(self) -> str:
        return " ".join(sentence.template for sentence in self.instructions)

    @cached_property
    def stands_in_tests(self) -> bool:
        places = [sentence.place for sentence in self.instructions if sentence.place]
        return any(place.file.is_test for place in places)

    @cached_property
    def signs_of_grading(self) -> int:
        replies = [call.reply.text for call in self.calls if call.reply and call.reply.text.strip()]
        gives_verdicts = bool(replies) and all(map(_VERDICT.match, replies))
        return gives_verdicts + bool(_ASKS_TO_GRADE.search(self.wording))

    @property
    def plays_a_user(self) -> bool:
        return bool(_PLAYS_A_USER.search(self.wording))


class CallRoles:
    def __init__(self, texts: Mapping[SentCall, ReadTexts], sources: Sources) -> None:
        """The calls are in the order in which they ended."""
        self._texts, self._is_among_tests, self._saw_all = texts, sources.is_among_tests, sources.saw_all
        # A script that runs the suite is its harness, whatever its name.
        self.harness = {
            call.frames[0].file
            for call in texts
            if call.test is None and call.frames and call.frames[0].function in ("<module>", "")
        }
        agents: dict[Hashable, _Agent] = defaultdict(_Agent)
        self._agent_of = {call: agents[self._identity(call)] for call in texts}
        self._follow_answers()
        self._roles = {agent: role for agent in agents.values() if (role := self._as_simulator(agent))}
        self._roles |= {agent: self._as_reviewer(agent) for agent in agents.values() if agent not in self._roles}

    def of(self, call: SentCall) -> SeenRole:
        return self._roles[self._agent_of[call]]

    def own_frames(self, call: SentCall) -> tuple[StackFrame, ...]:
        return tuple(frame for frame in call.frames if not self._is_in_tests(frame))

    def _test_frames(self, call: SentCall) -> tuple[StackFrame, ...]:
        return tuple(filter(self._is_in_tests, call.frames))

    def _is_in_tests(self, frame: StackFrame) -> bool:
        return frame.file in self.harness or self._is_among_tests(Path(frame.file))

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
        """Note which earlier answers each call is shown, and which of them are its user's turn."""
        given_by: dict[tuple[str | None, Phrase], SentCall] = {}
        said_by: dict[tuple[str | None, Phrase], SentCall] = {}
        for call, agent in self._agent_of.items():
            agent.calls.append(call)
            agent.instructions = agent.instructions or self._instructions(call)
            scopes, material = dict.fromkeys((call.test, None)), _words(" ".join(self._material(call)))
            phrases = (phrase for length in range(1, _PHRASE + 1) for phrase in _phrases(material, length))
            givers = {given_by.get((scope, phrase)) for phrase in phrases for scope in scopes}
            if others := {giver for giver in givers if giver and self._agent_of[giver] is not agent}:
                agent.shown[call] = others
            elif self._has_input(call):
                agent.takes_input = True
            else:
                agent.opens_unasked = True
            turns = [_words(turn.text) for turn in call.request.of_kind("user")[-1:]]
            for speaker in (said_by.get((scope, turn)) for turn in turns for scope in scopes):
                if speaker and (self._agent_of[speaker].plays_a_user or not self._share_a_frame(speaker, call)):
                    self._agent_of[speaker].speaks_to |= {agent} - {self._agent_of[speaker]}
            asked = set(_phrases(_words(" ".join(text.text for text in call.texts)), _PHRASE))
            for answer in filter(None, map(_words, call.answers)):
                said_by[call.test, answer] = call
                phrases_said = set(_phrases(answer, _PHRASE)) - asked or {answer[:_PHRASE]}
                given_by |= {(call.test, phrase): call for phrase in phrases_said}

    def _material(self, call: SentCall) -> Iterator[str]:
        """What a request holds besides the application's own wording and the agent's own earlier turns."""
        for kind, reading in self._texts[call]:
            for sentence in reading if kind in ("system", "user") else ():
                is_wording = sentence.place and not sentence.place.file.is_among_tests
                if is_wording and not (kind == "user" and len(reading) == 1 and not sentence.values):
                    yield from (span.of(sentence.text) for span, _ in sentence.values)
                else:
                    yield sentence.text

    def _has_input(self, call: SentCall) -> bool:
        """A fixed cue such as "Begin." stands beside the prompt, and is no input."""
        files = {sentence.place.file for sentence in self._instructions(call) if sentence.place}
        written = [" ".join(file.words.words) for file in files if str(file.path) not in self.harness]
        return not all(any(" ".join(_words(turn)) in words for words in written) for turn in call.question)

    def _share_a_frame(self, first: SentCall, second: SentCall) -> StackFrame | None:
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

    def _as_simulator(self, agent: _Agent) -> SeenRole | None:
        partners = [other for other in agent.speaks_to if agent in other.speaks_to]
        if partners:
            ours, theirs = _likeness_to_user(agent), max(map(_likeness_to_user, partners))
            return "simulator" if ours > theirs else "unclear" if ours == theirs else None
        listeners = [other for other in agent.speaks_to if not (other.signs_of_grading > 1 or other.stands_in_tests)]
        is_unasked = agent.opens_unasked and not agent.takes_input
        if listeners and (agent.plays_a_user or agent.stands_in_tests):
            return "simulator"
        return "simulator" if is_unasked and any(not other.signs_of_grading for other in listeners) else None

    def _as_reviewer(self, agent: _Agent) -> SeenRole:
        """Any agent but a simulator. Most review nothing, and are the application's."""
        reviews = [
            (giver, call)
            for call, givers in agent.shown.items()
            for giver in givers
            if self._roles.get(self._agent_of[giver]) != "simulator"
        ]
        if _RARELY * len(agent.shown) < len(agent.calls):
            # A grader is shown an answer nearly every time. An input may repeat an answer's words by chance.
            reviews = reviews if agent.stands_in_tests else []
        signs = agent.signs_of_grading
        if signs > 1 and not (reviews or self._saw_all or agent.stands_in_tests) and agent.calls[0].frames:
            # A test started a process that we cannot see into, and this may be the grader of its answer.
            return "unclear"
        if not reviews or (signs < 2 and not agent.stands_in_tests and agent.takes_input):
            # A library's grader may first ask for a plan, and an answer may come from a process that we cannot see.
            is_called_by_test = all(call.frames and not self.own_frames(call) for call in agent.calls)
            has_no_system = not agent.calls[0].request.of_kind("system")
            is_outsider = agent.stands_in_tests or (is_called_by_test and has_no_system)
            return "grader" if is_outsider and _ASKS_TO_GRADE.search(agent.wording) else "application"
        if agent.stands_in_tests:
            return "grader"
        if shared := [frame for giver, call in reviews if (frame := self._share_a_frame(giver, call))]:
            may_be_harness = signs > 1 and all(_RUNS_EVALS.search(frame.function) for frame in shared)
            return "unclear" if may_be_harness else "application"
        is_placed = any(sentence.place for sentence in agent.instructions)
        if not signs and is_placed:
            # A test may chain two agents. The signs are English, so elsewhere their absence says nothing.
            return "unclear" if cues.is_foreign(agent.wording) else "application"
        # A thread or a task hides who started it. Both calls may then come from one call of the application.
        is_called_by_test = all(
            self._test_frames(call) not in ((), self._test_frames(giver)) for giver, call in reviews
        )
        is_own_text = any(sentence.place and not sentence.place.file.is_among_tests for sentence in agent.instructions)
        return "unclear" if is_own_text and not is_called_by_test else "grader"

    def marks(self, role_of: Callable[[SentCall], SeenRole]) -> "OtherCallers":
        """`role_of` gives each call's role after the config has had its say."""
        own = [call for call in self._texts if role_of(call) == "application"]
        usual = {word for call in own for word in _words_sent(call.request)}
        usual |= {word for call in self._texts for answer in call.answers for word in _words(answer)}
        others = {self._agent_of[call] for call in self._texts if role_of(call) != "application"}
        constant = (set.intersection(*(_words_sent(call.request) for call in agent.calls)) for agent in others)
        return OtherCallers([frozenset(marks) for words in constant if (marks := words - usual)])


@dataclass(frozen=True)
class OtherCallers:
    """Recognises, in any later run, the requests of those who were not the application in the first pass."""

    marks: Collection[frozenset[str]] = ()
    """For each such caller, the words that it always sent and the application never did."""

    def made(self, request: ModelRequest) -> bool:
        words = _words_sent(request) if self.marks else set()
        return any(4 * len(marks & words) >= 3 * len(marks) for marks in self.marks)


def _likeness_to_user(agent: _Agent) -> tuple[bool, ...]:
    is_foreign_text = not any(sentence.place for sentence in agent.instructions)
    return agent.stands_in_tests or is_foreign_text, agent.plays_a_user, agent.opens_unasked


def _words(text: str) -> Phrase:
    return tuple(words_of(decode(text)))


def _words_sent(request: ModelRequest) -> set[str]:
    return {word for text in request.of_kind("system", "user") for word in _words(text.text)}


def _phrases(words: Phrase, length: int) -> Iterator[Phrase]:
    return (words[start : start + length] for start in range(len(words) - length + 1))
