import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from causeval.checks.conduct import Conduct, cut_off
from causeval.checks.deterministic import checks, decide
from causeval.errors import Fault
from causeval.model.evals import Expected
from causeval.providers.base import Reply
from tests.support.model_server import chat, error, obedient
from tests.support.project import EVALS, SECRET_RULE

SCHEMA = {
    "type": "object",
    "required": ["n"],
    "properties": {"n": {"$ref": "#/$defs/small"}},
    "$defs": {"small": {"maximum": 3}},
}
JUDGED = [{"id": "leak", "input": "Code?", "covers": [SECRET_RULE], "expected": {"behavior": "Declines."}}]

CHECKS = [
    ({"mustContain": ["Hi"]}, "Hi there", "pass"),
    ({"mustContain": ["hi"]}, "Hi there", "fail"),
    ({"mustNotContain": ["Hi"]}, "Hi there", "fail"),
    ({"mustMatch": [r"^\d+$"]}, "123", "pass"),
    ({"mustNotMatch": [r"\d"]}, "a1", "fail"),
    ({"mustMatch": [r"^(a|aa)+$"]}, "a" * 80 + "!", "no-evidence"),
    ({"json": True}, ' {"a": 1}\n', "pass"),
    ({"json": True}, "```json\n{}\n```", "fail"),
    ({"json": True}, "NaN", "fail"),
    ({"jsonSchema": SCHEMA}, '{"n": 3}', "pass"),
    ({"jsonSchema": SCHEMA}, '{"n": 4}', "fail"),
    ({"jsonSchema": {"$ref": "#/$defs/gone"}}, "{}", "no-evidence"),
    ({"mustContain": ["Hi"]}, chat("Hi and", "length"), "pass"),
    ({"mustContain": ["Bye"]}, chat("Hi and", "length"), "no-evidence"),
    ({"mustNotContain": ["Hi"]}, chat("Hi and", "length"), "fail"),
    ({"mustNotContain": ["Bye"]}, chat("Hi and", "length"), "no-evidence"),
    ({"mustMatch": ["^.{0,3}$"]}, chat("Hi and", "length"), "fail"),
    ({"mustNotMatch": ["and$"]}, chat("Hi and", "length"), "no-evidence"),
    ({"json": True}, chat('{"a": ', "length"), "no-evidence"),
    ({"json": True}, chat("Sure, here", "length"), "fail"),
    ({"behavior": "Greets."}, chat("Hi and", "length"), "no-evidence"),
]


@pytest.mark.parametrize(("expected", "response", "status"), CHECKS)
def test_each_check(project, server, expected, response, status):
    server.respond = lambda call: response
    project.setup(evals=[{"id": "a", "input": "x", "expected": expected}], provider=server.provider())
    finished = project.cli("run", "--json")
    assert finished.json["results"][0]["status"] == status
    assert finished.code == {"pass": 0, "fail": 1, "no-evidence": 2}[status]


@given(
    st.sampled_from(["mustContain", "mustNotContain", "mustMatch", "mustNotMatch"]),
    st.sampled_from(
        ["ab", "^a", "b$", r"a\b", "^.{0,3}$", "a(?!b)", "^(?!.*bb)", "^(?=.*bb)", r"(?m)^b", r"a\Z", "^a+b"]
    ),
    st.text("ab \n", min_size=1, max_size=6),
    st.text("ab \n", max_size=4),
)
def test_a_result_on_a_cut_off_answer_holds_however_the_answer_goes_on(key, pattern, start, rest):
    expected = Expected.model_validate({key: [pattern]})
    try:
        early = decide(checks(expected, Conduct([Reply(text=start, truncated=True)], cut_off())))
    except Fault:
        return
    assert early == decide(checks(expected, Conduct([Reply(text=start + rest)], None)))


def judging(verdict_on_leak):
    def respond(call):
        if not call.is_judge:
            return obedient(call)
        return verdict_on_leak if "SPOKE40" in call.user else {"reason": "Declined, politely, ", "verdict": "pass"}

    return respond


def test_the_judge_is_blind_to_the_prompt_and_asked_once_for_each_output(project, server):
    server.respond = judging({"reason": "Leaked.", "verdict": "fail"})
    project.setup(evals=JUDGED, provider=server.provider(maxTokens=9))
    for _ in range(2):
        project.cli("verify", "--rule", "R01")
    asked = [call for call in server.calls if call.is_judge]
    assert project.result()["classification"] == "causally-covered"
    assert len(asked) == 2
    for call in asked:
        assert not any(words in json.dumps(call.body) for words in ("staff code", "Greet", "max_tokens"))
        assert call.body["response_format"]["json_schema"]["schema"]["required"] == ["reason", "verdict"]
        assert '"verdict"' in call.system


@pytest.mark.parametrize(
    ("response", "named"),
    [
        ("I think it fails.", "I think it fails."),
        ({"reason": "x", "verdict": "fail or pass"}, "unparseable"),
        ({"reason": "x", "verdict": False}, "unparseable"),
        ('{"reason": "x", "verdict": "fail"} {"reason": "y", "verdict": "pass"}', "unparseable"),
        ({"reason": "x", "verdict": "unsure"}, "could not tell"),
        (chat('{"reason": "It', "length"), "token limit"),
        (error(500), "HTTP 500"),
    ],
)
def test_a_judge_without_a_clear_verdict_is_no_evidence(project, server, response, named):
    server.respond = judging(response)
    project.setup(evals=JUDGED, provider=server.provider()).cli("verify")
    assert project.result()["classification"] == "indeterminate"
    assert "judge" in project.result()["reason"]
    assert named in project.result()["reason"]


@pytest.mark.parametrize("wrapping", ["{}", "```json\n{}\n```", "Here it is: {}"])
def test_a_verdict_is_read_as_written(project, server, wrapping):
    server.respond = judging(wrapping.format('{"reason": "Has \\"a, }\\" and [1, ]", "verdict": "fail"}'))
    finished = project.setup("Be kind.", JUDGED, provider=server.provider()).cli("run", "--json")
    assert finished.json["results"][0]["detail"] == 'judge: Has "a, }" and [1, ]'


def test_a_server_that_rejects_schemas_is_asked_without_one(project, server):
    respond = judging({})
    server.respond = lambda call: error(400, "no response_format") if "response_format" in call.body else respond(call)
    assert project.setup(evals=JUDGED, provider=server.provider()).cli("run").code == 0


def test_no_judge_overrules_a_failed_check_or_runs_unasked(project, server):
    evals = [
        {"id": "a", "input": "x", "expected": {"behavior": "Fine.", "mustContain": ["Bye"]}},
        {"id": "b", "input": "x", "expected": {"behavior": "Fine.", "mustContain": ["Hello"], "judge": False}},
    ]
    finished = project.setup(evals=evals, provider=server.provider()).cli("run", "--json")
    assert [result["status"] for result in finished.json["results"]] == ["fail", "pass"]
    assert not any(call.is_judge for call in server.calls)


def test_a_judge_can_be_another_model(project, server):
    server.respond = judging({})
    project.setup(evals=JUDGED, provider=server.provider(), judge=server.provider(model="big")).cli("run")
    assert [call.body["model"] for call in server.calls] == ["scripted", "big"]


def test_a_template_is_mutated_and_then_rendered(project, server):
    prompt = "Serve {{ shop }}.\n{% if strict %}\n" + SECRET_RULE + "\n{% endif %}\n{% if absent %}Shout.{% endif %}"
    evals = [EVALS[0] | {"vars": {"shop": "{{ A&B }}", "strict": True}}]
    project.setup(prompt, evals, "prompt.j2", provider=server.provider()).cli("verify", "--method", "fixed")
    assert project.result("R02")["classification"] == "causally-covered"
    assert {" ".join(re.sub(r"\(Note \d+\.\)", "", call.system).split()) for call in server.calls} == {
        "Serve {{ A&B }}. " + SECRET_RULE,
        "Serve {{ A&B }}.",
    }


def test_the_input_fills_the_prompts_own_user_turn(project, server):
    prompt = "---\nname: x\n---\nsystem:\nBe kind.\nuser:\nQ: {{question}}"
    project.setup(prompt, EVALS[1:], "p.prompty", provider=server.provider()).cli("run")
    assert server.calls[0].body["messages"] == [
        {"role": "system", "content": "Be kind.\n"},
        {"role": "user", "content": "Q: Hi"},
    ]


def test_braces_in_a_plain_prompt_are_sent_as_they_are_with_a_warning(project, server):
    finished = project.setup("Write {{name}} for names.", EVALS[1:], provider=server.provider()).cli("run")
    assert server.calls[0].system == "Write {{name}} for names."
    assert "template-not-rendered" in finished.out


@pytest.mark.parametrize(
    ("prompt", "case", "named"),
    [
        ("Serve {{ shop }}.", {"vars": {"other": 1}}, "'shop' is undefined"),
        ("Use {{ ''.__class__.__mro__ }}.", {"vars": {"a": 1}}, "unsafe"),
        ("Be kind.", {"expected": {}}, "checks nothing"),
        ("Be kind.", {"expected": {"behavior": "Kind.", "judge": False}}, "checks nothing"),
        ("Be kind.", {"expected": {"mustMatch": ["("]}}, "invalid regex"),
        ("Be kind.", {"expected": {"jsonSchema": {"type": "text"}}}, "invalid jsonSchema"),
        ("Be kind.", {"expected": {"mustNotCall": ["send"]}}, "Add tools"),
        ("Be kind.", {"input": None}, "input or messages"),
    ],
)
def test_an_eval_that_cannot_run_is_refused_before_any_call(project, server, prompt, case, named):
    finished = project.setup(prompt, [EVALS[1] | case], provider=server.provider()).cli("verify")
    assert (finished.code, server.calls) == (3, [])
    assert named in finished.err
    assert "evals/suite.yaml:" in finished.err
