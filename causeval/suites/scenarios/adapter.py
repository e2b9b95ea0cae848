"""The adapter for --scenarios, and the record that --ledger adds for a verification."""

import json
import os
from pathlib import Path

from causeval.errors import UsageError
from causeval.files import shown
from causeval.model.base import Notice
from causeval.model.evals import Eval
from causeval.model.report import Report
from causeval.model.runner import Runner
from causeval.project.evals import Suite
from causeval.scenarios import ledger
from causeval.scenarios.loading import LoadedScenario, load_scenarios, require_places
from causeval.scenarios.models import MODE_VARIABLE, ScenarioModels, judge_overrides
from causeval.scenarios.play import PlaySettings
from causeval.scenarios.schema import Scenario
from causeval.suites.base import Judging, PlaceAtCommit, ProjectUnderTest, RunCost, SuiteAdapter
from causeval.suites.scenarios.runner import ScenarioRunner, most_calls


class ScenariosAdapter(SuiteAdapter):
    needs_named_prompt = True
    _loaded: list[LoadedScenario]

    def load_evals(self, project: ProjectUnderTest, may_run: bool) -> tuple[Suite, list[Notice]]:
        if not str(self.options.scenarios).strip():
            raise UsageError("--scenarios needs a file or a folder, as in --scenarios scenarios/.")
        path, notices = Path(self.options.scenarios or ""), list[Notice]()
        loaded = self._loaded = load_scenarios([path], project.root, notices)
        if not loaded:
            message = f"{shown(path)}: no scenario is here. One is a .yaml file with a claim."
            if self.options.fail_on == "threshold":
                raise UsageError(message)
            notices.append(Notice(code="no-evals", message=message))
        evals = [_as_eval(file.scenario) for file in loaded]
        files = [file.path for file in loaded]
        return Suite(files, evals, origins={file.scenario.id: (file.document, ()) for file in loaded}), notices

    def make_runner(self, project: ProjectUnderTest, suite: Suite, judging: Judging) -> Runner:
        if not self._loaded:
            raise UsageError("--scenarios finds no scenario. Check the path.")
        scenarios = [file.scenario for file in self._loaded]
        needs_model = any(scenario.rubric or scenario.mode == "agent" for scenario in scenarios)
        remote = judging.choose_model() if needs_model else None
        models = ScenarioModels(judge_overrides(), remote, project.root, judging.cache, judging.models.budget)
        places = {"cwd": str(Path.cwd())}
        if target := os.environ.get("VAL_TARGET_DIR"):
            places["target"] = str(Path(target).absolute())
        for file in self._loaded:
            require_places(file, {*places, "promptPath"})
            _require_evidence(file, models.mode(file.scenario))
            models.check(file.scenario)
        limited = [
            scenario.model_copy(update={"timeout_ms": scenario.timeout_ms or project.timeout_ms})
            for scenario in scenarios
        ]
        return ScenarioRunner(limited, suite.evals, PlaySettings(models, places), project, self.options.jobs or 1)

    def run_cost(self, project: ProjectUnderTest, suite: Suite, most_requests: int) -> RunCost:
        """The cost if the remote judge grades every rubric, since no other judge makes more calls."""
        return RunCost(calls=max((most_calls(file.scenario, "remote") for file in self._loaded), default=1))

    def at_commit(self, place: PlaceAtCommit, root: Path, root_at_commit: Path) -> Path | None:
        return copy if (copy := place(Path(self.options.scenarios or ""))).exists() else None


def chain_report(path: Path, report: Report) -> None:
    keys = {rule.id: rule.stable_key for rule in report.rules}
    entry = {
        "kind": "verify",
        "run": report.run.model_dump(mode="json"),
        "summary": report.summary.model_dump(mode="json"),
        "verdicts": {keys[result.rule_id]: result.classification for result in report.causal_results},
        "exitCode": int(report.exit_code),
        "reportHash": ledger.hash_of(report.model_dump(mode="json")),
    }
    ledger.append(path, [entry])


def _as_eval(scenario: Scenario) -> Eval:
    """The scenario as an eval. Its steps and checks go into the context, so that any edit changes the eval."""
    context = scenario.model_dump(mode="json", exclude_unset=True, exclude={"id", "product", "claim", "covers", "tags"})
    checked = (expectation for step in scenario.steps if not step.allow_failure for expectation in step.expect)
    checks = [json.dumps(expectation.as_written, ensure_ascii=False) for expectation in checked]
    context["scenarioChecks"] = checks + [f"criterion {criterion.id}" for criterion in scenario.rubric]
    return Eval(id=scenario.id, description=scenario.claim, covers=scenario.covers, tags=scenario.tags, context=context)


def _require_evidence(loaded: LoadedScenario, judge: str) -> None:
    if judge == "mock":
        raise loaded.document.error(
            ["rubric"],
            "only the mock judge is there to grade this rubric, and its simulated pass is no evidence. "
            f"Set `judge` in causeval.yaml, or {MODE_VARIABLE}=none to use the expectations alone.",
            code="no-setting",
        )
    if judge == "none" and not loaded.scenario.has_expectations:
        message = "this scenario checks nothing. Add an expectation, or a rubric and a judge."
        raise loaded.document.error(["steps"], message)
