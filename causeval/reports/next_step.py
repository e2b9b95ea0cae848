"""The one thing to do after a report, with its command."""

from collections.abc import Callable
from typing import NamedTuple

from causeval.model.report import Report
from causeval.reports.overview import statuses, work_queue
from causeval.reports.wording import count

CommandFor = Callable[[str], str]
"""Turns "show R03" into the command to type for this project."""


class NextStep(NamedTuple):
    words: str
    command: str


def next_step(report: Report, command: CommandFor) -> NextStep | None:
    if report.drafts:
        return NextStep("accept or reject the drafts.", command("review"))
    return _after_scan(report, command) if report.run.mode == "scan" else _after_verify(report, command)


def can_draft(report: Report) -> bool:
    """Whether there is a model to draft with: the one under test, or the one that the watched suite calls."""
    return bool(report.run.model) or any(result.reached_by for result in report.causal_results)


def _after_scan(report: Report, command: CommandFor) -> NextStep | None:
    if report.evals:
        # A search of a folder also finds graders' prompts. Named, they would count as the application's.
        was_search = report.suites is not None
        return NextStep("a link is not proof, so test the links.", command("verify-sent" if was_search else "verify"))
    if report.suites:
        suite, *others = report.suites
        also = f" Other suites: {', '.join(f'`{other.flags}`' for other in others)}." if others else ""
        what = "eval script" if suite.tool == "script" else f"{suite.tool} suite ({count(suite.files, 'file')})"
        check = " Check that this is how you run it." if suite.tool == "script" else ""
        words = f"verify what your {what} sends to its model.{check}{also}"
        return NextStep(words, f"{suite.variables} {command('verify-sent')} {suite.flags}".lstrip())
    missing = "no test suite or eval script was found, so " if report.suites == [] else ""
    return NextStep(f"{missing}have evals drafted and proven.", command("generate")) if report.rules else None


def _after_verify(report: Report, command: CommandFor) -> NextStep | None:
    gaps = work_queue(statuses(report))
    if report.was_stopped:
        return NextStep("mend what stopped the run, and continue it.", f"{command('verify')} --resume")
    if not report.rules:
        return NextStep("see which prompts the project has.", "causeval scan .")
    seen, is_undecided = report.first_pass, any(result.undecided for result in report.causal_results)
    if is_undecided and seen and (seen.failed or seen.errored):
        return NextStep("mend the tests that do not pass on the prompt as it is, then verify again.", command("verify"))
    if undecided := [result.rule_id for result in report.causal_results if result.undecided]:
        return NextStep(f"see why {undecided[0]} got no verdict.", command(f"show {undecided[0]}"))
    if gaps and gaps[0].standing in ("already-broken", "harmful"):
        return NextStep(
            f"read the answers of {gaps[0].rule.id}, which needs mending.", command(f"show {gaps[0].rule.id}")
        )
    if gaps and gaps[0].result and gaps[0].result.is_blind_spot and gaps[0].result.assertion_to_add:
        return NextStep("add the assertions. To see the answers behind the first:", command(f"show {gaps[0].rule.id}"))
    if gaps and gaps[0].state in ("uncovered", "pseudo-covered") and can_draft(report):
        return NextStep("have tests drafted and proven for the gaps.", command("generate"))
    if gaps:
        return NextStep("see the runs of the riskiest gap.", command(f"show {gaps[0].rule.id}"))
    if report.run.partial:
        return NextStep("verify the other rules too.", command("verify"))
    if report.summary.causal_coverage is None:
        return None
    return NextStep("no gap was found. To catch new ones in CI:", f"{command('verify')} --lock --fail-on threshold")
