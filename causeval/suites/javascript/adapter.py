"""What --vitest and --jest mean."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from causeval.errors import UsageError
from causeval.model.base import Notice
from causeval.model.eval_ids import TITLE_SEPARATOR, file_of, name_of
from causeval.model.evals import Eval
from causeval.project.evals import Suite
from causeval.suites.base import PlaceAtCommit, ProjectUnderTest, RunCost
from causeval.suites.javascript.arguments import JavaScriptArguments, parse
from causeval.suites.javascript.runner import JavaScriptRunner, JavaScriptTool
from causeval.suites.javascript.source import WrittenTest, as_evals, read_tests, test_files
from causeval.suites.listing import ListingAdapter
from causeval.suites.picking_runner import cost_of_picking

log = logging.getLogger("causeval")


class VitestAdapter(ListingAdapter):
    adds_unforeseen_runs = True
    tool: JavaScriptTool = "vitest"
    more_to_check = ", and add --config inside the value if your tests have a config of their own"

    def list_by_running(self, project: ProjectUnderTest) -> list[Notice]:
        runner = self.runner = JavaScriptRunner(self.tool, self._arguments(project.root), project)
        log.info("Running the suite in a copy of the project, to list its tests")
        eval_ids, notices = runner.list_tests()
        files = dict.fromkeys(project.root / file_of(eval_id) for eval_id in eval_ids)
        written = as_evals(_read(list(files), project.root, []), eval_ids)
        runner.evals = [written.get(eval_id) or Eval(id=eval_id) for eval_id in eval_ids]
        return notices

    def read_source(self, project: ProjectUnderTest) -> tuple[Suite, list[Notice]]:
        arguments, notices = self._arguments(project.root), list[Notice]()
        files = test_files(arguments)
        tests = _read(files, project.root, notices)
        evals = as_evals(tests, [case.id for case in project.locked_evals or ()])
        return Suite(files, [case for case in evals.values() if self._is_named(case.id, arguments)]), notices

    def run_cost(self, project: ProjectUnderTest, suite: Suite, most_requests: int) -> RunCost:
        return cost_of_picking(project, len(suite.evals), most_requests)

    def at_commit(self, place: PlaceAtCommit, root: Path, root_at_commit: Path) -> str | None:
        """Its paths are relative to the root, so in the copy they lead to the copy."""
        folder = root_at_commit / self._arguments(root).folder.relative_to(root)
        return str(getattr(self.options, self.tool)) if place(folder).exists() else None

    def _arguments(self, root: Path) -> JavaScriptArguments:
        return parse(f"--{self.tool}", getattr(self.options, self.tool), root)

    def _is_named(self, eval_id: str, arguments: JavaScriptArguments) -> bool:
        name = name_of(eval_id)
        try:
            pattern = re.compile(arguments.name_filter or "", re.IGNORECASE if self.tool == "jest" else 0)
        except re.error as error:
            raise UsageError(f"--{self.tool}: the pattern of -t cannot be read: {error}.") from None
        return bool(pattern.search(name) or pattern.search(name.replace(TITLE_SEPARATOR, " ")))


class JestAdapter(VitestAdapter):
    tool: JavaScriptTool = "jest"


def _read(files: Sequence[Path], root: Path, notices: list[Notice]) -> list[WrittenTest]:
    tests = []
    for file in files:
        try:
            tests += read_tests(file, root)
        except UsageError as error:
            notices.append(Notice(code="tests-not-collected", message=f"A test file was left out. Mend it: {error}"))
    return tests
