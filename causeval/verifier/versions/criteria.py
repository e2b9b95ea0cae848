"""What a version must keep: each test's own result, and further checks on the answers that the test got."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from causeval.model.evals import Outcome
from causeval.model.rules import Rule
from causeval.verifier.effects.answers import SeenAnswer
from causeval.verifier.effects.rule_checks import Strength, stated_checks
from causeval.verifier.runs import Inquiry, T
from causeval.verifier.scores import judged_by_score

# An answer may grow to twice its length and this many characters more before it counts as more expensive.
_SPARE_CHARACTERS = 200


@dataclass(frozen=True)
class Criterion:
    eval_id: str
    by_score: bool = False
    holds: Callable[[SeenAnswer], bool | None] | None = None
    """A check of the answer, whose result takes the place of the test's."""
    rule_id: str | None = None
    breach: str = ""
    """What an answer that fails the check does."""

    def judge(self, outcome: Outcome, usual_score: float = -math.inf) -> Outcome:
        if self.by_score:
            return judged_by_score(outcome, usual_score)
        if not (self.holds and (answer := SeenAnswer.of(outcome))):
            return outcome
        return replace(outcome, status="fail" if self.holds(answer) is False else "pass", detail=None)

    def applied_to(self, inquiry: Inquiry[T]) -> Inquiry[T]:
        """The same inquiry, which is told this criterion's results."""
        try:
            batch = next(inquiry)
            while True:
                batch = inquiry.send([self.judge(outcome) for outcome in (yield batch)])
        except StopIteration as finished:
            conclusion: T = finished.value
            return conclusion


def rule_criteria(
    rules: Sequence[Rule], prompt: str, answers: Mapping[str, SeenAnswer], strengths: Sequence[Strength]
) -> Iterator[Criterion]:
    """Each check that a rule spells out, on each test whose answer passes it. `answers` goes by eval id."""
    for rule in rules:
        for check in (check for check in stated_checks(rule, prompt) if check.strength in strengths):
            wanted = check.value.text.casefold() if check.value and check.strength == "value" else ""
            for eval_id, answer in answers.items():
                if wanted in answer.prose.casefold() and check.is_kept_by(answer):
                    yield Criterion(eval_id, holds=check.is_kept_by, rule_id=rule.id, breach=check.breach)


def usage_criterion(eval_id: str, usual: SeenAnswer) -> Criterion:
    """A version can keep every answer right, and still take more work to get there."""

    def costs_no_more(answer: SeenAnswer) -> bool:
        has_more_steps = len(answer.replies) > len(usual.replies) or len(answer.calls) > len(usual.calls)
        return not has_more_steps and len(answer.prose) <= 2 * len(usual.prose) + _SPARE_CHARACTERS

    return Criterion(eval_id, holds=costs_no_more, breach="takes more calls, or is over twice as long")
