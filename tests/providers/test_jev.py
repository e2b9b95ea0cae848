import sys

import pytest

from causeval.errors import Fault, UsageError
from causeval.providers.base import Meter
from causeval.providers.judges.base import Assessment, Question
from causeval.providers.judges.typesafe import JevJudge
from tests.support.jev_server import KEY, reply
from tests.support.model_server import Raw, error

QUESTIONS = {
    "tone": Question("Which tone?", {"calm": "It is calm.", "angry": "It is angry."}),
    "quality": Question("How good?", levels=["poor", "fair", "good"]),
}
ASSESSMENT = Assessment("", {"text": "Hi"}, QUESTIONS)


def test_one_request_answers_every_type_of_question(jev):
    jev.respond = lambda call: reply(call, {"tone": [0.2, 0.8], "quality": [0, 0.5, 0.5]})
    meter = Meter()
    answered = JevJudge().assess(ASSESSMENT, meter)
    assert answered.model == "jev-1.13.0"
    assert answered.by_question["tone"].probabilities == {"calm": 0.2, "angry": 0.8}
    assert answered.by_question["quality"].score == 0.75
    assert (meter.usage.requests, meter.usage.input_tokens) == (1, 100)
    [call] = jev.calls
    assert (call.path, call.headers["authorization"]) == ("/v1/systemone", f"Bearer {KEY}")
    assert (call.body["model"], call.body["state"]) == ("jev-latest", {"text": "Hi"})


def test_an_overloaded_judge_is_asked_again(jev):
    jev.respond = lambda call: reply(call) if len(jev.calls) > 1 else error(529, retry_after_ms=1)
    assert JevJudge().assess(ASSESSMENT, Meter()).by_question["tone"].verdict == "calm"


@pytest.mark.parametrize(
    "respond",
    [
        lambda call: Raw(body="<html>"),
        lambda call: Raw(body=reply(call).body | {"answers": {}}),
        lambda call: Raw(body=reply(call).body | {"usage": None}),
        lambda call: reply(call, {"tone": [0.5, 0.4]}),
        lambda call: reply(call, {"tone": [1.5, -0.5]}),
    ],
)
def test_a_malformed_reply_is_a_fault_and_is_not_retried(jev, respond):
    jev.respond = respond
    with pytest.raises(Fault, match="malformed"):
        JevJudge().assess(ASSESSMENT, Meter())
    assert len(jev.calls) == 1


def test_a_rejected_key_is_fatal_and_is_not_repeated_in_the_message(jev):
    jev.respond = lambda call: error(401, f"bad key {KEY}")
    with pytest.raises(Fault) as raised:
        JevJudge().assess(ASSESSMENT, Meter())
    assert raised.value.fatal
    assert KEY not in str(raised.value)


def test_a_missing_key_or_extra_is_answered_with_the_fix(jev, monkeypatch):
    monkeypatch.delenv("TYPESAFE_API_KEY")
    with pytest.raises(UsageError, match="Set TYPESAFE_API_KEY"):
        JevJudge()
    monkeypatch.setitem(sys.modules, "typesafe_sdk", None)
    with pytest.raises(UsageError, match=r'pip install ".\[typesafe\]"'):
        JevJudge()
