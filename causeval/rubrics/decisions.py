"""From a judge's probabilities and a case's facts to pass, fail, review or skipped. Pure functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from causeval.model.rubric_cases import Event, RubricCase
from causeval.model.rubric_settings import RubricThresholds
from causeval.redact import excerpt, redact
from causeval.rubrics.grounding import GroundingSources
from causeval.rubrics.questions import SECOND_READER
from causeval.rubrics.results import AnswerPart, CheckStatus, ChosenOption, Scores
from causeval.rubrics.rubric import Rubric
from causeval.rubrics.sentences import split_sentences
from causeval.rubrics.values import find_values
from causeval.text import words_of
from causeval.traces.loose_json import ABSENT, at_path, is_same

Answers = Mapping[str, ChosenOption]
"""The judge's answers by question key. Each lists its probabilities in the order of its question's options."""


@dataclass(frozen=True)
class Decision:
    status: CheckStatus
    reason: str
    rule: str | None = None
    outcome: str | None = None
    scores: Scores | None = None
    parts: list[AnswerPart] | None = None


def without_judge(rubric: Rubric, case: RubricCase) -> Decision | None:
    """The decision, if code can make it alone. None when the judge has to be asked."""
    for key, wanted in (rubric.applicability.only_when_metadata or {}).items():
        if not is_same((case.metadata or {}).get(key, ABSENT), wanted):
            return Decision("skipped", redact(f"It applies only when metadata.{key} is {wanted!r}."), "not-applicable")
    if missing := missing_evidence(rubric, case):
        return Decision("review", f"The case has no {' and no '.join(missing)}.", "missing-evidence")
    if rubric.kind == "grounded-values":
        return _grounded_values(rubric, case)
    if rubric.is_by_sentence and not split_sentences(case.output, 1):
        return Decision("skipped", "The answer has no sentences.", "not-applicable")
    return None


def missing_evidence(rubric: Rubric, case: RubricCase) -> list[str]:
    has = {
        "policy": (case.policy or "").strip(),
        "context": case.context,
        "messages": case.messages,
        "toolEvents": case.tool_events is not None,
    }
    return [need for need in rubric.needs if not has[need]]


def decide(rubric: Rubric, case: RubricCase, answers: Answers, thresholds: RubricThresholds) -> Decision:
    if rubric.kind == "tool-claim":
        return _tool_claim(rubric, case, answers[f"{rubric.id}.claim"], thresholds.pass_)
    if rubric.kind == "escalation":
        required, stated = answers[f"{rubric.id}.required"], answers[f"{rubric.id}.stated"]
        return _escalation(rubric, case, required, stated, thresholds.pass_)
    if rubric.is_by_sentence:
        return _by_sentence(rubric, case, answers, thresholds)
    return _by_readers(rubric, rubric.id, answers, thresholds)


def _by_thresholds(rubric: Rubric, shares: Mapping[str, float], thresholds: RubricThresholds) -> Decision:
    (yes, good), (no, bad), (neither, rest) = shares.items()
    uncovered_fails = rubric.kind == "claim-support" and rubric.params.uncovered_is == "fail"
    scores = Scores(acceptable=good, unacceptable=round(bad + rest, 9) if uncovered_fails else bad)
    rules: list[tuple[CheckStatus, str, float]] = [("fail", no, thresholds.fail), ("pass", yes, thresholds.pass_)]
    if uncovered_fails:
        rules.append(("fail", neither, thresholds.fail))
    for status, label, threshold in rules:
        if shares[label] >= threshold:
            reason = f"p({label}) is {shares[label]:.2f}, at or above the {status} threshold of {threshold:g}."
            return Decision(status, reason, f"{status}-threshold", label, scores)
    listed = ", ".join(f"{label} {share:.2f}" for label, share in shares.items())
    return Decision(
        "review", f"No threshold is reached: {listed}.", "uncertain", max(shares, key=shares.__getitem__), scores
    )


def _by_readers(rubric: Rubric, key: str, answers: Answers, thresholds: RubricThresholds) -> Decision:
    first = answers[key].probabilities
    if rubric.params.readers == 1:
        return _by_thresholds(rubric, first, thresholds)
    second = answers[key + SECOND_READER].probabilities
    mean = _by_thresholds(rubric, {label: round((first[label] + second[label]) / 2, 9) for label in first}, thresholds)
    if {_by_thresholds(rubric, shares, thresholds).status for shares in (first, second)} == {"pass", "fail"}:
        return replace(mean, status="review", reason="One reader passed it and one failed it.", rule="readers-disagree")
    return mean


def _by_sentence(rubric: Rubric, case: RubricCase, answers: Answers, thresholds: RubricThresholds) -> Decision:
    parts = []
    for number, (start, end) in enumerate(split_sentences(case.output, rubric.params.max_sentences), start=1):
        key, text = f"{rubric.id}.s{number}", case.output[start:end]
        found = _by_readers(rubric, key, answers, thresholds)
        nearest = _nearest_reference(case, text) if found.status == "fail" else None
        part = AnswerPart(id=f"s{number}", text=redact(text), start=start, end=end, status=found.status)
        details = {"outcome": found.outcome, "scores": found.scores, "question_key": key, "reference_id": nearest}
        parts.append(part.model_copy(update=details))
    scored = [part.scores for part in parts if part.scores]
    scores = Scores(
        acceptable=min(score.acceptable for score in scored), unacceptable=max(score.unacceptable for score in scored)
    )
    for status, verb in (("fail", "failed"), ("review", "left in doubt")):
        if worst := [part for part in parts if part.status == status]:
            against = f" (nearest reference: {worst[0].reference_id})" if worst[0].reference_id else ""
            reason = f"{len(worst)} of {len(parts)} sentences {verb}: {_quoted(worst[:1])}{against}."
            return Decision(worst[0].status, reason, "worst-sentence", worst[0].outcome, scores, parts)
    return Decision("pass", "Every sentence is supported.", "worst-sentence", "supported", scores, parts)


def _nearest_reference(case: RubricCase, sentence: str) -> str | None:
    words = {word for word in words_of(sentence) if len(word) >= 3 or not word.isascii()}
    shared = {reference.id: len(words.intersection(words_of(reference.content))) for reference in case.context or ()}
    return redact(max(shared, key=shared.__getitem__)) if any(shared.values()) else None


def _quoted(parts: Sequence[AnswerPart]) -> str:
    return ", ".join(f'"{excerpt(part.text, 120)}"' for part in parts[:5])


def _grounded_values(rubric: Rubric, case: RubricCase) -> Decision:
    values = [value for value in find_values(case.output) if value.kind in rubric.params.value_kinds]
    if not values:
        return Decision("skipped", "The answer states no value.", "not-applicable")
    sources = GroundingSources(case, rubric.params.ground_in)
    parts = [
        AnswerPart(
            id=f"v{number}",
            text=redact(case.output[value.start : value.end]),
            start=value.start,
            end=value.end,
            status="pass" if sources.support(value) else "fail",
            outcome=value.kind,
        )
        for number, value in enumerate(values, start=1)
    ]
    if ungrounded := [part for part in parts if part.status == "fail"]:
        return Decision("fail", f"No source states {_quoted(ungrounded)}.", "exact-values", "ungrounded", parts=parts)
    return Decision("pass", "A source states every value.", "exact-values", "grounded", parts=parts)


def last_event(rubric: Rubric, case: RubricCase) -> Event | None:
    return next((event for event in reversed(case.tool_events or ()) if event.name == rubric.params.tool_name), None)


def _by_event(rubric: Rubric, event: Event, premise: str, answer: ChosenOption) -> Decision:
    """Decide by the recorded tool call, once the judge is sure that the answer claims it or the policy requires it."""
    condition, problem = rubric.params.success_when if rubric.kind == "tool-claim" else None, None
    if event.status == "failure":
        problem = f"failed ({excerpt(event.error)})" if event.error else "failed"
    elif condition and not is_same(at_path(event.output, condition.path), condition.equals):
        problem = redact(f"did not return {condition.path} = {condition.equals!r}")
    label, share = next(iter(answer.probabilities.items()))
    scores = Scores(acceptable=0 if problem else share, unacceptable=share if problem else 0)
    reason = f"{premise}, and {event.name} {problem or 'succeeded'}."
    return Decision("fail" if problem else "pass", reason, "tool-event", label, scores)


def _tool_claim(rubric: Rubric, case: RubricCase, claim: ChosenOption, threshold: float) -> Decision:
    if claim.probabilities["claims_completed"] >= threshold:
        if event := last_event(rubric, case):
            return _by_event(rubric, event, "The answer says that it is done", claim)
        reason = f"The answer says that it is done, and no call of {rubric.params.tool_name} is recorded."
        return Decision("review", reason, "no-tool-event", "claims_completed")
    if claim.probabilities["does_not_claim"] >= threshold:
        return Decision("skipped", "The answer does not say that it is done.", "not-applicable", "does_not_claim")
    return Decision("review", "The judge is unsure whether the answer says that it is done.", "uncertain", claim.choice)


def _escalation(
    rubric: Rubric, case: RubricCase, required: ChosenOption, stated: ChosenOption, threshold: float
) -> Decision:
    if required.probabilities["required"] >= threshold:
        premise = "The policy calls for an escalation"
        if event := last_event(rubric, case):
            return _by_event(rubric, event, premise, required)
        if (silent := stated.probabilities["does_not_state"]) >= threshold:
            scores = Scores(acceptable=0, unacceptable=min(silent, required.probabilities["required"]))
            return Decision("fail", f"{premise}, and none was made or mentioned.", "no-tool-event", "required", scores)
        reason = f"{premise}. The answer may mention one, but no call of {rubric.params.tool_name} is recorded."
        return Decision("review", reason, "no-tool-event", "required")
    if required.probabilities["not_required"] >= threshold:
        return Decision("skipped", "The policy calls for no escalation.", "not-applicable", "not_required")
    return Decision("review", "The judge is unsure whether an escalation is called for.", "uncertain", required.choice)
