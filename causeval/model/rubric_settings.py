"""The config's `rubrics` key, and the settings that it shares with jeval.config.json."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from causeval.model.base import AnyCase, Rate, Record, Written

DEFAULT_SAMPLES = 5

SampleCount = Annotated[int, Field(ge=2, le=100)]


class RubricThresholds(Written):
    """The probabilities at or above which a check passes or fails."""

    pass_: Rate = Field(default=0.75, alias="pass")
    fail: Rate = 0.5

    @model_validator(mode="after")
    def _cannot_both_fire(self) -> "RubricThresholds":
        if round(self.pass_ + self.fail, 9) <= 1:
            raise ValueError("pass + fail must be above 1, or one answer could both pass and fail. Raise one")
        return self


class DigestSettings(Record):
    """How a case that is too long for the judge is shortened."""

    max_chars: int = Field(default=110_000, ge=2000)
    head_share: Rate = 0.25


def _switch(value: Any) -> Any:
    word = str(value).lower() if isinstance(value, str | bool) else None
    return {} if word == "true" else None if word == "false" else value


DigestOrOff = Annotated[DigestSettings | None, BeforeValidator(_switch)]


class RubricSettings(Written):
    file: str | None = None
    """A JSON array of rubrics that evals can name."""
    judge: Annotated[Literal["model", "typesafe"], AnyCase] = "model"
    """With `model`, the judge is the config's `judge`, or else its `provider`."""
    typesafe_model: str | None = None
    thresholds: RubricThresholds = Field(default_factory=RubricThresholds)
    samples: SampleCount = DEFAULT_SAMPLES
    """How often to ask a model that gives no logprobs."""
    separate_questions: bool = False
    digest: DigestOrOff = Field(default_factory=DigestSettings)
