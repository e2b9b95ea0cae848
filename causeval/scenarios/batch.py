"""Run many scenarios, several of them in parallel."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from causeval.redact import redact_data
from causeval.scenarios.clock import stop_all
from causeval.scenarios.play import Play, PlaySettings, result_of
from causeval.scenarios.results import ScenarioResult
from causeval.scenarios.schema import Scenario
from causeval.scenarios.transcript import clipped


def tagged(scenario: Scenario, tags: set[str]) -> bool:
    """Whether the scenario passes a filter of tags. One with no tags passes every filter."""
    return not tags or not scenario.tags or bool(tags & {tag.casefold() for tag in scenario.tags})


def play_all(
    scenarios: Sequence[Scenario], settings: PlaySettings, parallel: int, bail: bool
) -> Generator[ScenarioResult, None, None]:
    """Yield redacted and clipped results in the order of `scenarios`, whichever scenario ends first."""
    halted = Event()

    def play(scenario: Scenario) -> ScenarioResult:
        if halted.is_set():
            return result_of(scenario, "skipped", reason="not started, because of --bail")
        result = Play(scenario, settings).run()
        if bail and result.status != "passed":
            halted.set()
        return _stored(result)

    with ThreadPoolExecutor(parallel) as executor:
        try:
            yield from executor.map(play, scenarios)
        except BaseException:
            halted.set()
            stop_all()
            raise


def _stored(result: ScenarioResult) -> ScenarioResult:
    data = result.model_dump()
    for step in (*data["setup"], *data["steps"], *data["teardown"]):
        step |= {key: clipped(step[key]) for key in ("stdout", "stderr", "run") if step[key]}
        step["captures"] = {name: clipped(value) for name, value in step["captures"].items()}
    return ScenarioResult.model_validate(redact_data(data))
