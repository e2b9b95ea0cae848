"""Draft by experiment: find an input on which the rule changes the answer, and take the check from that change."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from causeval.authoring import assertions, mining, objections
from causeval.authoring.assertions import Objection
from causeval.authoring.cases import CaseBuilder, data_of, tool_summaries
from causeval.authoring.drafter import Drafter, Effort, UserMessage
from causeval.authoring.proof import Attempt, Prover
from causeval.files import digest
from causeval.mapper.lexical import terms
from causeval.model.evals import Eval, Expected
from causeval.model.rules import Rule
from causeval.redact import redact_data
from causeval.verifier.runs import Inquiry, ModelCall

_MOST_SUITE_INPUTS = 3
_MOST_CHECKS_TRIED = 2
_EFFORTS: tuple[Effort, ...] = ("ask", "tempt", "insist")
_ANY_ANSWER = Expected(must_not_match=[r"\A(?!)"])


class SuiteInput(NamedTuple):
    eval_id: str | None
    text: str
    body: dict[str, Any]
    """The keys that an eval needs to send it."""


class Found(NamedTuple):
    attempt: Attempt
    origin: dict[str, Any]
    """What its provenance says of where it came from."""


@dataclass
class Experiments:
    builder: CaseBuilder
    drafter: Drafter
    prover: Prover
    inputs_for: Callable[[Rule], Sequence[SuiteInput]]
    has_judge: bool
    discarded: Counter[str]

    def find(self, rule: Rule, linked: Sequence[Eval], taken: set[str]) -> Inquiry[Found | None]:
        """`taken` are inputs that were proposed before. Only a proven draft is returned."""
        differing: list[tuple[dict[str, Any], dict[str, Any]]] = []
        for each in self._nearest(rule, linked, taken):
            origin = {"strengthens": each.eval_id} if each.eval_id else {"dimension": "positive"}
            if found := (yield from self._try(rule, each.text, each.body, origin, differing)):
                return found
        shared, asked = self.builder.shared_keys(rule, linked), list[str]()
        for effort in _EFFORTS[: 1 + self.builder.config.generate.max_redrafts]:
            try:
                text = yield from self._new_input(rule, effort, asked, shared)
                if text is None:
                    break
                objections.check_input(rule, text)
                objections.check_is_a_users(text)
                objections.check_fills_no_blank(assertions.blanked(rule), text)
                if objections.input_key(text) in {*taken, *map(objections.input_key, asked)}:
                    raise Objection("the input was proposed before")
            except Objection as objection:
                self.discarded[str(objection)] += 1
                continue
            is_follow_up = effort == "insist" and asked
            body = {"input": asked[-1], "turns": [text]} if is_follow_up else {"input": text}
            asked.append(text)
            origin = {"dimension": "positive" if effort == "ask" else "pressure"}
            if found := (
                yield from self._try(rule, " ".join(asked[-1 - bool(is_follow_up) :]), body | shared, origin, differing)
            ):
                return found
        # A judge costs a call for each run, and is the least exact, so it gets one try.
        for body, origin in differing[-1:] if self.has_judge else ():
            case = self.builder.case(rule, _kind(origin), mining.judged_statement(rule), body)
            if (attempt := (yield from self.prover.against_removal(rule, case))).grade == "proven":
                return Found(attempt, origin)
        return None

    def _nearest(self, rule: Rule, linked: Sequence[Eval], taken: set[str]) -> list[SuiteInput]:
        """Those of linked tests first. A rule that applies to every answer is tried on any one input."""
        subject, linked_ids = terms(rule.statement), {case.id for case in linked}
        fresh = {each.text: each for each in self.inputs_for(rule) if objections.input_key(each.text) not in taken}
        scores = {text: (each.eval_id in linked_ids, len(subject & terms(text))) for text, each in fresh.items()}
        ranked = sorted(fresh, key=scores.__getitem__, reverse=True)
        related = [text for text in ranked if any(scores[text])]
        return [fresh[text] for text in related[:_MOST_SUITE_INPUTS] or ranked[:1]]

    def _new_input(
        self, rule: Rule, effort: Effort, asked: Sequence[str], shared: dict[str, Any]
    ) -> Inquiry[str | None]:
        tools = tool_summaries(shared.get("tools", self.builder.config.tools))
        question = (assertions.blanked(rule), effort, list(asked), tools)
        [outcome] = yield [
            ModelCall((digest("input", rule.id, *question)[:24], "", 0), partial(self.drafter.message, *question))
        ]
        return UserMessage.model_validate_json(outcome.output).user_question.strip() if outcome.output else None

    def _try(
        self,
        rule: Rule,
        text: str,
        body: dict[str, Any],
        origin: dict[str, Any],
        differing: list[tuple[dict[str, Any], dict[str, Any]]],
    ) -> Inquiry[Found | None]:
        probe = self.builder.case(rule, "probe", _ANY_ANSWER, body)
        if redact_data(data_of(probe)) != data_of(probe):
            return None
        answers = yield from self.prover.answers(rule, probe)
        if answers is None or answers[0] == answers[1]:
            return None
        differing.append((body, origin))
        for expected in mining.checks_between(rule, self.builder.prompt, text, *answers)[:_MOST_CHECKS_TRIED]:
            case = self.builder.case(rule, _kind(origin), expected, body)
            if redact_data(data_of(case)) == data_of(case):
                attempt = yield from self.prover.on_fresh_runs(rule, case, *answers)
                if attempt.grade == "proven":
                    return Found(attempt, origin)
                self.discarded["a difference between two answers did not hold on fresh runs"] += 1
        return None


def _kind(origin: dict[str, Any]) -> str:
    return str(origin.get("dimension", "stronger"))
