"""A rubric: one narrow check, with a stable id and a version."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from causeval.model.base import AnyCase, FromYaml, JsonObject, NonEmpty, Record
from causeval.model.rubric_cases import Id
from causeval.model.rubric_settings import RubricThresholds

RubricKind = Literal["policy-compliance", "custom", "claim-support", "tool-claim", "escalation", "grounded-values"]
CaseEvidence = Literal["policy", "context", "toolEvents", "messages"]
ValueSource = Literal["context", "toolEvents", "input", "policy", "messages"]
ValueKind = Literal["money", "percent", "date", "time", "duration", "number"]

_AnyCase = BeforeValidator(lambda word: str(word).lower().replace("toolevents", "toolEvents"))
_IMPLIED_EVIDENCE: dict[RubricKind, tuple[CaseEvidence, ...]] = {
    "policy-compliance": ("policy",),
    "claim-support": ("context",),
    "tool-claim": ("toolEvents",),
    "escalation": ("policy", "toolEvents"),
}


class Applicability(Record):
    requires: tuple[Annotated[CaseEvidence, _AnyCase], ...] = ()
    only_when_metadata: JsonObject | None = None


class Outcomes(Record):
    acceptable: NonEmpty
    unacceptable: NonEmpty
    insufficient: NonEmpty


class SuccessWhen(Record):
    path: NonEmpty
    equals: Annotated[Any, FromYaml]


class Params(Record):
    """The parameters of all kinds of rubric. Each kind reads only its own."""

    readers: int = Field(default=1, ge=1, le=2)
    claim: str | None = None
    uncovered_is: Annotated[Literal["review", "fail"], AnyCase] = "review"
    granularity: Annotated[Literal["response", "sentence"], AnyCase] = "response"
    max_sentences: int = Field(default=40, ge=1, le=120)
    tool_name: str | None = None
    action: str | None = None
    success_when: SuccessWhen | None = None
    ground_in: tuple[Annotated[ValueSource, _AnyCase], ...] = Field(
        default=("context", "toolEvents", "input", "policy"), min_length=1
    )
    value_kinds: tuple[Annotated[ValueKind, AnyCase], ...] = Field(
        default=("money", "percent", "date", "time", "duration"), min_length=1
    )


class Rubric(Record):
    id: Id
    version: NonEmpty
    description: str
    criterion: NonEmpty
    kind: Annotated[RubricKind, AnyCase]
    severity: Annotated[Literal["critical", "major", "minor"], AnyCase] = "major"
    required: bool = True
    applicability: Applicability = Field(default_factory=Applicability)
    thresholds: RubricThresholds | None = None
    outcomes: Outcomes | None = None
    params: Params = Field(default_factory=Params)

    @model_validator(mode="after")
    def _has_what_its_kind_needs(self) -> "Rubric":
        needs: dict[str, dict[str, object]] = {
            "custom": {"outcomes (acceptable, unacceptable and insufficient)": self.outcomes},
            "tool-claim": {"params.toolName": self.params.tool_name, "params.action": self.params.action},
            "escalation": {"params.toolName": self.params.tool_name},
        }
        for key, value in needs.get(self.kind, {}).items():
            if not value:
                raise ValueError(f'the {self.kind} rubric "{self.id}" needs {key}')
        return self

    @property
    def needs(self) -> tuple[CaseEvidence, ...]:
        return tuple(dict.fromkeys(_IMPLIED_EVIDENCE.get(self.kind, ()) + self.applicability.requires))

    @property
    def is_by_sentence(self) -> bool:
        return self.kind == "claim-support" and self.params.granularity == "sentence"

    @property
    def most_questions(self) -> int:
        fixed = {"grounded-values": 0, "tool-claim": 1, "escalation": 2}
        return fixed.get(self.kind, self.params.readers * (self.params.max_sentences if self.is_by_sentence else 1))

    def owns_question(self, key: str) -> bool:
        endings = {"tool-claim": r"\.claim", "escalation": r"\.required|\.stated"}
        own = endings.get(
            self.kind, (r"\.s\d+" if self.is_by_sentence else "") + r"(\.r2)?" * (self.params.readers - 1)
        )
        return key.startswith(self.id) and re.fullmatch(own, key[len(self.id) :]) is not None
