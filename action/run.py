"""Run causeval; then set the outputs, write the job summary and annotate the prompt. Exits as causeval did."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import scenario_mode
import shards
import typer
from base import base_ref, missing_head, trust_the_checkout
from findings import annotate_changes, annotate_report, link_to
from workflow import annotate, append, choice, event, given, set_outputs

from causeval import redact
from causeval.changes.base_settings import settings_from
from causeval.cli import app
from causeval.errors import ERROR_CODE_VARIABLE, ExitCode, UsageError
from causeval.files import write_text
from causeval.model.changes import Changes
from causeval.model.report import Report
from causeval.model.versions import CompareReport
from causeval.pipeline.store import Store
from causeval.project.config import find_config, project_root
from causeval.project.lock_file import LOCK_NAME
from causeval.project.options import Options, as_list
from causeval.reports.changes.markdown import changes_markdown, render_comment
from causeval.reports.markdown_text import fenced
from causeval.reports.sarif import render_sarif
from causeval.reports.screen import harmless
from causeval.reports.versions.rendering import render_view
from causeval.reports.versions.views import view_of
from causeval.scenarios.results import ScenarioReport
from causeval.suites.adapters import TOOLS

_SHAPES: dict[str, type[Changes | CompareReport | ScenarioReport | Report]] = {
    "diff": Changes,
    "compare": CompareReport,
    "scenarios": ScenarioReport,
}
# What tells diff where the prompt, the evals and the settings are.
_SUITE_OPTIONS = [name for tool in TOOLS for name in (tool.option, *tool.choices)]
_SHARED_WITH_DIFF = ("config", "prompt", "evals", *_SUITE_OPTIONS, "settings_from", "fail_on")
_MOST_ANNOTATIONS = 10
_FALLBACK = (
    "No model credentials are available, as on a pull request from a fork. This is an offline diff: no eval ran."
)
_UNTRUSTED = "Only the pull request names the model's address or key. This is an offline diff: no eval ran."
_NOT_CHECKED_OUT = (
    "The checkout is not the pull request's, as on pull_request_target, so this job would test the base branch. "
    "Use `mode: diff`, which reads the pull request and runs none of it, or start the workflow on pull_request."
)


@dataclass(frozen=True)
class Finished:
    mode: str
    arguments: dict[str, Any]
    code: int
    errors: str
    result: Report | Changes | CompareReport | ScenarioReport | None
    error_code: str | None = None


def main() -> int:
    redact.remember_environment()
    trust_the_checkout()
    folder = Path(tempfile.mkdtemp(prefix="causeval-", dir=os.environ.get("RUNNER_TEMP")))
    preface = ""
    try:
        mode = choice("MODE")
        finished = _merge(_words(mode), folder) if mode == "merge" else _run(mode, _words(mode), folder)
        lacks_credentials = mode not in ("merge", "scenarios") and _lacks_credentials(finished)
        if lacks_credentials or finished.mode != mode:
            reason = _UNTRUSTED if _names_its_own_model(finished) else _FALLBACK
            annotate("warning", reason, title="causeval: offline diff")
            preface = f"> {reason}\n\n"
        if lacks_credentials:
            finished = _run(
                "diff", ["--offline", *_words_for_diff({"fail_on": choice("FAIL_ON")} | finished.arguments)], folder
            )
    except UsageError as error:
        finished = Finished(given("MODE"), {}, ExitCode.USAGE, str(error), None)
    summary, outputs = _publish(finished, folder)
    write_text(folder / "summary.md", preface + summary)
    append("GITHUB_STEP_SUMMARY", preface + summary)
    outputs |= {"exit-code": int(finished.code), "passed": str(not finished.code).lower(), "mode": finished.mode}
    outputs["gate-failed"] = str(finished.code == ExitCode.FAILED).lower()
    if given("UPLOAD_ARTIFACTS").lower() != "false":
        outputs["artifact"] = _artifact_name(finished.mode)
    set_outputs(outputs | {"folder": folder, "summary": folder / "summary.md"})
    return finished.code


def _artifact_name(mode: str) -> str:
    if given("SHARD"):
        return shards.artifact_name()
    is_unnamed = mode == "scenarios" and given("NAME") == "causeval"
    return given("ARTIFACT_NAME") or ("val-evidence" if is_unnamed else given("NAME"))


def _words(mode: str) -> list[str]:
    choice("COMMENT")
    choice("UPLOAD_ARTIFACTS")
    try:
        # A backslash that ends a line joins it to the next, as in a shell.
        extra = shlex.split(given("ARGS").replace("\\\n", " "))
    except ValueError as error:
        raise UsageError(f"The input args cannot be split into words: {error}.") from None
    if given("SHARD") and mode != "verify":
        raise UsageError("The input shard needs `mode: verify`.")
    if mode == "scenarios":
        return scenario_mode.words(extra)
    names = ("CONFIG",) if mode == "merge" else ("CONFIG", "SCENARIOS", "SHARD")
    flags = [f"--{name.lower()}={given(name)}" for name in names if given(name)]
    gate = f"--fail-on={choice('FAIL_ON')}"
    return [*flags, *[gate] * (mode != "compare"), *extra]


def _command(mode: str) -> Any:
    group: Any = typer.main.get_command(app)
    return group.commands["scenario"].commands["run"] if mode == "scenarios" else group.commands[mode]


def _merge(words: list[str], folder: Path) -> Finished:
    """Shards that had no credentials each left the same offline diff, and no report."""
    if (diffs := shards.downloaded("diff.json")) and not shards.downloaded("report.json"):
        changes = Changes.model_validate_json(diffs[0].read_bytes())
        return Finished("diff", {"config": given("CONFIG")}, changes.exit_code, "", changes)
    return _run("merge", [*shards.reports(), *words], folder)


def _run(mode: str, words: list[str], folder: Path) -> Finished:
    head = missing_head()
    if head and mode in ("scan", "verify", "compare", "scenarios"):
        raise UsageError(_NOT_CHECKED_OUT)
    if mode in ("scan", "verify", "diff", "compare") and event("pull_request"):
        words = [f"--settings-from={base_ref()}", *words]
    if mode in ("diff", "compare"):
        words = [base_ref(), *([head] if head else []), *words]
    try:
        arguments = _command(mode).make_context(mode, list(words)).params
    except typer.TyperException as error:
        raise UsageError(f"The input args: {error.format_message()}") from None
    except typer.Exit:
        raise UsageError("The input args cannot ask for --help.") from None
    if mode == "scenarios":
        file, start = Path(arguments["report_dir"], "report.json"), ["scenario", "run"]
    else:
        # A fresh folder, so that no report from an earlier step, or from the pull request itself, passes for this one.
        out = arguments["out"] = Path(arguments["out"] or tempfile.mkdtemp(prefix="causeval-out-", dir=folder.parent))
        file, start = out / f"{mode}.json" if mode in _SHAPES else Store(out).report, [mode, f"--out={out}"]
    stale = file.stat().st_mtime_ns if file.is_file() else None

    errors = []
    command = [sys.executable, "-P", "-X", "utf8", "-m", "causeval", *start, *words]
    # JSON is printed as it is, and a log would obey a command inside it.
    prints_data = any(map(arguments.get, ("json", "as_json", "freeze"))) or arguments.get("format") == "json"
    stdout = subprocess.DEVNULL if prints_data else None
    code_file = folder / "error-code"
    environment = os.environ | {ERROR_CODE_VARIABLE: str(code_file)}
    with subprocess.Popen(
        command, stdout=stdout, stderr=subprocess.PIPE, env=environment, encoding="utf-8", errors="replace"
    ) as process:
        for line in process.stderr or ():
            errors.append(line)
            print(harmless(line), end="", file=sys.stderr, flush=True)

    is_fresh = file.is_file() and file.stat().st_mtime_ns != stale
    result = _SHAPES.get(mode, Report).model_validate_json(file.read_bytes()) if is_fresh else None
    error_code = code_file.read_text(encoding="utf-8") if code_file.is_file() else None
    # The folder is uploaded, and a second run must not find the first one's code.
    code_file.unlink(missing_ok=True)
    only_reports = mode == "compare" and result and choice("FAIL_ON") == "never"
    return Finished(
        mode, arguments, ExitCode.OK if only_reports else process.returncode, "".join(errors[-30:]), result, error_code
    )


def _lacks_credentials(finished: Finished) -> bool:
    """A missing key always counts. A missing model, or a run of errors, counts only where the job gets no secrets.

    Anywhere else those are mistakes to fix, which an offline diff must not hide.
    """
    head, base = (event("pull_request", side, "repo", "full_name") for side in ("head", "base"))
    gets_no_secrets = head != base or os.environ.get("GITHUB_ACTOR") == "dependabot[bot]"
    if finished.code == ExitCode.USAGE:
        if finished.error_code == "no-key":
            return True
        return finished.error_code == "no-setting" and (gets_no_secrets or _names_its_own_model(finished))
    if not gets_no_secrets or finished.result is None:
        return False
    if isinstance(finished.result, CompareReport):
        return len(finished.result.undecided) >= finished.result.compared
    if not isinstance(finished.result, Report) or finished.mode == "scan":
        return finished.code == ExitCode.INCOMPLETE
    results = finished.result.causal_results
    has_evidence = any(tally.baseline_runs for result in results for tally in result.per_eval)
    return any(result.undecided for result in results) and not has_evidence


def _names_its_own_model(finished: Finished) -> bool:
    ref = finished.arguments.get("settings_from")
    return bool(ref and settings_from(Options(config=finished.arguments["config"]).config_path, ref).refused_models)


def _words_for_diff(arguments: dict[str, Any]) -> list[str]:
    words = ["--no-lock"] if arguments.get("lock") is False else []
    # Only the lock can name the tests of such a command without running it.
    has_lock = not words and (project_root(Options(config=arguments["config"]).config_path) / LOCK_NAME).is_file()
    shared = set(_SHARED_WITH_DIFF) - (set() if has_lock else {"junit_command", "command"})
    for option in (parameter for parameter in _command("diff").params if parameter.name in shared):
        value = arguments.get(option.name)
        words += (
            [option.opts[-1]] if value is True else [f"{option.opts[-1]}={item}" for item in as_list(value or None)]
        )
    return words


def _publish(finished: Finished, folder: Path) -> tuple[str, dict[str, object]]:
    """Annotate, and fill the folder that is uploaded. Returns the summary and the outputs."""
    result = finished.result
    if result is None and finished.code == ExitCode.OK:
        return "## causeval wrote no report\n\nSee the job's log.\n", {}
    if result is None:
        message = finished.errors.strip() or f"causeval exited with {finished.code}."
        annotate("error", message, title="causeval could not run")
        return f"## causeval could not run\n\n{fenced(message[-4000:], 'text')}\n", {}

    if isinstance(result, ScenarioReport):
        return scenario_mode.publish(result, finished.arguments, folder)
    if isinstance(result, CompareReport):
        return _publish_comparison(result, Store(finished.arguments["out"]), folder)
    config = find_config(Path(finished.arguments["config"]) if finished.arguments["config"] else None)
    root = config.parent if config else Path()
    if isinstance(result, Changes):
        annotate_changes(result, root)
        write_text(folder / "diff.json", result.to_json())
        return changes_markdown(result, link_to(root)), {
            "report": folder / "diff.json",
            "trace-coverage": round(result.after.trace_coverage, 4),
            "new-uncovered": len(result.new_uncovered),
            "uncovered-count": len(result.new_uncovered),
            "newly-unprotected": len(result.newly_unprotected),
        }

    # The merge annotates for all shards.
    if not given("SHARD"):
        annotate_report(result, root)
    store, totals = Store(finished.arguments["out"]), result.summary
    for file in filter(Path.is_file, (store.report, store.html, store.badge, store.trace_badge)):
        shutil.copy(file, folder)
    write_text(folder / "report.sarif", render_sarif(result))
    return render_comment(result, link_to(root)), {
        "report": folder / store.report.name,
        "sarif": folder / "report.sarif",
        "trace-coverage": round(totals.trace_coverage, 4),
        "causal-coverage": None if totals.causal_coverage is None else round(totals.causal_coverage, 4),
        "uncovered-count": totals.uncovered,
        "high-risk-unprotected": totals.high_risk_unprotected,
    }


def _publish_comparison(result: CompareReport, store: Store, folder: Path) -> tuple[str, dict[str, object]]:
    for group in (group for group in view_of(result).groups if group.tone == "fail"):
        for item in group.items[:_MOST_ANNOTATIONS]:
            message = "\n".join([f"{item.name} {item.summary}", *item.lines])
            annotate("error" if group.title == "Regressions" else "warning", message, title=f"causeval: {group.title}")
    for file in (store.folder / "compare.json", store.html):
        shutil.copy(file, folder)
    return render_view(view_of(result)), {"report": folder / "compare.json", "regressions": len(result.regressions)}


if __name__ == "__main__":
    sys.exit(main())
