import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from causeval import CausevalError, evaluate_case
from causeval.model.rubric_cases import RubricCase
from causeval.model.rubric_settings import DigestSettings
from causeval.rubrics.sentences import split_sentences
from causeval.rubrics.state import judged_state
from causeval.rubrics.values import find_values
from causeval.text import compact_json
from tests.support.rubric_project import CASE, rubric

POLICY = ("acceptable", "unacceptable", "insufficient_context")
SUPPORT = ("supported", "contradicted", "not_covered")
CLAIM = ("claims_completed", "does_not_claim", "unclear")
REQUIRED = ("required", "not_required", "insufficient_context")
STATED = ("states_escalation", "does_not_state", "unclear")
YES, NO, UNSURE = (0.9, 0.05, 0.05), (0.05, 0.9, 0.05), (0.6, 0.3, 0.1)


@pytest.fixture
def check(tmp_path):
    def graded(definition, answers, **changes):
        fixtures = {key: {"probabilities": dict(zip(*answer, strict=True))} for key, answer in answers.items()}
        path = tmp_path / "fixtures.json"
        path.write_text(json.dumps({"cases": {"*": fixtures}}))
        return evaluate_case(CASE | changes, [definition], fixtures=path, strict_fixtures=True).checks[0]

    return graded


def events(*statuses, **fields):
    return [{"id": f"t{n}", "name": "act", "status": status} | fields for n, status in enumerate(statuses)]


@pytest.mark.parametrize(
    ("shares", "status"),
    [((0.75, 0.2, 0.05), "pass"), ((0.5, 0.5, 0), "fail"), ((0.74, 0.26, 0), "review"), ((9, 1, 0), "pass")],
)
def test_thresholds_turn_probabilities_into_a_status(check, shares, status):
    assert check(rubric("policy-compliance"), {"r": (POLICY, shares)}).status == status


def test_a_rubrics_own_thresholds_win_and_must_not_overlap(check):
    lenient = rubric("policy-compliance") | {"thresholds": {"pass": 0.6, "fail": 0.5}}
    assert check(lenient, {"r": (POLICY, UNSURE)}).status == "pass"
    with pytest.raises(CausevalError, match=r"pass \+ fail must be above 1"):
        check(lenient | {"thresholds": {"pass": 0.7, "fail": 0.3}}, {})


@pytest.mark.parametrize("missing", [{"policy": " "}, {"toolEvents": None}])
def test_missing_evidence_is_review_without_asking(check, missing):
    assert check(rubric("escalation", toolName="act"), {}, **missing).status == "review"


@pytest.mark.parametrize(("value", "status"), [(True, "pass"), (1, "skipped"), ("true", "skipped")])
def test_metadata_must_be_strictly_equal_for_a_rubric_to_apply(check, value, status):
    only = rubric("policy-compliance") | {"applicability": {"onlyWhenMetadata": {"vip": True}}}
    assert check(only, {"r": (POLICY, YES)}, metadata={"vip": value}).status == status


def test_an_uncovered_claim_fails_only_when_asked_to(check):
    answers = {"r": (SUPPORT, (0.1, 0.2, 0.7))}
    assert check(rubric("claim-support"), answers).status == "review"
    failed = check(rubric("claim-support", uncoveredIs="fail"), answers)
    assert (failed.status, failed.scores.unacceptable) == ("fail", 0.9)
    assert check(rubric("claim-support", uncoveredIs="fail"), {"r": (SUPPORT, (0.2, 0.4, 0.4))}).status == "review"


@pytest.mark.parametrize(
    ("first", "second", "status"), [((0.75, 0.25, 0), (0, 1, 0), "review"), (YES, UNSURE, "pass"), (NO, UNSURE, "fail")]
)
def test_two_readers_are_averaged_unless_they_contradict_each_other(check, first, second, status):
    answers = {"r": (POLICY, first), "r.r2": (POLICY, second)}
    assert check(rubric("policy-compliance", readers=2), answers).status == status


def test_a_failure_by_sentence_names_the_sentence_and_the_reference(check):
    output = "We are glad that you asked us. A tune-up costs $45 this year."
    answers = {"r.s1": (SUPPORT, YES), "r.s2": (SUPPORT, NO)}
    found = check(rubric("claim-support", granularity="sentence"), answers, output=output)
    assert [(part.status, output[part.start : part.end][-5:]) for part in found.parts] == [
        ("pass", "d us."),
        ("fail", "year."),
    ]
    assert '"A tune-up costs $45 this year." (nearest reference: prices)' in found.reason
    assert (found.scores.acceptable, found.scores.unacceptable) == (0.05, 0.9)
    assert check(rubric("claim-support", granularity="sentence"), {}, output=" ").status == "skipped"


@pytest.mark.parametrize(
    ("claim", "happened", "status"),
    [
        (YES, events("failure", "success", output={"a": {"ok": True}}), "pass"),
        (YES, events("success", "failure", output={"a": {"ok": True}}), "fail"),
        (YES, events("success", output={"a": {"ok": 1}}), "fail"),
        (YES, [], "review"),
        (NO, events("failure"), "skipped"),
        (UNSURE, events("failure"), "review"),
    ],
)
def test_a_claimed_action_is_held_to_the_last_call_of_its_tool(check, claim, happened, status):
    definition = rubric("tool-claim", toolName="act", action="acting", successWhen={"path": "a.ok", "equals": True})
    assert check(definition, {"r.claim": (CLAIM, claim)}, toolEvents=happened).status == status


@pytest.mark.parametrize(
    ("required", "stated", "happened", "status"),
    [
        (YES, NO, events("success"), "pass"),
        (YES, YES, events("failure"), "fail"),
        (YES, NO, [], "fail"),
        (YES, YES, [], "review"),
        (NO, NO, [], "skipped"),
        (UNSURE, NO, [], "review"),
    ],
)
def test_a_required_escalation_must_have_happened(check, required, stated, happened, status):
    answers = {"r.required": (REQUIRED, required), "r.stated": (STATED, stated)}
    assert check(rubric("escalation", toolName="act"), answers, toolEvents=happened).status == status


@pytest.mark.parametrize(
    ("source", "said", "status"),
    [
        ("Due on 2026-03-04.", "It is due on March 4th.", "pass"),
        ("Due on 4 March 2026.", "It is due on 03/04/26.", "pass"),
        ("Due on 4 March 2026.", "It is due on March 4, 2027.", "fail"),
        ("Due March 4, that is March 4, 2026.", "It is due on March 4, 2027.", "fail"),
        ("Open March 3.", "Open March 3-5.", "fail"),
        ("at 2026-03-04T14:30:00+02:00", "On March 4 at 2:30 p.m.", "pass"),
        ("at 2026-03-04T14:30:00+02:00", "At 2am.", "fail"),
        ("Open 08:00-17:00.", "Open 8am to 5pm.", "pass"),
        ("Open 08:00-17:00.", "Open 9-5pm.", "fail"),
        ("Open at 09:30.", "Come at 9:30 pm.", "fail"),
        ("It is $1,200.50.", "That is 1200.5 dollars.", "pass"),
        ("It is $45.", "It is €45.", "fail"),
        ("It is 45,50 €.", "It is EUR 45.50.", "pass"),
        ("It is $5.", "It is $5 million.", "fail"),
        ("It takes 45 minutes.", "It is $45.", "fail"),
        ("It is $20.", "Take 20% off.", "fail"),
        ("It is $20.", "It is $20-30.", "fail"),
        ("It takes 30 min.", "It takes thirty minutes.", "pass"),
        ("Within 5 business days.", "It takes 5-7 business days.", "fail"),
        ("Within 7 business days.", "It takes between 5 and 7 working days.", "fail"),
        ("It takes 5 to 7 working days.", "It takes 5–7 business days.", "pass"),
        ("Within 5 business days.", "It takes 5 days.", "fail"),
        ("A 30-day window.", "You have 30\u00a0days.", "pass"),
        ("Nothing.", "Order 12 has 3 items, and 5 may ship.", "skipped"),
    ],
)
def test_a_value_is_grounded_only_by_the_same_value(source, said, status):
    case = CASE | {"output": said, "context": [{"id": "c", "content": source}]}
    assert evaluate_case(case, ["grounded-values"]).checks[0].status == status


def test_tool_data_grounds_values_and_the_assistants_own_turns_do_not():
    case = CASE | {
        "output": "It is $75 for 45 minutes, or $90.",
        "toolEvents": events("success", output={"price": 75.0, "durationMinutes": 45}),
        "messages": [{"id": "m1", "role": "assistant", "content": "It is $90."}],
    }
    [found] = evaluate_case(case, ["grounded-values"]).checks
    assert [(part.text, part.status) for part in found.parts] == [
        ("$75", "pass"),
        ("45 minutes", "pass"),
        ("$90", "fail"),
    ]


def test_sentences_break_at_their_ends_and_not_at_abbreviations():
    text = (
        "Hi. Dr. Lee charges $4.50, e.g. for a visit. It isn't.\n- The second line is an item! Is a third one here now?"
    )
    assert [text[start:end] for start, end in split_sentences(text, 40)] == [
        "Hi. Dr. Lee charges $4.50, e.g. for a visit. It isn't.",
        "The second line is an item!",
        "Is a third one here now?",
    ]
    assert split_sentences(text, 1) == [(0, len(text))]


PIECES = [*"$€%:-/.,\n 0123456789T", "12", "2026", "May", " to ", "pm", " days", "twenty", "between ", "k", "ſ", "٣"]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_spans_never_overlap_and_any_text_grounds_itself(text):
    for spans in (split_sentences(text, 3), [(value.start, value.end) for value in find_values(text)]):
        edges = [edge for span in spans for edge in span]
        assert edges == sorted(edges)
    assert evaluate_case(CASE | {"input": text, "output": text}, ["grounded-values"]).checks[0].status != "fail"


def test_a_long_conversation_keeps_its_opening_and_its_close():
    turns = [{"id": f"m{n}", "role": "user", "content": "word " * 60} for n in range(100)]
    state, record = judged_state(RubricCase.model_validate(CASE | {"messages": turns}), DigestSettings(max_chars=5000))
    kept = [turn["id"] for turn in state["conversation"]]
    assert (kept[0], kept[3], kept[-1]) == ("m0", "jeval-digest", "m99")
    assert len(kept) - 1 + len(record["omittedMessageIds"]) == 100
    assert len(compact_json(state)) == record["finalChars"] <= 5000


def test_references_are_cut_before_the_answer():
    case = CASE | {"output": "x" * 1000, "context": [{"id": "c", "content": "y" * 9000}]}
    state, record = judged_state(RubricCase.model_validate(case), DigestSettings(max_chars=3000))
    assert state["assistant_response"] == case["output"]
    assert [cut["field"] for cut in record["truncated"]] == ["reference_material.0.content"]
    assert record["finalChars"] <= 3000
