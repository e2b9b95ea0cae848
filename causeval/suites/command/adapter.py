"""The adapters for --command and --evalite."""

import logging
import re
from pathlib import Path

from causeval.errors import UsageError
from causeval.model.base import Notice
from causeval.model.evals import Eval
from causeval.project.evals import Suite
from causeval.suites.base import ProjectUnderTest, RunCost
from causeval.suites.command.first_run import EXIT_CODE_ID
from causeval.suites.command.runner import CommandRunner
from causeval.suites.command.scores import compile_pattern
from causeval.suites.javascript.arguments import parse
from causeval.suites.javascript.runner import find_program
from causeval.suites.junit.runner import shell_words
from causeval.suites.listing import ListingAdapter, suite_in_lock
from causeval.suites.workdir import Workdir

log = logging.getLogger("causeval")

_EVALITE_REPORT = "evalite.json"


class CommandAdapter(ListingAdapter):
    reads_source = False

    def make_command_runner(self, project: ProjectUnderTest) -> CommandRunner:
        if not (self.options.command or "").strip():
            raise UsageError('--command needs a command, as in --command "make evals".')
        results = str(self.options.results) if self.options.results else None
        score = compile_pattern(self.options.score) if self.options.score else None
        return CommandRunner(self.options.command or "", project, results, score)

    def list_by_running(self, project: ProjectUnderTest) -> list[Notice]:
        runner = self.runner = self.make_command_runner(project)
        log.info("Running the suite in a copy of the project, to find its cases")
        return runner.list_evals()

    def read_source(self, project: ProjectUnderTest) -> tuple[Suite, list[Notice]]:
        self.make_command_runner(project)
        if project.locked_evals and [case.id for case in project.locked_evals] != [EXIT_CODE_ID]:
            return suite_in_lock(project.locked_evals)
        return Suite([], [Eval(id=EXIT_CODE_ID)]), []

    def run_cost(self, project: ProjectUnderTest, suite: Suite, most_requests: int) -> RunCost:
        size = len(suite.evals)
        if size > 1:
            return RunCost.of_whole_suite(size, f"Each run of the command runs all {size:,} cases.")
        is_known = hasattr(self, "runner") or project.locked_evals
        return RunCost(note=None if is_known else "Only a run can find the command's cases, so it counts as one eval.")


class EvaliteAdapter(CommandAdapter):
    def make_command_runner(self, project: ProjectUnderTest) -> CommandRunner:
        return EvaliteRunner(self.options.evalite or "", project)


class EvaliteRunner(CommandRunner):
    name = "evalite"

    def __init__(self, arguments: str, project: ProjectUnderTest) -> None:
        super().__init__(f"evalite {arguments}", project, _EVALITE_REPORT, None)
        self._arguments = parse("--evalite", re.sub(r"^\s*(?:watch|serve)\b", "", arguments), project.root)
        self.folder = self._arguments.folder.resolve()

    def command_for(self, workdir: Workdir) -> str:
        words = [find_program("evalite", self.folder), *self._arguments.paths, *self._arguments.options]
        return shell_words([*words, "--outputPath", str(workdir.scratch / _EVALITE_REPORT)])

    def candidates(self, workdir: Workdir) -> list[Path]:
        return [workdir.scratch / _EVALITE_REPORT]
