"""Run a JUnit command that can be told which tests are wanted."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from causeval.errors import Fault
from causeval.model.base import Notice
from causeval.model.evals import Outcome
from causeval.model.prompt import PromptTexts
from causeval.process import LONGEST_FILTER
from causeval.suites.junit.exit_code import is_unexplained, with_exit_code
from causeval.suites.junit.runner import JunitRunner, quoted
from causeval.suites.picking import SESSION
from causeval.suites.picking_runner import PickingRunner
from causeval.suites.workdir import Workdir
from causeval.text import escaped

# ${tests} is a variable of the shell.
PLACEHOLDER = re.compile(r"""(["']?)(?<!\$)\{(tests|testPattern)\}\1""")
_NOT_SELECTED = Notice(
    code="tests-not-selected",
    message=(
        "When --junit-command was given a test's name, it did not run that test, so it ran whole each time. "
        "{tests} is the test cases' names as separate words, and {testPattern} is one regular expression."
    ),
)


class SelectingRunner(PickingRunner, JunitRunner):
    can_select = True

    def list_evals(self) -> list[Notice]:
        """One test is run by its name, since a command that misreads the names would lose every later run."""
        super().list_evals()
        probe = [outcome.eval_id for outcome in self.listing_run if outcome.status != "no-evidence"][:1]
        found: Mapping[str, Outcome] = {}
        with suppress(Fault):
            self.charge(len(probe))
            found = self.run_tool(self.project.prompts, probe, 1, self.execute) if probe else {}
        self.can_select = found.keys() >= set(probe)
        return [] if self.can_select else [_NOT_SELECTED]

    def outcomes(self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int) -> Mapping[str, Outcome]:
        return (PickingRunner if self.can_select else JunitRunner).outcomes(self, prompts, eval_ids, repetition)

    def executes(self, eval_ids: Sequence[str]) -> Sequence[str]:
        return (PickingRunner if self.can_select else JunitRunner).executes(self, eval_ids)

    def execute(self, workdir: Workdir, eval_ids: Sequence[str]) -> Mapping[str, Outcome]:
        names = list(dict.fromkeys(self.case_names[eval_id] for eval_id in eval_ids))
        if not self.can_select or len(eval_ids) == len(self.evals) or len(" ".join(names)) > LONGEST_FILTER:
            names = []
        pattern = f"(?:{'|'.join(map(escaped, names))})$" if names else "."
        values = {"tests": " ".join(map(quoted, names)), "testPattern": quoted(pattern)}
        command = PLACEHOLDER.sub(lambda found: values[found[2]], self.command)
        if not (self.can_select and eval_ids):
            return self.judge_run(workdir, command)
        finished, found = self.read_run(workdir, command)
        # Tools report the tests that a filter left out as skipped.
        found = {
            name: outcome for name, outcome in found.items() if name in eval_ids or outcome.fault != "test-skipped"
        }
        if self.always_exits_badly or not is_unexplained(finished, found):
            return found
        judged = with_exit_code(found, finished, workdir.last_words(finished, hidden=command))
        # A gate on a pass rate means something only over all the tests, which the picker then runs.
        gate = next((outcome for outcome in judged.values() if outcome.status == "fail"), None)
        return found | {SESSION: replace(gate, eval_id=SESSION)} if gate else judged
