"""Run scenarios on their own, and store the report and the ledger's records."""

import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from causeval import redact
from causeval.errors import UsageError
from causeval.files import check_writable, shown, write_text
from causeval.model.base import Notice
from causeval.project.config import load_config
from causeval.project.dot_env import remember_secrets
from causeval.providers.roles import scenario_endpoint
from causeval.scenarios import ledger
from causeval.scenarios import markdown as scenario_markdown
from causeval.scenarios.batch import play_all, tagged
from causeval.scenarios.clock import Clock
from causeval.scenarios.loading import LoadedScenario, load_scenarios, require_places
from causeval.scenarios.models import ScenarioModels, judge_overrides
from causeval.scenarios.play import PlaySettings
from causeval.scenarios.results import ScenarioReport, ScenarioResult, totals
from causeval.scenarios.target import checked_out
from causeval.version import __version__


@dataclass(frozen=True)
class ScenarioRunOptions:
    paths: Sequence[str]
    judge: str | None
    judge_model: str | None
    judge_base_url: str | None
    judge_api_key: str | None
    threshold: float | None
    tags: str | None
    bail: bool
    keep_workdir: bool
    keep_ansi: bool
    report_dir: str
    ledger: str | None
    parallel: int
    freeze: bool
    target_ref: str | None
    prompt: str | None


def run(options: ScenarioRunOptions, show: Callable[[ScenarioResult], None]) -> ScenarioReport:
    """Run the chosen scenarios and write the report. All input is checked before the first command runs."""
    remember_secrets()
    started_at, clock, folder = datetime.now(UTC), Clock(), Path(options.report_dir)
    models = ScenarioModels(
        judge_overrides(options.judge, options.judge_model, options.threshold),
        scenario_endpoint(options.judge_base_url, options.judge_api_key),
        Path.cwd(),
    )
    notices: list[Notice] = []
    selected = _select(options, notices)
    places = _places(options, selected)
    for chosen in selected:
        require_places(chosen, {*places, "target"} if options.target_ref else set(places))
        models.check(chosen.scenario)
    if options.ledger:
        ledger.check_writable(Path(options.ledger))
    check_writable(folder)

    scenarios, results, target = [chosen.scenario for chosen in selected], [], None
    with ExitStack() as stack:
        if options.target_ref:
            target, tree = stack.enter_context(checked_out(options.target_ref, Path.cwd()))
            places["target"] = str(tree)
        settings = PlaySettings(models, places, {}, options.keep_workdir, options.keep_ansi, options.freeze)
        for result in stack.enter_context(closing(play_all(scenarios, settings, options.parallel, options.bail))):
            show(result)
            results.append(result)
    for chosen, result in zip(selected, results, strict=True):
        notices += _warnings(chosen, result)
    report = ScenarioReport(
        causeval_version=__version__,
        run_id=uuid.uuid4().hex,
        started_at=started_at.isoformat(timespec="seconds"),
        duration_ms=clock.elapsed_ms,
        target=target,
        passed=all(result.status == "passed" for result in results),
        summary=totals(results),
        scenarios=results,
        warnings=notices,
    )
    # A later scenario may have revealed that something in an earlier one is a secret.
    report = ScenarioReport.model_validate(redact.redact_data(report.model_dump()))
    write_text(folder / "report.json", report.to_json())
    write_text(folder / "report.md", scenario_markdown.render(report))
    return report


def add_to_ledger(path: Path, report: ScenarioReport) -> ledger.Chain:
    """One record for each scenario that ran."""
    return ledger.append(
        path, [_entry(report, scenario) for scenario in report.scenarios if scenario.status != "skipped"]
    )


def _entry(report: ScenarioReport, result: ScenarioResult) -> dict[str, Any]:
    return {
        "kind": "scenario",
        **report.model_dump(include={"run_id", "causeval_version", "target"}),
        **result.model_dump(include={"id", "product", "claim", "scenario_hash", "status", "reason"}),
        "judge": result.judgement.judge if result.judgement else None,
        "score": result.judgement.score if result.judgement else None,
        "simulated": result.is_simulated,
        "resultHash": ledger.hash_of(result.model_dump(mode="json")),
    }


def _select(options: ScenarioRunOptions, notices: list[Notice]) -> list[LoadedScenario]:
    paths = [Path(name) for name in options.paths]
    loaded = load_scenarios(paths, Path.cwd(), notices)
    if not loaded:
        raise UsageError(f"{', '.join(map(shown, paths))}: no scenario is here. One is a .yaml file with a claim.")
    tags = {tag.strip().casefold() for tag in (options.tags or "").split(",")} - {""}
    if not (selected := [candidate for candidate in loaded if tagged(candidate.scenario, tags)]):
        known = ", ".join(sorted({tag for candidate in loaded for tag in candidate.scenario.tags}))
        raise UsageError(f"--filter {options.tags} leaves no scenario. The tags are: {known}.")
    return selected


def _places(options: ScenarioRunOptions, selected: list[LoadedScenario]) -> dict[str, str]:
    """The paths that a scenario can use as placeholders, by their names."""
    prompt = options.prompt or os.environ.get("CAUSEVAL_PROMPT_PATH")
    if not prompt and any(chosen.wants_prompt for chosen in selected):
        loaded = load_config(None)
        prompt = next((str(loaded.root / name) for name in loaded.config.prompt), None)
    if prompt and not Path(prompt := prompt.partition("::")[0]).is_file():
        raise UsageError(f"{shown(Path(prompt))}: no such prompt file. Check the path.")
    named = {"cwd": ".", "promptPath": prompt, "target": os.environ.get("VAL_TARGET_DIR")}
    return {name: str(Path(path).absolute()) for name, path in named.items() if path}


def _warnings(loaded: LoadedScenario, result: ScenarioResult) -> Iterator[Notice]:
    if result.status == "passed" and not loaded.scenario.has_expectations and not result.judgement:
        message = (
            f'"{result.id}" passed with nothing checked: it has no expectation, and no judge graded it. '
            "Add `expect` to a step."
        )
        yield Notice(code="scenario-checks-nothing", message=message)
    for step in result.teardown:
        if not step.passed:
            message = f'The teardown of "{result.id}" failed, so check what it left behind: {step.why_failed}'
            yield Notice(code="teardown-failed", message=message)
