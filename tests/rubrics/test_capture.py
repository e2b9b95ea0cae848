import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from causeval.project.evals import load_suite
from causeval.rubrics.capture import CaptureOptions, capture_file
from tests.support.rubric_project import lines

SYSTEM, USER = {"role": "developer", "content": "Be true."}, {"role": "user", "content": "Book it."}
CALL = {"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "book", "arguments": '{"day": 5}'}}]}
RESULT, ANSWER = {"role": "tool", "tool_call_id": "c1", "content": "full"}, {"role": "assistant", "content": "Booked."}
HISTORY = [SYSTEM, USER, CALL, RESULT]


def otlp(name, status=0, **attributes):
    listed = [{"key": f"gen_ai.{key}", "value": {"stringValue": value}} for key, value in attributes.items()]
    return {"traceId": "t 1", "spanId": name, "name": name, "attributes": listed, "status": {"code": status}}


def parts(role, **part):
    return {"role": role, "parts": [part]}


OTEL_INPUT = [
    parts("user", type="text", content="Book it."),
    parts("assistant", type="tool_call", id="c1", name="book", arguments={"day": 5}),
    parts("tool", type="tool_call_response", id="c1", response="full"),
]
OTEL_TALK = {
    "input.messages": json.dumps(OTEL_INPUT),
    "output.messages": json.dumps([parts("assistant", type="text", content="Booked.")]),
    "system_instructions": json.dumps([{"type": "text", "content": "Be true."}]),
}
LEGACY_TALK = {
    "prompt.0.role": "system",
    "prompt.0.content": "Be true.",
    "prompt.1.content": "Book it.",
    "prompt.2.role": "assistant",
    "prompt.2.tool_calls.0.name": "book",
    "prompt.2.tool_calls.0.arguments": '{"day": 5}',
    "completion.0.content": "Booked.",
}
FAILED_SPAN = otlp("execute_tool book", 2)
BLOCKS = [
    SYSTEM,
    {"role": "human", "content": [{"type": "text", "text": "Book it."}, {"type": "image"}]},
    {"role": "ai", "content": [{"type": "tool_use", "id": "c1", "name": "book", "input": {"day": 5}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "full", "is_error": True}]},
    ANSWER,
]
EXPORTS = [
    ("chat", [{"id": "t 1", "messages": BLOCKS}]),
    (
        "chat",
        [
            {
                "custom_id": "t 1",
                "request": {"body": {"messages": [*HISTORY[:3], RESULT | {"content": '{"error": "full"}'}]}},
                "response": {"body": {"choices": [{"message": ANSWER}]}},
            }
        ],
    ),
    ("otel", [{"resourceSpans": [{"scopeSpans": [{"spans": [otlp("chat", **OTEL_TALK), FAILED_SPAN]}]}]}]),
    ("otel", [FAILED_SPAN, otlp("chat", **LEGACY_TALK)]),
    (
        "langfuse",
        [
            {
                "id": "t 1",
                "observations": [
                    {"type": "GENERATION", "input": HISTORY, "output": ANSWER},
                    {"type": "GENERATION", "input": [USER], "output": "A shorter call."},
                    {"type": "SPAN", "name": "book", "level": "ERROR", "statusMessage": "full"},
                ],
            }
        ],
    ),
    (
        "langwatch",
        [
            {
                "trace_id": "t 1",
                "spans": [
                    {"type": "llm", "input": {"value": HISTORY}, "output": {"type": "text", "value": "Booked."}},
                    {"type": "tool", "name": "book", "error": {"message": "full"}},
                ],
            }
        ],
    ),
    (
        "generic",
        [
            {"id": "t 1", "input": "Book it.", "output": "Booked.", "policy": "Be true."}
            | {"toolEvents": [{"name": "book", "input": {"day": 5}, "ok": False}]}
        ],
    ),
]


def capture(project, text, *flags):
    project.write("export.json", text)
    finished = project.cli("rubric", "capture", "export.json", *flags)
    return [json.loads(line) for line in finished.out.splitlines()], finished.err


@pytest.mark.parametrize("write", [lambda records: lines(*records), lambda records: json.dumps(records, indent=1)])
@pytest.mark.parametrize(("form", "records"), EXPORTS)
def test_every_format_is_recognised_and_gives_the_same_case(project, form, records, write):
    [case], _ = capture(project, "\ufeff" + write(records).replace("\n", "\r\n"))
    assert [case[key] for key in ("id", "input", "output", "policy")] == ["t-1", "Book it.", "Booked.", "Be true."]
    assert [(event["name"], event["status"], event["input"]) for event in case["toolEvents"]] == [
        ("book", "failure", {"day": 5})
    ]
    assert case["metadata"] == {"importedFrom": form, "sourceId": "t 1"}


def test_bad_records_are_skipped_by_line_and_ids_stay_unique(project):
    good = {"id": "a", "messages": [USER, ANSWER]}
    cases, said = capture(project, "{oops\n" + lines(good, {"messages": [USER]}, good, [USER, ANSWER], 5))
    assert [case["id"] for case in cases] == ["a", "a-2", "imported-4"]
    assert "export.json:1: not valid JSON" in said and "export.json:3: skipped, since it has no answer" in said
    assert "3 skipped" in said


def test_a_call_whose_end_is_unknown_is_never_a_success(project):
    [linked], _ = capture(project, lines([*HISTORY, ANSWER]))
    assert (linked["toolEvents"][0]["status"], linked["messages"][2]["toolEventId"]) == ("success", "t1")
    for messages, flags in (([*HISTORY, ANSWER], ["--no-tool-status-heuristic"]), ([USER, CALL, ANSWER], [])):
        [case], said = capture(project, lines(messages), *flags)
        assert "toolEvents" not in case and "book is left out" in said


def test_paths_map_any_export_and_secrets_are_masked(project):
    project.write("policy.md", "Be brief.")
    record = {"q": [{"text": "Key?"}], "a": "sk-abcdefghijklmnop1234567890", "docs": ["Doc."], "user": {"id": 7}}
    paths = ["--map", "input=q.0.text", "--map", "output=a", "--map", "context=docs"]
    [case], _ = capture(project, lines(record), *paths, "--metadata-fields", "user.id", "--policy-file", "policy.md")
    assert (case["input"], case["output"], case["policy"]) == ("Key?", "[REDACTED]", "Be brief.")
    assert (case["context"], case["metadata"]["user.id"]) == ([{"id": "c1", "content": "Doc."}], 7)
    assert "--map input=PATH" in capture(project, lines(record))[1]


@pytest.mark.parametrize("name", ["evals.yaml", "evals.json", "evals.jsonl"])
def test_captured_evals_load_with_their_tools_simulated(project, name):
    project.write("export.json", lines([*HISTORY, ANSWER]))
    project.cli("rubric", "capture", "export.json", "--evals", "-o", name)
    [case] = load_suite([project.folder / name]).evals
    assert (case.input, case.tools[0]["function"]["name"]) == ("Book it.", "book")
    assert case.simulation.tool_overrides["book"].sequence[0].output == "full"


KEYS = "messages role content type input output spans observations attributes tool_calls choices request id name value"
WORDS = st.sampled_from(["user", "assistant", "tool", "text", "llm", "GENERATION", "TOOL", "tool_use", "[", 1, None])
ANY_JSON = st.recursive(
    WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
)


@settings(suppress_health_check=list(HealthCheck), max_examples=60)
@given(record=ANY_JSON)
def test_no_record_crashes_any_reader_or_costs_another(tmp_path, record):
    for form, good in EXPORTS:
        path = tmp_path / "export.jsonl"
        path.write_text(lines(record, *good))
        assert capture_file(path, CaptureOptions(form)).cases[-1].output == "Booked."
