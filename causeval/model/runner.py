"""The interface of a runner. The verifier knows nothing else about how evals run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from causeval.model.base import Notice
from causeval.model.budget import Budget
from causeval.model.evals import Eval, Outcome
from causeval.model.prompt import PromptTexts

Recall = Literal["none", "grades", "earlier", "all", "respaced"]
"""Which model requests may get the reply that the same request got in the first pass, in place of a live one.

`grades` is a grader's requests, and `earlier` those made before any rule is sent. `respaced` is like `all`, but
requests also count as the same if they differ only in runs of spaces.
"""

MOST_JOBS = 32
"""The most runs at the same time, unless the user asks for more."""


@dataclass(frozen=True)
class Pace:
    """How fast the runner has been so far. A call here is one call of `Runner.run`, unless it says model call."""

    jobs: int = 1
    """How many calls are safe and worth making at the same time."""
    cores: int = 1
    start_seconds: float = 0
    """The time of one call, without its waiting for a model."""
    eval_seconds: float = 0
    """The time that each eval adds to a call, by waiting for a model."""
    calls_per_start: int = 0
    """The model calls that every call makes regardless of its evals, as in a fixture or at import."""
    can_split: bool = False
    """Whether the evals can be spread over several calls without any extra model calls."""


class Runner(Protocol):
    """Runs evals on a version of the prompt. A class that inherits from this protocol gets the default methods."""

    name: str
    """The runner's name in reports. It is never a command line, which may hold secrets."""
    identity: str
    """A hash of all that decides its outcomes, other than the prompt and the evals."""
    evals: Sequence[Eval]
    wiring_advice: str
    """The likely cause when no mutant changes anything, and what to check."""
    may_read_prompt: bool
    """Whether its evals are code, so that an eval could check the prompt's text and never the model's answer."""
    batches: bool
    """Whether one call for many evals is cheaper than a call for each."""
    listing_run: Sequence[Outcome] = ()
    """The outcomes on the original prompt, if it took a run to list the evals or to watch them."""
    lost_runs: int = 0
    """How many eval runs a first pass made before it ended in a fault. They left no outcomes, but still count."""

    def take_first_pass(self, eval_ids: Sequence[str]) -> None:
        """If its model calls are watched, run these evals on the original prompt and set `listing_run`."""
        return

    def take_sent_prompts(self, prompts: PromptTexts) -> None:
        """Tell the runner which prompts the first pass sent, when the user named none."""
        return

    def run(self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int) -> list[Outcome]:
        """One outcome for each id, in order, followed by any valid outcomes of other evals that the tool ran.

        A fault is an outcome, not an exception. The outcomes' `executions` add up to all that ran.
        """

    def run_recalling(
        self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int, recall: Recall
    ) -> list[Outcome]:
        """As `run`, but if model calls are watched, those that `recall` allows get the first pass's replies."""
        return self.run(prompts, eval_ids, repetition)

    def together_with(self, eval_ids: Sequence[str]) -> Sequence[str]:
        """These evals, then the evals that are known so far to have to run with them. `run` adds those by itself."""
        return eval_ids

    def unreached(self, eval_ids: Sequence[str]) -> Mapping[str, str]:
        """Of evals that never failed, the ones that may never have seen the changed prompt, each with the reason."""
        return {}

    def executes(self, eval_ids: Sequence[str]) -> Sequence[str]:
        """The most evals that a call for these evals could run. An eval that could run twice is listed twice."""
        return self.together_with(eval_ids)

    def is_scored(self, eval_id: str) -> bool:
        """Whether the eval's result is a score, so that a lower score counts as a failure even if the eval passes."""
        return False

    def most_calls(self, eval_id: str) -> int:
        """The most model calls that one run of the eval can be charged."""
        return 1

    def warm_up(self) -> None:
        """After the first pass, do what makes later calls quicker. No model is called."""
        return

    def pace(self) -> Pace:
        return Pace()

    def spend_from(self, budget: Budget) -> None:
        """Take the budget to charge for any runs that `executes` cannot foresee."""
        return

    def closing_notices(self) -> Sequence[Notice]:
        """Warnings that can be given only once all its runs are over."""
        return ()

    def stop(self) -> None:
        """End the calls that are under way."""
        return

    def close(self) -> None:
        """Free the runner's resources, such as copies of the project. No call follows."""
        return
