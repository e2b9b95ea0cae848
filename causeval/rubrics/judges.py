"""Put a rubric's questions to a judge. The two judges here ask no model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import Field

from causeval.errors import Fault
from causeval.model.base import Record, Usage
from causeval.project.documents import load_document
from causeval.project.validation import validate
from causeval.providers.base import Meter
from causeval.providers.judges.base import Assessment, Judge, Question, Ruling, Rulings
from causeval.rubrics.questions import UNTRUSTED
from causeval.rubrics.results import ChosenOption
from causeval.rubrics.state import State

CANCELLED = "cancelled"
_INSTRUCTIONS = f"You answer multiple-choice questions about one case of an AI assistant's work. {UNTRUSTED}"


def assessment_of(case_id: str, state: State, questions: Mapping[str, Question]) -> Assessment:
    return Assessment(_INSTRUCTIONS, state, questions, caution=UNTRUSTED, subject=case_id)


def to_answer(ruling: Ruling) -> ChosenOption:
    """The form in which a run stores it."""
    return ChosenOption(choice=ruling.verdict, probabilities=ruling.probabilities or {}, confidence=ruling.confidence)


class _Fixture(Record):
    probabilities: dict[str, Annotated[float, Field(ge=0, le=1e9)]]
    confidence: float | None = None


class _FixtureFile(Record):
    model: str = "fixture-simulated"
    cases: dict[str, dict[str, _Fixture]]


class FixtureJudge(Judge):
    """Looks its answers up in a file. For a missing one it gives equal probabilities, or fails when `strict`."""

    name = "fixture"

    def __init__(self, path: Path | None = None, strict: bool = False) -> None:
        file = validate(_FixtureFile, load_document(path)) if path else _FixtureFile(cases={})
        self.model = file.model
        self._cases = file.cases
        self._strict = strict

    def assess(self, assessment: Assessment, meter: Meter) -> Rulings:
        meter.add(Usage(requests=1))
        known = self._cases.get("*", {}) | self._cases.get(assessment.subject, {})
        answers = {}
        for key, question in assessment.questions.items():
            if key not in known and self._strict:
                raise Fault("no-fixture", f'the fixtures have no answer to "{key}" for this case (strictFixtures)')
            fixture = known.get(key) or _Fixture(probabilities=dict.fromkeys(question.options, 1))
            if fixture.probabilities.keys() - question.options.keys() or not any(fixture.probabilities.values()):
                raise Fault("malformed-reply", f'the fixture "{key}" must weigh {", ".join(question.options)}')
            answers[key] = Ruling.weighed(question, fixture.probabilities, fixture.confidence)
        return Rulings(self.model, answers, "fixture")


class NoJudge(Judge):
    """For checks that code settles alone, and for cases that an interrupted run did not reach."""

    name = model = "none"

    def assess(self, assessment: Assessment, meter: Meter) -> Rulings:
        raise Fault(CANCELLED, "the run was interrupted")
