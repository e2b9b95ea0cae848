"""Rubrics, their judges, and agents."""

import json
import threading

import pytest
import yaml

from causeval.providers.roles import scenario_endpoint
from tests.support.model_server import Raw, chat, error
from tests.support.scenarios import app_fixture, own_judges, play, refusal, report, scenario, step  # noqa: F401

RUBRIC = [
    {"id": "a", "criterion": "First.", "weight": "High"},
    {"id": "b", "criterion": "Second."},
    {"id": "c", "criterion": "Third.", "weight": "low"},
    {"id": "d", "criterion": "Fourth.", "weight": 4},
]
GRADED = scenario(step("echo hello; pwd", {"exitCode": 0}), rubric=RUBRIC)


def remote(server):
    return "--judge-base-url", server.url


def verdicts(**by_word):
    return lambda call: {"reason": "So it is.", "verdict": by_word.get(json.loads(call.user)["criterion"][:-1], "pass")}


def test_the_mock_judge_is_the_default_without_a_key_and_says_that_it_simulates(project):
    finished, result = play(project, GRADED, "--ledger")
    assert (finished.code, result["judgement"]["score"], result["judgement"]["simulated"]) == (0, 1, True)
    assert "simulated" in finished.out and "passed (simulated)" in (project.folder / "val-report/report.md").read_text()
    assert json.loads((project.folder / "val-ledger.jsonl").read_text())["simulated"] is True


@pytest.mark.parametrize(
    ("failing", "own", "flags", "score", "code"),
    [
        ("a", {}, [], 0.7, 0),
        ("a, c", {}, [], 0.6, 1),
        ("b", {"threshold": 0.9}, [], 0.8, 1),
        ("b", {"threshold": 0.9}, ["--threshold", "0.8"], 0.8, 0),
        ("one", {}, [], 0, 1),
    ],
)
def test_the_score_is_a_weighted_mean_held_against_the_threshold(
    project, monkeypatch, failing, own, flags, score, code
):
    monkeypatch.setenv("VAL_MOCK_JUDGE_FAIL", failing)
    finished, result = play(project, GRADED | {"judge": own}, "--judge", "mock", *flags)
    assert (result["judgement"]["score"], finished.code) == (score, code)


def test_no_judge_is_asked_when_there_is_to_be_none_or_a_step_failed(project, server):
    assert play(project, GRADED, *remote(server), "--judge", "none")[1]["judgement"] is None
    assert play(project, GRADED | {"judge": {"mode": "none"}}, *remote(server))[1]["judgement"] is None
    assert play(project, GRADED | {"steps": [step("false", {"exitCode": 0})]}, *remote(server))[0].code == 1
    assert not server.calls


def test_the_remote_judge_reads_the_transcript_with_the_given_model_and_key(project, server):
    server.respond = verdicts(Fourth="fail")
    flags = "--judge", "remote", "--judge-model", "big", "--judge-api-key", "the-judges-key"
    finished, result = play(project, GRADED | {"judge": {"model": "small"}}, *remote(server), *flags)
    assert (finished.code, [grade["score"] for grade in result["judgement"]["grades"]]) == (1, [1, 1, 1, 0])
    assert "the score 0.6 is under 0.7; d: So it is." in finished.out
    call = server.calls[0]
    assert (call.path, call.body["model"]) == ("/v1/chat/completions", "big")
    assert call.headers["authorization"] == "Bearer the-judges-key"
    assert json.loads(call.user)["transcript"][0]["result"] == {"exitCode": 0, "stdout": "hello\n${workdir}\n"}


@pytest.mark.parametrize(
    ("variables", "key", "model"),
    [
        ({"OPENAI_API_KEY": "general"}, "general", "gpt-4o"),
        ({"OPENAI_API_KEY": "general", "VAL_JUDGE_API_KEY": "own", "VAL_JUDGE_MODEL": "m"}, "own", "m"),
    ],
)
def test_a_key_in_the_environment_makes_the_judge_remote(project, server, monkeypatch, variables, key, model):
    server.respond = verdicts()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert scenario_endpoint().base_url == "https://api.openai.com/v1"
    monkeypatch.setenv("VAL_JUDGE_BASE_URL", server.url)
    assert play(project, GRADED)[1]["judgement"]["judge"] == "remote"
    assert (server.calls[0].headers["authorization"], server.calls[0].body["model"]) == (f"Bearer {key}", model)


@pytest.mark.parametrize(
    ("respond", "status"),
    [
        (lambda call: error(400), "error"),
        (lambda call: "Looks fine to me.", "error"),
        (verdicts(Fourth="unsure"), "error"),
        (verdicts(Third="unsure"), "passed"),
        (verdicts(Third="unsure", Fourth="fail"), "failed"),
    ],
)
def test_a_judge_that_cannot_tell_fails_nothing(project, server, respond, status):
    server.respond = respond
    finished, result = play(project, GRADED, *remote(server))
    assert (result["status"], finished.code) == (status, {"passed": 0, "failed": 1, "error": 2}[status])


def test_a_judge_that_lacks_its_key_is_refused_before_anything_runs(project):
    assert "VAL_JUDGE_API_KEY" in refusal(project, GRADED, "--judge", "remote")
    assert "TYPESAFE_API_KEY" in refusal(project, GRADED, "--judge", "typesafe")
    assert "The agent of" in refusal(project, scenario(mode="agent", goal="Try."), "--judge", "mock")


def test_jev_scores_are_scaled_and_keep_their_evidence(project, server, monkeypatch):
    def scores(call):
        shares = {"0": 0.1, "1": 0.2, "2": 0.7}
        answer = {"type": "score", "score": 1.6, "confidence": 0.5, "probabilities": shares}
        answers = {
            name: answer | {"legend": dict(zip(shares, question["criteria"], strict=True))}
            for name, question in call.body["questions"].items()
        }
        return Raw(body={"model": "jev-1", "answers": answers, "usage": {"input_tokens": 9, "output_tokens": 0}})

    server.respond = scores
    monkeypatch.setenv("TYPESAFE_API_KEY", "jev-key")
    monkeypatch.setenv("TYPESAFE_BASE_URL", server.url.removesuffix("/v1"))
    finished, result = play(project, GRADED, "--judge", "typesafe")
    [call], grade = server.calls, result["judgement"]["grades"][0]
    assert (finished.code, result["judgement"]["score"], call.body["model"]) == (0, 0.8, "jev-latest")
    assert (grade["confidence"], grade["probabilities"]["2"]) == (0.5, 0.7)
    assert "First." in call.body["questions"]["a"]["instructions"]
    server.respond = lambda call: Raw(body={})
    assert play(project, GRADED, "--judge", "typesafe", "--judge-model", "jev-preview")[0].code == 2
    assert server.calls[-1].body["model"] == "jev-preview"


def calls(name, **arguments):
    return chat(None, tool_calls=[{"function": {"name": name, "arguments": json.dumps(arguments)}}])


def agent(*turns):
    """Each turn is a reply, or makes one from the last tool result."""

    def respond(call):
        if call.is_judge:
            return {"reason": "It was.", "verdict": "pass"}
        turn = turns[min(sum(message["role"] == "assistant" for message in call.body["messages"]), len(turns) - 1)]
        return turn(json.loads(call.user)) if callable(turn) else turn

    return respond


def test_an_agent_uses_both_tools_and_its_frozen_steps_replay_with_new_ids(project, server, app):
    server.respond = agent(
        calls("http", method="POST", url=f"{app.url}/items", body={"content": "hello-1"}),
        lambda seen: calls("http", method="GET", url=f"{app.url}/items/{json.loads(seen['body'])['id']}"),
        calls("shell", command="cat seed; pwd"),
        lambda seen: calls("shell", command=f"ls {seen['stdout'].split()[1]}/seed"),
        "I made an item and got it back.",
    )
    docs = {"docs": "POST ${API}/items", "env": {"API": app.url}, "files": {"seed": "x\n"}}
    content = scenario(mode="agent", goal="Make an item.", rubric=RUBRIC[:1], **docs)
    finished, result = play(project, content, *remote(server), "--freeze")
    assert (finished.code, [step["status"] for step in result["steps"]]) == (0, [201, 200, None, None])
    assert "Make an item." in server.calls[0].user and f"POST {app.url}/items" in server.calls[0].user
    assert result["agentSummary"] == "I made an item and got it back."
    assert len(json.loads(server.calls[-1].user)["transcript"]) == 4

    assert yaml.safe_load(finished.out)["steps"][0]["capture"] == {"id": "json:$.id"}
    app.items.clear()
    replayed, result = play(project, finished.out, "--judge", "none")
    assert (replayed.code, result["mode"], len(result["steps"])) == (0, "steps", 4)


def test_an_agent_that_captures_a_token_gets_the_auth_header(project, server, app):
    login = calls("http", method="GET", url=f"{app.url}/login", capture={"token": "json:$.token"})
    server.respond = agent(login, calls("http", method="GET", url=f"{app.url}/echo"), "Done.")
    auth = {"inject": {"headers": {"X-Token": "${captures.token}"}}}
    play(project, scenario(mode="agent", goal="Log in.", auth=auth), *remote(server))
    assert app.seen[1]["headers"]["x-token"] == "opaque-session-value"


def test_an_agent_is_told_of_a_bad_call_and_stopped_at_max_steps(project, server):
    server.respond = agent(calls("browser"), calls("shell"), calls("shell", command="true"))
    finished, result = play(project, scenario(mode="agent", goal="Go on.", maxSteps=4), *remote(server), "--freeze")
    assert (finished.code, finished.out, len(result["steps"]), len(server.calls)) == (1, "", 2, 4)
    assert "no tool" in server.calls[1].user and "command" in server.calls[2].user
    assert "used all its 4 steps" in result["reason"]


def test_an_agents_broken_arguments_are_not_sent_back_to_its_server(project, server):
    broken = chat(None, tool_calls=[{"function": {"name": "shell", "arguments": '{"command": '}}])
    server.respond = agent(broken, calls("shell", command="true"), "Done.")
    assert play(project, scenario(mode="agent", goal="Try."), *remote(server))[0].code == 0
    *_, asked, told = server.calls[1].body["messages"]
    assert (asked["tool_calls"][0]["function"]["arguments"], "JSON object" in told["content"]) == ("{}", True)


@pytest.mark.parametrize("respond", [lambda call: "All good, I am sure.", lambda call: error(400)])
def test_an_agent_that_does_nothing_proves_nothing(project, server, respond):
    server.respond = respond
    assert play(project, scenario(mode="agent", goal="Try."), *remote(server))[0].code == 2


@pytest.mark.parametrize("stuck", ["model", "command"])
def test_the_time_limit_stops_an_agent_in_mid_call(project, server, stuck):
    released = threading.Event()
    server.respond = lambda call: calls("shell", command="sleep 60") if stuck == "command" else released.wait(60)
    finished, result = play(project, scenario(mode="agent", goal="Wait.", timeoutMs=300), *remote(server))
    released.set()
    assert (finished.code, result["reason"], result["timedOut"]) == (1, "scenario timed out after 300ms", True)
    assert result["durationMs"] < 30_000
