"""The two judges of rubrics that ask no model."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from causeval.errors import Fault
from causeval.model.base import Record, Usage
from causeval.project.documents import load_document
from causeval.project.validation import validate
from causeval.providers.base import Meter
from causeval.providers.judges.base import Assessment, Judge, Ruling, Rulings

CANCELLED = "cancelled"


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
    """A placeholder judge, for checks that code settles alone and for cases that an interrupted run did not reach."""

    name = model = "none"

    def assess(self, assessment: Assessment, meter: Meter) -> Rulings:
        raise Fault(CANCELLED, "the run was interrupted")
