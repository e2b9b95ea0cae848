"""Every ending that the installed SDKs list, and some that they do not."""

import json
from typing import get_args

import pytest

from causeval.providers.apis.reading import api_at, fault_in, read_body, read_request
from causeval.relay.calls import Call, Caller
from causeval.suites.watching.evidence import CallFaults

ASKED = [{"role": "user", "content": "Hi"}]
TOOL_RESULT = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "done"}]}
TEXT = [{"type": "text", "text": "At no"}]


def call(path, reply, **body):
    url = f"http://127.0.0.1/v1{path}"
    request = read_request(url, {}, json.dumps({"model": "m"} | body).encode())
    read = read_body(request.api, reply)
    return Call(Caller("test"), url, request, request, read, fault_in(read, request))


def claude(stop, content=TEXT, messages=ASKED):
    return call("/messages", {"content": content, "stop_reason": stop}, messages=messages)


def gemini(reason):
    reply = {"candidates": [{"content": {"parts": [{"text": "At no"}]}, "finishReason": reason}]}
    return call("/models/m:generateContent", reply, contents=[{"parts": [{"text": "Hi"}]}])


def responses(status, reason=None, **body):
    output = [{"type": "message", "content": [{"type": "output_text", "text": "At no"}]}]
    reply = {"status": status, "incomplete_details": {"reason": reason}, "output": output}
    return call("/responses", reply, input="Hi", **body)


def whole(ask, reasons):
    return {reason for reason in (*reasons, "a_new_reason") if not ask(reason).fault}


@pytest.mark.slow
def test_only_these_of_the_endings_that_the_sdks_list_are_whole_answers():
    from anthropic.types.beta import BetaStopReason
    from google.genai.types import FinishReason
    from openai.types.responses.response import IncompleteDetails
    from openai.types.responses.response_status import ResponseStatus

    assert whole(claude, get_args(BetaStopReason)) == {"end_turn", "stop_sequence", "tool_use"}
    assert whole(gemini, [reason.value for reason in FinishReason]) == {"STOP"}
    assert whole(responses, get_args(ResponseStatus)) == {"completed"}
    reasons = get_args(get_args(IncompleteDetails.model_fields["reason"].annotation)[0])
    assert (len(reasons) > 1, whole(lambda reason: responses("incomplete", reason), reasons)) == (True, set())


def test_an_unknown_ending_is_no_answer_and_no_deliberate_limit():
    assert claude("a_new_reason").fault.code == claude("server_timeout").fault.code == "withheld"


def test_a_paused_turn_counts_only_if_it_is_continued():
    assert CallFaults().first("test", [claude("pause_turn")]).code == "paused"
    assert CallFaults().first("test", [claude("pause_turn"), claude("end_turn")]) is None


def test_an_empty_reply_is_whole_only_after_a_tool_result():
    assert claude("end_turn", [], [*ASKED, TOOL_RESULT]).fault is None
    assert claude("end_turn", [], [TOOL_RESULT, *ASKED]).fault.code == "empty-reply"


def test_a_background_job_and_a_request_for_approval_are_no_faults():
    assert (responses("queued", background=True).fault, responses("queued").fault.code) == (None, "withheld")
    approval = {"type": "mcp_approval_request", "name": "refund", "arguments": "{}"}
    assert call("/responses", {"status": "completed", "output": [approval]}, input="Hi").fault is None


def test_counting_tokens_on_vertex_is_no_model_call():
    assert api_at("http://127.0.0.1/publishers/anthropic/models/count-tokens:rawPredict") is None
