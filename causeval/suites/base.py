"""The interface of a suite adapter: all that the rest of causeval knows about a team's own test tool."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from causeval.errors import UsageError
from causeval.model.base import Notice
from causeval.model.config import ProviderConfig, SuiteSettings
from causeval.model.evals import Eval
from causeval.model.prompt import PromptTexts
from causeval.model.runner import Runner
from causeval.project.evals import Suite
from causeval.project.options import Options, PathName
from causeval.prompts.gathering import load_prompts
from causeval.suites.fencing import Fencing

if TYPE_CHECKING:
    from causeval.providers.roles import Models
    from causeval.suites.watching.watcher import Watcher


@dataclass(frozen=True)
class ProjectUnderTest:
    root: Path
    """The folder that the prompts' names are relative to."""
    prompts: PromptTexts
    """The prompts as the user wrote them."""
    timeout_ms: int | None
    """The time limit of a run. With None, it is derived from how long the baseline took."""
    settings: SuiteSettings
    locked_evals: Sequence[Eval] | None = None
    """The evals that causeval.lock lists, for a tool that cannot list them without running."""
    watcher: "Watcher | None" = None
    fencing: Fencing = field(default_factory=Fencing)
    starts_cold: bool = False


@dataclass(frozen=True)
class Judging:
    """What a suite needs if causeval does its grading."""

    choose_model: Callable[[], ProviderConfig | None]
    cache: Path | None
    models: "Models"


@dataclass(frozen=True)
class RunCost:
    """What a runner really executes when it is asked for one run of one eval."""

    runs: int = 1
    calls: int = 1
    """The most eval runs and calls that one such request takes."""
    runs_per_prompt: int = 0
    """For a suite that always runs whole, the eval runs that each version of the prompt takes at least."""
    spare_runs: int = 0
    """The most extra runs that the suite can add to those that the verifier asks for."""
    note: str | None = None
    request_bytes: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """By eval id, the sizes of the system and the user message, where causeval writes them."""

    @classmethod
    def of_whole_suite(cls, size: int, note: str) -> "RunCost":
        """The cost for a tool that cannot be told which tests to run."""
        return cls(runs=size, calls=size, runs_per_prompt=size, spare_runs=size, note=note)


@dataclass(frozen=True)
class Definitions:
    """Each test's own part of the suite's data files, so that editing one test keeps the others' evidence valid."""

    by_eval: Mapping[str, object] = field(default_factory=dict)
    """By eval id, the test's definition as a JSON value."""
    files: Sequence[Path] = ()
    """The files that hold only these definitions, and nothing else that could change a result."""


PlaceAtCommit = Callable[[Path], Path]
"""Takes a path in the checkout, and gives the same path in a copy of a commit."""


class SuiteAdapter(ABC):
    """An adapter lives for one command. It runs user code only in its runner, and where `may_run` allows it."""

    reads_source = True
    """Whether the adapter can list the evals without running the tool, and so also at an earlier commit."""
    adds_unforeseen_runs = False
    """Whether the runner makes extra runs of its own. The budget then keeps the total within the estimate."""
    can_be_watched = True
    """Whether its runner passes each run through `ProjectUnderTest.watcher`, as a `CopyRunner` does."""
    needs_named_prompt = False
    """Whether its tests are handed the prompt's file, so that the prompt cannot be taken from their requests."""
    calls_model = False
    """Whether causeval itself sends the evals to the model under test."""

    def __init__(self, options: Options) -> None:
        self.options = options

    def find_prompts(self) -> list[Path]:
        """The prompts that the suite names, for when the user names none. A path may end in ::selector."""
        return []

    def prompts_without_running(self) -> list[Path]:
        """Like `find_prompts`, but search the source when only a run could show the prompts."""
        try:
            return self.find_prompts()
        except UsageError as error:
            if error.code != "prompt-is-built":
                raise
            if found := [path for path in self.search_for_prompts() if _holds_a_prompt(path)]:
                return found
            raise

    def search_for_prompts(self) -> list[Path]:
        """Paths that may hold the suite's prompts, for a command that cannot run the suite to see them."""
        return []

    @abstractmethod
    def load_evals(self, project: ProjectUnderTest, may_run: bool) -> tuple[Suite, list[Notice]]: ...

    @abstractmethod
    def make_runner(self, project: ProjectUnderTest, suite: Suite, judging: Judging) -> Runner:
        """Build the runner. This is called after every other check, and never in a dry run."""

    def eval_patterns(self, root: Path) -> list[str]:
        """Eval files that the suite's own settings name, as patterns from `root`."""
        return []

    def home_for_drafts(self, skill: str | None) -> Path | None:
        """The suite's file through which accepted drafts are added, if its tests are data and not code."""
        return None

    def configured_models(self) -> list[str]:
        """The models that the suite's own config names. The lock's evidence holds only for these."""
        return []

    def run_cost(self, project: ProjectUnderTest, suite: Suite, most_requests: int) -> RunCost:
        """What one requested run really costs. A dry run calls this too, so it must need neither a key nor the tool."""
        return RunCost()

    def definitions(self, project: ProjectUnderTest) -> Definitions:
        return Definitions()

    def at_commit(self, place: PlaceAtCommit, root: Path, root_at_commit: Path) -> PathName | Sequence[PathName] | None:
        """The value of the tool's flag that selects the suite in a commit's copy. None if that commit has no suite."""
        return None


def _holds_a_prompt(path: Path) -> bool:
    try:
        return bool(load_prompts([path], Path()))
    except UsageError:
        return False
