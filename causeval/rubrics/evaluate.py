"""Grade one case, or a dataset."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from causeval.errors import Fault
from causeval.files import digest
from causeval.model.rubric_cases import RubricCase
from causeval.model.rubric_settings import Cutoffs, Digest
from causeval.providers.base import Meter
from causeval.providers.judges.base import Judge, Question, Rulings
from causeval.redact import excerpt, redact_data
from causeval.rubrics.config import Pricing
from causeval.rubrics.decisions import Decision, decide, last_event, missing_evidence, without_judge
from causeval.rubrics.journal import CaseJournal
from causeval.rubrics.judges import CANCELLED, NoJudge, assessment_of, to_answer
from causeval.rubrics.questions import UNTRUSTED, questions_for
from causeval.rubrics.results import (
    CaseResult,
    DatasetNote,
    JudgeName,
    JudgeRequest,
    Problem,
    RubricCheck,
    RubricNote,
    RubricRun,
    Tokens,
)
from causeval.rubrics.rubric import Rubric
from causeval.rubrics.state import State, compact, judged_state

log = logging.getLogger("causeval")

_EXCERPT_LENGTH = 1000
_CHARACTERS_PER_TOKEN = 4
# One dropped connection costs one case. If this many first requests all fail to connect, the run stops.
_UNREACHABLE_LIMIT = 5


@dataclass(frozen=True)
class CaseQuestions:
    """What code settles for a case, and what is left for the judge."""

    settled: dict[str, Decision]
    questions: dict[str, dict[str, Question]]
    """By rubric, then by key."""
    state: State
    omissions: dict[str, Any] | None

    @property
    def all_questions(self) -> dict[str, Question]:
        return {key: question for group in self.questions.values() for key, question in group.items()}

    @property
    def estimated_tokens(self) -> int:
        asked = [[UNTRUSTED, question.text, question.options] for question in self.all_questions.values()]
        return -(-len(compact([self.state, asked])) // _CHARACTERS_PER_TOKEN) if asked else 0


@dataclass(frozen=True)
class Grading:
    rubrics: Sequence[Rubric]
    cutoffs: Cutoffs = field(default_factory=Cutoffs)
    digest: Digest | None = field(default_factory=Digest)

    def inquiry(self, case: RubricCase) -> CaseQuestions:
        settled = {rubric.id: found for rubric in self.rubrics if (found := without_judge(rubric, case))}
        questions = {
            rubric.id: questions_for(rubric, case.output) for rubric in self.rubrics if rubric.id not in settled
        }
        return CaseQuestions(settled, questions, *judged_state(case, self.digest))

    def grade(self, case: RubricCase, judge: Judge, meter: Meter | None = None) -> CaseResult:
        """If the judge fails, only the checks that needed it become errors."""
        started_at, started, meter = _now(), time.monotonic(), meter or Meter()
        inquiry, judgement, error, request = self.inquiry(case), None, None, None
        if inquiry.questions:
            try:
                judgement = judge.assess(assessment_of(case.id, inquiry.state, inquiry.all_questions), meter)
            except Fault as fault:
                error = Problem(kind=fault.code, message=fault.message)
            request = _request(judge, judgement, meter, time.monotonic() - started) if meter.usage.requests else None
        checks = [self._check(rubric, case, inquiry, judgement, error) for rubric in self.rubrics]
        needs_reading = any(check.status in ("fail", "review") for check in checks)
        return CaseResult(
            case_id=case.id,
            started_at=started_at,
            checks=checks,
            finished_at=_now(),
            request=request,
            error=error,
            metadata=redact_data(case.metadata),
            input_excerpt=excerpt(case.input, _EXCERPT_LENGTH),
            output_excerpt=excerpt(case.output, _EXCERPT_LENGTH),
            material=redact_data(inquiry.state) if needs_reading else None,
        )

    def _check(
        self, rubric: Rubric, case: RubricCase, inquiry: CaseQuestions, judgement: Rulings | None, error: Problem | None
    ) -> RubricCheck:
        cutoffs, keys = rubric.thresholds or self.cutoffs, list(inquiry.questions.get(rubric.id, ()))
        answers = {key: to_answer(judgement.by_question[key]) for key in keys} if judgement and keys else None
        if answers:
            decision = decide(rubric, case, answers, cutoffs)
        else:
            decision = inquiry.settled.get(rubric.id) or Decision("error", f"No verdict: {error and error.message}")
        event = last_event(rubric, case)
        evidence = {
            "missing": missing_evidence(rubric, case),
            "contextIds": [reference.id for reference in case.context or ()]
            if rubric.kind == "claim-support"
            else None,
            "toolEventIds": event and [event.id],
            "digest": inquiry.omissions if keys else None,
        }
        return RubricCheck(
            case_id=case.id,
            rubric_id=rubric.id,
            rubric_version=rubric.version,
            kind=rubric.kind,
            severity=rubric.severity,
            required=rubric.required,
            criterion=rubric.criterion,
            question_keys=keys,
            answers=answers,
            thresholds=cutoffs,
            evidence={key: value for key, value in evidence.items() if value},
            error=error if keys else None,
            **vars(decision),
        )


def grade_all(
    grading: Grading,
    cases: Sequence[RubricCase],
    judge: Judge,
    concurrency: int,
    progress: Callable[[int, int], None] | None,
    journal: CaseJournal | None = None,
) -> list[CaseResult]:
    """After Ctrl-C, the cases that were not judged come back as errors of the kind CANCELLED."""
    results = {case.id: found for case in cases if journal and (found := journal.find(case))}
    if results:
        log.warning("Kept %d of %d cases from a run that was cut short.", len(results), len(cases))
    unreachable: list[bool] = []
    lock = threading.Lock()
    if judge.client:
        judge.client.health.answered = True

    def grade(case: RubricCase) -> None:
        result = grading.grade(case, judge)
        with lock:
            results[case.id] = result
            if journal:
                journal.add(case, result)
            if result.request and len(unreachable) < _UNREACHABLE_LIMIT:
                unreachable.append(result.error is not None and result.error.kind == "unreachable")
                if judge.client and result.error and sum(unreachable) == _UNREACHABLE_LIMIT:
                    judge.client.health.stop(Fault("unreachable", result.error.message, fatal=True))
            if progress:
                progress(len(results), len(cases))

    # Threads gain nothing when no call waits, and the embedded model is fastest in order.
    executor = ThreadPoolExecutor(1 if judge.name in ("fixture", "replay", "local") else concurrency)
    try:
        list(executor.map(grade, [case for case in cases if case.id not in results]))
    except KeyboardInterrupt:
        if judge.client:
            judge.client.health.stop(Fault(CANCELLED, "the run was interrupted", fatal=True))
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
    return [results.get(case.id) or grading.grade(case, NoJudge()) for case in cases]


def was_interrupted(run: RubricRun) -> bool:
    return any(case.error and case.error.kind == CANCELLED for case in run.cases)


def assemble_run(
    grading: Grading, cases: Sequence[RubricCase], judge: Judge, results: list[CaseResult], pricing: Pricing | None
) -> RubricRun:
    simulated = judge.name == "fixture"
    answered = (result.request.model for result in results if result.request and not result.error)
    return RubricRun(
        schema_version=1,
        run_id=str(uuid.uuid4()),
        created_at=min((result.started_at for result in results), default=_now()),
        mode="fixture" if simulated else "live",
        simulated=simulated,
        provider=JudgeName(id=judge.name, model=next(answered, judge.model), requested_model=judge.model),
        dataset=DatasetNote(fingerprint=dataset_fingerprint(cases), case_count=len(cases)),
        rubrics=[
            RubricNote.model_validate(data | {"fingerprint": digest(data)[:16]})
            for data in (rubric.model_dump(exclude_none=True) for rubric in grading.rubrics)
        ],
        thresholds=grading.cutoffs,
        settings={"digest": grading.digest.model_dump() if grading.digest else False},
        cost=None if simulated else _cost([result.request for result in results if result.request], pricing),
        cases=results,
    )


def dataset_fingerprint(cases: Sequence[RubricCase]) -> str:
    return digest(*(digest(case.model_dump(exclude={"expected", "metadata"}, exclude_none=True)) for case in cases))[
        :16
    ]


def _cost(requests: Sequence[JudgeRequest], pricing: Pricing | None) -> dict[str, Any] | None:
    tokens = sum(request.usage.input_tokens for request in requests)
    if pricing:
        return {"estimatedUsd": pricing.of(tokens), "inputTokens": tokens, **pricing.model_dump(exclude_none=True)}
    costs = [request.cost_usd for request in requests if request.cost_usd is not None]
    return {"estimatedUsd": sum(costs), "inputTokens": tokens} if tokens and len(costs) == len(requests) else None


def _request(judge: Judge, judgement: Rulings | None, meter: Meter, seconds: float) -> JudgeRequest:
    usage = meter.usage
    return JudgeRequest(
        model=judgement.model if judgement else judge.model,
        simulated=judge.name == "fixture",
        probabilities_from=judgement.source if judgement else None,
        samples=judgement.samples if judgement else None,
        usage=Tokens(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens),
        attempts=usage.requests,
        latency_ms=round(seconds * 1000, 1),
        cost_usd=usage.cost_usd if judge.client else None,
    )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
