import io
import json
import re
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from causeval.model.simulation import Simulation
from causeval.project.documents import parse_yaml
from causeval.project.validation import validate
from causeval.providers.base import ToolCall
from causeval.simulation.record import read_runs
from causeval.simulation.recorder import ToolRecorder
from causeval.simulation.toolbox import Toolbox
from tests.support.agent import calls, run, told
from tests.support.project import REPOSITORY, SHARED, needs_shared


def call(tool, arguments=None, key="1", **event):
    return {"type": "tool_call", "data": {"toolName": tool, "toolCallId": key, "arguments": arguments}} | event


def result(tool, value, success=True, key="1", **event):
    data = {"toolName": tool, "toolCallId": key, "success": success, "result": value}
    return {"type": "tool_result", "data": data} | event


def trajectory(*events):
    stimulus = {"name": "s", "environment": {"mcpServers": {"crm": {}}}}
    return {"id": "t", "stimulus": stimulus, "events": [{"type": "user_message", "data": {"content": "Hi"}}, *events]}


def repeated(*outputs):
    return trajectory(*(event for output in outputs for event in (call("crm-find"), result("crm-find", output))))


def record(project, data, *flags):
    project.write("run.json", data if isinstance(data, str | bytes) else json.dumps(data, indent=1))
    return project.cli("simulate", "record", "run.json", *flags)


def overrides(finished):
    assert finished.code == 0, finished.err
    return {
        name: override["patterns"]
        for name, override in yaml.safe_load(finished.out)["simulation"]["tool_overrides"].items()
    }


ONE = trajectory(call("crm-find", {"q": "a.b"}), result("crm-find", "Found."))
FOUND = {"crm-find": [{"pattern": r'^\{"q":"a\.b"\}$', "output": "Found."}]}
TRIALS = [
    {"type": "trial-result", "trajectory": None},
    {"type": "trial-result", "trajectory": ONE},
    {"type": "trial-result", "trajectory": ONE},
    {"type": "run-summary"},
]
CHAT = [
    {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "crm-find", "arguments": '{"q": "a.b"}'}}]},
    {"role": "tool", "tool_call_id": "a", "content": [{"type": "text", "text": "Found."}]},
]


def lines(*records):
    return "\ufeff" + "\r\n\r\n".join(map(json.dumps, records)) + "\r\n"


@pytest.mark.parametrize(
    "data",
    [
        *(ONE, [ONE, ONE], TRIALS, lines(*TRIALS), lines(ONE)),
        *(CHAT, {"messages": CHAT}, lines(*CHAT), lines(CHAT, CHAT), lines({"request": {"body": {"messages": CHAT}}})),
        [
            {"role": "assistant", "function_call": CHAT[0]["tool_calls"][0]["function"]},
            {"role": "function", "content": "Found."},
        ],
    ],
)
def test_each_kind_of_input_gives_the_same_block(project, data):
    finished = record(project, data)
    assert (overrides(finished), finished.err) == (FOUND, "")


def test_a_run_folder_and_stdin_are_read_and_a_file_is_written(project, monkeypatch):
    project.write("runs/results.jsonl", lines(*TRIALS))
    printed = project.cli("simulate", "record", "runs")
    assert overrides(printed) == FOUND
    for flag in ("-o", "--output"):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines(ONE).encode())))
        assert project.cli("simulate", "record", "-", flag, f"out/{flag}.yaml").out == ""
        assert (project.folder / f"out/{flag}.yaml").read_text() == printed.out


def test_successful_calls_are_kept_for_shells_and_named_servers_and_failures_always(project):
    structured = {"content": "x", "structuredContent": {"n": 1}}
    made = [("view", True), ("edit", False), ("a-x", True), ("b-x", True), ("crm-x", True), ("powershell", True)]
    data = trajectory(*(event for tool, ok in made for event in (call(tool), result(tool, structured, ok))))
    finished = record(project, data, "--mcp-server", "a", "--mcp-server", "b")
    kept = overrides(finished)
    assert list(kept) == ["edit", "a-x", "b-x", "crm-x", "shell"]
    assert kept["edit"] == [{"pattern": r"^\{\}$", "output": "x", "is_error": True}]
    assert kept["a-x"][0]["structured_output"] == {"n": 1}
    assert "view were omitted" in finished.err
    assert overrides(record(project, data, "--all-tools"))["view"] == kept["a-x"]


def test_results_pair_by_agent_and_id_in_order_and_strays_only_warn(project):
    finished = record(
        project,
        trajectory(
            *(call("crm-x", {"n": 1}), call("crm-x", {"n": 2}, agentId="sub"), call("crm-x", {"n": 3}), call("crm-y")),
            *(result("crm-x", "2", agentId="sub"), result("crm-z", "?"), result("crm-x", "1"), result("crm-x", "3")),
        ),
    )
    assert [pattern["pattern"][7] + pattern["output"] for pattern in overrides(finished)["crm-x"]] == ["22", "11", "33"]
    assert "crm-y has no result" in finished.err
    assert "crm-z follows no call" in finished.err


def test_the_first_of_differing_results_is_kept_unless_sequences_are_asked_for(project):
    data = [repeated("a"), repeated("a", "a", "b", "b")]
    first, sequenced = record(project, data), record(project, data, "--sequences")
    assert overrides(first)["crm-find"][0]["output"] == "a"
    assert "different results" in first.err
    assert (overrides(sequenced)["crm-find"][0]["sequence"], sequenced.err) == (
        [{"output": text} for text in "aab"],
        "",
    )
    assert "longest run" in record(project, [*data, repeated("c")], "--sequences").err


def test_atif_failures_come_from_extra_and_subagents_are_read(project):
    def step(tool, extra):
        results = [{"source_call_id": "1", "content": [{"type": "text", "text": "Error: x"}]}, {"content": "other"}]
        made = {"tool_call_id": "1", "function_name": tool, "arguments": {}, "extra": extra}
        return {"tool_calls": [made], "observation": {"results": results}}

    steps = [{"source": "user"}, step("bash", None), step("a", {"microsoft.vally": {"tool_call_result": "denied"}})]
    inner = {"steps": [step("b", {"tool_call_result": "timeout"})]}
    kept = overrides(record(project, {"schema_version": "ATIF-v1.7", "steps": steps, "subagent_trajectories": [inner]}))
    assert {tool: pattern.get("is_error") for tool, [pattern] in kept.items()} == {"shell": None, "a": True, "b": True}


@pytest.mark.parametrize(("text", "is_error"), [("Error: no", True), ('{"error": "no"}', True), ("Errors: 0", None)])
def test_a_chat_logs_text_tells_an_error(project, text, is_error):
    assert overrides(record(project, [CHAT[0], CHAT[1] | {"content": text}]))["crm-find"][0].get("is_error") == is_error


def test_secrets_are_masked_and_the_pattern_still_matches(project):
    secret = "sk-" + "a1" * 12
    finished = record(project, trajectory(call("bash", {"command": f"use {secret}"}), result("bash", f"key {secret}")))
    assert secret not in finished.text
    assert "masked" in finished.err
    assert re.search(overrides(finished)["shell"][0]["pattern"], f'{{"command":"use {secret}"}}')


def test_a_run_without_calls_is_no_error(project):
    finished = record(project, trajectory())
    assert (overrides(finished), "no overrides" in finished.err) == ({}, True)


@pytest.mark.parametrize(
    ("data", "flags", "named"),
    [
        ("", [], "holds no trajectory"),
        (lines(TRIALS[0], TRIALS[-1]), [], "holds no trajectory"),
        (lines(ONE) + "{broken", [], "run.json:2: not valid JSON"),
        ({"name": "x"}, [], "run.json:1: not a recorded run"),
        (lines(ONE, trajectory(result("bash", "x", success="yes"))), [], "run.json:3: events.tool_result.success"),
        (trajectory({"type": "tool_call"}), [], '"toolName" is missing'),
        ({"schema_version": "ATIF-v1.4", "steps": 1}, [], "steps: should be a list"),
        ("{}".encode("utf-16"), [], "not UTF-8"),
        (ONE, ["-o", "run.json"], "overwrite the input"),
        (ONE, ["-o", "run.json/out.yaml"], "cannot be written"),
    ],
)
def test_bad_input_or_a_failed_write_is_exit_1(project, data, flags, named):
    finished = record(project, data, *flags)
    assert (finished.code, finished.out) == (1, "")
    assert named in finished.err


@pytest.mark.parametrize("source", ["missing.json", "."])
def test_a_missing_input_is_exit_1(project, source):
    finished = project.cli("simulate", "record", source)
    assert (finished.code, "cannot be read" in finished.err) == (1, True)


TEXTS = st.text(max_size=12) | st.text(" \n\t#:-a\x85", max_size=6) | st.sampled_from(["1e3", "tRue", "null", "<<"])
OBJECTS = st.dictionaries(st.text("ab1é$", max_size=2), TEXTS | st.integers(-(2**53), 2**53) | st.none(), max_size=3)


@given(OBJECTS, TEXTS, OBJECTS)
def test_a_recorded_call_replays_its_own_result(arguments, output, structured):
    data = trajectory(call("crm-x", arguments), result("crm-x", {"content": output, "structuredContent": structured}))
    document = parse_yaml("block", ToolRecorder().block(read_runs("run", json.dumps(data))))
    loaded = validate(Simulation, document, document.data["simulation"]).tool_overrides
    [pattern] = loaded["crm-x"].patterns
    assert (pattern.output, pattern.structured_output) == (output, structured)
    assert not Toolbox(loaded).answer(ToolCall(name="crm-x", arguments=json.dumps(arguments))).is_error


def test_a_block_that_a_release_recorded_still_answers_from_the_config(project, server):
    made = calls(("bash", {"command": "ls *.md"}), ("lookup", {"order": "A1"}), "refund", "refund")
    run(project, server, [made, "Done."])
    config = project.folder / "causeval.yaml"
    config.write_bytes(config.read_bytes() + (REPOSITORY / "fixtures/v1/simulation.yaml").read_bytes())
    assert project.cli("run").code == 0
    assert told(server) == ["README.md", 'Shipped.\n{"days": 2}', "Error: Busy.", "Refunded."]


@needs_shared
def test_the_edge_cases_record_as_vally_records_them(project):
    finished = project.cli("simulate", "record", SHARED / "vally/edge.trajectory.json")
    assert yaml.safe_load(finished.out) == json.loads((SHARED / "vally/edge.expected-overrides.json").read_bytes())


@needs_shared
def test_the_public_atif_sample_records(project):
    sample = SHARED / "atif/parallel_tools_mixed_results.json"
    assert overrides(project.cli("simulate", "record", sample)) == {}
    kept = overrides(project.cli("simulate", "record", sample, "--all-tools"))
    assert [pattern["output"][:5] for [pattern] in kept.values()] == ["NYC: ", "Error", ""]
