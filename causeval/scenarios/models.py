"""Which judge grades a scenario, and which model drives an agent."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from causeval.cache import Cache
from causeval.errors import UsageError
from causeval.model.budget import Budget
from causeval.model.config import ProviderConfig
from causeval.providers.client import Client
from causeval.providers.connect import open_client
from causeval.providers.judges.base import Judge
from causeval.providers.judges.chat import ChatJudge
from causeval.providers.judges.typesafe import JevJudge
from causeval.providers.roles import variable
from causeval.scenarios.judges import MockJudge
from causeval.scenarios.schema import DEFAULT_THRESHOLD, JudgeMode, JudgeSettings, Scenario

MODE_VARIABLE = "CAUSEVAL_SCENARIO_JUDGE"


def judge_overrides(mode: str | None = None, model: str | None = None, threshold: float | None = None) -> JudgeSettings:
    mode = mode or variable(MODE_VARIABLE)
    if mode and mode.lower() not in get_args(JudgeMode):
        raise UsageError(f'{MODE_VARIABLE} takes {" or ".join(get_args(JudgeMode))}, not "{mode}".')
    if threshold is not None and not 0 < threshold <= 1:
        raise UsageError("--threshold takes a number above 0 and at most 1.")
    return JudgeSettings.model_validate({"mode": mode, "model": model or None, "threshold": threshold})


@dataclass
class ScenarioModels:
    """The judges and agents of a run. Each connects on first use, and connections are left out of a pickle."""

    overrides: JudgeSettings
    """Settings that override a scenario's own."""
    remote: ProviderConfig | None
    root: Path
    cache_folder: Path | None = None
    budget: Budget = field(default_factory=Budget)
    _connected: dict[tuple[str, str | None], ChatJudge | JevJudge] = field(default_factory=dict)
    """The judges that are connected so far, by mode and model."""

    def mode(self, scenario: Scenario) -> str:
        if not scenario.rubric:
            return "none"
        return self.overrides.mode or scenario.judge.mode or ("remote" if self.remote else "mock")

    def threshold(self, scenario: Scenario) -> float:
        return self.overrides.threshold or scenario.judge.threshold or DEFAULT_THRESHOLD

    def check(self, scenario: Scenario) -> None:
        """Raises UsageError if something that the scenario needs cannot be connected."""
        self.judge(scenario)
        if scenario.mode == "agent":
            self.agent(scenario)

    def judge(self, scenario: Scenario) -> Judge | None:
        mode = self.mode(scenario)
        if mode in ("remote", "typesafe"):
            return self._connect(mode, self._model(scenario), f'The remote judge of "{scenario.id}"')
        return MockJudge() if mode == "mock" else None

    def agent(self, scenario: Scenario) -> Client:
        # Jev can only judge, so a model name that is meant for Jev is not used for the agent.
        model = None if self.mode(scenario) == "typesafe" else self._model(scenario)
        return self._connect("remote", model, f'The agent of "{scenario.id}"').client

    def _model(self, scenario: Scenario) -> str | None:
        return self.overrides.model or scenario.judge.model

    def _connect(self, mode: str, model: str | None, who: str) -> ChatJudge | JevJudge:
        if (mode, model) not in self._connected:
            judge = JevJudge(model) if mode == "typesafe" else self._chat_judge(model, who)
            judge.client.budget = self.budget
            self._connected[mode, model] = judge
        return self._connected[mode, model]

    def _chat_judge(self, model: str | None, who: str) -> ChatJudge:
        if self.remote is None:
            raise UsageError(
                f"{who} needs a model. Set VAL_JUDGE_API_KEY or OPENAI_API_KEY, "
                "or name a server with VAL_JUDGE_BASE_URL (--judge-base-url in `scenario run`).",
                code="no-setting",
            )
        settings = self.remote.model_copy(update={"model": model or self.remote.model})
        return ChatJudge(open_client(settings, self.root), Cache(self.cache_folder))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_connected": {}}
