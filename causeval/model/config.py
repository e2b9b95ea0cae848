"""The shape of causeval.yaml."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from causeval.model.base import AnyCase, FromYaml, JsonObject, NonEmpty, Positive, Rate, Texts, VersionOne, Written
from causeval.model.choices import Method, Mutation, ProviderType, Severity, TextRole
from causeval.model.drafts import Generate
from causeval.model.rubric_settings import RubricSettings
from causeval.model.simulation import Simulation

DEFAULT_EVAL_GLOBS = ("evals/**/*.yaml", "evals/**/*.yml", "evals/**/*.json", "evals/**/*.jsonl")
DEFAULT_FAILURE_EXCEPTIONS = ("JSONDecodeError", "ValidationError", "ZodError")


class Price(Written):
    """In dollars per million tokens."""

    input: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)
    """For input that the provider read from its cache. The default is `input`."""
    cache_write: float | None = Field(default=None, ge=0)
    """For input that the provider wrote to its cache. The default is `input`."""
    output: float = Field(ge=0)


def _without_unset(headers: Any) -> Any:
    """Drop the headers that name a missing variable. The variable is reported once the model is needed."""
    if not isinstance(headers, dict):
        return headers
    return {name: value for name, value in headers.items() if value is not None}


class ProviderConfig(Written):
    type: Annotated[ProviderType, AnyCase] = "openai"
    model: str | None = None
    base_url: str | None = Field(default=None, alias="baseURL")
    api_key_env: str | None = None
    api_key: str | None = Field(default=None, repr=False, exclude=True)
    headers: Annotated[dict[str, str], BeforeValidator(_without_unset)] = Field(
        default_factory=dict, repr=False, exclude=True
    )
    """Sent with each request, and redacted like a key."""
    api: Annotated[Literal["chat", "responses"] | None, AnyCase] = None
    """Which of OpenAI's APIs to call. By default it is chat, unless the provider's error asks for the other."""
    price: Price | None = None
    """Replaces the model's price in the built-in table."""
    temperature: float | None = Field(default=None, ge=0)
    seed: int | None = None
    max_tokens: Positive | None = None
    extra_body: JsonObject = Field(default_factory=dict)
    timeout_ms: Positive = 60_000
    max_retries: int = Field(default=2, ge=0, le=10)
    recordings: str = "recordings.json"
    """The file that the `fixture` type replays."""

    @property
    def secrets(self) -> list[str]:
        """The values to redact. A server may quote a header's credential without its scheme, such as "Bearer"."""
        credentials = [value.partition(" ")[2] for name, value in self.headers.items() if "auth" in name.lower()]
        return [self.api_key or "", *self.headers.values(), *credentials]


class Thresholds(Written):
    mapping_confidence: Rate = 0.70
    minimum_trace_coverage: Rate = 0.70
    minimum_causal_coverage: Rate = 0.50
    maximum_high_risk_uncovered: int = Field(default=0, ge=0)
    trust_guessed_links: bool = True
    """When false, a link guessed from shared words passes no high-risk gate."""


class Causal(Written):
    method: Annotated[Method, AnyCase] = "pooled"
    runs_per_eval: int | None = Field(default=None, ge=2)
    max_runs_per_eval: int = Field(default=24, ge=2)
    minimum_baseline_pass_rate: float = Field(default=0.80, gt=0, le=1)
    minimum_detection_effect: float = Field(default=0.50, gt=0, le=1)
    pseudo_coverage_ceiling: Rate = 0.10
    strict_mutation_validation: bool = False
    jitter: bool = True
    """Whether a neutral remark may be added to make the runs of a trial differ."""
    controls: bool = True
    """Whether the runs of a trial may lack unrelated rules."""
    discover: bool = True
    max_rules_removed: Positive | None = None
    """The most rules that one run may lack."""
    mutation_type: Annotated[Mutation, AnyCase] = "removal"
    candidate_temperature: float | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _thresholds_do_not_overlap(self) -> "Causal":
        if self.pseudo_coverage_ceiling >= self.minimum_detection_effect:
            raise ValueError("pseudoCoverageCeiling must be below minimumDetectionEffect")
        return self

    def verdict_thresholds(self) -> dict[str, float]:
        return self.model_dump(
            include={"minimum_baseline_pass_rate", "minimum_detection_effect", "pseudo_coverage_ceiling"}
        )


class Overrides(Written):
    """Each key is a stable key, or a quote that singles out one rule."""

    mappings: dict[str, Texts] = Field(default_factory=dict)
    rejected_mappings: dict[str, Texts] = Field(default_factory=dict)
    ignored_rules: Texts = Field(default_factory=list)
    accepted_risks: dict[str, NonEmpty] = Field(default_factory=dict)
    severities: dict[str, Annotated[Severity, AnyCase]] = Field(default_factory=dict)


class Mapping(Written):
    candidates_per_rule: Positive = 8
    max_pairs_per_request: Positive = 40


class Redundancy(Written):
    enabled: bool = True


class Output(Written):
    json_: Annotated[Any, FromYaml] = Field(default=None, alias="json")
    html: Annotated[Any, FromYaml] = None


class SuiteSettings(Written):
    """For suites that run in a copy of the project."""

    failure_exceptions: Texts = Field(default_factory=lambda: list(DEFAULT_FAILURE_EXCEPTIONS))
    """Exceptions that mean a wrong reply and not a broken test, as a failed assertion does."""
    also_copy: Texts = Field(default_factory=list)
    """Paths that git ignores and the suite needs."""
    independent_tests: bool = False
    """Set it if no pytest test needs another and only tests decide the exit code. causeval then skips checking that."""


def _offline_or_model(value: Any) -> Any:
    if isinstance(value, str) and value.lower() != "offline":
        raise ValueError('should be "offline", or a model\'s settings such as {type: openai, model: gpt-4o-mini}')
    return value.lower() if isinstance(value, str) else value


class Config(Written):
    version: VersionOne = 1
    prompt: Texts = Field(default_factory=list)
    evals: Texts = Field(default_factory=lambda: list(DEFAULT_EVAL_GLOBS))
    provider: ProviderConfig | None = None
    judge: ProviderConfig | None = None
    analysis: Annotated[ProviderConfig | Literal["offline"] | None, BeforeValidator(_offline_or_model)] = None
    thresholds: Thresholds = Field(default_factory=Thresholds)
    causal: Causal = Field(default_factory=Causal)
    overrides: Overrides = Field(default_factory=Overrides)
    roles: dict[str, Annotated[TextRole, AnyCase]] = Field(default_factory=dict)
    """The role of each sent text, keyed by a glob or FILE::NAME. Only the application's texts have rules."""
    tools: list[JsonObject] = Field(default_factory=list)
    simulation: Simulation | None = None
    rubrics: RubricSettings = Field(default_factory=RubricSettings)
    runner_timeout_ms: Positive = 30_000
    suite: SuiteSettings = Field(default_factory=SuiteSettings)
    mapping: Mapping = Field(default_factory=Mapping)
    max_prompt_chars: Positive | None = None
    generate: Generate = Field(default_factory=Generate)
    redundancy: Redundancy = Field(default_factory=Redundancy)
    output: Output = Field(default_factory=Output)
