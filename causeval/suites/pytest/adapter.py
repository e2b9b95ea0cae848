"""The adapter behind --pytest."""

import logging
import os
import shlex
from pathlib import Path

from causeval.model.base import Notice
from causeval.project.evals import Suite
from causeval.suites.base import PlaceAtCommit, ProjectUnderTest, RunCost
from causeval.suites.listing import ListingAdapter
from causeval.suites.picking_runner import cost_of_picking
from causeval.suites.pytest.arguments import find_settings, parse, split
from causeval.suites.pytest.runner import PytestRunner
from causeval.suites.pytest.source import read_suite

log = logging.getLogger("causeval")


class PytestAdapter(ListingAdapter):
    adds_unforeseen_runs = True

    def list_by_running(self, project: ProjectUnderTest) -> list[Notice]:
        runner = self.runner = PytestRunner(self._words(project.root), project)
        log.info("Collecting the tests in a copy of the project")
        return runner.list_evals()

    def read_source(self, project: ProjectUnderTest) -> tuple[Suite, list[Notice]]:
        return read_suite(self._words(project.root), project.root)

    def eval_patterns(self, root: Path) -> list[str]:
        settings = find_settings(parse(self._words(root), root), root)
        return [os.path.relpath(settings.folder / pattern, root) for pattern in settings.words("causeval_evals")]

    def run_cost(self, project: ProjectUnderTest, suite: Suite, most_requests: int) -> RunCost:
        return cost_of_picking(project, len(suite.evals), most_requests)

    def at_commit(self, place: PlaceAtCommit, root: Path, root_at_commit: Path) -> str | None:
        """The same arguments serve in a commit's copy, since their paths are relative to the root."""
        words = self._words(root)
        targets = [target.partition("::")[0] for target in parse(words, root).targets or ["."]]
        return shlex.join(words) if any(place(root_at_commit / target).exists() for target in targets) else None

    def _words(self, root: Path) -> list[str]:
        return split(self.options.pytest or "", root)
