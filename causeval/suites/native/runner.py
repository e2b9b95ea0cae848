"""Ask the model under test, then check its answer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from causeval.checks import deterministic
from causeval.checks.judge import judged_failure
from causeval.errors import Fault
from causeval.files import digest
from causeval.model.base import Notice
from causeval.model.evals import Eval, Outcome
from causeval.model.prompt import PromptTexts
from causeval.model.runner import Runner
from causeval.project.evals import Suite
from causeval.providers.base import Meter, Reply, Request
from causeval.providers.client import Client
from causeval.providers.judges.chat import ChatJudge
from causeval.simulation.dialogue import SimulatedDialogue
from causeval.simulation.lint import check_tools
from causeval.suites.native.conversation import Messages, build_messages, has_template_syntax, is_templated

if TYPE_CHECKING:
    from causeval.rubrics.grader import RubricGrader


class NativeRunner(Runner):
    name = "native"
    wiring_advice = "Check that the model's server reads system messages and caches no answers."
    may_read_prompt = False
    batches = False

    def __init__(
        self,
        evals: Sequence[Eval],
        prompts: PromptTexts,
        model: Client,
        judge: ChatJudge | None,
        grader: "RubricGrader | None" = None,
    ) -> None:
        self.identity = digest(model.identity, judge.client.identity if judge else None, grader and grader.identity)
        self._grader = grader
        self.evals = evals
        self._by_id = {case.id: case for case in evals}
        self._templated = bool(prompts) and is_templated(prompts, evals)
        self._model = model
        self._judge = judge

    def run(self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int) -> list[Outcome]:
        outcomes = []
        for eval_id in eval_ids:
            meter = Meter()
            outcome = self._run_one(prompts, self._by_id[eval_id], repetition, meter)
            outcomes.append(replace(outcome, usage=meter.usage))
        return outcomes

    def most_calls(self, eval_id: str) -> int:
        case = self._by_id[eval_id]
        return case.most_replies + case.expected.is_judged + (self._grader.most_calls(case) if self._grader else 0)

    def stop(self) -> None:
        if self._grader:
            self._grader.stop()
        for client in (self._model, self._judge.client if self._judge else self._model):
            client.stop()

    def opening_messages(self, prompts: PromptTexts, case: Eval) -> tuple[Messages, Messages]:
        """What the model is sent ahead of the eval's `turns`, and the part of it that a judge may see."""
        return build_messages(prompts, case, self._templated)

    def complete(self, prompts: PromptTexts, case: Eval, request: Request, meter: Meter) -> Reply:
        return self._model.complete(request, meter)

    def _run_one(self, prompts: PromptTexts, case: Eval, repetition: int, meter: Meter) -> Outcome:
        dialogue = SimulatedDialogue(
            case, lambda request: self.complete(prompts, case, replace(request, repetition=repetition), meter)
        )
        try:
            messages, conversation = self.opening_messages(prompts, case)
            dialogue.play(messages)
            failure = self._why_it_fails(case, dialogue, conversation, meter)
            outcome = Outcome(case.id, "fail" if failure else "pass", dialogue.transcript, failure)
        except Fault as fault:
            outcome = Outcome.lost(case.id, fault, dialogue.transcript or None)
        replies = tuple(reply.as_seen() for reply in dialogue.conduct().replies)
        return replace(outcome, notices=dialogue.notices, replies=replies)

    def _why_it_fails(
        self, case: Eval, dialogue: SimulatedDialogue, conversation: Messages, meter: Meter
    ) -> str | None:
        conduct, expected = dialogue.conduct(), case.expected
        if not (conduct.prose or conduct.call_lines):
            conduct.require_finished()
        turn_checks = [
            partial(_in_turn, index + 1, check)
            for index, turn in enumerate(case.turns)
            for check in deterministic.checks(turn.expected, dialogue.conduct(index))
        ]
        failure = deterministic.decide([*turn_checks, *deterministic.checks(expected, conduct)])
        if not failure and self._judge and expected.is_judged:
            conduct.require_finished()
            failure = judged_failure(self._judge, expected.behavior or "", conversation, dialogue.transcript, meter)
        if not failure and self._grader and expected.rubrics:
            conduct.require_finished()
            *earlier, answer = dialogue.spoken
            failure = self._grader.failure(case, conversation + earlier, answer["content"], dialogue.events, meter)
        return failure


def _in_turn(number: int, check: deterministic.Check) -> str | None:
    failure = check()
    return failure and f"turn {number}: {failure}"


def check_suite(suite: Suite, prompts: PromptTexts) -> list[Notice]:
    """Refuse evals that cannot run natively, before anything is spent."""
    templated = is_templated(prompts, suite.evals)
    notices = []
    for case in suite.evals:
        _check_expectations(suite, case)
        notices += check_tools(suite, case)
        try:
            build_messages(prompts, case, templated)
        except Fault as fault:
            fix = ". Check the eval's vars." if fault.code == "template-error" else "."
            raise suite.error(case.id, f"cannot run: {fault}{fix}") from None
    if suite.evals and not templated and has_template_syntax(prompts):
        message = (
            "The prompt has template tags but no eval has vars, so the tags are sent as they are. "
            "To fill them, give the evals `vars`."
        )
        notices.append(Notice(code="template-not-rendered", message=message))
    return notices


def _check_expectations(suite: Suite, case: Eval) -> None:
    expected = case.expected
    if not (expected.is_judged or expected.rubrics or any(check.has_deterministic_check for check in case.checks)):
        message = "checks nothing. Under expected, give a behavior to judge or a check such as mustContain."
        raise suite.error(case.id, message, "expected")
    for key, problem in deterministic.problems(expected):
        raise suite.error(case.id, problem, "expected", key)
    for index, turn in enumerate(case.turns):
        for key, problem in deterministic.problems(turn.expected):
            raise suite.error(case.id, problem, "turns", index, "expected", key)
