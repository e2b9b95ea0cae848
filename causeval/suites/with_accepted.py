"""Run a team's suite and the evals that were accepted beside it as one suite."""

from collections.abc import Mapping, Sequence

from causeval.model.base import Notice
from causeval.model.budget import Budget
from causeval.model.evals import Outcome
from causeval.model.prompt import PromptTexts
from causeval.model.runner import Pace, Recall, Runner


class WithAccepted(Runner):
    def __init__(self, suite: Runner, accepted: Runner) -> None:
        self.suite, self._accepted = suite, accepted
        self._accepted_ids = {case.id for case in accepted.evals}
        self.name, self.identity, self.wiring_advice = suite.name, suite.identity, suite.wiring_advice
        self.may_read_prompt, self.batches, self.listing_run = suite.may_read_prompt, suite.batches, suite.listing_run
        self.lost_runs = suite.lost_runs
        self.evals = [*suite.evals, *accepted.evals]

    def run(self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int) -> list[Outcome]:
        return self.run_recalling(prompts, eval_ids, repetition, "none")

    def run_recalling(
        self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int, recall: Recall
    ) -> list[Outcome]:
        found = {
            outcome.eval_id: outcome
            for runner, own in self._shares(eval_ids)
            for outcome in runner.run_recalling(prompts, own, repetition, recall)
        }
        return [
            *(found[eval_id] for eval_id in eval_ids),
            *(outcome for name, outcome in found.items() if name not in eval_ids),
        ]

    def together_with(self, eval_ids: Sequence[str]) -> Sequence[str]:
        companions = (member for runner, own in self._shares(eval_ids) for member in runner.together_with(own))
        return list(dict.fromkeys((*eval_ids, *companions)))

    def executes(self, eval_ids: Sequence[str]) -> Sequence[str]:
        return [executed for runner, own in self._shares(eval_ids) for executed in runner.executes(own)]

    def unreached(self, eval_ids: Sequence[str]) -> Mapping[str, str]:
        return {name: why for runner, own in self._shares(eval_ids) for name, why in runner.unreached(own).items()}

    def is_scored(self, eval_id: str) -> bool:
        return eval_id not in self._accepted_ids and self.suite.is_scored(eval_id)

    def most_calls(self, eval_id: str) -> int:
        return (self._accepted if eval_id in self._accepted_ids else self.suite).most_calls(eval_id)

    def warm_up(self) -> None:
        self.suite.warm_up()

    def pace(self) -> Pace:
        return self.suite.pace()

    def spend_from(self, budget: Budget) -> None:
        self.suite.spend_from(budget)

    def closing_notices(self) -> Sequence[Notice]:
        return self.suite.closing_notices()

    def stop(self) -> None:
        self._accepted.stop()
        self.suite.stop()

    def close(self) -> None:
        self.suite.close()

    def _shares(self, eval_ids: Sequence[str]) -> list[tuple[Runner, list[str]]]:
        accepted = [eval_id for eval_id in eval_ids if eval_id in self._accepted_ids]
        own = [eval_id for eval_id in eval_ids if eval_id not in self._accepted_ids]
        return [(runner, ids) for runner, ids in ((self.suite, own), (self._accepted, accepted)) if ids]
