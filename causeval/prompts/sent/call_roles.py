"""Tell who makes each call: the application, a grader or a simulated user. It goes by what is done with the replies.

A grader that lost a rule could fail a sound answer, which would read as coverage. So doubt never counts for the
application.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import takewhile
from operator import is_not
from pathlib import Path

from causeval.extractor import cues
from causeval.model.choices import SeenRole
from causeval.model.frames import StackFrame
from causeval.prompts.sent.requests import SentCall
from causeval.prompts.sent.sentences import Sentence
from causeval.prompts.sent.sources import SourceFile, Sources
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
_FLAG = re.compile(r'"\s*:\s*(?:true|false)\b')
_PLAYS_A_USER = re.compile(
    r"\b(?:simulat\w+|role.?play\w*|pretend\w*|impersonat\w+|play(?:s|ing)? (?:an?|the))\b"
    r"|\b(?:you are|act as) (?:an?|the) (?:\w+ )?(?:user|customer|client|caller|patient|passenger|student|guest)"
    r"(?:[.,]| (?:who|of|at|in|with|named|\w+ing)\b)",
    re.IGNORECASE,
)
_RUNS_EVALS = re.compile(r"eval|bench|test|case|suite|scor", re.IGNORECASE)
# An answer counts as shown when this many of its words are, or all of them.
_PHRASE = 5
# A shorter reply can stand in a later message by chance.
_FEWEST_WORDS_QUOTED = 3
# Something counts as rare if it happens less than once in this many calls.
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
    quoted_to: set["_Agent"] = field(default_factory=set)
    """The agents that get its reply within their user's turn, as when a template is put around it."""
    calls_after_others: int = 0
    """How many of its calls a test makes once another agent, which is no simulator, has answered."""
    opens_unasked: bool = False
    """It starts a conversation with no input from the test."""
    takes_input: bool = False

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
        """Unlike test code, a text file beside the tests is often the prompt that they are about."""
        return bool(self.files) and all(file.is_among_tests for file in self.files)

    @cached_property
    def asks_to_grade(self) -> bool:
        return bool(_ASKS_TO_GRADE.search(self.wording))

    @cached_property
    def signs_of_grading(self) -> int:
        return self.asks_to_grade + self._always_says(_VERDICT.match)

    @cached_property
    def gives_flags(self) -> bool:
        """Its replies are JSON with a true or a false, as a grader's are in any language, and a classifier's too."""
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


class CallRoles:
    def __init__(self, texts: Mapping[SentCall, ReadTexts], sources: Sources) -> None:
        """The calls are in the order in which they ended."""
        self._texts, self._sources = texts, sources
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
        self._count_calls_after_others()
        self._roles |= {agent: self._as_reviewer(agent) for agent in agents.values() if agent not in self._roles}

    def of(self, call: SentCall) -> SeenRole:
        return self._roles[self._agent_of[call]]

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
        """Note which earlier answers each call is shown, and which of them are its user's turn."""
        given_by: dict[tuple[str | None, Phrase], SentCall] = {}
        given_in_any_test: dict[Phrase, SentCall] = {}
        said_by: dict[tuple[str | None, Phrase], SentCall] = {}
        for call, agent in self._agent_of.items():
            agent.calls.append(call)
            agent.instructions = agent.instructions or self._instructions(call)
            scopes, material = dict.fromkeys((call.test, None)), _words(" ".join(self._material(call)))
            phrases = (phrase for length in range(1, _PHRASE + 1) for phrase in _phrases(material, length))
            givers = {given_by.get((scope, phrase)) for phrase in phrases for scope in scopes}
            # A fixture or a cache lets one test grade the answer that another asked for.
            givers |= {given_in_any_test.get(phrase) for phrase in _phrases(material, _PHRASE)}
            if others := {giver for giver in givers if giver and self._agent_of[giver] is not agent}:
                agent.shown[call] = others
            elif self._has_input(call):
                agent.takes_input = True
            else:
                agent.opens_unasked = True
            turns = [_words(turn.text) for turn in call.request.of_kind("user")[-1:]]
            for speaker in (said_by.get((scope, turn)) for turn in turns for scope in scopes):
                if speaker and self._may_speak_as_user(speaker, call):
                    self._agent_of[speaker].speaks_to |= {agent} - {self._agent_of[speaker]}
            for speaker in others:
                if _is_quoted(speaker, turns) and self._may_speak_as_user(speaker, call):
                    self._agent_of[speaker].quoted_to.add(agent)
            asked = set(_phrases(_words(" ".join(text.text for text in call.texts)), _PHRASE))
            for answer in filter(None, map(_words, call.answers)):
                said_by[call.test, answer] = call
                phrases_said = set(_phrases(answer, _PHRASE)) - asked or {answer[:_PHRASE]}
                given_by |= {(call.test, phrase): call for phrase in phrases_said}
                given_in_any_test |= dict.fromkeys(phrases_said - asked, call)

    def _may_speak_as_user(self, speaker: SentCall, listener: SentCall) -> bool:
        return self._agent_of[speaker].plays_a_user or not self._share_a_frame(speaker, listener)

    def _count_calls_after_others(self) -> None:
        """A grader may be shown only what came of an answer, such as the rows that a query found."""
        by_test: defaultdict[str | None, dict[_Agent, SentCall]] = defaultdict(dict)
        previous = None
        for call, agent in self._agent_of.items():
            latest = by_test[call.test]
            earlier = [latest[other] for other in takewhile(partial(is_not, agent), latest) if other not in self._roles]
            # A script does not say where its cases end, so there only the call just before counts.
            earlier = earlier if call.test else [other for other in earlier if other is previous]
            agent.calls_after_others += bool(earlier) and all(self._is_called_apart(other, call) for other in earlier)
            latest[agent] = previous = call

    def _is_called_apart(self, first: SentCall, second: SentCall) -> bool:
        """A thread or a task hides who started it. Both calls may then come from one call of the application."""
        return self._test_frames(second) not in ((), self._test_frames(first))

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
        partners = [other for other in agent.speaks_to | agent.quoted_to if agent in other.speaks_to | other.quoted_to]
        if partners:
            ours, theirs = _likeness_to_user(agent), max(map(_likeness_to_user, partners))
            return "simulator" if ours > theirs else "unclear" if ours == theirs else None
        listeners = [other for other in agent.speaks_to if not (other.signs_of_grading > 1 or other.stands_in_tests)]
        if agent.plays_a_user:
            listeners += [other for other in agent.quoted_to if other.files and not other.may_grade]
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
        if (
            agent.acts_as_judge
            and not (reviews or self._sources.saw_all or agent.stands_in_tests or self._is_graded_by_tests(agent))
            and agent.calls[0].frames
        ):
            # A test started a process that we cannot see into, and this may be the grader of its answer.
            return "unclear"
        if not reviews or (agent.takes_input and not (agent.acts_as_judge or agent.stands_in_tests)):
            # A library's grader may first ask for a plan, and an answer may come from a process that we cannot see.
            is_called_by_test = all(call.frames and not self.own_frames(call) for call in agent.calls)
            has_no_system = not agent.calls[0].request.of_kind("system")
            is_outsider = agent.stands_in_tests or (is_called_by_test and has_no_system)
            if is_outsider and agent.asks_to_grade:
                return "grader"
            comes_last = 2 * agent.calls_after_others > len(agent.calls)
            is_in_doubt = comes_last and (agent.acts_as_judge or self._is_apart_from_prompts(agent))
            is_in_doubt = is_in_doubt or (agent.acts_as_judge and self._reads_text_from_nowhere(agent))
            return "unclear" if is_in_doubt else "application"
        if agent.stands_in_tests:
            return "grader"
        if shared := [frame for giver, call in reviews if (frame := self._share_a_frame(giver, call))]:
            is_in_doubt = agent.acts_as_judge and (
                all(map(self._may_be_harness, shared)) or self._is_told_what_tests_expect(*reviews[0])
            )
            return "unclear" if is_in_doubt else "application"
        if agent.files and not agent.signs_of_grading:
            # A test may chain two agents. The signs of grading are English words, so in another language their absence
            # says nothing.
            is_in_doubt = agent.gives_flags or self._is_apart_from_prompts(agent) or cues.is_foreign(agent.wording)
            return "unclear" if is_in_doubt else "application"
        is_called_by_test = all(self._is_called_apart(giver, call) for giver, call in reviews)
        return "unclear" if agent.files and not (agent.is_kept_with_tests or is_called_by_test) else "grader"

    def _is_graded_by_tests(self, agent: _Agent) -> bool:
        """An application may give verdicts itself. If the tests' own grader reads them, they are what is tested."""
        graders = {other for other in self._agent_of.values() if other.stands_in_tests and other.asks_to_grade}
        graded = {giver for grader in graders for givers in grader.shown.values() for giver in givers}
        return 2 * len(graded.intersection(agent.calls)) > len(agent.calls)

    def _reads_text_from_nowhere(self, agent: _Agent) -> bool:
        """A test's input stands in a file. An answer that a cache gave in place of the application does not."""
        first, last = (set(self._material(call)) for call in (agent.calls[0], agent.calls[-1]))
        # What every call holds may be a library's own wording.
        varying = first ^ last if len(agent.calls) > 1 else first
        pieces = {piece for piece in varying if len(_words(piece)) >= _PHRASE}
        return self._sources.saw_all and not all(self._sources.search(pieces, self._sources.loaded).values())

    def _is_told_what_tests_expect(self, giver: SentCall, review: SentCall) -> bool:
        """A critic inside the application knows no more of the test than the application was asked."""
        known = _words_sent(giver.request).union(*map(_words, giver.answers))
        pieces = {piece for piece in self._material(review) if not known.issuperset(_words(piece))}
        found = self._sources.search(pieces, self._sources.loaded).values()
        return any(places and all(place.file.is_among_tests for place in places) for places in found)

    def _is_apart_from_prompts(self, agent: _Agent) -> bool:
        """Whether its text is kept with the tests, though the project has a prompt elsewhere."""
        others = set(self._agent_of.values())
        return agent.is_kept_with_tests and any(other.files and not other.is_kept_with_tests for other in others)

    def _may_be_harness(self, frame: StackFrame) -> bool:
        simulators = (agent for agent, role in self._roles.items() if role == "simulator")
        drivers = {(own.file, own.function) for agent in simulators for own in agent.calls[0].frames}
        name = f"{Path(frame.file).stem} {frame.function}"
        return (frame.file, frame.function) in drivers or bool(_RUNS_EVALS.search(name))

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
    return agent.stands_in_tests or not agent.files, agent.plays_a_user, agent.is_kept_with_tests, agent.opens_unasked


def _is_quoted(speaker: SentCall, turns: Sequence[Phrase]) -> bool:
    answers = (answer for answer in map(_words, speaker.answers) if len(answer) >= _FEWEST_WORDS_QUOTED)
    return any(answer in _phrases(turn, len(answer)) for answer in answers for turn in turns)


def _words(text: str) -> Phrase:
    return tuple(words_of(decode(text)))


def _words_sent(request: ModelRequest) -> set[str]:
    return {word for text in request.of_kind("system", "user") for word in _words(text.text)}


def _phrases(words: Phrase, length: int) -> Iterator[Phrase]:
    return (words[start : start + length] for start in range(len(words) - length + 1))
