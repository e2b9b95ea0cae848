"""The interface of a runner. The verifier knows nothing else about how evals run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from causeval.model.base import Notice
from causeval.model.budget import Budget
from causeval.model.evals import Eval, Outcome
from causeval.model.prompt import PromptTexts

Recall = Literal["none", "grades", "earlier", "all", "respaced"]
"""A request that equals one of the first pass can be given the reply that it got then. This says which ones may be:
none, a grader's, those that are made before any rule is sent, or all."""

MOST_JOBS = 32
"""The most runs that go side by side unless the user asks for more."""


@dataclass(frozen=True)
class Pace:
    """What a runner's calls have taken so far."""

    jobs: int = 1
    """How many calls are safe and worth making at the same time."""
    cores: int = 1
    start_seconds: float = 0
    """The time of one call, without its waiting for a model."""
    eval_seconds: float = 0
    """The waiting that each eval adds to a call."""
    calls_per_start: int = 0
    """The model calls that each call makes whichever evals it is for, as in a fixture or at import."""
    can_split: bool = False
    """Whether evals that are run in several calls make no more model calls than in one."""


class Runner(Protocol):
    """A class that inherits from it gets the defaults."""

    name: str
    """How reports refer to it. Never a command line, which may hold secrets."""
    identity: str
    """A hash of all that decides its outcomes, other than the prompt and the evals."""
    evals: Sequence[Eval]
    wiring_advice: str
    """The likely cause when no mutant changes anything, and what to check."""
    may_read_prompt: bool
    """Its evals are code, which could look for a rule's words in place of its effect."""
    batches: bool
    """Whether one call for many evals is cheaper than a call for each."""
    listing_run: Sequence[Outcome] = ()
    """The outcomes on the original prompt, if it took a run to list the evals or to watch them."""
    lost_runs: int = 0
    """The eval runs of a first pass that ended in a fault, and so left no outcomes to count them."""

    def take_first_pass(self, eval_ids: Sequence[str]) -> None:
        """If its model calls are watched, run these evals on the original prompt and set `listing_run`."""
        return

    def take_sent_prompts(self, prompts: PromptTexts) -> None:
        """With no prompt named, these are the ones that the first pass sent."""
        return

    def run(self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int) -> list[Outcome]:
        """One outcome for each id, in order, then those of any other evals that ran and are as trustworthy.

        A fault is an outcome, not an exception. The outcomes' `executions` add up to all that ran.
        """

    def run_recalling(
        self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int, recall: Recall
    ) -> list[Outcome]:
        """As `run`, but a runner whose calls are watched may answer some from memory."""
        return self.run(prompts, eval_ids, repetition)

    def together_with(self, eval_ids: Sequence[str]) -> Sequence[str]:
        """These evals, then all that must run with them, as far as the runs so far have shown. `run` adds them."""
        return eval_ids

    def unreached(self, eval_ids: Sequence[str]) -> Mapping[str, str]:
        """Of evals that no mutant made fail, those that may not read the mutated prompt, with the likely cause."""
        return {}

    def executes(self, eval_ids: Sequence[str]) -> Sequence[str]:
        """The most that one call for these evals can really run, with an id once for each time."""
        return self.together_with(eval_ids)

    def is_scored(self, eval_id: str) -> bool:
        """Whether the eval's result is its score, so that a lower one counts as a failure even though it passes."""
        return False

    def most_calls(self, eval_id: str) -> int:
        """What one run of the eval can take from a budget of calls."""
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
        """Warnings that only all its runs together can give."""
        return ()

    def stop(self) -> None:
        """End the calls that are under way."""
        return

    def close(self) -> None:
        """Free what it holds, such as copies of the project. No call follows."""
        return
