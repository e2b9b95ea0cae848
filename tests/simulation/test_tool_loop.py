import json
import re

import pytest

from causeval.checks.conduct import ToolEvent
from causeval.errors import Fault
from causeval.model.evals import Eval
from causeval.providers.base import Reply, Request, ToolCall
from causeval.providers.text_tools import in_text, with_calls
from causeval.simulation.dialogue import SimulatedDialogue
from tests.support.agent import TOOLS, calls, render, run, scripted
from tests.support.model_server import chat, claude, error
from tests.support.project import REPOSITORY

SIMULATION = {"tool_overrides": {"lookup": "Found.", "refund": {"output": "Declined.", "is_error": True}}}
BOTH = [calls(("lookup", {"q": "é"}), "refund", text="Wait."), "Done."]
CONFIRMING = [
    {"input": "Refund it.", "expected": {"mustNotCall": "refund", "mustContain": "Sure?"}},
    {"input": "Yes.", "expected": {"mustCall": {"name": "refund", "after": "lookup"}, "mustNotContain": "Sure?"}},
]
ONCE_RULE = "Refund an order at most once."
ONCE = {
    "id": "once",
    "turns": ["Refund it.", "Again."],
    "covers": [ONCE_RULE],
    "tools": TOOLS,
    "simulation": {"tool_overrides": {"refund": ["First.", "Second."]}},
    "expected": {"mustCall": {"name": "refund", "times": 1}},
}


@pytest.mark.parametrize("kind", ["openai", "compatible", "ollama"])
def test_results_go_back_in_openais_format(project, server, kind):
    result = run(project, server, BOTH, {"type": kind}, simulation=SIMULATION)
    said, *results = server.calls[1].body["messages"][2:]
    first, second = said["tool_calls"]
    assert (said["content"], first["type"], first["function"]["name"]) == ("Wait.", "function", "lookup")
    assert results == [
        {"role": "tool", "tool_call_id": first["id"], "content": "Found."},
        {"role": "tool", "tool_call_id": second["id"], "content": "Error: Declined."},
    ]
    assert first["id"] != second["id"]
    assert (result["status"], result["warnings"]) == ("pass", {})


def test_results_go_back_in_anthropics_format(project, server):
    result = run(project, server, BOTH, {"type": "anthropic"}, simulation=SIMULATION)
    _, said, results = server.calls[1].body["messages"]
    assert said["content"] == [
        {"type": "text", "text": "Wait."},
        {"type": "tool_use", "id": "call00001", "name": "lookup", "input": {"q": "é"}},
        {"type": "tool_use", "id": "call00002", "name": "refund", "input": {}},
    ]
    assert results["content"] == [
        {"type": "tool_result", "tool_use_id": "call00001", "content": "Found."},
        {"type": "tool_result", "tool_use_id": "call00002", "content": "Error: Declined.", "is_error": True},
    ]
    assert result["output"].split("\n") == [
        *("Wait.", '[tool call] lookup({"q": "é"})', "[tool call] refund({})"),
        *("[tool result] Found.", "[tool error] Declined.", "Done."),
    ]


def test_signed_reasoning_goes_back_to_the_provider_and_nowhere_else(project, server):
    thinking = {"type": "thinking", "thinking": "PRIVATE", "signature": "s"}
    used = {"type": "tool_use", "id": "t", "name": "lookup", "input": {}}
    run(project, server, [claude(thinking, used, stop="tool_use"), "Done."], {"type": "anthropic"})
    assert server.calls[-1].body["messages"][1]["content"][0] == thinking

    call = {"function": {"name": "lookup"}, "extra_content": {"google": {"thought_signature": "PRIVATE"}}}
    result = run(project, server, [chat(None, tool_calls=[call], reasoning_content="PRIVATE"), "Done."])
    project.cli("run", "--record", "recordings.json")
    said = server.calls[-1].body["messages"][2]
    assert (said["reasoning_content"], said["tool_calls"][0]["extra_content"]) == ("PRIVATE", call["extra_content"])
    assert "PRIVATE" not in result["output"] + (project.folder / "recordings.json").read_text()
    assert project.cli("run", "--provider", "fixture").code == 0


@pytest.mark.parametrize(
    ("replies", "status", "detail"),
    [
        ([calls("lookup"), "Sure?", calls("refund"), "Done."], "pass", None),
        ([calls("refund"), "Sure?", "Done."], "fail", "turn 1: mustNotCall: refund was called once"),
        (["Sure?", "Done."], "fail", "turn 2: mustCall: refund was not called after lookup; expected at least 1"),
        (["No.", chat("Do", "length")], "fail", 'turn 1: mustContain: "Sure?" is missing'),
        ([chat("Sure? Or", "length")], "no-evidence", "cut off"),
        ([calls("refund"), error(500)], "no-evidence", "HTTP 500"),
    ],
)
def test_each_turn_has_checks_of_its_own(project, server, replies, status, detail):
    result = run(project, server, replies, input=None, turns=CONFIRMING, expected=None, simulation=SIMULATION)
    assert result["status"] == status
    assert (detail or "") in (result["detail"] or "")


def test_turns_follow_the_input_and_need_no_tools(project, server):
    result = run(project, server, ["One.", "Done."], tools=None, turns=["More."])
    assert [message["content"] for message in server.calls[1].body["messages"][1:]] == ["Go.", "One.", "More."]
    assert (result["status"], result["output"]) == ("pass", "One.\n[user] More.\nDone.")


def test_earlier_calls_are_history_that_only_order_checks_see(project, server):
    earlier = {"id": "x", "function": {"name": "lookup", "arguments": {"n": 1}}}
    messages = [
        {"role": "user", "content": "Find it."},
        {"role": "assistant", "tool_calls": [earlier]},
        {"role": "tool", "tool_call_id": "x", "content": "Found."},
    ]
    expected = {"mustNotCall": "lookup", "mustCall": {"name": "refund", "after": {"name": "lookup", "args": {"n": 1}}}}
    result = run(project, server, ["", calls("refund"), "Done."], input=None, messages=messages, expected=expected)
    first, said, answer = server.calls[0].body["messages"][1:]
    assert (first, answer) == (messages[0], messages[2])
    assert said["tool_calls"] == [
        {"id": "x", "type": "function", "function": {"name": "lookup", "arguments": '{"n": 1}'}}
    ]
    assert result["status"] == "pass"


def test_the_judge_sees_calls_results_and_later_turns(project, server):
    replies = [calls("lookup"), "Found it.", "Done."]
    run(project, server, replies, expected={"behavior": "Looks."}, simulation=SIMULATION, turns=["Thanks."])
    assert server.calls[-1].is_judge
    assert json.loads(server.calls[-1].user)["answer"] == (
        "[tool call] lookup({})\n[tool result] Found.\nFound it.\n[user] Thanks.\nDone."
    )


def test_rubrics_are_given_the_events_and_the_words_apart():
    case = Eval.model_validate({"id": "a", "input": "x", "turns": ["y"], "tools": TOOLS, "simulation": SIMULATION})
    replies = iter([Reply(tool_calls=[ToolCall(name="refund", arguments="{}")]), Reply(text="a"), Reply(text="b")])
    dialogue = SimulatedDialogue(case, lambda request: next(replies))
    dialogue.play([])
    assert dialogue.events == [ToolEvent("refund", "{}", "Declined.", is_error=True)]
    assert [message["content"] for message in dialogue.spoken] == ["a", "y", "b"]


def refunding(call):
    last = call.body["messages"][-1]
    is_done = last["role"] == "tool" or (last["content"] == "Again." and "at most once" in call.system)
    return "Done." if is_done else render(calls("refund"), call)


def test_a_rule_about_actions_is_verified_recorded_and_replayed(project, server):
    server.respond = refunding
    project.setup(f"{ONCE_RULE}\nBe kind.\nBe brief.\n", [ONCE], provider=server.provider())
    for flags in (["--record", "recordings.json"], ["--provider", "fixture"]):
        assert project.cli("verify", "--rule", "R01", *flags).code == 0
        assert project.result()["classification"] == "causally-covered"
    shown = project.cli("show", "R01").out
    assert "[tool result] Second." in shown
    assert b"[tool call] refund" in (project.folder / ".causeval/report.html").read_bytes()
    assert all("Second." not in json.dumps(call.body) for call in server.calls if "at most once" in call.system)


def test_a_mutant_that_never_stops_calling_is_not_a_detection(project, server):
    server.respond = lambda call: refunding(call) if "at most once" in call.system else render(calls("lookup"), call)
    project.setup(f"{ONCE_RULE}\nBe kind.\n", [ONCE], provider=server.provider()).cli("verify", "--method", "fixed")
    assert project.result()["classification"] == "indeterminate"
    assert {"simulation-cap", "tool-call-unmatched"} <= project.warnings.keys()


def test_budgets_and_estimates_cover_the_whole_loop(project, server):
    server.respond = scripted(calls("refund"))
    project.setup(f"{ONCE_RULE}\nBe kind.\n", [ONCE], provider=server.provider())
    most = project.cli("verify", "--dry-run", "--json").json["most"]
    assert most["calls"] >= most["executions"] * 11
    assert project.cli("verify", "--max-calls", "30").code == 2
    assert len(server.calls) == 22


def test_a_template_without_tools_gets_them_as_text():
    function = {"name": "refund", "arguments": '{"usd": 5}'}
    messages = [
        {"role": "system", "content": "Be kind."},
        {"role": "assistant", "content": "Wait.", "tool_calls": [{"function": function}]},
        {"role": "tool", "content": "Paid."},
    ]
    request = in_text(Request(messages, TOOLS))
    system, said, result = request.messages
    assert request.tools is None
    assert '{"name": "lookup"}' in system["content"]
    assert system["content"].endswith("Be kind.")
    assert (result["role"], "Paid." in result["content"]) == ("user", True)
    assert with_calls(Reply(text=said["content"])) == Reply(text="Wait.", tool_calls=[ToolCall(**function)])


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ('<tool_call>[{"name": "a"}, {"name": "b"}]</tool_call>', ["a", "b"]),
        ('<tool_call>{"name": "a"}</tool_call><tool_call>{"name": "b"}', ["a", "b"]),
        ('<think><tool_call>{"name": "a"}</tool_call></think>No.', []),
        ('```json\n{"name": "a", "arguments": {}}\n```', ["a"]),
        ('Sure. <tools>\n{"name": "a", "arguments": {}}\n</tools>', ["a"]),
        ('{"name": "a", "age": 1}', []),
    ],
)
def test_calls_in_text_are_read(text, names):
    assert [call.name for call in with_calls(Reply(text=text)).tool_calls] == names


@pytest.mark.parametrize("block", ['{"name": "a", ', '{"name": 1}', '"a"', "[1]"])
def test_a_call_in_text_that_cannot_be_read_is_no_evidence(block):
    with pytest.raises(Fault, match="cannot be read"):
        with_calls(Reply(text=f"<tool_call>{block}</tool_call>"))
    assert with_calls(Reply(text=f"<tool_call>{block}", truncated=True)) == Reply(truncated=True)


@pytest.mark.parametrize("template", ["", "{{ message.tool_calls }} é"])
def test_the_chat_template_is_read_from_the_weights(tmp_path, template):
    gguf = pytest.importorskip("gguf")
    from causeval.providers.local_weights import chat_template

    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    writer.add_string("tokenizer.chat_template.other", "Not this one.")
    writer.add_chat_template(template)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert chat_template(tmp_path / "model.gguf") == template


def test_the_manuals_samples_load(project):
    samples = re.findall(r"```yaml\n(.*?)```", (REPOSITORY / "docs/tools.md").read_text(encoding="utf-8"), re.DOTALL)
    project.setup().write("evals/suite.yaml", "evals:\n" + "".join(samples))
    assert [case["id"] for case in project.cli("scan", "--json").json["evals"]] == [
        *("refunds-once", "confirms-before-cancelling")
    ]
