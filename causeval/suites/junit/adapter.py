"""The adapter for --junit-command."""

import logging

from causeval.errors import UsageError
from causeval.model.base import Notice
from causeval.project.evals import Suite
from causeval.suites.base import ProjectUnderTest, RunCost
from causeval.suites.junit.runner import JunitRunner
from causeval.suites.listing import ListingAdapter, suite_in_lock
from causeval.suites.picking_runner import cost_of_picking

log = logging.getLogger("causeval")


class JunitAdapter(ListingAdapter):
    reads_source = False

    def list_by_running(self, project: ProjectUnderTest) -> list[Notice]:
        runner = self.runner = JunitRunner(self.options.junit_command or "", project)
        log.info("Running the suite in a copy of the project, to list its tests")
        notices = runner.list_evals()
        self.adds_unforeseen_runs = runner.picks_tests
        return notices

    def read_source(self, project: ProjectUnderTest) -> tuple[Suite, list[Notice]]:
        self.runner = JunitRunner(self.options.junit_command or "", project)
        if project.locked_evals is not None:
            return suite_in_lock(project.locked_evals)
        raise UsageError(
            "Without causeval.lock, scan, diff and --dry-run cannot count the tests of --junit-command: only running "
            "the command names them. `causeval run` runs it once, and --max-calls limits a verification."
        )

    def run_cost(self, project: ProjectUnderTest, suite: Suite, most_requests: int) -> RunCost:
        if self.runner.picks_tests:
            return cost_of_picking(project, len(suite.evals), most_requests)
        size = len(self.runner.executes([]) or suite.evals)
        return RunCost.of_whole_suite(
            size, f"Each run of the command runs all {size:,} tests, unless it has {{tests}}."
        )
