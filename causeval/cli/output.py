"""What a project command prints: progress on stderr, results on stdout."""

import math
import threading
from contextlib import AbstractContextManager
from pathlib import Path

import typer

from causeval.cli.printing import can_ask, find_store, print_data
from causeval.cli.progress import Display, showing_progress
from causeval.errors import UsageError
from causeval.files import shown
from causeval.model.report import SMALL_BILL_USD, Estimate, Report, SuiteRun
from causeval.pipeline.opening import open_project
from causeval.pipeline.project import Project
from causeval.pipeline.versions.user import User
from causeval.project.options import Options
from causeval.reports.estimate import print_estimate, summary, where_it_stops
from causeval.reports.next_step import CommandFor
from causeval.reports.overview import caveats
from causeval.reports.screen import Screen
from causeval.reports.terminal import print_caveats, print_report, print_suite_run
from causeval.reports.wording import count

JobResult = Report | Estimate | SuiteRun


class Dialogue:
    """What a command tells and asks its user while it runs."""

    def __init__(self, options: Options) -> None:
        self._options = options

    def progress(self) -> AbstractContextManager[Display | None]:
        return showing_progress(self._options.quiet)

    def user(self, progress: Display | None) -> User:
        accepts_risk = _accepts_risk if can_ask() else None
        return User(self._announce_first_pass, accepts_risk, self._confirm_cost, progress)

    def _announce_first_pass(self, tests: int | None) -> None:
        asks = self._asks_about(math.inf)
        what = "the whole suite" if tests is None else count(tests, "test")
        if asks or not self._options.quiet:
            message = f"First pass: {what}, once, on the prompt as it is. The model calls are real, and are watched."
            Screen(stderr=True).line((message, "dim"))
        if asks and not typer.confirm("Go on?", err=True):
            raise UsageError("Nothing was spent. Set a limit with --max-usd, or narrow the suite.")

    def _asks_about(self, usd: float) -> bool:
        is_expensive = min(usd, self._options.max_usd or math.inf) > SMALL_BILL_USD
        return is_expensive and not self._options.yes and can_ask()

    def _confirm_cost(self, usd: float) -> None:
        if self._asks_about(usd) and not typer.confirm(f"The rest may cost about ${usd:,.2f}. Go on?", err=True):
            raise UsageError("It stopped there. Set a limit with --max-usd, and add --resume to go on.")

    def open_project(self, may_run: bool = False, announces: bool = True, needs_prompt: bool = True) -> Project:
        announce = self._announce_first_pass if announces else None
        with self.progress():
            project = open_project(self._options, may_run, announce, needs_prompt)
        project.fencing.ask = self.user(None).accepts_risk
        return project

    def verify(self, project: Project, announces: bool = True) -> Report:
        """Run the verification.

        After Ctrl-C during the runs, show what was found so far and raise KeyboardInterrupt.
        """
        from causeval.pipeline.verify import Listeners, verify

        interrupted = threading.Event()
        with self.progress() as display:

            def announce(estimate: Estimate) -> None:
                if announces:
                    self._announce_estimate(estimate, project.budget.is_limited)
                if display and estimate.forecast:
                    display.expected_seconds = estimate.forecast.seconds

            listeners = Listeners(announce, display, display.show_verdict if display else None, interrupted)
            report = verify(project, self._options, listeners)
        if interrupted.is_set():
            show(report, self._options)
            raise KeyboardInterrupt
        return report

    def _announce_estimate(self, estimate: Estimate, is_limited: bool) -> None:
        expected, ceiling = estimate.forecast, estimate.ceiling
        most = min(ceiling.usd, self._options.max_usd or math.inf) if ceiling.usd < math.inf else 0
        asks = self._asks_about(most)
        if asks or not self._options.quiet:
            stop = "" if is_limited else where_it_stops(estimate)
            Screen(stderr=True).line((f"{summary(estimate)} {stop}".strip(), "dim"))
        if asks and not typer.confirm(f"It could cost up to ${most:,.2f}. Go on?", err=True):
            spent = "Only the first pass ran" if expected else "Nothing was spent"
            raise UsageError(f"{spent}. Set a limit with --max-usd, or narrow the run with --rule.")


def _accepts_risk(risk: str) -> bool:
    Screen(stderr=True).line(risk)
    return typer.confirm("Go on?", err=True)


def show(result: JobResult, options: Options, prints_json: bool = True) -> int:
    """Print a job's result, and return its exit code."""
    if options.json and prints_json:
        print_data(result.to_json())
    if isinstance(result, Report):
        print_outcome(result, options, find_store(options.config, options.out).html, options.next_command)
    elif isinstance(result, Estimate):
        if not options.json:
            print_estimate(Screen(), result)
        return 0
    elif not options.json and (result.exit_code or not options.quiet):
        print_suite_run(Screen(), result)
    return result.exit_code


def print_outcome(report: Report, options: Options, saved: Path, command: CommandFor | None) -> None:
    if options.json or options.quiet:
        print_caveats(Screen(stderr=True), [caveat for caveat in caveats(report) if caveat.is_problem])
    else:
        print_report(Screen(), report, command, options.all)
        Screen().line((f"Report: {shown(saved)}", "dim"))
