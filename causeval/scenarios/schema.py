"""The shape of a scenario file."""

from typing import Annotated, Any, Literal, Self

import regex
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from causeval.model.base import AnyCase, FromYaml, NonEmpty, OneOrMany, Positive, Texts, Written, to_json_value
from causeval.model.evals import NonEmptyTexts
from causeval.scenarios import json_path
from causeval.scenarios.names import PLACEHOLDER

WEIGHTS = {"low": 1, "medium": 2, "high": 3}
DEFAULT_THRESHOLD = 0.7
JudgeMode = Literal["remote", "typesafe", "mock", "none"]


def _check_regex(pattern: str) -> str:
    try:
        regex.compile(PLACEHOLDER.sub("x", pattern))
    except regex.error as error:
        raise ValueError(f"not a valid regex: {error}") from None
    return pattern


def _check_path(path: str) -> str:
    json_path.check_syntax(PLACEHOLDER.sub("0" if "[${" in path else "x", path))
    return path


def _check_capture(expression: str) -> str:
    kind, _, argument = expression.partition(":")
    if kind == "json" and argument:
        _check_path(argument)
    elif kind == "regex" and argument:
        _check_regex(argument)
    elif kind != "stdout" or argument.strip():
        raise ValueError('should be "json:PATH", "regex:PATTERN" or "stdout:"')
    return expression


def _matching(pattern: str, problem: str) -> AfterValidator:
    def check(text: str) -> str:
        if not regex.fullmatch(pattern, text):
            raise ValueError(problem)
        return text

    return AfterValidator(check)


def _weight(value: Any) -> Any:
    number = WEIGHTS.get(value.lower()) if isinstance(value, str) and value.isalpha() else to_json_value(value)
    if not isinstance(number, int | float) or not number > 0:
        raise ValueError("should be high, medium, low or a number above 0")
    return number


Milliseconds = Annotated[int, Field(gt=0, lt=2**31)]
Threshold = Annotated[float, Field(gt=0, le=1)]
Headers = dict[Annotated[str, _matching(r"[\w!#$%&'*+.^`|~-]+", "not a header's name")], str]
NoNul = _matching(r"[^\0]*", "holds a NUL character, which no program can be given")
ShellCommand = Annotated[NonEmpty, NoNul]


class FileContains(Written):
    path: NonEmpty
    contains: NonEmpty


class Expectation(Written):
    exit_code: int | None = None
    status: int | None = None
    stdout_contains: NonEmpty | None = None
    stderr_contains: NonEmpty | None = None
    output_contains: NonEmpty | None = None
    output_matches: Annotated[NonEmpty, AfterValidator(_check_regex)] | None = None
    json_path: Annotated[NonEmpty, AfterValidator(_check_path)] | None = None
    equals: Annotated[Any, FromYaml] = None
    exists: bool | None = None
    gte: float | None = None
    lte: float | None = None
    max_duration_ms: Milliseconds | None = None
    file_exists: NonEmpty | None = None
    file_contains: FileContains | None = None
    not_: "Expectation | None" = Field(default=None, alias="not")

    @model_validator(mode="before")
    @classmethod
    def _empty_means_unset(cls, data: Any) -> Any:
        """Keep nulls, which other records drop, because `equals: null` and `stdoutContains: null` are real checks."""
        return data

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if self.json_path is None and self.model_fields_set & {"equals", "exists", "gte", "lte"}:
            raise ValueError("equals, exists, gte and lte need a jsonPath in the same item")
        if all(value is None for _, value in self):
            raise ValueError("checks nothing. Give it a key such as exitCode")
        return self

    def uses(self, field: str) -> bool:
        return getattr(self, field) is not None or bool(self.not_ and self.not_.uses(field))

    @property
    def as_written(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


class HttpRequest(Written):
    method: Annotated[str, _matching("[A-Za-z]+", "should be a word such as GET"), AfterValidator(str.upper)] = "GET"
    url: NonEmpty
    headers: Headers = Field(default_factory=dict)
    body: Annotated[Any, FromYaml] = None


class Step(Written):
    name: str | None = None
    description: str | None = None
    run: ShellCommand | None = None
    http: HttpRequest | None = None
    timeout_ms: Milliseconds | None = None
    expect: Annotated[list[Expectation], OneOrMany] = Field(default_factory=list)
    capture: dict[
        Annotated[str, _matching(r"[\w-]+", "a capture's name takes letters, digits, _ and -")],
        Annotated[str, AfterValidator(_check_capture)],
    ] = Field(default_factory=dict)
    allow_failure: bool = False

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.run is None) == (self.http is None):
            raise ValueError("a step has exactly one of run and http")
        if self.http and any(expectation.uses("exit_code") for expectation in self.expect):
            raise ValueError("an http step has no exitCode. Check its status")
        if self.run and any(expectation.uses("status") for expectation in self.expect):
            raise ValueError("a run step has no status. Check its exitCode")
        return self


class ScenarioCriterion(Written):
    id: NonEmpty
    criterion: NonEmpty
    weight: Annotated[float, BeforeValidator(_weight)] = WEIGHTS["medium"]


class JudgeSettings(Written):
    threshold: Threshold | None = None
    mode: Annotated[JudgeMode, AnyCase] | None = None
    model: NonEmpty | None = None


class Injection(Written):
    headers: Headers = Field(default_factory=dict)


class Auth(Written):
    inject: Injection = Field(default_factory=Injection)


class Scenario(Written):
    """A scenario or a template. Required keys are checked only after the two are merged."""

    id: str = ""
    product: str = ""
    claim: str = ""
    covers: NonEmptyTexts = Field(default_factory=list)
    tags: Texts = Field(default_factory=list)
    env: dict[Annotated[str, _matching(r"[^=\0]+", "not a variable's name")], Annotated[str, NoNul]] = Field(
        default_factory=dict
    )
    files: dict[NonEmpty, str] = Field(default_factory=dict)
    setup: Annotated[list[ShellCommand], OneOrMany] = Field(default_factory=list)
    teardown: Annotated[list[ShellCommand], OneOrMany] = Field(default_factory=list)
    timeout_ms: Milliseconds | None = None
    mode: Annotated[Literal["steps", "agent"], AnyCase] = "steps"
    goal: str = ""
    docs: str = ""
    max_steps: Positive = 20
    auth: Auth = Field(default_factory=Auth)
    steps: list[Step] = Field(default_factory=list)
    rubric: list[ScenarioCriterion] = Field(default_factory=list)
    judge: JudgeSettings = Field(default_factory=JudgeSettings)
    extends: NonEmpty | None = None
    imports: dict[str, NonEmpty] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _imports_may_be_a_list(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(data.get("imports"), list):
            return data | {"imports": {str(index): path for index, path in enumerate(data["imports"])}}
        return data

    @property
    def has_expectations(self) -> bool:
        return any((step.expect or step.capture) and not step.allow_failure for step in self.steps)
