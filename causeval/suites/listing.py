"""The base of the adapters whose tool must start to list its tests."""

from abc import abstractmethod
from collections.abc import Sequence

from causeval.errors import Fault, UsageError
from causeval.model.base import Notice
from causeval.model.budget import unknown_price
from causeval.model.evals import Eval
from causeval.model.runner import Runner
from causeval.project.documents import MAX_EVALS
from causeval.project.evals import Suite
from causeval.suites.adapters import runner_flag
from causeval.suites.base import Judging, ProjectUnderTest, SuiteAdapter
from causeval.suites.copy_runner import CopyRunner


class ListingAdapter(SuiteAdapter):
    runner: CopyRunner
    """The runner that listed the tests goes on to run them."""
    more_to_check = ""
    """Ends the advice for a suite in which no test is found."""

    @abstractmethod
    def list_by_running(self, project: ProjectUnderTest) -> list[Notice]:
        """Set `runner`, and have it find its evals."""

    @abstractmethod
    def read_source(self, project: ProjectUnderTest) -> tuple[Suite, list[Notice]]: ...

    def load_evals(self, project: ProjectUnderTest, may_run: bool) -> tuple[Suite, list[Notice]]:
        if self.options.max_usd is not None and self.options.no_watch:
            raise unknown_price("an unwatched suite")
        suite, notices = self._list(project) if may_run else self.read_source(project)
        if len(suite.evals) > MAX_EVALS:
            raise UsageError(
                f"{runner_flag(self.options)}: the suite passes the limit of {MAX_EVALS:,} evals. Narrow it."
            )
        if not suite.evals:
            message = f"{runner_flag(self.options)} finds no test. Check its paths and filters{self.more_to_check}."
            if may_run or self.options.fail_on == "threshold":
                raise UsageError(message)
            notices.append(Notice(code="no-evals", message=message))
        return suite, notices

    def make_runner(self, project: ProjectUnderTest, suite: Suite, judging: Judging) -> Runner:
        return self.runner

    def _list(self, project: ProjectUnderTest) -> tuple[Suite, list[Notice]]:
        try:
            notices = self.list_by_running(project)
        except UsageError:
            if hasattr(self, "runner"):
                self.runner.close()
            raise
        except Fault as fault:
            self.runner.close()
            if fault.code == "timeout":
                raise UsageError(f"The suite's tests cannot be listed: {fault}. Raise runnerTimeoutMs.") from None
            raise UsageError(
                f"The suite's tests cannot be listed: {fault.message.rstrip('.')}. "
                "It ran in a copy without the files that git ignores; if it needs one, name it in suite.alsoCopy."
            ) from None
        return Suite([], list(self.runner.evals)), notices


def suite_in_lock(evals: Sequence[Eval]) -> tuple[Suite, list[Notice]]:
    """The tests that the lock lists, for `scan`, `diff` and a dry run of a suite that names its tests only when run."""
    message = (
        "The tests are those that causeval.lock lists, so a new, edited or deleted test goes unseen. "
        "After you change the tests, verify again and commit the lock."
    )
    return Suite([], list(evals)), [Notice(code="evals-from-lock", message=message)]
