"""TypeSafe's Jev as a judge. It answers every question in one request, with probabilities."""

from typing import Any

from causeval.providers.base import Meter
from causeval.providers.client import Client
from causeval.providers.jev import Jev, JevAnswer
from causeval.providers.judges.base import Assessment, Judge, Question, Ruling, Rulings


class JevJudge(Judge):
    name = "typesafe"

    def __init__(self, jev: Jev) -> None:
        self._jev = jev
        self.model = jev.model

    @property
    def client(self) -> Client:
        return self._jev.client

    def assess(self, assessment: Assessment, meter: Meter) -> Rulings:
        questions = assessment.questions
        typed = {key: _typed(assessment, question) for key, question in questions.items()}
        reply = self._jev.ask(assessment.material, typed, meter)
        return Rulings(reply.model, {key: _ruling(questions[key], reply.answers[key]) for key in questions}, "jev")

    def most_calls(self, questions: int) -> int:
        return 1


def _typed(assessment: Assessment, question: Question) -> dict[str, Any]:
    label = f"\n{assessment.asked_as.capitalize()}: " if assessment.asked_as else " "
    return {
        "type": "score" if question.levels else "choice",
        "instructions": assessment.caution + label + question.text,
        "criteria": question.levels or question.options,
    }


def _ruling(question: Question, answer: JevAnswer) -> Ruling:
    if not question.levels:
        return Ruling.weighed(question, answer.probabilities, answer.confidence)
    likeliest = max(answer.probabilities, key=answer.probabilities.__getitem__)
    return Ruling(
        likeliest,
        question.levels[int(likeliest)],
        probabilities=answer.probabilities,
        confidence=answer.confidence,
        score=None if answer.score is None else answer.score / (len(question.levels) - 1),
    )
