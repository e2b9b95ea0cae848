"""The analysis model. When it fails, heuristics take over and the report says so."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from causeval.errors import Fault
from causeval.model.base import Notice
from causeval.model.budget import Budget
from causeval.providers.base import Meter
from causeval.providers.structured import A, Asker


class Analyst:
    def __init__(self, asker: Asker, jobs: int, budget: Budget) -> None:
        self.asker = asker
        self.meter = Meter()
        self.notices: list[Notice] = []
        self.answered = False
        self.fatal: Fault | None = None
        self._budget = budget
        self._jobs = jobs

    def ask_each(self, shape: type[A], instructions: str, questions: Sequence[object]) -> list[A | None]:
        """Ask the questions in parallel. The result holds None for each question that got no usable answer."""

        def ask(question: object) -> A | None:
            try:
                answer = self._ask_within_budget(shape, instructions, question)
            except Fault as fault:
                self.fatal = self.fatal or (fault if fault.fatal else None)
                message = f"Heuristics stood in for the analysis model. Run again, or pass --offline. Cause: {fault}"
                self.warn("analysis-failed", message, once=True)
                return None
            self.answered = True
            return answer

        # The first question is sent on its own, so that a rejected key costs only one request.
        answers = [ask(question) for question in questions[:1]]
        pool = ThreadPoolExecutor(1 if self._budget.is_limited else self._jobs)
        try:
            return answers + list(pool.map(ask, questions[1:]))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _ask_within_budget(self, shape: type[A], instructions: str, question: object) -> A:
        if not self._budget.reserve(1):
            raise self._budget.spent()
        meter = Meter()
        try:
            return self.asker.ask(shape, instructions, question, meter)
        finally:
            self._budget.settle(1, meter.usage.requests, meter.usage)
            self.meter.add(meter.usage)

    def warn(self, code: str, message: str, once: bool = False) -> None:
        if not any(notice.code == code and (once or notice.message == message) for notice in self.notices):
            self.notices.append(Notice(code=code, message=message))
