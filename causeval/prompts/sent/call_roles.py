"""Tell who makes each call, from what is done with the replies: the application, a grader or a simulated user.

A grader that lost a rule could fail a correct answer, which would read as coverage. So a doubtful caller is never
counted as the application.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from operator import is_not
from pathlib import Path

from causeval.extractor import cues
from causeval.model.choices import SeenRole
from causeval.model.frames import StackFrame
from causeval.prompts.sent.agents import PHRASE_LENGTH, Agents, CallingAgent
from causeval.prompts.sent.requests import SentCall, words_sent
from causeval.prompts.sent.sources import Sources
from causeval.prompts.words import decoded_words

_RUNS_EVALS = re.compile(r"eval|bench|test|case|suite|scor", re.IGNORECASE)
# Something counts as rare if it happens less than once in this many calls.
_RARELY = 4


class CallRoles:
    def __init__(self, agents: Agents, sources: Sources) -> None:
        self._agents, self._sources = agents, sources
        self._roles = {agent: role for agent in agents.all if (role := self._as_simulator(agent))}
        self._calls_after_others = self._count_calls_after_others()
        self._roles |= {agent: self._as_non_simulator(agent) for agent in agents.all if agent not in self._roles}

    def of(self, call: SentCall) -> SeenRole:
        return self._roles[self._agents.of_call[call]]

    def _count_calls_after_others(self) -> Counter[CallingAgent]:
        """For each agent, count the calls that a test makes after another agent, not a simulator, has answered.

        A grader may be shown only what came of an answer, such as the rows that a query found.
        """
        counts: Counter[CallingAgent] = Counter()
        by_test: defaultdict[str | None, dict[CallingAgent, SentCall]] = defaultdict(dict)
        previous = None
        for call, agent in self._agents.of_call.items():
            latest = by_test[call.test]
            earlier = [latest[other] for other in takewhile(partial(is_not, agent), latest) if other not in self._roles]
            # A script does not say where its cases end, so there only the call just before counts.
            earlier = earlier if call.test else [other for other in earlier if other is previous]
            counts[agent] += bool(earlier) and all(self._agents.is_called_apart(other, call) for other in earlier)
            latest[agent] = previous = call
        return counts

    def _as_simulator(self, agent: CallingAgent) -> SeenRole | None:
        """The role of an agent that may be a simulated user, or else None.

        When two agents talk to each other, the agent that is more like a user is the simulator.
        """
        partners = [other for other in agent.speaks_to | agent.quoted_to if agent in other.speaks_to | other.quoted_to]
        if partners:
            own_likeness, partner_likeness = _likeness_to_user(agent), max(map(_likeness_to_user, partners))
            return (
                "simulator"
                if own_likeness > partner_likeness
                else "unclear"
                if own_likeness == partner_likeness
                else None
            )
        listeners = [other for other in agent.speaks_to if not (other.signs_of_grading > 1 or other.stands_in_tests)]
        if agent.plays_a_user:
            listeners += [other for other in agent.quoted_to if other.files and not other.may_grade]
        is_unasked = agent.opens_unasked and not agent.takes_input
        if listeners and (agent.plays_a_user or agent.stands_in_tests):
            return "simulator"
        return "simulator" if is_unasked and any(not other.signs_of_grading for other in listeners) else None

    def _as_non_simulator(self, agent: CallingAgent) -> SeenRole:
        # A review is a pair of calls in which the second call is shown the first call's answer.
        reviews = [
            (giver, call)
            for call, givers in agent.shown.items()
            for giver in givers
            if self._roles.get(self._agents.of_call[giver]) != "simulator"
        ]
        # A grader is shown an answer nearly every time. An input may repeat an answer's words by chance.
        is_chance = _RARELY * len(agent.shown) < len(agent.calls) and not agent.stands_in_tests
        if is_chance or not reviews:
            return "unclear" if self._may_grade_a_hidden_process(agent) else self._as_shown_no_answers(agent)
        if agent.stands_in_tests:
            return "grader"
        if agent.takes_input and not agent.acts_as_judge:
            return self._as_shown_no_answers(agent)
        return self._as_reviewer(agent, reviews)

    def _may_grade_a_hidden_process(self, agent: CallingAgent) -> bool:
        """Whether the agent may be grading the answer of a process that a test started and causeval could not watch."""
        if self._sources.saw_all or agent.stands_in_tests or not agent.calls[0].frames:
            return False
        return agent.acts_as_judge and not self._is_graded_by_tests(agent)

    def _as_shown_no_answers(self, agent: CallingAgent) -> SeenRole:
        """The role of an agent that is shown no other agent's answer.

        Such an agent can still be a grader: a library's grader may first ask for a plan, and causeval does not see
        every answer.
        """
        is_called_by_test = all(call.frames and not self._agents.own_frames(call) for call in agent.calls)
        has_no_system = not agent.calls[0].request.of_kind("system")
        is_outsider = agent.stands_in_tests or (is_called_by_test and has_no_system)
        if is_outsider and agent.asks_to_grade:
            return "grader"
        comes_last = 2 * self._calls_after_others[agent] > len(agent.calls)
        is_in_doubt = comes_last and (agent.acts_as_judge or self._is_apart_from_prompts(agent))
        is_in_doubt = is_in_doubt or (agent.acts_as_judge and self._reads_text_from_nowhere(agent))
        return "unclear" if is_in_doubt else "application"

    def _as_reviewer(self, agent: CallingAgent, reviews: Sequence[tuple[SentCall, SentCall]]) -> SeenRole:
        """The role of an agent that is shown other agents' answers: a grader, or a later step of the application."""
        if shared := [frame for giver, call in reviews if (frame := self._agents.shared_frame(giver, call))]:
            is_in_doubt = agent.acts_as_judge and (
                all(map(self._may_be_harness, shared)) or self._is_told_what_tests_expect(*reviews[0])
            )
            return "unclear" if is_in_doubt else "application"
        if agent.files and not agent.signs_of_grading:
            # A test may chain two agents. The signs of grading are English words, so in another language their absence
            # says nothing.
            is_in_doubt = agent.gives_flags or self._is_apart_from_prompts(agent) or cues.is_foreign(agent.wording)
            return "unclear" if is_in_doubt else "application"
        is_called_by_test = all(self._agents.is_called_apart(giver, call) for giver, call in reviews)
        return "unclear" if agent.files and not (agent.is_kept_with_tests or is_called_by_test) else "grader"

    def _is_graded_by_tests(self, agent: CallingAgent) -> bool:
        """Whether a grader in the tests reads most of the agent's replies. The agent is then what is being tested."""
        graders = {other for other in self._agents.all if other.stands_in_tests and other.asks_to_grade}
        graded = {giver for grader in graders for givers in grader.shown.values() for giver in givers}
        return 2 * len(graded.intersection(agent.calls)) > len(agent.calls)

    def _reads_text_from_nowhere(self, agent: CallingAgent) -> bool:
        """Whether the agent is shown text that is in no file.

        Such text is not a test's input, and may be a cached answer.
        """
        first, last = (set(self._agents.material(call)) for call in (agent.calls[0], agent.calls[-1]))
        # Text that is in every call may be a library's own wording, so only text that varies counts.
        varying = first ^ last if len(agent.calls) > 1 else first
        pieces = {piece for piece in varying if len(decoded_words(piece)) >= PHRASE_LENGTH}
        return self._sources.saw_all and not all(self._sources.search(pieces, self._sources.loaded).values())

    def _is_told_what_tests_expect(self, giver: SentCall, review: SentCall) -> bool:
        """Whether the review is shown text from the tests that the reviewed call was not.

        A critic inside the application never sees such text.
        """
        known = words_sent(giver.request).union(*map(decoded_words, giver.answers))
        pieces = {piece for piece in self._agents.material(review) if not known.issuperset(decoded_words(piece))}
        found = self._sources.search(pieces, self._sources.loaded).values()
        return any(places and all(place.file.is_among_tests for place in places) for places in found)

    def _is_apart_from_prompts(self, agent: CallingAgent) -> bool:
        """Whether the agent's prompt is kept with the tests, though the project has another prompt elsewhere."""
        return agent.is_kept_with_tests and any(
            other.files and not other.is_kept_with_tests for other in self._agents.all
        )

    def _may_be_harness(self, frame: StackFrame) -> bool:
        simulators = (agent for agent, role in self._roles.items() if role == "simulator")
        drivers = {(own.file, own.function) for agent in simulators for own in agent.calls[0].frames}
        name = f"{Path(frame.file).stem} {frame.function}"
        return (frame.file, frame.function) in drivers or bool(_RUNS_EVALS.search(name))


def _likeness_to_user(agent: CallingAgent) -> tuple[bool, ...]:
    return agent.stands_in_tests or not agent.files, agent.plays_a_user, agent.is_kept_with_tests, agent.opens_unasked
