"""The shape of jeval.config.json."""

from pydantic import Field

from causeval.model.base import Rate, Record
from causeval.model.rubric_settings import (
    DEFAULT_SAMPLES,
    DigestOrOff,
    DigestSettings,
    RubricThresholds,
    SampleCount,
)

CONFIG_NAME = "jeval.config.json"


class JudgeConfig(Record):
    model: str | None = None
    """The name of Jev's model. Other judges take theirs from --model or causeval.yaml."""
    fixtures: str | None = None
    strict_fixtures: bool = False
    samples: SampleCount = DEFAULT_SAMPLES
    separate_questions: bool = False


class Pricing(Record):
    input_per_million_tokens_usd: float = Field(ge=0, allow_inf_nan=False)
    as_of: str | None = None
    source: str | None = None

    def of(self, input_tokens: int) -> float:
        return input_tokens * self.input_per_million_tokens_usd / 1e6


class CiPolicy(Record):
    max_failures: int = Field(default=0, ge=0)
    max_critical_failures: int = Field(default=0, ge=0)
    max_review_rate: Rate = 0
    min_decided_coverage: Rate = 1
    allow_errors: bool = False
    allow_skipped_required: bool = False
    allow_empty_dataset: bool = False
    allow_simulated: bool = False


class RubricConfig(Record):
    dataset: str = "./dataset.jsonl"
    rubrics: str = "./rubrics.json"
    output: str = "./runs"
    provider: JudgeConfig = Field(default_factory=JudgeConfig)
    thresholds: RubricThresholds = Field(default_factory=RubricThresholds)
    provenance: str | None = None
    digest: DigestOrOff = Field(default_factory=DigestSettings)
    concurrency: int = Field(default=4, ge=1, le=64)
    timeout_ms: int = Field(default=30_000, ge=1000)
    max_attempts: int = Field(default=3, ge=1, le=10)
    pricing: Pricing | None = None
    ci: CiPolicy = Field(default_factory=CiPolicy)
