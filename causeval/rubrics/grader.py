"""Grade the answers of a native run by rubric. A verdict that needs review counts as no evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from pydantic import ValidationError

from causeval.cache import Cache
from causeval.checks.conduct import ToolEvent
from causeval.errors import Fault
from causeval.files import digest
from causeval.model.evals import Eval
from causeval.model.rubric_cases import ContextDocument, Event, RubricCase, RubricTurn
from causeval.model.rubric_settings import RubricSettings
from causeval.providers.base import Meter
from causeval.providers.judges.base import Judge
from causeval.providers.judges.letters import LetterJudge, most_calls
from causeval.rubrics.decisions import Decision, decide
from causeval.rubrics.evaluate import CaseQuestions, Grading
from causeval.rubrics.results import ChosenOption
from causeval.rubrics.rubric import Rubric
from causeval.traces.loose_json import json_or_text


@dataclass(frozen=True)
class EvalRubrics:
    """The rubrics and sources for one eval. They are fixed before the first run, so no mutant can change them."""

    rubrics: Sequence[Rubric]
    references: Sequence[ContextDocument]
    policy: str | None = None


class RubricGrader:
    def __init__(
        self, rubrics: Mapping[str, EvalRubrics], judge: Judge, settings: RubricSettings, cache: Cache
    ) -> None:
        self._by_eval = rubrics
        self._judge = judge
        self._settings = settings
        self._cache = cache
        self._judge_identity = digest(judge.client and judge.client.identity, settings.model_dump())
        held_to = {
            key: [[rubric.model_dump() for rubric in wanted.rubrics], wanted.policy] for key, wanted in rubrics.items()
        }
        self.identity = digest(self._judge_identity, held_to)

    def failure(
        self, case: Eval, conversation: list[dict[str, Any]], answer: str, events: Sequence[ToolEvent], meter: Meter
    ) -> str | None:
        """Why the answer fails the eval's rubrics, or None when it passes. Raises Fault when it cannot tell."""
        wanted, settings = self._by_eval[case.id], self._settings
        recorded = _as_case(case, wanted, conversation, answer, events)
        asked = Grading(wanted.rubrics, settings.thresholds, settings.digest).questions(recorded)
        decisions = dict(asked.settled)
        # A judge cannot overrule a failure that code has found, so the judge is not called.
        if asked.by_rubric and not _reasons(decisions, "fail"):
            answers = self._ask(asked, meter)
            for rubric in (rubric for rubric in wanted.rubrics if rubric.id in asked.by_rubric):
                decisions[rubric.id] = decide(rubric, recorded, answers, rubric.thresholds or settings.thresholds)
        if failed := _reasons(decisions, "fail"):
            return failed
        if doubts := _reasons(decisions, "review"):
            raise Fault("rubric-review", f"left for review: {doubts}")
        if not _reasons(decisions, "pass"):
            raise Fault("rubric-skipped", f"no rubric applied. {_reasons(decisions, 'skipped')}".strip())
        return None

    def most_calls(self, case: Eval) -> int:
        wanted = self._by_eval.get(case.id)
        questions = sum(rubric.most_questions for rubric in wanted.rubrics) if wanted else 0
        model = self._judge.client.settings if isinstance(self._judge, LetterJudge) else None
        return questions and most_calls(model, self._settings.samples, self._settings.separate_questions, questions)

    def stop(self) -> None:
        if self._judge.client:
            self._judge.client.stop()

    def _ask(self, asked: CaseQuestions, meter: Meter) -> dict[str, ChosenOption]:
        def fresh() -> dict[str, Any]:
            rulings = asked.put_to(self._judge, meter).by_question
            return {name: ChosenOption.of(ruling).model_dump() for name, ruling in rulings.items()}

        questions = [[name, asdict(question)] for name, question in asked.by_key.items()]
        try:
            answers = self._cache.get_or_compute(digest(self._judge_identity, asked.state, questions), fresh)
        except Fault as fault:
            raise Fault(fault.code, f"the rubric judge: {fault}", fault.fatal) from None
        return {name: ChosenOption.model_validate(answer) for name, answer in answers.items()}


def _reasons(decisions: Mapping[str, Decision], status: str) -> str:
    return " ".join(
        f"rubric {name}: {decision.reason}" for name, decision in decisions.items() if decision.status == status
    )


def _as_case(
    case: Eval, wanted: EvalRubrics, conversation: list[dict[str, Any]], answer: str, events: Sequence[ToolEvent]
) -> RubricCase:
    said = [turn for turn in conversation if turn["role"] in ("user", "assistant", "tool") and turn.get("content")]
    has_history = len(said) > 1 or any("messages" in rubric.needs for rubric in wanted.rubrics)
    try:
        # A tool's result counts as a source, since the model has read it.
        results = [
            ContextDocument(id=f"t{number}", title=f"result of {event.name}", content=event.result)
            for number, event in enumerate(events, start=1)
            if event.result and any(rubric.kind == "claim-support" for rubric in wanted.rubrics)
        ]
        turns = [
            RubricTurn(id=f"m{n}", role=turn["role"], content=turn["content"]) for n, turn in enumerate(said, start=1)
        ]
        return RubricCase(
            id="answer",
            input=next((turn.content for turn in reversed(turns) if turn.role == "user"), ""),
            output=answer,
            messages=turns if has_history else None,
            context=[*wanted.references, *results],
            policy=wanted.policy,
            tool_events=[_event(number, event) for number, event in enumerate(events, start=1)],
            metadata=case.context if isinstance(case.context, dict) else None,
        )
    except ValidationError as error:
        raise Fault("rubric-input", f"rubrics cannot take this run: {error.errors()[0]['msg']}") from None


def _event(number: int, event: ToolEvent) -> Event:
    outcome = {"status": "failure", "error": event.result} if event.is_error else {"output": json_or_text(event.result)}
    call = {"id": f"t{number}", "name": event.name, "status": "success", "input": json_or_text(event.arguments)}
    return Event.model_validate(call | outcome)
