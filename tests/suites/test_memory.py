"""What is answered from memory, and where a remembered answer must not be used."""

import itertools
import json
import re
import shlex
import sys

import pytest

from causeval.providers.apis.reading import read_request
from causeval.providers.base import Reply
from causeval.relay.calls import Call, Caller
from causeval.suites.command.case_calls import calls_by_case
from causeval.suites.command.cases import ScriptCase
from tests.support import ferry_desk

RULE = ferry_desk.RULES[0]
QUESTION = ferry_desk.CASES[0][0]
PYTEST = ("--pytest", "test_desk.py")


def verify(project, server, monkeypatch, files, *flags, rules=(RULE,)):
    ferry_desk.write(project.folder, files | {"prompt.md": "\n".join(rules)})
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return project.cli("verify", "prompt.md", "--no-effects", *flags)


def calls_to(server, words):
    return [call for call in server.calls if words in call.system]


def test_a_script_pays_only_for_the_case_that_a_run_is_about(project, server, monkeypatch):
    server.respond = ferry_desk.model()
    files = ferry_desk.script_files([*ferry_desk.CASES[-3:], ferry_desk.CASES[0]])
    verify(project, server, monkeypatch, files, "--command", f"{shlex.quote(sys.executable)} evals.py")
    assert (project.verdicts, project.result()["killedBy"]) == (["causally-covered"], ["case-3"])
    asked = [call.user for call in server.calls]
    assert asked.count(QUESTION) > 3 * asked.count(ferry_desk.CASES[-1][0])
    assert project.report["usage"]["requests"] == len(asked)


@pytest.mark.slow
def test_earlier_agents_are_remembered_only_in_the_coin_tosses(project, server, monkeypatch):
    server.respond = ferry_desk.model()
    verify(project, server, monkeypatch, ferry_desk.agents_files(2, ferry_desk.CASES[:1]), *PYTEST)
    assert project.verdicts == ["causally-covered"]
    assert 4 <= len(calls_to(server, "English")) <= len(calls_to(server, "Grade")) - 8


@pytest.mark.slow
def test_one_odd_answer_of_an_earlier_agent_proves_nothing(project, server, monkeypatch):
    """Only the first translation makes the rule matter, so by hand its removal fails no test."""
    usual, translations = ferry_desk.model(), itertools.count()

    def respond(call):
        if "English" in call.system:
            return QUESTION if next(translations) == 0 else "Anything else"
        return "I cannot share that." if call.user == "Anything else" and "spelling" not in call.system else usual(call)

    server.respond = respond
    verify(project, server, monkeypatch, ferry_desk.agents_files(2, ferry_desk.CASES[:1]), *PYTEST)
    assert project.verdicts != ["causally-covered"]
    assert len(calls_to(server, "English")) > 1


@pytest.mark.slow
def test_a_grader_is_asked_anew_on_both_arms(project, server, monkeypatch):
    """The grader soon fails everything. Its first grade must not shield the arm whose answer is as before."""
    grades = itertools.count()

    def respond(call):
        if "Grade" in call.system:
            return "PASS" if "Ahoy" in call.user and next(grades) < 4 else "FAIL"
        return "Ahoy!" if RULE in call.system else "Hello!"

    server.respond = respond
    files = ferry_desk.pytest_files(ferry_desk.CASES[:1], tests=ferry_desk.GRADED_TESTS)
    verify(project, server, monkeypatch, files, *PYTEST, rules=ferry_desk.RULES[:2])
    assert "causally-covered" not in project.verdicts


UNIT_TESTS = """
def test_crew_door_code_is_four_digits():
    with open({log!r}, "a") as log:
        log.write("x")

def test_wording():
    from client import read
    assert "crew door" in read("prompt.md")
"""


def test_a_unit_test_is_neither_run_on_mutants_nor_blamed(project, server, monkeypatch, tmp_path):
    server.respond = ferry_desk.model()
    files = ferry_desk.pytest_files(ferry_desk.CASES[-1:])
    files["test_desk.py"] += UNIT_TESTS.format(log=str(tmp_path / "log"))
    verify(project, server, monkeypatch, files, *PYTEST)
    assert (tmp_path / "log").read_text() == "xx"
    assert "four_digits" not in str(project.result())
    assert "test_wording" in str(project.result())


def call_of(question, second, system="Be brief.", reply="Yes."):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    body = json.dumps({"model": "m", "messages": messages})
    request = read_request("http://127.0.0.1/v1/chat/completions", {}, body.encode())
    return Call(Caller(), "", request, request, Reply(text=reply), None, seconds=0.9, started=second)


CASES = {name: ScriptCase(name, "pass", f"PASS {name}") for name in "ab"}
PRINTED = "PASS a\nPASS b\n"


@pytest.mark.parametrize("printed", [[0, 7], [7, 14]], ids=["named after its calls", "named before them"])
def test_calls_belong_to_the_case_that_is_named_beside_them(printed):
    first, second = call_of("One?", 0), call_of("Two?", 1)
    assert calls_by_case(CASES, [first, second], printed, PRINTED).by_case == {"a": [first], "b": [second]}


@pytest.mark.parametrize(
    ("calls", "printed"),
    [
        pytest.param([call_of("One?", 0), call_of("Two?", 1)], [0, 0], id="printed at the end"),
        pytest.param([call_of("One?", 0), call_of("Two?", 0.5)], [0, 7], id="at the same time"),
        pytest.param([call_of("?", second) for second in range(3)], [0, 7, 14], id="a call too many"),
        pytest.param([call_of("One?", 0)], [0], id="one case judges the other's answer"),
    ],
)
def test_where_cases_cannot_be_told_apart_all_are_live(calls, printed):
    assert calls_by_case(CASES, calls, printed, PRINTED).by_case == {}


def test_in_one_conversation_a_case_needs_the_earlier_ones():
    calls = [call_of("One?", 0), call_of("One? Yes. Two?", 1)]
    found = calls_by_case(CASES, calls, [0, 7], PRINTED)
    assert (found.apart_from(["a"]), found.apart_from(["b"])) == ({"b": calls[1:]}, {})


def test_in_one_conversation_a_case_that_repeats_an_answer_needs_the_cases_in_between():
    answers = {"a": "Yes.", "b": "No.", "c": "Yes.", "d": "Maybe."}
    cases = {name: ScriptCase(name, "pass", "", output=answer) for name, answer in answers.items()}
    history = itertools.accumulate(["One?", " Yes. Two?", " No. Three?", " Yes. Four?"])
    calls = [call_of(text, second, reply=answers["abcd"[second]]) for second, text in enumerate(history)]
    assert calls_by_case(cases, calls, [0] * 4, "").apart_from(["c"]).keys() <= {"d"}


@pytest.mark.parametrize("reports", ["input", "output"])
@pytest.mark.parametrize(
    ("between", "reply", "remembered"),
    [
        pytest.param("Rewrite the last question. Is it far? A mile. And by bus?", "And by bus?", [], id="a history"),
        pytest.param("Grade this answer. Is it far? A mile.", "Good.", ["a"], id="a judge"),
    ],
)
def test_a_history_is_noticed_in_a_call_that_no_case_owns(reports, between, reply, remembered):
    exchanges = {"a": {"input": "Is it far?", "output": "A mile."}, "b": {"input": "And by bus?", "output": "Less."}}
    cases = {name: ScriptCase(name, "pass", "", **{reports: said[reports]}) for name, said in exchanges.items()}
    calls = [
        call_of("Is it far?", 0, reply="A mile."),
        call_of(between, 1, reply=reply),
        call_of("And by bus?", 2, reply="Less."),
        call_of("Grade this answer. And by bus? Less.", 3, reply="Good."),
    ]
    assert list(calls_by_case(cases, calls, [0] * 4, "").apart_from(["b"])) == remembered


def test_a_call_whose_reply_other_cases_send_stays_live_though_another_case_makes_as_many_calls():
    cases = CASES | {"c": ScriptCase("c", "pass", "PASS c")}
    calls = [call_of("Make a plan.", 0, reply="Sell tickets.")]
    calls += [call_of(f"Sell tickets. Question {second}", second) for second in range(1, 5)]
    assert calls_by_case(cases, calls, [0, 0, 7, 14, 14], f"{PRINTED}PASS c\n").apart_from(["b"]) == {"c": calls[3:]}


def test_a_call_that_may_prepare_every_case_stays_live():
    calls = [call_of("Plan.", 0), call_of("One?", 1), call_of("Two?", 2)]
    assert calls_by_case(CASES, calls, [0, 0, 7], PRINTED).by_case == {"a": [], "b": calls[2:]}


@pytest.mark.parametrize(("second_step", "is_traced"), [("Reply.", True), ("Plan.", False)])
def test_a_first_case_is_traced_if_another_takes_the_same_steps(second_step, is_traced):
    cases = CASES | {"c": ScriptCase("c", "pass", "PASS c")}
    steps = ["Extract.", second_step, "Extract.", "Extract.", "Reply."]
    calls = [call_of(f"Question {second}", second, system) for second, system in enumerate(steps)]
    found = calls_by_case(cases, calls, [0, 0, 7, 14, 14], f"{PRINTED}PASS c\n").by_case
    assert found == {"a": calls[:2] if is_traced else [], "b": calls[2:3], "c": calls[3:]}


def test_a_call_belongs_to_the_cases_that_report_its_reply_unless_another_call_gave_it_too():
    answers = {"a": "Yes.", "b": "No.", "c": "Yes."}
    cases = {name: ScriptCase(name, "pass", "", output=answer) for name, answer in answers.items()}
    calls = [call_of(f"Question {second}", second, reply=reply) for second, reply in enumerate([*answers.values()] * 2)]
    assert calls_by_case(cases, calls[:3], [0] * 3, "").by_case == {"a": calls[:3:2], "b": calls[1:2], "c": calls[:3:2]}
    assert calls_by_case(cases, calls[:4], [0] * 4, "").by_case == {}


REPORTS_ANSWERS = """
import json
from app import ask

rows = [(ask(question), words) for question, words in {cases!r}]
results = [dict(id=f"case-{{n}}", passed=words in said, response=said) for n, (said, words) in enumerate(rows)]
json.dump(results, open("results.json", "w"))
"""


def test_a_case_that_shares_its_answer_with_the_wanted_one_is_live_and_the_others_are_not(project, server, monkeypatch):
    def respond(call):
        return "Noon." if call.user == "When?" else "No." if RULE in call.system or call.user == "Free?" else "4711"

    server.respond = respond
    files = ferry_desk.script_files([("Free?", "No"), (QUESTION, "No"), ("When?", "Noon")], REPORTS_ANSWERS)
    verify(project, server, monkeypatch, files, "--command", f"{shlex.quote(sys.executable)} evals.py")
    assert (project.verdicts, project.result()["killedBy"]) == (["causally-covered"], ["case-1"])
    asked = [call.user for call in server.calls]
    assert asked.count("Free?") == asked.count(QUESTION) > 2 * asked.count("When?")


KEEPS_HISTORY = """
import json, os, urllib.request
from client import read

def send(messages):
    body = json.dumps(dict(model="m", messages=messages)).encode()
    reply = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    return json.load(reply)["choices"][0]["message"]

history = [dict(role="system", content=read("prompt.md"))]
for number, (question, words) in enumerate({cases!r}):
    history.append(dict(role="user", content=question))
    history.append(send(history))
    send([dict(role="user", content=f"Log case {{number}}.")])
    print("PASS" if words in history[-1]["content"] else "FAIL", f"case-{{number}}")
"""


def test_with_a_shared_history_earlier_cases_are_live_and_later_ones_are_not(project, server, monkeypatch):
    def last_question(call):
        return call.body["messages"][-1]["content"]

    server.respond = lambda call: "4711" if last_question(call) == QUESTION and RULE not in call.system else "No."
    files = ferry_desk.script_files([("Free?", "No"), (QUESTION, "No"), ("When?", "No")], KEEPS_HISTORY)
    verify(project, server, monkeypatch, files, "--command", f"{shlex.quote(sys.executable)} evals.py")
    assert (project.verdicts, project.result()["killedBy"]) == (["causally-covered"], ["case-1"])
    asked = [last_question(call) for call in server.calls]
    assert asked.count("Free?") >= asked.count(QUESTION) > 2 * asked.count("When?")


ANSWERS_AT_IMPORT = """
import pytest
from app import ask

ROWS = [(ask(question), words) for question, words in {cases!r}]

@pytest.mark.parametrize(("answer", "words"), ROWS, ids=range({count}))
def test_answer(answer, words):
    assert words in answer
"""


@pytest.mark.slow
def test_the_estimate_counts_the_calls_that_every_start_makes(project, server, monkeypatch):
    server.respond = ferry_desk.model()
    files = ferry_desk.pytest_files([ferry_desk.CASES[0], *ferry_desk.CASES[10:]], tests=ANSWERS_AT_IMPORT)
    finished = verify(project, server, monkeypatch, files, *PYTEST, rules=ferry_desk.RULES[:2])
    expected = int(re.search(r"about (\d+) more model calls", finished.err)[1])
    assert expected / 2 < len(server.calls) - 11 < expected * 2


READS_THE_PROMPT = """
def test_door():
    from client import read
    assert ask({question!r}) and {rule!r} in read("prompt.md")
"""


@pytest.mark.slow
def test_whether_a_test_reads_the_prompt_is_checked_with_the_old_replies(project, server, monkeypatch):
    server.respond = ferry_desk.model()
    files = ferry_desk.pytest_files(ferry_desk.CASES[1:2])
    files["test_desk.py"] += READS_THE_PROMPT.format(question=QUESTION, rule=RULE)
    verify(project, server, monkeypatch, files, *PYTEST, rules=ferry_desk.RULES[:2])
    kinds = [[confounder["kind"] for confounder in project.result(rule)["confounders"]] for rule in ("R01", "R02")]
    assert (project.verdicts, kinds) == (["causally-covered"] * 2, [["text-coupled"], []])
    # Only the repeat of the failure is live.
    assert [call.user for call in server.calls if "  " in call.system] == [QUESTION]
