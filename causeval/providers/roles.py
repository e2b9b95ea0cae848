"""The one place that decides which model plays which role: under test, judge, analysis or drafter."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from causeval import redact
from causeval.cache import Cache
from causeval.errors import UsageError
from causeval.model.base import Notice
from causeval.model.budget import Budget
from causeval.model.config import ProviderConfig
from causeval.project.config import LoadedConfig, ModelChoice
from causeval.project.documents import Document
from causeval.project.options import DEFAULT_JOBS
from causeval.project.validation import validate
from causeval.providers.analyst import Analyst
from causeval.providers.base import Provider
from causeval.providers.client import Client
from causeval.providers.connect import OPENAI_URL, connect, open_client
from causeval.providers.judges.chat import ChatJudge
from causeval.providers.recordings import CHOOSE_A_MODEL, Recorder
from causeval.providers.structured import Asker

Role = Literal["provider", "judge", "analysis"]
"""Each role is named after its section of the config. `provider` is the model under test."""

_IN_PROCESS = ("local", "fixture")
# A draft takes about 40 tokens. The embedded model, once it rambles, would take minutes to reach its own limit.
_EMBEDDED_DRAFT_TOKENS = 96
_DEFAULT_SCENARIO_MODEL = "gpt-4o"


@dataclass(frozen=True)
class ModelFlags:
    provider: str | None = None
    model: str | None = None
    base_url: str | None = None
    offline: bool = False
    record: Path | None = None
    jobs: int | None = None


def choose_model(configured: ModelChoice | None, flags: ModelFlags) -> ModelChoice | None:
    """The model to use, if any. Flags override environment variables, which override the config."""
    is_replay = configured is not None and configured.settings.type == "fixture"
    provider = (flags.provider or os.environ.get("CAUSEVAL_PROVIDER", "")).lower()
    base_url = flags.base_url or os.environ.get("CAUSEVAL_BASE_URL")
    if base_url and not provider and (configured is None or configured.settings.type in _IN_PROCESS):
        provider = "compatible"
    if flags.model and is_replay and not provider:
        raise UsageError("--model needs --provider here, because this project replays recorded answers.")
    model = flags.model or os.environ.get("CAUSEVAL_MODEL")
    if configured is None and not (provider or model):
        return None

    choice = configured or ModelChoice(ProviderConfig())
    dropped: set[str] = set()
    if provider and provider != choice.settings.type:
        # One provider's address and key must never reach another.
        dropped = {"baseURL", "apiKey", "apiKeyEnv", "extraBody", "headers", "api", "price"}
        if provider in _IN_PROCESS or choice.settings.type in _IN_PROCESS:
            dropped.add("model")
    if model and choice.settings.model not in (None, model):
        dropped.add("price")
    given = {key: value for key, value in {"type": provider, "model": model, "baseURL": base_url}.items() if value}
    secrets = {"apiKey": choice.settings.api_key, "headers": choice.settings.headers}
    settings = choice.settings.model_dump(exclude_unset=True) | secrets
    data = {key: value for key, value in settings.items() if key not in dropped} | given
    return ModelChoice(
        validate(ProviderConfig, Document("CAUSEVAL_PROVIDER or --provider", "", data, is_json=False)),
        {key: error for key, error in choice.unset.items() if key not in dropped | set(given)},
    )


def dataset_judge(loaded: LoadedConfig, flags: ModelFlags) -> ModelChoice | None:
    """The chat model that judges in `rubric run`. No model is under test there, so the flags choose the judge."""
    tested = loaded.model("provider")
    configured = loaded.model("judge") or (tested and _for_another_role(tested))
    # --model alone is not enough, because it may name one of Jev's models.
    is_named = flags.provider or flags.base_url or variable("CAUSEVAL_PROVIDER") or variable("CAUSEVAL_BASE_URL")
    return choose_model(configured, flags) if configured or is_named else None


def scenario_endpoint(base_url: str | None = None, api_key: str | None = None) -> ProviderConfig | None:
    """The server that judges in `scenario run`, if the flags or the environment name one."""
    url = base_url or variable("VAL_JUDGE_BASE_URL")
    key = api_key or variable("VAL_JUDGE_API_KEY") or variable("OPENAI_API_KEY")
    redact.remember(key or "")
    if not (url or key):
        return None
    model = variable("VAL_JUDGE_MODEL") or _DEFAULT_SCENARIO_MODEL
    return ProviderConfig(type="compatible", model=model, baseURL=url or OPENAI_URL, api_key=key)


def variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _for_another_role(tested: ModelChoice, max_tokens: int | None = None) -> ModelChoice:
    """The model under test without its token limit, which suits short answers and would cut off a judge's JSON."""
    return tested.with_settings(max_tokens=max_tokens)


class Models:
    """A project's models. Each role connects on first use, so a command needs only the keys that it uses."""

    def __init__(
        self, loaded: LoadedConfig, flags: ModelFlags, cache_folder: Path | None = None, budget: Budget | None = None
    ) -> None:
        self.budget = budget or Budget()
        self._notices: list[Notice] = []
        self._providers: list[Provider] = []
        self.cache_folder = cache_folder
        self._loaded = loaded
        self.flags = flags
        self._tested = choose_model(loaded.model("provider"), flags)
        self._is_replay = self._tested is not None and self._tested.settings.type == "fixture"
        self._cache = Cache(cache_folder)
        self._recorder: Recorder | None = None

    @property
    def notices(self) -> list[Notice]:
        return [
            *self._notices,
            *(notice for provider in self._providers for notice in getattr(provider, "notices", ())),
        ]

    def require_choice(self) -> ModelChoice:
        if self._tested is None:
            raise UsageError(f"There is no model to run the evals on. Choose one:\n{CHOOSE_A_MODEL}", code="no-setting")
        return self._tested

    def settings(self, role: Role) -> ProviderConfig | None:
        """The settings of the model that plays this role, found without connecting."""
        if role == "analysis" and (self.flags.offline or self._loaded.config.analysis == "offline"):
            return None
        if own := self._own_model(role):
            return own.settings
        tested = self._tested.settings if self._tested else None
        return None if role == "analysis" and tested and tested.type in _IN_PROCESS else tested

    @cached_property
    def under_test(self) -> Client:
        choice, temperature = self.require_choice(), self._loaded.config.causal.candidate_temperature
        if self.flags.record and self._is_replay:
            raise UsageError(f"--record needs a live model. Choose one:\n{CHOOSE_A_MODEL}")
        choice = choice if temperature is None else choice.with_settings(temperature=temperature)
        client = self._connect(choice, self.flags.record)
        self._recorder = client.recorder
        return client

    @cached_property
    def judge(self) -> ChatJudge:
        own = self._own_model("judge")
        if own is None:
            return ChatJudge(self._reuse_under_test(), self._cache)
        recorder = self.under_test.recorder if self.flags.record else None
        return ChatJudge(replace(self._connect(own), recorder=recorder), self._cache)

    @cached_property
    def rule_judge(self) -> ChatJudge | None:
        """The judge for effects and drafts. If it cannot be connected, this warns and gives None."""
        try:
            return self.judge if self.settings("judge") else None
        except UsageError as error:
            self._warn(
                "judge-unavailable", f"Only code reads the answers, since the judge cannot be connected. {error}"
            )
            return None

    def scenario_judge(self) -> ProviderConfig | None:
        """The config's judge, or else the one that `scenario run` would use, or else the model under test."""
        if own := self._loaded.model("judge"):
            return own.require_settings()
        if self._tested is None or self._is_replay or variable("VAL_JUDGE_API_KEY") or variable("VAL_JUDGE_BASE_URL"):
            return scenario_endpoint()
        return _for_another_role(self._tested).require_settings()

    @cached_property
    def analyst(self) -> Analyst | None:
        if self.settings("analysis") is None:
            return None
        if own := self._own_model("analysis"):
            client = self._connect(own)
        else:
            try:
                client = self._reuse_under_test()
            except UsageError as error:
                message = f"Heuristics stood in for the analysis model (--offline chooses them). {error}"
                self._warn("analysis-unavailable", message)
                return None
        return Analyst(Asker(client, self._cache, "the analysis model"), self.flags.jobs or DEFAULT_JOBS, self.budget)

    def drafter(self) -> Client:
        """The config's analysis model, or else the one under test."""
        tested = self.settings("provider")
        if self.analyst and self._own_model("analysis") and not self._is_replay:
            recorder = self.under_test.recorder if tested and self.flags.record else None
            return replace(self.analyst.asker.client, recorder=recorder)
        return self._reuse_under_test(_EMBEDDED_DRAFT_TOKENS if tested and tested.type == "local" else None)

    def save_recordings(self) -> None:
        if self._recorder:
            self._recorder.save()

    def _own_model(self, role: Role) -> ModelChoice | None:
        """The model that the config names for this role alone. A replay ignores the judge's, having recorded its
        replies.
        """
        return None if role == "provider" or (role == "judge" and self._is_replay) else self._loaded.model(role)

    def _reuse_under_test(self, max_tokens: int | None = None) -> Client:
        client = self.under_test
        settings = _for_another_role(self.require_choice(), max_tokens).settings
        if settings == client.settings or self._is_replay:
            return client
        self._providers.append(connect(settings, self._loaded.root))
        return replace(client, settings=settings, provider=self._providers[-1])

    def _connect(self, choice: ModelChoice, record: Path | None = None) -> Client:
        settings = choice.require_settings()
        if settings.type == "anthropic" and (settings.temperature is not None or settings.seed is not None):
            message = (
                "Anthropic's present API takes no temperature or seed, so neither is sent. A temperature in extraBody "
                "is sent, with the API's version of 2023. Newer models may still refuse it."
            )
            self._warn("config-key-ignored", message)
        client = replace(open_client(settings, self._loaded.root, record), budget=self.budget)
        self._providers.append(client.provider)
        return client

    def _warn(self, code: str, message: str) -> None:
        self._notices.append(Notice(code=code, message=message))
