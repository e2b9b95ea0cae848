"""causeval's own calls, in the environments that people have."""

import sys
import time

import pytest

from causeval.providers.faults import TransientFault, http_fault
from tests.support.model_server import error, obedient
from tests.support.project import EVALS
from tests.support.watching import plain_network_fixture  # noqa: F401


@pytest.mark.parametrize("kind", ["openai", "anthropic", "compatible"])
def test_a_socks_proxy_in_the_environment_does_no_harm(project, server, monkeypatch, kind):
    # Loopback is exempt, so the proxy is never contacted.
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert project.setup(evals=EVALS[:1], provider=server.provider(type=kind)).cli("run").code == 0


def test_a_proxy_of_an_unknown_kind_is_named(project, server, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks4://127.0.0.1:{server.server_port}")
    finished = project.setup(provider=server.provider()).cli("run")
    assert (finished.code, "ALL_PROXY" in finished.err, "Traceback" in finished.err) == (3, True, False)


@pytest.mark.parametrize(
    "message",
    ["Invalid schema for get_daily_forecast", "Bad tool: 'Show the credit balance and the usage limit per day'"],
)
def test_a_400_that_quotes_a_tool_is_no_spent_quota(message):
    fault = http_fault(400, {}, message)
    assert (fault.code, fault.fatal) == ("http-error", False)


def test_a_400_about_a_reached_limit_is_a_spent_quota():
    assert http_fault(400, {}, "You have reached your specified API usage limits.").code == "quota-spent"


@pytest.mark.parametrize("status", [429, 503])
def test_a_wait_of_up_to_two_minutes_is_accepted(status):
    fault = http_fault(status, {"retry-after": "120"}, "")
    assert (type(fault), fault.retry_after) == (TransientFault, 120)
    assert http_fault(status, {"retry-after": "121"}, "").fatal


def test_anthropics_auth_token_takes_the_place_of_a_key(project, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "from-the-gateway")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.removesuffix("/v1"))
    assert project.setup(evals=EVALS[:1], provider={"type": "anthropic", "model": "m"}).cli("run").code == 0
    headers = server.calls[0].headers
    assert (headers["authorization"], headers.get("x-api-key")) == ("Bearer from-the-gateway", None)


def test_the_auth_token_stays_home_when_the_config_names_a_key(project, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "from-the-gateway")
    project.setup(evals=EVALS[:1], provider=server.provider(type="anthropic", apiKey="its-own-key")).cli("run")
    assert "from-the-gateway" not in str(server.calls[0].headers)


def test_only_type_openai_loads_openais_sdk(project, server, monkeypatch):
    with monkeypatch.context() as without_sdk:
        without_sdk.setitem(sys.modules, "openai", None)
        assert project.setup(evals=EVALS[:1], provider=server.provider()).cli("run").code == 0
    server.respond = lambda call: error(503, retry_after_ms=1) if len(server.calls) == 2 else obedient(call)
    provider = server.provider(type="openai", maxRetries=1, baseURL=f"{server.url}?v=1", headers={"api-key": "azure"})
    assert project.setup(evals=EVALS[:1], provider=provider).cli("run").code == 0
    call = server.calls[-1]
    assert call.headers["user-agent"].startswith("OpenAI/Python")
    assert (call.path, call.headers["api-key"], call.headers.get("authorization")) == (
        "/v1/chat/completions?v=1",
        "azure",
        None,
    )


def test_a_call_that_timed_out_is_still_paid_for(project, server):
    server.respond = lambda call: time.sleep(0.5)
    provider = server.provider(type="openai", model="gpt-4o", maxTokens=4000, timeoutMs=100)
    project.setup(evals=EVALS[:1], provider=provider).cli("verify", "--max-usd", "0.1")
    assert (len(server.calls), project.report["usage"]["costUsd"]) == (2, pytest.approx(0.08, abs=0.001))
