"""The base of the runners whose tool can be told which tests to run."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from causeval.errors import Fault
from causeval.model.base import Notice
from causeval.model.evals import Outcome
from causeval.model.prompt import PromptTexts
from causeval.suites.base import ProjectUnderTest, RunCost
from causeval.suites.copy_runner import CopyRunner, Execute
from causeval.suites.picking import SESSION, OriginalResults, Picker, Results, RunTests, notices_of
from causeval.suites.watching.conversations import continued_tests
from causeval.suites.workdir import Workdir

# Finding out which tests need each other takes runs of its own. The budget holds them to this many whole suites.
_SPARE_SUITES = 64
# Other jobs wait for the first run of the whole suite, which tells them what to run.
_FIRST_RUN = threading.Lock()
_MISSING = Fault("test-missing", "the suite reported no result for the test")


def cost_of_picking(project: ProjectUnderTest, size: int, most_requests: int) -> RunCost:
    if project.settings.independent_tests:
        return RunCost()
    alone = most_requests + 2 * size
    note = f"The maximum assumes that each test needs all the others. If each can run alone, it is about {alone:,}."
    return RunCost(size, size, spare_runs=_SPARE_SUITES * size, note=note)


class PickingRunner(CopyRunner):
    """Runs only the requested tests and the earlier tests that they need, unless `picks_tests` is off."""

    picks_tests = True
    _reference: OriginalResults | None = None

    def execute_finding_sharing(self, workdir: Workdir, eval_ids: Sequence[str]) -> Results:
        """Like `execute`. Override this if a run can also tell `companions` what the tests share."""
        return self.execute(workdir, eval_ids)

    def take_first_pass(self, eval_ids: Sequence[str]) -> None:
        """Take the first pass. Unless the tests are independent, it runs the whole suite to learn what they share."""
        notices: tuple[Notice, ...] = ()
        if self.project.settings.independent_tests or not self.picks_tests:
            found = self._first_pass(eval_ids, self.execute)
        else:
            found = self._first_pass([case.id for case in self.evals], self.execute_finding_sharing)
            self._reference = OriginalResults(dict(found))
            if (watcher := self.project.watcher) and watcher.first_pass:
                for eval_id, earlier in continued_tests(watcher.first_pass):
                    self.companions.add(eval_id, earlier)
            notices = notices_of(self.companions, self._reference)
        self.listing_run = [
            replace(outcome, notices=outcome.notices + notices)
            for eval_id, outcome in found.items()
            if eval_id != SESSION
        ]

    def outcomes(self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int) -> Mapping[str, Outcome]:
        if not self.picks_tests:
            return super().outcomes(prompts, eval_ids, repetition)
        prepaid = len(eval_ids)  # The scheduler has charged the budget for these.

        def run(texts: PromptTexts, repetition: int, execute: Execute, wanted: Sequence[str]) -> Results:
            nonlocal prepaid
            wanted = list(dict.fromkeys(wanted))
            self.charge(max(0, len(wanted) - prepaid))
            prepaid = max(0, prepaid - len(wanted))
            found = self.run_tool(texts, wanted, repetition, execute)
            # A filter on names can let more tests through than it was written for.
            if unasked := found.keys() - {*wanted, SESSION}:
                self.charge(sum(found[eval_id].executions for eval_id in unasked))
            return {eval_id: Outcome.lost(eval_id, _MISSING) for eval_id in wanted} | dict(found)

        on_prompt = partial(run, prompts, repetition, self.execute)
        finding_sharing = partial(run, self.project.prompts, 1, self.execute_finding_sharing)
        if self.project.settings.independent_tests:
            results = on_prompt(eval_ids)
            return {eval_id: results[eval_id] for eval_id in eval_ids}
        with _FIRST_RUN:
            is_first = self._reference is None
            reference = self._reference = self._reference or self._run_whole_suite(finding_sharing)
        if is_first and (prompts, repetition) == (self.project.prompts, 1):
            found = {eval_id: reference.results[eval_id] for eval_id in eval_ids}
        else:
            on_original = partial(run, self.project.prompts, 1, self.execute)
            found = Picker(self.companions, reference, on_prompt, on_original, finding_sharing).results(eval_ids)
        notices = notices_of(self.companions, reference)
        return {eval_id: replace(outcome, notices=outcome.notices + notices) for eval_id, outcome in found.items()}

    def executes(self, eval_ids: Sequence[str]) -> Sequence[str]:
        """Only the requested evals. Their companions are discovered later, and `charge` pays for them as they run."""
        return eval_ids

    def _run_whole_suite(self, finding_sharing: RunTests) -> OriginalResults:
        try:
            return OriginalResults(dict(finding_sharing([case.id for case in self.evals])))
        except Fault as fault:
            why = f"The whole suite ({len(self.evals)} tests) runs first, unless suite.independentTests is true"
            raise Fault(fault.code, f"{fault.message}. {why}", fatal=True) from None
