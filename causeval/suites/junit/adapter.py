"""What --junit-command means."""

import logging

from causeval.errors import UsageError
from causeval.model.base import Notice
from causeval.project.evals import Suite
from causeval.suites.base import ProjectUnderTest, RunCost
from causeval.suites.junit.runner import JunitRunner, check_command
from causeval.suites.junit.selecting import PLACEHOLDER, SelectingRunner
from causeval.suites.listing import ListingAdapter
from causeval.suites.picking_runner import cost_of_picking

log = logging.getLogger("causeval")


class JunitAdapter(ListingAdapter):
    reads_source = False

    def list_by_running(self, project: ProjectUnderTest) -> list[Notice]:
        runner = self.runner = (SelectingRunner if self._selects else JunitRunner)(
            self.options.junit_command or "", project
        )
        log.info("Running the suite in a copy of the project, to list its tests")
        notices = runner.list_evals()
        self.adds_unforeseen_runs = self._selects
        return notices

    @property
    def _selects(self) -> bool:
        if hasattr(self, "runner"):
            return isinstance(self.runner, SelectingRunner) and self.runner.can_select
        return bool(PLACEHOLDER.search(self.options.junit_command or ""))

    def read_source(self, project: ProjectUnderTest) -> tuple[Suite, list[Notice]]:
        check_command(self.options.junit_command or "")
        if project.locked_evals is not None:
            message = (
                "The tests are those that causeval.lock lists, so a new, edited or deleted test goes unseen. "
                "`causeval verify` brings the list up to date."
            )
            return Suite([], list(project.locked_evals)), [Notice(code="evals-from-lock", message=message)]
        raise UsageError(
            "Without causeval.lock, scan, diff and --dry-run cannot count the tests of --junit-command: only running "
            "the command names them. `causeval run` runs it once, and --max-calls limits a verification."
        )

    def run_cost(self, project: ProjectUnderTest, suite: Suite, most_requests: int) -> RunCost:
        if self._selects:
            return cost_of_picking(project, len(suite.evals), most_requests)
        size = len(self.runner.executes([]) if hasattr(self, "runner") else suite.evals)
        return RunCost(
            size, size, size, size, f"Each run of the command runs all {size:,} tests, unless it has {{tests}}."
        )
