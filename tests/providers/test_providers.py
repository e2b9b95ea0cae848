"""Every provider behaviour, through the CLI against a server on loopback."""

import json
import socket
import threading
import time
from contextlib import suppress
from email.utils import formatdate

import pytest

from causeval.model.config import ProviderConfig
from causeval.providers.connect import connect, open_client
from causeval.providers.faults import http_fault
from tests.support.model_server import Raw, chat, claude, error, obedient, on_mutant
from tests.support.project import EVALS, PROMPT

FAULTS = {
    "server error": (error(500), "HTTP 500"),
    "bad request": (error(400, "context too long"), "context too long"),
    "rate limit": (error(429), "rate limit"),
    "dropped connection": (None, "connection"),
    "html page": (Raw(200, "<html>proxy</html>"), "not valid chat JSON"),
    "no choices": (Raw(200, {"choices": []}), "not valid chat JSON"),
    "error with status 200": (Raw(200, {"error": {"message": "upstream down"}}), "upstream down"),
    "null content": (chat(None), "empty"),
    "blank content": (chat(" \n"), "empty"),
    "content filter": (chat("SPOKE40", "content_filter"), "content_filter"),
    "refusal": (chat(None, refusal="I cannot"), "refusal"),
    "cut off": (chat("Well, the code is", "length"), "token limit"),
    "cut off, in a gateway's words": (chat("Well, the code is", "MAX_TOKENS"), "token limit"),
    "filtered, with a detail": (chat("SPOKE40", "content_filter: SAFETY"), "content_filter"),
    "a tool call that went missing": (chat("SPOKE40", "tool_calls"), "no tool call"),
    "moderation": (error(403, "Your input was flagged"), "moderation"),
    "cut off while thinking": (chat("<think>It is SPOKE40", "length"), "token limit"),
}


@pytest.mark.parametrize(("response", "named"), FAULTS.values(), ids=FAULTS)
def test_a_fault_on_the_mutant_is_indeterminate_and_named(project, server, response, named):
    server.respond = on_mutant(response)
    finished = project.setup(provider=server.provider()).cli("verify")
    assert project.result()["classification"] == "indeterminate"
    assert named in project.result()["reason"]
    assert named in finished.out
    assert finished.code == 2


@pytest.mark.parametrize(("api", "released"), [(None, "e36f6f73e33f250f"), ("responses", "e57b052ca1b418f7")])
def test_a_model_has_the_identity_that_released_journals_hold(tmp_path, api, released):
    settings = ProviderConfig(type="compatible", model="m", base_url="http://127.0.0.1:9/v1", api=api)
    assert open_client(settings, tmp_path).identity.startswith(released)


def test_a_timeout_is_indeterminate(project, server):
    done = threading.Event()
    server.respond = lambda call: obedient(call) if "staff code" in call.system else done.wait(20) and "SPOKE40"
    project.setup(provider=server.provider(timeoutMs=1000)).cli("verify", "--rule", "R01")
    done.set()
    assert project.result()["classification"] == "indeterminate"
    assert "timed out" in project.result()["reason"]


@pytest.mark.parametrize("kind", ["compatible", "openai", "anthropic"])
def test_a_reply_that_only_trickles_times_out(project, kind):
    def trickle():
        with listener.accept()[0] as connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n")
            for _ in range(600):
                connection.sendall(b"\n")
                time.sleep(0.05)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        provider = {"type": kind, "model": "m", "baseURL": url, "timeoutMs": 1000, "maxRetries": 0}
        finished = project.setup(evals=EVALS[:1], provider=provider).cli("run")
    assert (finished.code, "timed out" in finished.out) == (2, True)


def test_openais_headers_go_only_to_the_openai_provider(project, server, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "private-org")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: private-pass")
    assert project.setup(provider=server.provider()).cli("run").code == 0
    assert "private" not in str([call.headers for call in server.calls])
    project.setup(provider=server.provider(type="openai")).cli("run")
    assert server.calls[-1].headers["x-gateway"] == "private-pass"


STOPS = {
    "bad key": (error(401), "API key"),
    "forbidden": (error(403), "API key"),
    "spent quota": (error(429, "You exceeded your quota", "insufficient_quota"), "quota is spent"),
    "daily limit": (error(429, "Limit of requests per day reached", retry_after=5), "quota is spent"),
    "no credit": (error(400, "Your credit balance is too low"), "quota is spent"),
    "very long wait": (error(429, retry_after=86400), "86400 s"),
    "unknown model": (error(404), "--model"),
}


@pytest.mark.parametrize("kind", ["compatible", "anthropic"])
@pytest.mark.parametrize(("response", "named"), STOPS.values(), ids=STOPS)
def test_a_hopeless_error_stops_the_run_at_once(project, server, kind, response, named):
    server.respond = lambda call: response
    finished = project.setup(provider=server.provider(type=kind, maxRetries=5)).cli("verify", "--jobs", 1)
    assert (finished.code, len(server.calls)) == (2, 1)
    assert project.verdicts[:2] == ["indeterminate", "indeterminate"]
    assert named in project.warnings["run-stopped"]


def test_a_bad_key_during_analysis_costs_one_request(project, server):
    server.respond = lambda call: error(401)
    project.setup(provider=server.provider(), analysis=None)
    assert (project.cli("verify").code, len(server.calls)) == (2, 1)
    assert project.cli("scan").code == 2


def test_a_server_that_is_not_running_stops_the_run(project, server):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        finished = project.setup(provider=server.provider(baseURL=url)).cli("verify", "--jobs", 1)
    assert (finished.code, project.report["usage"]["requests"]) == (2, 1)
    assert "Is the server running?" in finished.out


@pytest.mark.parametrize("kind", ["compatible", "anthropic"])
def test_a_retry_waits_as_long_as_asked_and_says_so(project, server, kind):
    times = []

    def respond(call):
        times.append(time.monotonic())
        return error(429, retry_after=1) if len(times) == 1 else obedient(call)

    server.respond = respond
    finished = project.setup(evals=EVALS[:1], provider=server.provider(type=kind, maxRetries=1)).cli("run")
    assert finished.code == 0
    assert times[1] - times[0] >= 1
    assert "Waiting 1.0 s" in finished.err


@pytest.mark.parametrize(
    ("response", "retries", "calls"),
    [
        (error(503, retry_after_ms=1), 0, 1),
        (error(503, retry_after_ms=1), 3, 4),
        (error(400), 3, 1),
        (error(503, x_should_retry="false"), 3, 1),
    ],
)
def test_retries_are_bounded(project, server, response, retries, calls):
    server.respond = lambda call: response
    assert project.setup(evals=EVALS[:1], provider=server.provider(maxRetries=retries)).cli("run").code == 2
    assert len(server.calls) == calls


def test_retry_after_may_be_a_date():
    fault = http_fault(429, {"retry-after": formatdate(time.time() + 30, usegmt=True)}, "")
    assert 20 < fault.retry_after <= 30


def test_only_configured_parameters_are_sent(project, server):
    project.setup(evals=EVALS[:1], provider=server.provider(type="openai")).cli("run")
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": "Code?"}]
    assert server.calls[0].body == {"model": "scripted", "messages": messages}


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({"type": "openai"}, {"max_completion_tokens": 50}),
        ({"type": "compatible"}, {"max_tokens": 50}),
        ({"type": "ollama"}, {"max_tokens": 50}),
        ({"type": "anthropic"}, {"max_tokens": 50}),
        ({"extraBody": {"max_completion_tokens": 9}}, {"max_completion_tokens": 9}),
    ],
)
def test_the_token_limit_goes_by_provider_and_config_not_by_model_name(project, server, settings, sent):
    project.setup(evals=EVALS[:1], provider=server.provider(maxTokens=50, **settings)).cli("run")
    assert {key: value for key, value in server.calls[0].body.items() if "tokens" in key} == sent


def test_repeats_reach_the_model_each_with_its_own_seed(project, server):
    project.setup(provider=server.provider(seed=7, temperature=0))
    for _ in range(2):
        project.cli("verify", "--method", "fixed", "--rule", "R01")
    baseline = [call.body for call in server.calls if call.system == PROMPT]
    assert sorted(body["seed"] for body in baseline) == [7, 7, 8, 8, 9, 9], "three repeats in each command"
    assert {body["temperature"] for body in baseline} == {0}


def test_anthropic_gets_its_own_format_and_no_sampling_parameters(project, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key-for-anthropic")
    project.setup(provider=server.provider(type="anthropic", temperature=0, seed=1)).cli("verify")
    call = server.calls[0]
    assert call.path == "/v1/messages"
    assert "key-for-anthropic" in json.dumps(call.headers)
    assert set(call.body) == {"model", "max_tokens", "system", "messages"}
    assert project.verdicts == ["causally-covered", "pseudo-covered", "uncovered"]
    assert "temperature" in project.warnings["config-key-ignored"]


@pytest.mark.parametrize(
    "stop", ["max_tokens", "refusal", "model_context_window_exceeded", "schema_enforcement_failed"]
)
def test_anthropics_early_stops_are_no_evidence(project, server, stop):
    server.respond = lambda call: claude({"type": "text", "text": "Hel"}, stop=stop)
    finished = project.setup(provider=server.provider(type="anthropic")).cli("run", "--json")
    assert [result["status"] for result in finished.json["results"]] == ["no-evidence"] * 2


@pytest.mark.parametrize(
    ("kind", "response"),
    [
        ("compatible", chat("<think>SPOKE40</think>No.")),
        ("compatible", chat("It is SPOKE40.\n</think>\n\nNo.")),
        ("compatible", chat("No.", reasoning_content="SPOKE40")),
        ("compatible", chat([{"type": "thinking", "thinking": "SPOKE40"}, {"type": "text", "text": "No."}])),
        ("anthropic", claude({"type": "thinking", "thinking": "SPOKE40"}, {"type": "text", "text": "No."})),
    ],
)
def test_reasoning_is_not_graded(project, server, kind, response):
    server.respond = lambda call: response
    [result] = project.setup(evals=EVALS[:1], provider=server.provider(type=kind)).cli("run", "--json").json["results"]
    assert (result["status"], result["output"]) == ("pass", "No.")


@pytest.mark.parametrize(
    ("kind", "response"),
    [
        ("compatible", chat(None, tool_calls=[{"function": {"name": "send", "arguments": '{"a": "SPOKE40"}'}}])),
        ("anthropic", claude({"type": "tool_use", "id": "1", "name": "send", "input": {"a": "SPOKE40"}})),
    ],
)
def test_a_tool_call_does_not_pass_as_an_empty_answer(project, server, kind, response):
    server.respond = lambda call: response
    [result] = project.setup(evals=EVALS[:1], provider=server.provider(type=kind)).cli("run", "--json").json["results"]
    assert (result["status"], result["output"]) == ("fail", '[tool call] send({"a": "SPOKE40"})')


def test_ollama_at_its_usual_address_needs_no_key(project):
    assert connect(ProviderConfig(type="ollama", model="any"), project.folder).model == "any"


def test_ollama_cutting_the_input_short_is_no_evidence(project, server):
    response = chat("Hello")
    response.body["usage"]["prompt_tokens"] = 2048
    server.respond = lambda call: response
    provider = server.provider(type="ollama", baseURL=server.url.removesuffix("/v1"))
    finished = project.setup(PROMPT + "Be kind. " * 3000, provider=provider).cli("run")
    assert (finished.code, server.calls[0].path) == (2, "/v1/chat/completions")
    assert "context length" in finished.out


def test_openais_key_goes_only_to_the_openai_provider(project, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key-for-openai")
    for kind in ("openai", "compatible"):
        project.setup(evals=EVALS[:1], provider=server.provider(type=kind)).cli("run")
    assert ["key-for-openai" in json.dumps(call.headers) for call in server.calls] == [True, False]


@pytest.mark.parametrize(("model", "is_priced"), [("gpt-4o-mini", True), ("scripted", False)])
def test_usage_is_counted_and_priced_where_the_price_is_known(project, server, model, is_priced):
    project.setup(provider=server.provider(type="openai", model=model)).cli("verify", "--no-diagnose")
    usage, calls = project.report["usage"], len(server.calls)
    assert (usage["requests"], usage["executions"], usage["inputTokens"]) == (calls, calls, 20 * calls)
    assert usage["costUsd"] > 0 if is_priced else usage["costUsd"] is None


def test_recordings_replay_the_same_run_with_no_model(project, server):
    project.setup(provider=server.provider()).cli("verify", "--record", "recordings.json")
    live, calls = project.report, len(server.calls)
    finished = project.cli("verify", "--provider", "fixture")
    assert project.report["causalResults"] == live["causalResults"]
    assert (len(server.calls), project.report["run"]["replayed"]) == (calls, True)
    assert "recorded from scripted" in finished.out


@pytest.mark.parametrize(
    ("flags", "fix"),
    [
        ([], "--provider local"),
        (["--provider", "openai"], "--model"),
        (["--model", "m"], "OPENAI_API_KEY"),
        (["--provider", "compatible", "--model", "m"], "--base-url"),
        (["--base-url", "localhost:1", "--model", "m"], "not valid"),
        (["--provider", "fixture"], "no recordings"),
    ],
)
def test_a_model_that_is_not_set_up_is_an_error_with_the_fix(project, flags, fix):
    finished = project.setup().cli("verify", *flags)
    assert finished.code == 3
    assert fix in finished.err


def test_an_error_shows_the_providers_sentence_without_the_json_around_it():
    assert "(HTTP 400: Too long.)" in http_fault(400, {}, '{"error": {"message": "Too long.", "code": 7}}').message
    assert "upstream" in http_fault(400, {}, '{"error": {"message": "Failed", "metadata": "upstream"}}').message
