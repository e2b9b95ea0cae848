"""Grade one case, or a dataset."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from causeval.errors import Fault
from causeval.files import digest
from causeval.model.rubric_cases import RubricCase
from causeval.model.rubric_settings import DigestSettings, RubricThresholds
from causeval.providers.base import Meter
from causeval.providers.judges.base import Assessment, Judge, Question, Rulings
from causeval.redact import excerpt, redact_data
from causeval.rubrics.decisions import Decision, decide, last_event, missing_evidence, without_judge
from causeval.rubrics.journal import CaseJournal
from causeval.rubrics.judges import CANCELLED, NoJudge
from causeval.rubrics.questions import UNTRUSTED, questions_for
from causeval.rubrics.results import (
    CaseResult,
    ChosenOption,
    JudgeError,
    JudgeRequest,
    RubricCheck,
    RubricRun,
    TokenUsage,
)
from causeval.rubrics.rubric import Rubric
from causeval.rubrics.state import JudgedState, judged_state
from causeval.text import compact_json

log = logging.getLogger("causeval")

_INSTRUCTIONS = f"You answer multiple-choice questions about one case of an AI assistant's work. {UNTRUSTED}"
_EXCERPT_LENGTH = 1000
_CHARACTERS_PER_TOKEN = 4
# One dropped connection costs one case. If this many first requests all fail to connect, the run stops.
_UNREACHABLE_LIMIT = 5


@dataclass(frozen=True)
class CaseQuestions:
    """What code settles for a case, and what is left for the judge."""

    case_id: str
    settled: dict[str, Decision]
    by_rubric: dict[str, dict[str, Question]]
    state: JudgedState
    omissions: dict[str, Any] | None
    """What was left out of the state to keep it within the judge's limit."""

    @property
    def by_key(self) -> dict[str, Question]:
        return {key: question for group in self.by_rubric.values() for key, question in group.items()}

    def put_to(self, judge: Judge, meter: Meter) -> Rulings:
        assessment = Assessment(_INSTRUCTIONS, self.state, self.by_key, caution=UNTRUSTED, subject=self.case_id)
        return judge.assess(assessment, meter)

    @property
    def estimated_tokens(self) -> int:
        asked = [[UNTRUSTED, question.text, question.options] for question in self.by_key.values()]
        return math.ceil(len(compact_json([self.state, asked])) / _CHARACTERS_PER_TOKEN) if asked else 0


@dataclass(frozen=True)
class Grading:
    rubrics: Sequence[Rubric]
    thresholds: RubricThresholds
    digest: DigestSettings | None

    def questions(self, case: RubricCase) -> CaseQuestions:
        settled = {rubric.id: decision for rubric in self.rubrics if (decision := without_judge(rubric, case))}
        left = {rubric.id: questions_for(rubric, case.output) for rubric in self.rubrics if rubric.id not in settled}
        return CaseQuestions(case.id, settled, left, *judged_state(case, self.digest))

    def grade(self, case: RubricCase, judge: Judge) -> CaseResult:
        """If the judge fails, only the checks that needed it become errors."""
        started_at, started, meter = now(), time.monotonic(), Meter()
        asked, rulings, error = self.questions(case), None, None
        try:
            rulings = asked.put_to(judge, meter) if asked.by_rubric else None
        except Fault as fault:
            error = JudgeError(kind=fault.code, message=fault.message)
        request = _request(judge, rulings, meter, time.monotonic() - started) if meter.usage.requests else None
        checks = [self._check(rubric, case, asked, rulings, error) for rubric in self.rubrics]
        needs_reading = any(check.status in ("fail", "review") for check in checks)
        return CaseResult(
            case_id=case.id,
            started_at=started_at,
            checks=checks,
            finished_at=now(),
            request=request,
            error=error,
            metadata=redact_data(case.metadata),
            input_excerpt=excerpt(case.input, _EXCERPT_LENGTH),
            output_excerpt=excerpt(case.output, _EXCERPT_LENGTH),
            material=redact_data(asked.state) if needs_reading else None,
        )

    def _check(
        self, rubric: Rubric, case: RubricCase, asked: CaseQuestions, rulings: Rulings | None, error: JudgeError | None
    ) -> RubricCheck:
        thresholds, keys = rubric.thresholds or self.thresholds, list(asked.by_rubric.get(rubric.id, ()))
        answers = {key: ChosenOption.of(rulings.by_question[key]) for key in keys} if rulings and keys else None
        if answers:
            decision = decide(rubric, case, answers, thresholds)
        else:
            decision = asked.settled.get(rubric.id) or Decision("error", f"No verdict: {error and error.message}")
        event = last_event(rubric, case)
        evidence = {
            "missing": missing_evidence(rubric, case),
            "contextIds": rubric.kind == "claim-support" and [reference.id for reference in case.context or ()],
            "toolEventIds": event and [event.id],
            "digest": asked.omissions if keys else None,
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
            thresholds=thresholds,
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
    journal: CaseJournal | None,
) -> list[CaseResult]:
    """Grade the cases in parallel. After Ctrl-C, those not yet judged come back as errors of the kind CANCELLED."""
    results = {case.id: found for case in cases if journal and (found := journal.find(case))}
    if results:
        log.warning("Kept %d of %d cases from a run that was cut short.", len(results), len(cases))
    unreachable: list[bool] = []
    lock = threading.Lock()
    if judge.client:
        # The client would otherwise stop the whole run at its first failed connection.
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

    # Fixtures and replays never wait for a server, and the embedded model answers one request at a time.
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


def dataset_fingerprint(cases: Sequence[RubricCase]) -> str:
    graded = (case.model_dump(exclude={"expected", "metadata"}, exclude_none=True) for case in cases)
    return digest(*map(digest, graded))[:16]


def _request(judge: Judge, rulings: Rulings | None, meter: Meter, seconds: float) -> JudgeRequest:
    usage = meter.usage
    return JudgeRequest(
        model=rulings.model if rulings else judge.model,
        simulated=judge.name == "fixture",
        probabilities_from=rulings.source if rulings else None,
        samples=rulings.samples if rulings else None,
        usage=TokenUsage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens),
        attempts=usage.requests,
        latency_ms=round(seconds * 1000, 1),
        cost_usd=usage.cost_usd if judge.client else None,
    )


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
