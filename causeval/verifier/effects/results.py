"""Put what was read into a rule's result: the effect, the assertion to add, and two answers side by side."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from causeval.model.choices import Diagnosis
from causeval.model.effects import AssertionToAdd, EffectEvidence, SideBySide
from causeval.model.report import CausalResult
from causeval.redact import excerpt, redact
from causeval.verifier.effects.answers import AnsweredTest, SeenAnswer
from causeval.verifier.effects.assertion_text import assertion_for
from causeval.verifier.effects.assertions_in_tests import assertion_of
from causeval.verifier.effects.reading import EffectReading

_LONGEST_TEXT = 2000
_MOST_RULES_NAMED = 5
_MOST_TESTS_LOOKED_AT = 20
_DIAGNOSES: Mapping[str, Diagnosis] = {
    "changes-answers": "weak-eval",
    "already-broken": "weak-eval",
    "obeyed-anyway": "model-prior",
}


def with_effect(result: CausalResult, reading: EffectReading, tool: str | None) -> CausalResult:
    test, expected = reading.test, reading.expected
    evidence = EffectEvidence(
        read_by="judge" if reading.judge else "tests" if reading.is_shown_by_tests else "code",
        judge=reading.judge,
        applied=reading.applied,
        broken=reading.broken,
        on_own_runs=reading.is_shown_by_tests or bool(reading.without_rule and len(reading.without_rule.removed) == 1),
        check=expected.model_dump(mode="json", exclude_defaults=True) if expected else None,
        eval_id=test.id if test else None,
    )
    changes: dict[str, Any] = {
        "effect": reading.effect,
        "effect_detail": excerpt(reading.detail, _LONGEST_TEXT),
        "effect_evidence": None if reading.effect == "unknown" else evidence,
        "redundant_with": result.redundant_with or list(reading.redundant_with),
    }
    breaking = _breaking_answer(result, reading)
    if breaking and test and expected and (line := assertion_for(expected, tool, test.case)):
        changes["assertion_to_add"] = AssertionToAdd(eval_id=test.id, line=redact(line))
    if breaking and breaking.status == "pass":
        changes["violating_output"] = excerpt(breaking.text, _LONGEST_TEXT)
    if result.classification == "pseudo-covered" and not result.is_never_sent:
        diagnosis = "redundant" if changes["redundant_with"] else _DIAGNOSES.get(reading.effect, "unknown")
        changes |= {"diagnosis": diagnosis, "diagnosis_detail": changes["effect_detail"]}
    return result.model_copy(update=changes)


def _breaking_answer(result: CausalResult, reading: EffectReading) -> SeenAnswer | None:
    if reading.effect == "already-broken":
        return reading.with_rule
    return reading.without_rule if reading.effect == "changes-answers" and not result.killed_by else None


def side_by_side(
    result: CausalResult, reading: EffectReading | None, nearest: Sequence[AnsweredTest]
) -> SideBySide | None:
    """Pick two answers to show: those behind the effect, or else behind the verdict, or else of the nearest test."""
    rule_id = result.rule_id
    if reading and reading.test and reading.with_rule:
        test, kept = reading.test, reading.with_rule
        lost = reading.without_rule or next(iter(test.lacking(rule_id)), None)
    elif telling := _most_telling(result, nearest):
        test = telling
        status = "fail" if test.id in result.killed_by else "pass"
        kept = min(test.holding(rule_id), key=lambda answer: answer.status != "pass")
        lost = min(test.lacking(rule_id), key=lambda answer: answer.status != status, default=None)
    else:
        return None
    others = sorted(lost.removed - {rule_id}) if lost else []
    # A mutation other than removal takes no rule away, so its answers are known only from the verdict's runs.
    mutated = (run.output for run in result.evidence.runs if (run.eval_id, run.side) == (test.id, "mutant"))
    without_rule, assertion = lost.text if lost else next(mutated, None), assertion_of(test.case)
    return SideBySide(
        eval_id=test.id,
        input=excerpt(test.shown_input, _LONGEST_TEXT) or None,
        with_rule=excerpt(kept.text, _LONGEST_TEXT),
        without_rule=without_rule and excerpt(without_rule, _LONGEST_TEXT),
        also_removed=others[:_MOST_RULES_NAMED],
        also_removed_count=len(others),
        assertion=assertion and excerpt(assertion, _LONGEST_TEXT),
    )


def _most_telling(result: CausalResult, nearest: Sequence[AnsweredTest]) -> AnsweredTest | None:
    """The test that decided the verdict, or one that was tried, or the nearest that has answers on both sides."""
    deciding, tried = result.harms or result.killed_by, {tally.eval_id for tally in result.per_eval}
    ranked = sorted(nearest, key=lambda test: (test.id not in deciding, test.id not in tried))
    usable = list(islice((test for test in ranked if test.holding(result.rule_id)), _MOST_TESTS_LOOKED_AT))
    on_both_sides = (test for test in usable if test.id in tried or test.lacking(result.rule_id))
    return next(on_both_sides, usable[0] if usable else None)
