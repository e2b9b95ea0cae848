"""Evals, and the outcome of running one."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from causeval.errors import Fault
from causeval.model.base import FromYaml, JsonObject, Notice, OneOrMany, Texts, Usage, VersionOne, Written
from causeval.model.choices import Status
from causeval.model.config import AnyCase
from causeval.model.drafts import Provenance
from causeval.model.simulation import Simulation

Text = Annotated[str, Field(min_length=1)]
Needles = Annotated[list[Text], OneOrMany]


class Message(Written):
    role: Annotated[Literal["system", "developer", "user", "assistant"], AnyCase]
    content: str


class CallPattern(Written):
    name: Text
    args: JsonObject = Field(default_factory=dict)
    """Arguments that the call must include."""
    times: int | None = Field(default=None, ge=0)


def _named(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


CallPatterns = Annotated[list[Annotated[CallPattern, BeforeValidator(_named)]], OneOrMany]


class Expected(Written):
    behavior: str | None = None
    must_contain: Needles = Field(default_factory=list)
    must_not_contain: Needles = Field(default_factory=list)
    must_match: Needles = Field(default_factory=list)
    must_not_match: Needles = Field(default_factory=list)
    json_: bool = Field(default=False, alias="json")
    json_schema: JsonObject | None = None
    must_call: CallPatterns = Field(default_factory=list)
    must_not_call: CallPatterns = Field(default_factory=list)
    rubrics: Annotated[list[Any], FromYaml] = Field(default_factory=list)
    judge: bool = True

    @property
    def is_judged(self) -> bool:
        return self.judge and bool(self.behavior and self.behavior.strip())

    @property
    def has_deterministic_check(self) -> bool:
        texts = self.must_contain or self.must_not_contain or self.must_match or self.must_not_match
        calls = self.must_call or self.must_not_call
        return bool(texts or calls or self.json_ or self.json_schema is not None)


class Eval(Written):
    id: Text
    description: str | None = None
    input: str | None = None
    messages: list[Message] = Field(default_factory=list)
    covers: Needles = Field(default_factory=list)
    vars: JsonObject = Field(default_factory=dict)
    context: Annotated[Any, FromYaml] = None
    tags: Texts = Field(default_factory=list)
    expected: Expected = Field(default_factory=Expected)
    tools: list[JsonObject] = Field(default_factory=list)
    simulation: Simulation | None = None
    policy: str | None = None
    """What rubrics hold the answer to. Default: the original text of the rules that the eval covers."""
    references: Annotated[list[Any], FromYaml] = Field(default_factory=list)
    causeval: Provenance | None = None

    @property
    def counts(self) -> bool:
        """A generated eval is in no metric until someone accepts it."""
        return not (self.causeval and self.causeval.generated and self.causeval.review != "accepted")


class EvalFile(Written):
    version: VersionOne = 1
    evals: list[Eval]


@dataclass(frozen=True)
class Outcome:
    """One run of one eval."""

    eval_id: str
    status: Status
    output: str | None = None
    detail: str | None = None
    """Why it failed, or why it is no evidence."""
    fault: str | None = None
    fatal: bool = False
    score: float | None = None
    usage: Usage = field(default_factory=Usage)
    notices: tuple[Notice, ...] = ()

    @classmethod
    def lost(cls, eval_id: str, fault: Fault, output: str | None = None) -> "Outcome":
        return cls(eval_id, "no-evidence", output, fault.message, fault.code, fault.fatal)
