"""Play one scenario from its setup to its verdict."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from causeval.errors import Fault
from causeval.files import digest
from causeval.providers.base import Meter
from causeval.redact import excerpt
from causeval.scenarios.agent import Agent
from causeval.scenarios.clock import Clock
from causeval.scenarios.freeze import freeze
from causeval.scenarios.judges import judge_scenario
from causeval.scenarios.models import ScenarioModels
from causeval.scenarios.results import Judgement, ScenarioResult, ScenarioStatus, StepResult
from causeval.scenarios.schema import Scenario, Step
from causeval.scenarios.session import Session
from causeval.scenarios.transcript import transcript

SETUP_LIMIT_MS = 600_000
_PLACE_VARIABLES = {"target": "VAL_TARGET_DIR", "promptPath": "CAUSEVAL_PROMPT_PATH"}


@dataclass(frozen=True)
class PlaySettings:
    """What all scenarios of a run share."""

    models: ScenarioModels
    places: Mapping[str, str]
    env: Mapping[str, str] = field(default_factory=dict)
    keep_workdir: bool = False
    keep_ansi: bool = False
    freeze: bool = False
    watched: Callable[[Mapping[str, str]], Mapping[str, str]] = dict
    """Takes a program's variables, and returns them with those that send its model calls to the relay."""
    parent_of_workdir: Path | None = None


def result_of(scenario: Scenario, status: ScenarioStatus, **fields: Any) -> ScenarioResult:
    named = scenario.model_dump(include={"id", "product", "claim", "tags", "mode"})
    return ScenarioResult(
        **named, scenario_hash=digest(scenario.model_dump(exclude_unset=True)), status=status, **fields
    )


class Play:
    def __init__(self, scenario: Scenario, settings: PlaySettings) -> None:
        self.meter = Meter()
        self.places: Mapping[str, str] = {}
        self.fatal = False
        """True when the scenario's fault would hit every other scenario too."""
        self._scenario = scenario
        self._settings = settings
        self._setup: list[StepResult] = []
        self._steps: list[StepResult] = []
        self._agent: Agent | None = None
        self._judgement: Judgement | None = None

    def run(self) -> ScenarioResult:
        """Play the scenario. The outputs in the result are not yet clipped or redacted."""
        scenario, settings, clock = self._scenario, self._settings, Clock(self._scenario.timeout_ms)
        fault: Fault | None = None
        reason: str | None = None
        with ExitStack() as stack:
            workdir = self._make_workdir(stack)
            session = Session(scenario, workdir, settings.places, settings.keep_ansi)
            self.places = session.names.places
            stack.callback(session.background.close)
            try:
                self._prepare(session, clock)
                reason = (
                    self._run_agent(session, clock) if scenario.mode == "agent" else self._run_steps(session, clock)
                )
            except Fault as error:
                fault = error
            finally:
                teardown = [_command(session, command, "teardown", Clock()) for command in scenario.teardown]
        try:
            reason = reason or (None if fault else self._judge(clock))
        except Fault as error:
            fault = error
        self.fatal = bool(fault and fault.fatal)
        is_error = fault and not isinstance(fault, _Failure)
        frozen = None
        if settings.freeze and self._agent and not (reason or fault):
            frozen = freeze(scenario, self._agent.asked, self._steps, session.names)
        return result_of(
            scenario,
            "error" if is_error else "failed" if fault or reason else "passed",
            reason=fault.message if fault else reason,
            fault=fault.code if fault else None,
            timed_out=bool(fault and fault.code == "timeout"),
            duration_ms=clock.elapsed_ms,
            setup=self._setup,
            steps=self._steps,
            teardown=teardown,
            agent_summary=self._agent.summary if self._agent else None,
            judgement=self._judgement,
            workdir=str(workdir) if settings.keep_workdir else None,
            frozen=frozen,
        )

    def _make_workdir(self, stack: ExitStack) -> Path:
        if self._settings.keep_workdir:
            return Path(mkdtemp(prefix="causeval-")).resolve()
        workdir = TemporaryDirectory(
            prefix="causeval-", dir=self._settings.parent_of_workdir, ignore_cleanup_errors=True
        )
        return Path(stack.enter_context(workdir)).resolve()

    def _prepare(self, session: Session, clock: Clock) -> None:
        places = self._settings.places
        session.prepare(
            {name: places[key] for key, name in _PLACE_VARIABLES.items() if key in places} | dict(self._settings.env),
            self._settings.watched,
        )
        for command in self._scenario.setup:
            self._setup.append(done := _command(session, command, "setup", clock))
            _check_time(clock)
            if not done.passed:
                said = done.stderr.strip().rpartition("\n")[2]
                raise Fault("setup-failed", f"setup failed: {done.why_failed}" + (f": {excerpt(said)}" if said else ""))

    def _run_steps(self, session: Session, clock: Clock) -> str | None:
        for number, step in enumerate(self._scenario.steps, start=1):
            self._steps.append(done := session.perform(step, f"step {number}", clock))
            if done.fault:
                _check_time(clock)
            if not (done.passed or done.allow_failure):
                if done.fault:
                    raise _Failure(done.fault, f"{done.name}: {done.error}")
                return f"{done.name}: {done.why_failed}"
        return None

    def _run_agent(self, session: Session, clock: Clock) -> str | None:
        self._agent = Agent(self._settings.models.agent(self._scenario), session, clock, self.meter)
        try:
            self._steps.extend(self._agent.steps())
        except Fault:
            _check_time(clock)
            raise
        if not self._steps:
            raise Fault("agent-error", "the agent took no step, so the product was not tested")
        if self._agent.summary is None and self._settings.models.mode(self._scenario) in ("none", "mock"):
            raise self._out_of_steps()
        return None

    def _judge(self, clock: Clock) -> str | None:
        models, scenario = self._settings.models, self._scenario
        if (judge := models.judge(scenario)) is None:
            return None
        steps = transcript(self._steps, self.places)
        ask = partial(judge_scenario, judge, scenario, steps, models.threshold(scenario), self.meter)
        # The scenario's time limit is for the product, and not for its judge.
        found = self._judgement = clock.without_limit().wait_for(ask)
        if found.passed is None:
            unsure = next(grade for grade in found.grades if grade.score is None)
            raise Fault("judge-unsure", f'the judge could not tell "{unsure.id}": {unsure.reason}')
        if found.passed:
            return None
        if self._agent and self._agent.summary is None:
            raise self._out_of_steps()
        worst = min(found.grades, key=lambda grade: 1 if grade.score is None else grade.score)
        return f"the score {found.score:.3g} is under {found.threshold:g}; {worst.id}: {worst.reason}"

    def _out_of_steps(self) -> Fault:
        return _Failure("agent-limit", f"the agent used all its {self._scenario.max_steps} steps (maxSteps)")


class _Failure(Fault):
    """A fault that fails the scenario, though it shows nothing about the claim."""


def _check_time(clock: Clock) -> None:
    if fault := clock.expiry():
        raise _Failure(*fault.args)


def _command(session: Session, command: str, label: str, clock: Clock) -> StepResult:
    step = Step.model_validate({"run": command, "expect": {"exitCode": 0}})
    return session.perform(step, label, clock, SETUP_LIMIT_MS)
