"""Make extra runs only to read their answers, within the allowance of model calls."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from causeval.model.evals import Outcome
from causeval.model.runner import Runner
from causeval.verifier.effects.allowance import Allowance
from causeval.verifier.effects.answers import AnsweredTest, SeenAnswer
from causeval.verifier.lab import Lab
from causeval.verifier.runs import Inquiry, Key, Rounds, Run, T, Variant


@dataclass
class FurtherRuns:
    lab: Lab
    runner: Runner
    tests: Mapping[str, AnsweredTest]
    allowance: Allowance
    reads_output: bool
    _made: set[Key] = field(default_factory=set)
    _calls: dict[str, int] = field(default_factory=dict)
    """By eval id, the most model calls that one run has taken."""

    def __post_init__(self) -> None:
        self._calls = {test.id: max(test.watched_calls, 1) for test in self.tests.values()}

    def note_earlier(self, runs: Iterable[tuple[Variant, Outcome]]) -> None:
        """Collect the answers of the runs that the verification has already made."""
        for variant, outcome in runs:
            # A test that sends none of the removed rules may have been given its first answer again, from memory.
            is_changed = any(self.lab.may_reach(rule_id, outcome.eval_id) for rule_id in variant.removed)
            if is_changed or variant.recall not in ("all", "respaced"):
                self._note([(self._next_run(variant, outcome.eval_id), outcome)])

    def _note(self, runs: Iterable[tuple[Run, Outcome]]) -> None:
        for run, outcome in runs:
            self._calls[run.eval_id] = max(
                self._calls.get(run.eval_id, 1), outcome.usage.requests, len(outcome.replies)
            )
            answer = SeenAnswer.of(outcome, run.variant.removed, self.reads_output)
            # A skill's cases also run with no prompt at all, which says nothing of any one rule.
            if answer and run.key not in self._made and run.eval_id in self.tests and run.variant.source:
                self.tests[run.eval_id].add(answer)
            self._made.add(run.key)

    def run(self, wanted: Sequence[tuple[AnsweredTest, str | None]]) -> Inquiry[bool]:
        """Run each test once more, without the given rule or, for None, on the original.

        Returns whether any run was made.
        """
        planned: dict[Key, Run] = {}
        for test, rule_id in wanted:
            if variant := self.lab.without([rule_id]) if rule_id else self.lab.baseline:
                run = self._next_run(variant, test.id)
                if run.key not in planned and self.allowance.take(self._cost(run)):
                    planned[run.key] = run
        if planned:
            self._note(zip(planned.values(), (yield list(planned.values())), strict=True))
        return bool(planned)

    def side_by_side(self, inquiries: Iterable[Inquiry[None]], usual_calls: int) -> Inquiry[None]:
        """Start the inquiries in order, and only as many at once as the allowance is likely to pay for in full."""
        unstarted, under_way = deque(inquiries), 0
        rounds: Rounds[None] = Rounds()
        while unstarted or rounds:
            while unstarted and (not under_way or (under_way + 1) * usual_calls <= self.allowance.left):
                rounds.add(unstarted.popleft())
                under_way += 1
            under_way -= len((yield from rounds.step()))

    def within_allowance(self, inquiry: Inquiry[T]) -> Inquiry[T | None]:
        """Run the inquiry, but return None at the first batch of runs that the allowance cannot pay for."""
        try:
            batch = next(inquiry)
            while True:
                runs = [run for run in batch if isinstance(run, Run)]
                if not self.allowance.take(sum(self._cost(run) for run in runs if run.key not in self._made)):
                    return None
                outcomes = yield runs
                self._note(zip(runs, outcomes, strict=True))
                batch = inquiry.send(outcomes)
        except StopIteration as finished:
            conclusion: T = finished.value
            return conclusion

    def _next_run(self, variant: Variant, eval_id: str) -> Run:
        run = Run(variant, eval_id, 1)
        while run.key in self._made:
            run = run._replace(repetition=run.repetition + 1)
        return run

    def _cost(self, run: Run) -> int:
        return sum(self._calls.get(eval_id, 1) for eval_id in self.runner.executes([run.eval_id]))
