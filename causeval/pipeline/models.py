"""The three roles that a model can play: under test, judge and analyst."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from causeval.cache import Cache
from causeval.errors import UsageError
from causeval.model.base import Notice
from causeval.pipeline.options import DEFAULT_JOBS
from causeval.pipeline.workspace import Workspace
from causeval.project.config import ModelChoice, choose_model
from causeval.providers.analyst import Analyst
from causeval.providers.client import Client
from causeval.providers.connect import connect
from causeval.providers.recordings import CHOOSE_A_MODEL, Recorder
from causeval.providers.structured import Asker


class Models:
    """Each role connects on first use, so a command needs only the keys that it uses."""

    def __init__(self, workspace: Workspace) -> None:
        options = workspace.options
        self._workspace = workspace
        self._choice = choose_model(workspace.loaded, options.provider, options.model, options.base_url)
        self._cache = Cache(None if options.no_cache else workspace.store.cache)
        self._recorder: Recorder | None = None

    @cached_property
    def under_test(self) -> Client:
        if self._choice is None:
            raise UsageError(f"There is no model to run the evals on. Choose one:\n{CHOOSE_A_MODEL}")
        choice, temperature = self._choice, self._workspace.config.causal.candidate_temperature
        if temperature is not None:
            choice = replace(choice, settings=choice.settings.model_copy(update={"temperature": temperature}))
        if record := self._workspace.options.record:
            if choice.settings.type == "fixture":
                raise UsageError(f"--record needs a live model. Choose one:\n{CHOOSE_A_MODEL}")
            client = self._connect(choice)
            self._recorder = Recorder(Path(record), choice.settings.type, client.provider.model)
            return replace(client, recorder=self._recorder)
        return self._connect(choice)

    @cached_property
    def judge(self) -> Asker:
        own = self._workspace.loaded.model("judge")
        is_needed = any(case.expected.is_judged for case in self._workspace.suite.evals)
        if own and is_needed and self.under_test.settings.type != "fixture":
            return Asker(replace(self._connect(own), recorder=self._recorder), self._cache, "the judge")
        return Asker(self._lent(), self._cache, "the judge")

    @cached_property
    def analyst(self) -> Analyst | None:
        workspace = self._workspace
        if workspace.options.offline or workspace.config.analysis == "offline":
            return None
        if own := workspace.loaded.model("analysis"):
            client = self._connect(own)
        elif self._choice is None or self._choice.settings.type in ("local", "fixture"):
            return None
        else:
            try:
                client = self._lent()
            except UsageError as error:
                message = f"Heuristics stood in for the analysis model (--offline chooses them). {error}"
                workspace.notices.append(Notice(code="analysis-unavailable", message=message))
                return None
        return Analyst(Asker(client, self._cache, "the analysis model"), workspace.options.jobs or DEFAULT_JOBS)

    def save_recordings(self) -> None:
        if self._recorder:
            self._recorder.save()

    def _lent(self) -> Client:
        """The model under test in another role. A limit meant for short answers would cut off its JSON."""
        client = self.under_test
        assert self._choice
        settings = self._choice.settings.model_copy(update={"max_tokens": None})
        if settings == client.settings or settings.type == "fixture":
            return client
        return replace(client, settings=settings, provider=connect(settings, self._workspace.loaded.root))

    def _connect(self, choice: ModelChoice) -> Client:
        settings = choice.settings
        for message in choice.unset.values():
            raise UsageError(message)
        if settings.type == "anthropic" and (settings.temperature is not None or settings.seed is not None):
            message = "Anthropic's API takes no temperature or seed, so neither is sent. extraBody sends anything."
            self._workspace.notices.append(Notice(code="config-key-ignored", message=message))
        return Client(connect(settings, self._workspace.loaded.root), settings)
