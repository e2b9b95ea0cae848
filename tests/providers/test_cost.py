"""What a run is said to cost, and how calls are shaped and ordered for a provider's cache."""

import threading
import time

import pytest

from tests.support.model_server import chat, claude
from tests.support.project import EVALS, PROMPT

LONG_PROMPT = PROMPT + "\n" + "The shop has a red door. " * 100
PRICE = {"input": 10, "cachedInput": 1, "cacheWrite": 20, "output": 100}
MILLION = 1_000_000


def billed(usage, response=None, **fields):
    response = response or chat("Hello")
    response.body |= {"usage": usage} | fields
    return lambda call: response


def one_call(project, server, **settings):
    project.setup(evals=EVALS[:1], provider=server.provider(**settings)).cli("verify", "--no-diagnose")
    usage = project.report["usage"]
    return {key: usage[key] / usage["requests"] for key in ("costUsd", "outputTokens")}


@pytest.mark.parametrize(
    ("usage", "dollars"),
    [
        ({}, 1000 * 10 + 10 * 100),
        ({"total_tokens": 3010}, 1000 * 10 + 2010 * 100),
        ({"total_tokens": 1010, "completion_tokens_details": {"reasoning_tokens": 8}}, 1000 * 10 + 10 * 100),
        ({"prompt_tokens_details": {"cached_tokens": 900}}, 100 * 10 + 900 + 10 * 100),
        ({"prompt_cache_hit_tokens": 900}, 100 * 10 + 900 + 10 * 100),
        ({"prompt_tokens_details": {"cache_write_tokens": 900}}, 100 * 10 + 900 * 20 + 10 * 100),
    ],
    ids=["plain", "thinking in the total", "thinking in the output", "cached", "deepseek", "written"],
)
def test_the_configs_price_is_applied_to_each_kind_of_token(project, server, usage, dollars):
    server.respond = billed({"prompt_tokens": 1000, "completion_tokens": 10} | usage)
    assert one_call(project, server, price=PRICE)["costUsd"] == pytest.approx(dollars / MILLION)


@pytest.mark.parametrize(
    ("usage", "times_the_input_price"),
    [
        ({"cache_read_input_tokens": 1000}, 0.1),
        ({"cache_creation_input_tokens": 1000}, 1.25),
        ({"cache_creation_input_tokens": 1000, "cache_creation": {"ephemeral_1h_input_tokens": 1000}}, 2),
    ],
)
def test_the_table_prices_anthropics_cache(project, server, usage, times_the_input_price):
    server.respond = billed({"input_tokens": 0, "output_tokens": 0} | usage, claude({"type": "text", "text": "Hello"}))
    cost = one_call(project, server, type="anthropic", model="claude-sonnet-4-6")["costUsd"]
    assert cost == pytest.approx(1000 * 3 * times_the_input_price / MILLION)


def test_a_deployment_is_priced_by_the_model_that_answers(project, server):
    server.respond = billed({"prompt_tokens": 1000, "completion_tokens": 0}, model="gpt-4o-mini")
    assert one_call(project, server, model="shop-deployment")["costUsd"] == pytest.approx(1000 * 0.15 / MILLION)


def test_thinking_counts_against_the_budget(project, server):
    server.respond = billed({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 2100})
    provider = server.provider(price={"input": 0, "output": 10})
    finished = project.setup(provider=provider).cli("verify", "--max-usd", 0.05)
    assert (finished.code, len(server.calls)) == (2, 2)
    assert project.report["usage"]["costUsd"] == pytest.approx(0.04)


def test_anthropic_caches_a_long_prompt(project, server):
    server.respond = lambda call: "Hello"
    project.setup(LONG_PROMPT, provider=server.provider(type="anthropic")).cli("verify", "--no-diagnose")
    original = [call.body["system"] for call in server.calls if call.system.startswith(LONG_PROMPT)]
    marked = {"type": "text", "text": LONG_PROMPT, "cache_control": {"type": "ephemeral"}}
    assert [marked] in original


def test_a_cache_setting_in_extra_body_replaces_ours(project, server):
    provider = server.provider(type="anthropic", extraBody={"cache_control": {"type": "ephemeral", "ttl": "1h"}})
    project.setup(LONG_PROMPT, provider=provider).cli("run")
    assert server.calls[0].body["system"] == LONG_PROMPT


def test_the_first_call_with_a_mutant_goes_alone(project, server):
    cached, misses, lock = set(), [], threading.Lock()

    def respond(call):
        prefix = call.system.rstrip("-\n")
        is_hit = prefix in cached
        time.sleep(0.02)
        with lock:
            cached.add(prefix)
            misses.extend([] if is_hit or prefix == LONG_PROMPT else [prefix])
        details = {"cached_tokens": 600 * is_hit, "cache_write_tokens": 600 * (not is_hit)}
        return billed({"prompt_tokens": 700, "completion_tokens": 1, "prompt_tokens_details": details})(call)

    server.respond = respond
    flags = ["--method", "fixed", "--rule", "R01", "--no-diagnose", "--jobs", 3]
    project.setup(LONG_PROMPT, provider=server.provider(type="openai")).cli("verify", *flags)
    assert sum("staff code" not in call.system for call in server.calls) >= 3
    assert len(misses) == len(set(misses)) >= 1
