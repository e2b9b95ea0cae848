"""OpenInference, OpenTelemetry's console output, Responses logs and ATIF, each with the same conversation."""

import json

import pytest

from causeval.traces.entries import read_entries
from causeval.traces.formats import conversations_in

ARGUMENTS = '{"id": 7}'
MESSAGES = {
    "llm.input_messages.0.message.role": "user",
    "llm.input_messages.0.message.contents.0.message_content.text": "Where is it?",
    "llm.input_messages.1.message.role": "assistant",
    "llm.input_messages.1.message.tool_calls.0.tool_call.id": "c",
    "llm.input_messages.1.message.tool_calls.0.tool_call.function.name": "find",
    "llm.input_messages.1.message.tool_calls.0.tool_call.function.arguments": ARGUMENTS,
    "llm.output_messages.0.message.role": "assistant",
    "llm.output_messages.0.message.content": "In Leeds.",
}
TOOL_SPAN = {"openinference.span.kind": "TOOL", "tool.name": "find", "input.value": ARGUMENTS, "output.value": "Leeds"}
SPANS = [
    {"name": "step", "context": {"trace_id": "0x1"}, "attributes": attributes} for attributes in (TOOL_SPAN, MESSAGES)
]
ITEMS = [
    {"role": "user", "content": [{"type": "input_text", "text": "Where is it?"}]},
    {"type": "function_call", "call_id": "c", "name": "find", "arguments": ARGUMENTS},
    {"type": "function_call_output", "call_id": "c", "output": "Leeds"},
]
ANSWER = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "In Leeds."}]}
RESPONSE = {"object": "response", "output": [{"type": "reasoning", "summary": []}, ANSWER]}
CALL = {"tool_call_id": "c", "function_name": "find", "arguments": {"id": 7}}
STEPS = [
    {"source": "user", "message": "Where is it?"},
    {"source": "agent", "tool_calls": [CALL], "observation": {"results": [{"content": "Leeds"}]}},
    {"source": "agent", "message": "In Leeds."},
]


def parts(text):
    return [{"type": "text", "text": text}]


ACTION = {"action_id": "c", "type": "tool", "name": "find", "arguments": {"id": 7}, "output": parts("Leeds")}
ROWS = [
    {"type": "meta", "meta": {"schema_version": "ATIF-v2.0", "document_type": "trajectories"}},
    {"type": "trajectory", "trajectory_id": "t", "trajectory": {"agent": {"name": "shop"}}},
    *(
        {"type": "step", "trajectory_id": "t", "step": step}
        for step in (
            {"source": "user", "content": parts("Where is it?")},
            {"source": "agent", "content": [{"type": "action", "action_id": "c"}], "actions": [ACTION]},
            {"source": "agent", "content": parts("In Leeds.")},
        )
    ),
]
FILES = {
    "console": "Starting the shop\n" + "".join(json.dumps(span, indent=4) + "\n" for span in SPANS),
    "responses": json.dumps({"request": {"model": "m", "input": ITEMS}, "response": RESPONSE}),
    "responses, flat": json.dumps({"model": "m", "input": ITEMS} | RESPONSE),
    "atif 1": json.dumps({"schema_version": "ATIF-v1.8", "steps": STEPS}),
    "atif 2": "\n".join(map(json.dumps, ROWS)),
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_the_conversation_and_its_call_are_read(text, newline):
    entries, errors = read_entries("log", text.replace("\n", newline))
    [conversation] = conversations_in(entries)
    assert (errors, conversation.last("user"), conversation.last("assistant")) == ([], "Where is it?", "In Leeds.")
    assert [(call.name, call.input, call.output) for call in conversation.answered] == [("find", {"id": 7}, "Leeds")]
