"""The answers that the runs gave, by test, with the rules that each run lacked."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from causeval.checks import deterministic
from causeval.checks.conduct import Conduct, call_line, cut_off
from causeval.errors import Fault
from causeval.extractor.terms import terms
from causeval.model.choices import Status
from causeval.model.evals import Eval, Expected, Outcome, SeenReply, SkillEval
from causeval.model.rules import Rule
from causeval.providers.base import Reply, ToolCall


@dataclass(frozen=True)
class SeenAnswer:
    """All that the model said and did in one run of one test."""

    replies: Sequence[SeenReply]
    removed: frozenset[str] = frozenset()
    status: Status = "pass"

    @classmethod
    def of(
        cls, outcome: Outcome, removed: frozenset[str] = frozenset(), reads_output: bool = True
    ) -> "SeenAnswer | None":
        """The answer in an outcome, or None after an error. An answer that the token limit cut off is still used."""
        if outcome.status == "no-evidence" and outcome.fault != "truncated":
            return None
        replies = outcome.replies
        if not replies and reads_output and outcome.output:
            replies = (SeenReply(outcome.output, is_cut_off=outcome.fault == "truncated"),)
        return cls(replies, removed, outcome.status) if replies else None

    @cached_property
    def prose(self) -> str:
        return "\n".join(reply.text for reply in self.replies if reply.text)

    @property
    def calls(self) -> list[ToolCall]:
        return [call for reply in self.replies for call in _as_reply(reply).tool_calls]

    @property
    def text(self) -> str:
        """The replies and tool calls as text, as shown in a report or to a judge."""
        replies = map(_as_reply, self.replies)
        return "\n".join(line for reply in replies for line in (reply.text, *map(call_line, reply.tool_calls)) if line)

    @property
    def is_cut_off(self) -> bool:
        return any(reply.is_cut_off for reply in self.replies)

    def passes(self, expected: Expected) -> bool | None:
        """Whether the answer passes these checks, or None if code cannot decide that."""
        conduct = Conduct([_as_reply(reply) for reply in self.replies], cut_off() if self.is_cut_off else None)
        try:
            return None if expected.is_judged else not deterministic.decide(deterministic.checks(expected, conduct))
        except Fault:
            return None


def _as_reply(reply: SeenReply) -> Reply:
    return Reply(text=reply.text, tool_calls=tuple(ToolCall(name=name, arguments=text) for name, text in reply.calls))


def user_text(case: Eval) -> str:
    """All that the user says in an eval."""
    parts = [case.input, *(message.content for message in case.messages if message.role == "user")]
    parts += [turn.input for turn in case.turns]
    return "\n".join(filter(None, parts)) or "\n".join(map(str, case.vars.values()))


@dataclass(eq=False)
class AnsweredTest:
    """A test, what it asks, and the answers that it has had so far."""

    case: Eval
    input: str
    always_sent: Collection[str] | None = None
    """The ids of the rules that every watched call of the test sent. Some of its calls may be another agent's."""
    watched_calls: int = 0
    """How many model calls its first run made, those of its graders included."""
    answers: list[SeenAnswer] = field(default_factory=list)
    all_prose: str = ""
    """The text of all the answers, in lower case. One search of it rules out most tests for most rules."""

    def add(self, answer: SeenAnswer) -> None:
        self.answers.append(answer)
        self.all_prose += f"{answer.prose.casefold()}\n"

    @property
    def shown_input(self) -> str:
        """Its input for a report. That is nothing where no call is known to be its own, and its source stands in."""
        is_source = "::" in self.id and "source" in self.case.vars and self.input == user_text(self.case)
        return "" if is_source else self.input

    @property
    def id(self) -> str:
        return self.case.id

    @cached_property
    def terms(self) -> set[str]:
        return terms(self.input)

    @property
    def original(self) -> list[SeenAnswer]:
        return [answer for answer in self.answers if not answer.removed]

    def holding(self, rule_id: str) -> list[SeenAnswer]:
        """The answers given with the rule in place. Answers on the original prompt come first."""
        held = (answer for answer in self.answers if rule_id not in answer.removed)
        return sorted(held, key=lambda answer: len(answer.removed))

    def lacking(self, rule_id: str) -> list[SeenAnswer]:
        """The answers given without the rule. Answers with the fewest other rules removed come first."""
        lacked = (answer for answer in self.answers if rule_id in answer.removed)
        return sorted(lacked, key=lambda answer: len(answer.removed))

    def lacking_only(self, rule_id: str) -> list[SeenAnswer]:
        return [answer for answer in self.answers if answer.removed == {rule_id}]

    def sees(self, rule: Rule) -> bool:
        """Whether the rule is in this test's prompt. A skill's cases never see another skill's rules."""
        return not isinstance(self.case, SkillEval) or self.case.skill == rule.skill

    def is_governed_by(self, rule_id: str) -> bool:
        """Whether every reply in this test has to obey the rule."""
        return self.always_sent is None or rule_id in self.always_sent
