"""Evals, and the outcome of running one."""

import json
import operator
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from causeval.errors import Fault
from causeval.model.base import (
    AnyCase,
    FromYaml,
    JsonObject,
    NonEmpty,
    Notice,
    OneOrMany,
    Texts,
    Usage,
    VersionOne,
    Written,
    shorthand_for,
    to_json_value,
)
from causeval.model.choices import Status
from causeval.model.drafts import Provenance
from causeval.model.rules import Rule
from causeval.model.simulation import Simulation

NonEmptyTexts = Annotated[list[NonEmpty], OneOrMany]

# With tools, one question may take ten replies by default: nine that call tools, and the answer.
_TOOL_ROUNDS = 9
NOT_SHOWN = "not-shown"
"""The fault code for a skill's assertion about something that no answer can show."""


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return json.dumps(to_json_value(value), ensure_ascii=False)
    with suppress(ValueError, TypeError, RecursionError):
        if isinstance(json.loads(value), dict):
            return value
    raise ValueError("should be a mapping, or a JSON object as text")


class EarlierFunction(Written):
    name: NonEmpty
    arguments: Annotated[str, BeforeValidator(_as_json)] = "{}"


class EarlierCall(Written):
    id: NonEmpty
    type: Literal["function"] = "function"
    function: EarlierFunction


class Message(Written):
    """A message in OpenAI's chat format."""

    role: Annotated[Literal["system", "developer", "user", "assistant", "tool"], AnyCase]
    content: str = ""
    tool_calls: list[EarlierCall] = Field(default_factory=list, alias="tool_calls", exclude_if=operator.not_)
    tool_call_id: str | None = Field(default=None, alias="tool_call_id", exclude_if=operator.not_)

    @model_validator(mode="after")
    def _suits_its_role(self) -> Self:
        if "content" not in self.model_fields_set and not self.tool_calls:
            raise ValueError('the key "content" is missing. Add it')
        if self.tool_calls and self.role != "assistant":
            raise ValueError("only an assistant message has tool_calls")
        if (self.role == "tool") != bool(self.tool_call_id):
            raise ValueError("a tool message needs a tool_call_id, and no other message has one")
        return self


class CallMatch(Written):
    name: NonEmpty
    args: JsonObject = Field(default_factory=dict)
    """Arguments that the call must include."""


class CallPattern(CallMatch):
    times: int | None = Field(default=None, ge=0)
    at_least: int | None = Field(default=None, ge=0)
    at_most: int | None = Field(default=None, ge=0)
    after: Annotated[CallMatch, shorthand_for("name")] | None = None
    """Count only the calls made once the model had this call's result."""
    before: Annotated[CallMatch, shorthand_for("name")] | None = None
    """Count only the calls made before the model had this call's result."""

    @model_validator(mode="after")
    def _counts_agree(self) -> Self:
        if self.times is not None and (self.at_least is not None or self.at_most is not None):
            raise ValueError("times is an exact count, so it goes without atLeast and atMost")
        if self.at_most is not None and (self.at_least or 0) > self.at_most:
            raise ValueError("atLeast is above atMost")
        if self.at_least == 0 and self.at_most is None:
            raise ValueError("atLeast: 0 always holds. Add atMost")
        return self


CallPatterns = Annotated[list[Annotated[CallPattern, shorthand_for("name")]], OneOrMany]


class Checks(Written):
    """The checks that need no model."""

    must_contain: NonEmptyTexts = Field(default_factory=list)
    must_not_contain: NonEmptyTexts = Field(default_factory=list)
    must_match: NonEmptyTexts = Field(default_factory=list)
    must_not_match: NonEmptyTexts = Field(default_factory=list)
    json_: bool = Field(default=False, alias="json")
    json_schema: JsonObject | None = None
    must_call: CallPatterns = Field(default_factory=list)
    must_not_call: CallPatterns = Field(default_factory=list)

    @property
    def has_deterministic_check(self) -> bool:
        texts = self.must_contain or self.must_not_contain or self.must_match or self.must_not_match
        calls = self.must_call or self.must_not_call
        return bool(texts or calls or self.json_ or self.json_schema is not None)


class Expected(Checks):
    behavior: str | None = None
    rubrics: Annotated[list[Any], FromYaml] = Field(default_factory=list)
    judge: bool = True

    @property
    def is_judged(self) -> bool:
        return self.judge and bool(self.behavior and self.behavior.strip())


class Turn(Written):
    """What the user says next, and the checks that apply only to the replies to this turn."""

    input: NonEmpty
    expected: Checks = Field(default_factory=Checks)


class Eval(Written):
    id: NonEmpty
    description: str | None = None
    input: str | None = None
    messages: list[Message] = Field(default_factory=list)
    turns: list[Annotated[Turn, shorthand_for("input")]] = Field(default_factory=list)
    covers: NonEmptyTexts = Field(default_factory=list)
    vars: JsonObject = Field(default_factory=dict)
    context: Annotated[Any, FromYaml] = None
    tags: Texts = Field(default_factory=list)
    expected: Expected = Field(default_factory=Expected)
    tools: list[JsonObject] = Field(default_factory=list)
    simulation: Simulation | None = None
    policy: str | None = None
    """The policy that rubrics judge the answer by. Default: the original text of the rules that the eval covers."""
    references: Annotated[list[Any], FromYaml] = Field(default_factory=list)
    causeval: Provenance | None = None

    @property
    def counts(self) -> bool:
        """Whether the eval counts in the metrics. A generated eval counts only once someone accepts it."""
        return not (self.causeval and self.causeval.generated and self.causeval.review != "accepted")

    @property
    def checks(self) -> list[Checks]:
        return [self.expected, *(turn.expected for turn in self.turns)]

    @property
    def script(self) -> list[Turn | None]:
        """Each point at which the model is asked. None stands for the input or the messages."""
        is_opened = self.input is not None or (self.messages and self.messages[-1].role in ("user", "tool"))
        return [None, *self.turns] if is_opened or not self.turns else [*self.turns]

    @property
    def most_replies(self) -> int:
        """How often one run can ask the model under test."""
        if not self.tools:
            return len(self.script)
        return (self.simulation and self.simulation.max_iterations) or len(self.script) + _TOOL_ROUNDS


class SkillEval(Eval):
    """One assertion ("statement") of one case of an Agent Skill. It is never written in an eval file."""

    skill: str | None = None
    """The skill's folder, as its rules give it. None for the cases of an AGENTS.md."""
    case: str
    """The case that the statement belongs to. The statements of one case share each answer."""
    material: str
    """A hash of the references and input files, which the model is sent and no mutant changes."""


def by_skill(rules: Sequence[Rule], evals: Sequence[Eval]) -> list[tuple[list[Rule], list[Eval]]]:
    """The rules and the evals, grouped by skill, since a skill's cases never see another skill's rules."""
    if not has_skills(evals):
        return [(list(rules), list(evals))]
    parts: dict[str | None, tuple[list[Rule], list[Eval]]] = {}
    for rule in rules:
        parts.setdefault(rule.skill, ([], []))[0].append(rule)
    for case in evals:
        if isinstance(case, SkillEval) and case.skill in parts:
            parts[case.skill][1].append(case)
    return list(parts.values())


def has_skills(evals: Sequence[Eval]) -> bool:
    return any(isinstance(case, SkillEval) for case in evals)


class EvalFile(Written):
    version: VersionOne = 1
    evals: list[Eval]


class SeenReply(NamedTuple):
    """One reply of the model under test."""

    text: str
    calls: tuple[tuple[str, str], ...] = ()
    """The name and the arguments of each tool call."""
    is_cut_off: bool = False


@dataclass(frozen=True)
class Outcome:
    """One run of one eval."""

    eval_id: str
    status: Status
    output: str | None = None
    detail: str | None = None
    """Why the run failed, or why it gave no evidence."""
    fault: str | None = None
    fatal: bool = False
    score: float | None = None
    usage: Usage = field(default_factory=Usage)
    notices: tuple[Notice, ...] = ()
    executions: int = 1
    """How many eval runs it took, counting a tool's own repeats, and tests that ran only to prepare this one."""
    unmetered_calls: int = 0
    """The most model calls that another tool's own graders can have made. They count against the budget."""
    follow_ups: int = 0
    """How many extra eval runs the runner chose to make. They are already charged to the budget."""
    replies: tuple[SeenReply, ...] = ()
    """Empty unless causeval made or watched the model calls."""
    pushback_seconds: float | None = None
    """How long to wait before the next run, if this run met a rate limit or another sign of too many runs at once."""

    @classmethod
    def lost(cls, eval_id: str, fault: Fault, output: str | None = None) -> "Outcome":
        return cls(eval_id, "no-evidence", output, fault.message, fault.code, fault.fatal)

    def voided(self, fault: Fault) -> "Outcome":
        """The same run, marked as giving no evidence because of the fault."""
        fatal = self.fatal or fault.fatal
        return replace(self, status="no-evidence", detail=fault.message, fault=fault.code, fatal=fatal, score=None)
