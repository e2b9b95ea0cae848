"""TypeSafe's model Jev as a judge. It answers every question in one request, with probabilities."""

import json
import os
from typing import Any

from pydantic import Field

from causeval import redact
from causeval.errors import Fault, UsageError, missing_extra
from causeval.model.base import Record
from causeval.model.config import ProviderConfig
from causeval.project.dot_env import how_to_pass
from causeval.providers import faults
from causeval.providers.base import Meter, Reply, Request
from causeval.providers.client import Client
from causeval.providers.judges.base import Assessment, Judge, Question, Ruling, Rulings

_DEFAULT_MODEL = "jev-latest"
_SUM_TOLERANCE = 0.02


class _Answer(Record):
    probabilities: dict[str, float] = Field(default_factory=dict)
    """The probability of each option, or for a question with levels of "0", "1" and so on."""
    confidence: float | None = None
    score: float | None = None
    """The expected level, from 0 to the number of levels less one."""


class _Answers(Record):
    model: str
    answers: dict[str, _Answer]


class JevJudge(Judge):
    """Raises UsageError when the extra or the key is missing. Safe to share between threads."""

    name = "typesafe"
    client: Client

    def __init__(self, model: str | None = None, timeout_ms: int = 30_000, max_retries: int = 2) -> None:
        self.model = model or os.environ.get("TYPESAFE_DEFAULT_MODEL", "").strip() or _DEFAULT_MODEL
        settings = ProviderConfig(type="compatible", model=self.model, timeout_ms=timeout_ms, max_retries=max_retries)
        self.client = Client(_JevProvider(self.model, timeout_ms), settings)

    def assess(self, assessment: Assessment, meter: Meter) -> Rulings:
        questions = assessment.questions
        typed = {key: _typed(assessment, question) for key, question in questions.items()}
        request = Request([{"role": "user", "content": assessment.material}], schema=typed)
        reply = _Answers.model_validate_json(self.client.complete(request, meter).text)
        for key, question in questions.items():
            if problem := _problem(question, reply.answers.get(key)):
                raise _malformed(f'the answer to "{key}" {problem}')
        return Rulings(reply.model, {key: _ruling(questions[key], reply.answers[key]) for key in questions}, "jev")


class _JevProvider:
    """The endpoint as a provider, so that Client retries, throttles and meters it like any other."""

    def __init__(self, model: str, timeout_ms: int) -> None:
        try:
            import typesafe_sdk
        except ModuleNotFoundError:
            raise missing_extra("typesafe", "The TypeSafe judge") from None
        key = os.environ.get("TYPESAFE_API_KEY", "").strip()
        if not key:
            raise UsageError(
                f"The TypeSafe judge needs an API key. Set TYPESAFE_API_KEY.{how_to_pass('TYPESAFE_API_KEY')}",
                code="no-key",
            )
        redact.remember(key)
        self.model = model
        self._timeout_ms = timeout_ms
        try:
            self._sdk = typesafe_sdk.TypeSafeClient(
                model=model, timeout=timeout_ms / 1000, retry=typesafe_sdk.RetryPolicy(max_retries=0), compression=False
            )
        except typesafe_sdk.TypeSafeError as error:
            raise UsageError(f"The TypeSafe judge cannot start: {redact.excerpt(str(error))}") from None

    def send(self, request: Request) -> Reply:
        import typesafe_sdk as sdk

        try:
            response = self._sdk.system_one(request.messages[0]["content"], request.schema or {})
        except sdk.TypeSafeAPIResponseValidationError as error:
            raise _malformed(f"{error.field_path or 'its JSON'} is missing or invalid") from None
        except sdk.TypeSafeAPIError as error:
            body = error.body if isinstance(error.body, str) else json.dumps(error.body)
            raise faults.http_fault(error.status, error.headers, body) from None
        except sdk.TypeSafeAPITimeoutError:
            raise faults.timeout_fault(self._timeout_ms) from None
        except sdk.TypeSafeAPIConnectionError as error:
            raise faults.connection_fault("TYPESAFE_BASE_URL", error) from None
        except sdk.TypeSafeError as error:
            raise Fault("bad-request", f"Jev cannot take this request: {redact.excerpt(str(error))}") from None
        text = _Answers.model_validate(response.model_dump(mode="json")).model_dump_json()
        return Reply(text=text, input_tokens=response.usage.input_tokens, output_tokens=response.usage.output_tokens)


def _typed(assessment: Assessment, question: Question) -> dict[str, Any]:
    label = f"\n{assessment.asked_as.capitalize()}: " if assessment.asked_as else " "
    return {
        "type": "score" if question.levels else "choice",
        "instructions": assessment.caution + label + question.text,
        "criteria": question.levels or question.options,
    }


def _problem(question: Question, answer: _Answer | None) -> str | None:
    if answer is None:
        return "is missing"
    options = map(str, range(len(question.levels))) if question.levels else question.options
    if set(answer.probabilities) != set(options):
        return "has other options than the question"
    shares = answer.probabilities.values()
    if not all(0 <= share <= 1 for share in shares) or round(abs(sum(shares) - 1), 9) > _SUM_TOLERANCE:
        return "has probabilities that do not add up to 1"
    if question.levels and (answer.score is None or not 0 <= answer.score <= len(question.levels) - 1):
        return "has no score within its levels"
    return None


def _ruling(question: Question, answer: _Answer) -> Ruling:
    if answer.score is None or not question.levels:
        return Ruling.weighed(question, answer.probabilities, answer.confidence)
    likeliest = max(answer.probabilities, key=answer.probabilities.__getitem__)
    return Ruling(
        likeliest,
        question.levels[int(likeliest)],
        probabilities=answer.probabilities,
        confidence=answer.confidence,
        score=answer.score / (len(question.levels) - 1),
    )


def _malformed(problem: str) -> Fault:
    return Fault("malformed-reply", f"Jev's reply is malformed: {redact.excerpt(problem)}")
