"""The scenarios mode: `causeval scenario run`, with its report and ledger gathered for the upload."""

import shutil
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from workflow import annotate, choice, given

from causeval.errors import UsageError
from causeval.scenarios import markdown as scenario_markdown
from causeval.scenarios.results import ScenarioReport

_FLAGS = ("JUDGE", "REPORT_DIR", "LEDGER", "TARGET_REF", "THRESHOLD", "PARALLEL")
_MOST_ANNOTATIONS = 50
_MAX_SUMMARY = 60_000


def words(extra: list[str]) -> list[str]:
    if not given("SCENARIOS"):
        raise UsageError("The scenarios mode needs the input scenarios: a file or a folder.")
    flags = [f"--{name.lower().replace('_', '-')}={given(name)}" for name in _FLAGS if given(name)]
    return [*flags, *["--bail"] * (choice("BAIL") == "true"), *extra, "--", given("SCENARIOS")]


def publish(report: ScenarioReport, arguments: dict[str, Any], folder: Path) -> tuple[str, dict[str, object]]:
    unpassed = (scenario for scenario in report.scenarios if scenario.status in ("failed", "error"))
    for result in islice(unpassed, _MOST_ANNOTATIONS):
        annotate("error", f"{result.claim}\n{result.reason}", title=f"Scenario {result.id}: {result.status}")
    for name in ("report.json", "report.md"):
        shutil.copy(Path(arguments["report_dir"], name), folder)
    if arguments["ledger"]:
        with suppress(FileNotFoundError):
            shutil.copy(arguments["ledger"], folder)
    summary = scenario_markdown.summary(report)
    if len(summary) > _MAX_SUMMARY:
        summary = summary[: summary.rindex("\n", 0, _MAX_SUMMARY)] + "\n\nThe rest is in report.md.\n"
    return summary, {"report": folder / "report.json"}
