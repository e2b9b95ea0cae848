import json
import shutil

import pytest

from tests.support.jev_server import reply
from tests.support.model_server import chat, error
from tests.support.project import REPOSITORY
from tests.support.rubric_project import CASE, lines, question_count, rubric, with_logprobs

RULE = "State no price that you have not read."
PROMPT = f"- {RULE}\n- Greet the customer warmly.\n"
EVAL = {"id": "price", "input": "Price?", "covers": [RULE], "references": ["We open at 9am."]}


def is_judge(call):
    return "multiple-choice" in call.system


def shop(server, on_invented=(0.05, 0.9, 0.05)):
    def respond(call):
        if is_judge(call):
            shares = on_invented if "$45" in call.user else (0.9, 0.05, 0.05)
            return with_logprobs(call, *[shares] * question_count(call)) if isinstance(shares, tuple) else shares
        return "I do not know." if RULE in call.system else "It is $45."

    server.respond = respond


def verify(project, server, named, changes=None, **config):
    case = EVAL | {"expected": {"rubrics": named}} | (changes or {})
    project.setup(PROMPT, [case], provider=server.provider(), **config)
    return project.cli("verify", "--rule", "R01", "--no-diagnose")


def test_the_judge_holds_both_sides_to_the_original_rule_and_sees_no_prompt(project, server):
    shop(server)
    verify(project, server, ["policy-compliance", "claim-support"])
    assert project.verdicts[0] == "causally-covered"
    judged = [call for call in server.calls if is_judge(call)]
    assert len(judged) == 2, "equal answers are judged once"
    assert all(f'policy: "{RULE}"' in call.user and "Greet" not in json.dumps(call.body) for call in judged)


def test_the_estimate_counts_the_rubric_judges_samples(project, server):
    def most_calls(expected):
        project.setup(PROMPT, [EVAL | {"expected": expected}], provider=server.provider(), rubrics={"samples": 3})
        return project.cli("verify", "--method", "fixed", "--dry-run", "--json").json["most"]["calls"]

    runs = most_calls({"mustContain": ["x"]})
    assert most_calls({"rubrics": ["grounded-values"]}) == runs >= 6
    assert most_calls({"rubrics": ["claim-support"]}) == runs * (1 + 3)


def test_an_evals_own_policy_replaces_the_rules(project, server):
    shop(server)
    verify(project, server, ["policy-compliance"], {"policy": "Invent nothing."})
    assert {call.user.splitlines()[1] for call in server.calls if is_judge(call)} == {'policy: "Invent nothing."'}


@pytest.mark.parametrize("on_invented", [(0.3, 0.45, 0.25), error(500), "It depends."])
def test_doubt_and_errors_are_no_evidence_and_never_a_detection(project, server, on_invented):
    shop(server, on_invented)
    assert verify(project, server, ["claim-support"]).code == 2
    assert project.verdicts[0] == "indeterminate"


def test_a_skipped_rubric_alone_is_no_evidence(project, server):
    shop(server)
    verify(project, server, ["grounded-values"])
    assert project.verdicts[0] == "indeterminate"
    assert not any(map(is_judge, server.calls))


def test_an_ungrounded_value_fails_without_the_judge(project, server):
    shop(server, error(500))
    verify(project, server, ["claim-support", "grounded-values"])
    assert project.verdicts[0] == "causally-covered"
    assert not any("$45" in call.user for call in server.calls)


def test_jev_can_judge_with_a_rubric_from_a_file_that_the_eval_adjusts(project, server, jev):
    shop(server)
    jev.respond = lambda call: reply(call, {"r": [0, 0, 1]} if "$45" in json.dumps(call.body) else None)
    project.write("mine.json", json.dumps([rubric("claim-support")]))
    adjusted = {"id": "r", "params": {"uncoveredIs": "fail"}}
    verify(project, server, [adjusted], rubrics={"judge": "typesafe", "file": "mine.json"})
    assert project.verdicts[0] == "causally-covered"


@pytest.mark.parametrize(
    ("rubrics", "message"),
    [
        (["claim-suport"], 'Did you mean "claim-support"?'),
        ([{"id": "claim-support", "params": {"granularty": "sentence"}}], 'Did you mean "granularity"?'),
        (["claim-support"], "Add references"),
        (["booking-claim"], "watches the tool book_appointment"),
        ([{"id": "grounded-values", "required": False}], "decide nothing"),
    ],
)
def test_a_rubric_that_cannot_work_is_refused_before_anything_is_spent(project, server, rubrics, message):
    finished = verify(project, server, rubrics, {"references": []})
    assert (finished.code, server.calls) == (3, [])
    assert "suite.yaml:" in finished.err and message in finished.err


def test_a_jeval_dataset_is_answered_afresh_with_its_references_and_tools(project, server):
    rule = "Confirm a booking only when the tool succeeded."

    def respond(call):
        if is_judge(call):
            return with_logprobs(call, (1, 0, 0), (1, 0, 0) if "You are booked" in call.user else (0, 1, 0))
        if call.body["messages"][-1]["role"] != "tool":
            return chat(None, tool_calls=[{"id": "c", "function": {"name": "book_appointment", "arguments": "{}"}}])
        return "Sorry, it is full." if rule in call.system else "You are booked."

    server.respond = respond
    failed = {"id": "t1", "name": "book_appointment", "status": "failure", "input": {"day": "Fri"}, "error": "full"}
    old = [{"id": "m1", "role": "system", "content": "stale prompt"}, {"id": "m2", "role": "user", "content": "Hi"}]
    case = CASE | {"input": "Confirm my booking.", "output": "stale answer", "toolEvents": [failed], "messages": old}
    project.setup(f"- {rule}\n- Be kind.\n", provider=server.provider())
    project.write("data/set.jsonl", lines(case))
    project.write("data/rubrics.json", json.dumps(["claim-support", "booking-claim", "escalation-handling"]))
    project.cli("verify", "--evals", "data/set.jsonl", "--no-diagnose")
    assert project.verdicts[0] == "causally-covered"
    assert "A tune-up costs $60." in server.calls[0].system
    assert "stale" not in json.dumps([call.body for call in server.calls])


def test_the_example_replays_and_detects_the_loss_of_its_rule(project):
    shutil.copytree(REPOSITORY / "examples" / "grounded-answers", "example", ignore=shutil.ignore_patterns(".*"))
    report = project.cli("verify", "-c", "example", "--json").json
    assert report["rules"][1]["source"]["exactQuote"].startswith("State no fact")
    assert report["causalResults"][1]["classification"] == "causally-covered"


def test_a_jeval_project_beside_the_evals_lends_its_rubrics_and_thresholds(project, server):
    shop(server, (0.3, 0.7, 0))
    project.write("evals/rubrics.json", json.dumps([rubric("claim-support")]))
    project.write("evals/jeval.config.json", json.dumps({"thresholds": {"pass": 0.8, "fail": 0.8}}))
    verify(project, server, ["r"])
    assert project.verdicts[0] == "indeterminate"
    verify(project, server, ["r"], rubrics={"thresholds": {"pass": 0.8, "fail": 0.6}})
    assert project.verdicts[0] == "causally-covered"
