"""Run scenarios as evals, with the prompt under test in a file of its own."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from causeval.errors import Fault
from causeval.files import digest, write_text
from causeval.model.evals import Eval, Outcome
from causeval.model.prompt import PromptTexts
from causeval.model.runner import Runner
from causeval.providers.error_text import is_provider_error
from causeval.redact import excerpt, redact
from causeval.relay.fence import FencedRun
from causeval.scenarios import transcript
from causeval.scenarios.clock import stop_all
from causeval.scenarios.play import Play, PlaySettings
from causeval.scenarios.results import ScenarioResult, StepResult
from causeval.scenarios.schema import Scenario
from causeval.suites.base import ProjectUnderTest
from causeval.suites.failures import TRACEBACK, is_abnormal_exit, tells_of_a_crash
from causeval.suites.watching.first_pass import take_first_pass
from causeval.suites.watching.watcher import WatchedRun

_OUTAGE_STATUSES = (408, 429)


def most_calls(scenario: Scenario, judge_mode: str) -> int:
    judge = {"remote": len(scenario.rubric), "typesafe": 1}.get(judge_mode, 0)
    return max(1, judge + scenario.max_steps * (scenario.mode == "agent"))


def _paid_calls(scenario: Scenario) -> int:
    """How many of the program's own model calls a run has already paid for.

    Each run is charged as one call. If causeval itself asks a judge or an agent, that uses up the charge.
    """
    return 0 if scenario.rubric or scenario.mode == "agent" else 1


class ScenarioRunner(Runner):
    name = "scenarios"
    wiring_advice = "Check that the program loads the file at ${promptPath} or $CAUSEVAL_PROMPT_PATH."
    may_read_prompt = True
    batches = False

    def __init__(
        self,
        scenarios: Sequence[Scenario],
        evals: Sequence[Eval],
        settings: PlaySettings,
        project: ProjectUnderTest,
        jobs: int,
    ) -> None:
        failure_exceptions = project.settings.failure_exceptions
        models = settings.models
        judges = models.overrides.model_dump(), models.remote and models.remote.model_dump()
        self.identity = digest([scenario.model_dump() for scenario in scenarios], judges, list(failure_exceptions))
        self.evals = evals
        self._scenarios = {scenario.id: scenario for scenario in scenarios}
        self._settings = settings
        self._project = project
        self._jobs = jobs
        self._failure_exceptions = failure_exceptions
        """The exceptions that mean a wrong reply, and not a broken program."""

    def run(self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int) -> list[Outcome]:
        return [self._run_one(prompts, self._scenarios[eval_id]) for eval_id in eval_ids]

    def take_first_pass(self, eval_ids: Sequence[str]) -> None:
        def run(wanted: Sequence[str]) -> dict[str, Outcome]:
            scenarios = [self._scenarios[eval_id] for eval_id in wanted]
            with ThreadPoolExecutor(self._jobs) as executor:
                try:
                    outcomes = executor.map(partial(self._run_one, self._project.prompts), scenarios)
                    return dict(zip(wanted, outcomes, strict=True))
                except BaseException:
                    executor.shutdown(wait=False, cancel_futures=True)
                    self.stop()
                    raise

        if watcher := self._project.watcher:
            self.listing_run = list(take_first_pass(watcher, run, eval_ids, self.executes).values())

    def most_calls(self, eval_id: str) -> int:
        scenario, watcher = self._scenarios[eval_id], self._project.watcher
        watched = watcher.usual_calls(eval_id) if watcher else 0
        return most_calls(scenario, self._settings.models.mode(scenario)) + max(0, watched - _paid_calls(scenario))

    def stop(self) -> None:
        stop_all()

    def close(self) -> None:
        self._project.fencing.fence.close()

    def _run_one(self, prompts: PromptTexts, scenario: Scenario) -> Outcome:
        fencing, watcher, original = self._project.fencing, self._project.watcher, self._project.prompts
        if prompts != original:
            fencing.check_for_unhooked_tools(watcher.first_pass if watcher else None)
        return fencing.run_without_first_pass(
            prompts, original, [scenario.id], lambda texts, fenced: {scenario.id: self._watch(texts, scenario, fenced)}
        )[scenario.id]

    def _watch(self, prompts: PromptTexts, scenario: Scenario, fenced: FencedRun) -> Outcome:
        watcher = self._project.watcher
        with tempfile.TemporaryDirectory(prefix="causeval-", ignore_cleanup_errors=True) as scratch:
            play = partial(self._play, prompts, scenario, Path(scratch), fenced)
            if not watcher:
                return play(WatchedRun())
            try:
                with watcher.watching(Path(scratch), prompts, _paid_calls(scenario)) as run:
                    outcome = play(run)
            except Fault as refusal:
                return replace(Outcome.lost(scenario.id, refusal), executions=0)
        mutant = None if prompts == self._project.prompts else prompts
        return watcher.weigh(run, {scenario.id: outcome}, mutant, {})[scenario.id]

    def _play(
        self, prompts: PromptTexts, scenario: Scenario, scratch: Path, fenced: FencedRun, run: WatchedRun
    ) -> Outcome:
        def with_hooks(env: Mapping[str, str]) -> Mapping[str, str]:
            return fenced.environment(run.environment(env), own=scratch)

        files = {name.partition("::")[0]: text for name, text in prompts.items()}
        paths = {name: str(scratch / str(n) / PurePosixPath(name).name) for n, name in enumerate(files)}
        for name, text in files.items():
            write_text(Path(paths[name]), text)
        places = {**self._settings.places, "promptPath": next(iter(paths.values()))}
        env = {"CAUSEVAL_DRY_RUN": "1", "CAUSEVAL_PROMPT_PATHS": json.dumps(paths)}
        settings = replace(self._settings, places=places, env=env, watched=with_hooks, parent_of_workdir=scratch)
        play = Play(scenario, settings)
        result = play.run()
        output = transcript.as_text(result.steps or result.setup, play.places)
        if fault := self._fault(result, play.fatal):
            outcome = Outcome.lost(scenario.id, Fault(fault.code, redact(fault.message), fault.fatal), output)
        else:
            score = result.judgement.score if result.judgement else None
            passed, detail = result.status == "passed", result.reason and redact(result.reason)
            outcome = Outcome(scenario.id, "pass" if passed else "fail", output, detail, score=score)
        return replace(outcome, usage=play.meter.usage)

    def _fault(self, result: ScenarioResult, fatal: bool) -> Fault | None:
        """Why the result says nothing about the prompt."""
        if result.fault:
            return Fault(result.fault, result.reason or "", fatal)
        if result.is_simulated:
            return Fault("simulated", "the mock judge's verdict is simulated", fatal=True)
        # A step that broke voids the result: it may have caused a later failure, and its empty output would pass every
        # `not` check.
        has_failed = result.status != "passed"
        for step in result.steps:
            is_optional = step.allow_failure or result.mode == "agent"
            if (has_failed or not is_optional) and (how := self._breakdown(step, has_failed)):
                return Fault(step.fault or "step-broke", f"{step.name}: {how}")
        failed = [check for step in result.steps if not step.allow_failure for check in step.checks if not check.passed]
        if failed and all(check.is_about("maxDurationMs") for check in failed):
            return Fault("timeout", result.reason or "")
        return None

    def _breakdown(self, step: StepResult, has_failed: bool) -> str | None:
        if step.fault:
            return step.error
        asks_how_it_ends = any(check.is_about("status" if step.http else "exitCode") for check in step.checks)
        if asks_how_it_ends and step.passed and step.exit_code != 0:
            return None
        if has_failed and step.status in (None, 200) and is_provider_error(step.stdout):
            return f"it passed on a provider's error: {excerpt(step.stdout)}"
        if step.status is not None:
            is_outage = step.status >= 500 or step.status in _OUTAGE_STATUSES
            is_wanted = any(check.expectation.get("status") == step.status for check in step.checks)
            return f"the server answered {step.status}: {excerpt(step.stdout)}" if is_outage and not is_wanted else None
        code = step.exit_code or 0
        log = transcript.clipped(
            step.stderr.strip() or (step.stdout if code or TRACEBACK in step.stdout else "")
        ).strip()
        said = log.rpartition("\n")[2]
        how = f"it exited with code {code}" if code else "it reported an error"
        how += f": {excerpt(said)}" if said else ""
        if is_abnormal_exit(code):
            return how
        # A pipe or a wrapper can hide a crash behind exit code 0.
        if (code or has_failed) and tells_of_a_crash(log, self._failure_exceptions):
            return how
        # An exit code with words on stderr is an error, unless the step checks the exit code.
        return how if code and step.stderr.strip() and not asks_how_it_ends else None
