"""Choose who judges a dataset, and what that costs."""

from dataclasses import dataclass
from pathlib import Path

from causeval.errors import UsageError
from causeval.model.config import ProviderConfig
from causeval.project.config import ModelChoice, load_config
from causeval.project.dot_env import how_to_pass
from causeval.providers.connect import open_client
from causeval.providers.judges.base import Judge
from causeval.providers.judges.letters import LetterJudge, most_calls
from causeval.providers.judges.typesafe import JevJudge
from causeval.providers.prices import PlannedCalls
from causeval.providers.roles import ModelFlags, dataset_judge, variable
from causeval.rubrics.config import Pricing, RubricConfig

_TYPESAFE = ("typesafe", "jev")
_CHOOSE_A_JUDGE = """\
There is no judge. Choose one:
  set TYPESAFE_API_KEY                TypeSafe's Jev
  --provider openai --model NAME      your own model (also: anthropic, ollama)
  --base-url URL --model NAME         any OpenAI-compatible server
  --provider local                    the small embedded model; needs no key"""
_OUTPUT_TOKENS_PER_QUESTION = 4


@dataclass(frozen=True)
class JudgeChoice:
    """Which judge to use. It is chosen without connecting, so that an estimate needs no key."""

    config: RubricConfig
    root: Path
    model: ModelChoice | None
    """The chat model that judges, or None for Jev."""
    jev_model: str | None = None
    is_default: bool = False
    """No judge was named. An estimate then assumes Jev, and a run is refused."""

    def connect(self, record: Path | None = None) -> Judge:
        config = self.config
        if self.model is None:
            if self.is_default:
                raise UsageError(f"{_CHOOSE_A_JUDGE}\n{how_to_pass('TYPESAFE_API_KEY').strip()}".rstrip())
            if record:
                raise UsageError("--record stores a chat model's replies. Leave it out with Jev.")
            return JevJudge(self.jev_model, config.timeout_ms, config.max_attempts - 1)
        model = self.model.with_settings(timeout_ms=config.timeout_ms, max_retries=config.max_attempts - 1)
        client = open_client(model.require_settings(), self.root, record)
        return LetterJudge(client, config.provider.samples, config.provider.separate_questions)

    @property
    def chat_settings(self) -> ProviderConfig | None:
        return self.model.settings if self.model else None

    @property
    def pricing(self) -> Pricing | None:
        """The config's price, unless the config names one model and another was chosen."""
        named = self.config.provider.model
        return self.config.pricing if self.model is None or named in (None, self.model.settings.model) else None

    def calls(self, questions: int) -> int:
        """The most calls that one case can take."""
        options = self.config.provider
        return most_calls(self.chat_settings, options.samples, options.separate_questions, questions)

    def cost(self, input_tokens: int, questions: int) -> float | None:
        if self.pricing:
            return self.pricing.of(input_tokens)
        return PlannedCalls(self.chat_settings, 1, input_tokens, questions * _OUTPUT_TOKENS_PER_QUESTION).cost_usd()


def choose_judge(
    config: RubricConfig, folder: Path, provider: str | None, model: str | None, base_url: str | None
) -> JudgeChoice:
    """Choose the judge: by the flags, else Jev if its key is set, else the judge or the provider of causeval.yaml."""
    is_named = bool(provider or base_url)
    if (provider or "").lower() in _TYPESAFE or (not is_named and variable("TYPESAFE_API_KEY")):
        if base_url:
            raise UsageError("--base-url is for chat models. Give Jev's address in TYPESAFE_BASE_URL.")
        return JudgeChoice(config, folder, None, model or config.provider.model)
    loaded = load_config(None)
    if choice := dataset_judge(loaded, ModelFlags(provider, model, base_url)):
        return JudgeChoice(config, loaded.root, choice)
    return JudgeChoice(config, folder, None, model or config.provider.model, is_default=True)
