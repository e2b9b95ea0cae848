"""Run statements. One answer and one grading call serve all the statements of a case."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from causeval.errors import Fault
from causeval.files import digest
from causeval.model.evals import Eval, Outcome
from causeval.model.prompt import PromptTexts
from causeval.model.runner import Runner
from causeval.providers.base import Meter
from causeval.providers.judges.chat import ChatJudge
from causeval.suites.skills.chat import ChatWorker, Worker
from causeval.suites.skills.grading import grade
from causeval.suites.skills.skill import SkillCase


class SkillRunner(Runner):
    may_read_prompt = False
    batches = True

    def __init__(
        self, evals: Sequence[Eval], cases: Sequence[SkillCase], worker: Worker, judge: ChatJudge | None, jobs: int
    ) -> None:
        is_chat = isinstance(worker, ChatWorker)
        self.name = "skill" if is_chat else f"agent {worker.identity[:12]}"
        self.wiring_advice = (
            "Check that the model's server reads system messages and caches no answers."
            if is_chat
            else "Check that the agent reads the skill in its current folder, and no installed copy."
        )
        self.identity = digest(worker.identity, judge.client.identity if judge else None)
        self.evals = evals
        self._case_of = {eval_id: case for case in cases for eval_id in case.statements}
        self._worker = worker
        self._judge = judge
        # All batches share this pool, so that the cases of a batch run in parallel and --jobs still holds.
        self._threads = ThreadPoolExecutor(jobs)

    def run(self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int) -> list[Outcome]:
        graded = self._threads.map(partial(self._run_case, prompts, repetition), self._cases(eval_ids))
        outcomes = {outcome.eval_id: outcome for outcomes in graded for outcome in outcomes}
        asked = [outcomes.pop(eval_id) for eval_id in eval_ids]
        return [*asked, *outcomes.values()]

    def executes(self, eval_ids: Sequence[str]) -> Sequence[str]:
        return [eval_id for case in self._cases(eval_ids) for eval_id in case.statements]

    def most_calls(self, eval_id: str) -> int:
        """A case's calls are counted with its first statement, since `executes` always names them all."""
        case = self._case_of[eval_id]
        return 1 + bool(case.judged) if eval_id == next(iter(case.statements)) else 0

    def stop(self) -> None:
        self._worker.stop()
        if self._judge:
            self._judge.client.stop()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._worker.close()

    def _cases(self, eval_ids: Sequence[str]) -> list[SkillCase]:
        return list({case.id: case for case in map(self._case_of.__getitem__, eval_ids)}.values())

    def _run_case(self, prompts: PromptTexts, repetition: int, case: SkillCase) -> list[Outcome]:
        meter = Meter()
        try:
            outcomes = grade(case, self._worker.attempt(prompts, case, repetition, meter), self._judge, meter)
        except Fault as fault:
            outcomes = {eval_id: Outcome.lost(eval_id, fault) for eval_id in case.statements}
        first, *rest = (outcomes[eval_id] for eval_id in case.statements)
        # An agent's own model calls cannot be seen, so its whole run counts as one call, on top of the judge's.
        unmetered = 0 if isinstance(self._worker, ChatWorker) else min(1, meter.usage.requests)
        return [
            replace(first, usage=meter.usage, unmetered_calls=unmetered),
            *(replace(outcome, executions=0) for outcome in rest),
        ]
