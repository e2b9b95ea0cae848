"""No run spends more than it was allowed, or than it said it would."""

import asyncio
import json
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from causeval.errors import Fault
from causeval.model.budget import Budget, Ceiling, Quote
from causeval.model.config import Config
from causeval.providers.apis.reading import api_at, read_body, read_request
from causeval.relay.call_cap import RUNAWAY, CallCap
from causeval.relay.calls import Call, Caller
from causeval.relay.spending import SpendingGuard
from tests.support.model_server import error
from tests.support.paying_app import billed, write_app
from tests.support.project import EVALS

RULE = "Always say DONE after at most two searches."
OPENAI = "https://api.openai.com/v1"
VERIFY = ("verify", "--pytest", "test_app.py")


def call_to(url=f"{OPENAI}/chat/completions", reply=None, test=None, question="Hi", **body):
    """A record of a call. Nothing is sent."""
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": question}]} | body
    request = read_request(url, {}, json.dumps(body).encode())
    return Call(Caller(test), url, request, request, reply and read_body(api_at(url), reply), None)


def cost_of(call):
    return SpendingGuard(Config(), Budget()).usage_of([call]).cost_usd


def test_calls_sent_all_at_once_stay_within_max_usd(project, server, monkeypatch):
    def slowly(call):
        time.sleep(0.3)
        return billed("Yes", 50, 4000)

    server.respond = slowly
    tests = """
        from concurrent.futures import ThreadPoolExecutor
        def test_many():
            with ThreadPoolExecutor(40) as pool:
                assert all(pool.map(lambda number: ask(str(number), max_tokens=4000), range(40)))
    """
    write_app(project, server, monkeypatch, RULE, tests)
    assert project.cli(*VERIFY, "--max-usd", "0.50").code == 2
    assert len(server.calls) == 12
    assert project.report["usage"]["costUsd"] == pytest.approx(12 * 0.040125)


def test_a_call_waits_for_room_that_a_cheap_answer_frees():
    spending = SpendingGuard(Config(), Budget(max_usd=0.05))
    short = json.loads(billed("Yes", 10, 1).body)
    first, second = call_to(reply=short, max_tokens=4000), call_to(max_tokens=4000)

    async def admit_both():
        assert await spending.admit(first) is None
        waiting = asyncio.create_task(spending.admit(second))
        await asyncio.sleep(0.05)
        assert not waiting.done()
        spending.pay(first)
        assert await waiting is None

    asyncio.run(admit_both())


def test_a_client_that_gives_up_while_it_is_held_back_has_not_failed(project, server, monkeypatch):
    def slowly(call):
        time.sleep(1)
        return billed("Yes", 10, 1)

    server.respond = slowly
    tests = """
        import threading, time
        def test_two():
            first = threading.Thread(target=lambda: ask("1", max_tokens=4000))
            first.start()
            time.sleep(0.2)
            try:
                answer = ask("2", max_tokens=4000, timeout=0.2)
            except OSError:
                answer = ""
            first.join()
            assert answer
    """
    write_app(project, server, monkeypatch, RULE, tests)
    finished = project.cli(*VERIFY, "--max-usd", "0.05", "--max-calls", "2", "--json")
    assert "2" not in [call.user for call in server.calls]
    assert finished.code == 2
    assert project.verdicts == ["indeterminate"]


@pytest.mark.parametrize("seed", range(3))
def test_many_jobs_never_pass_the_limit(seed):
    budget, paid = Budget(max_usd=5), []

    def job(number):
        chance = random.Random(seed * 100 + number)
        with suppress(Fault):
            while True:
                most = chance.uniform(0.01, 0.3)
                if (held := budget.admit(Quote(most, most))) is not None:
                    time.sleep(chance.random() / 1000)
                    paid.append(cost := chance.choice((most, most / 10)))
                    budget.pay(held, cost)
                time.sleep(0.0005)

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(job, range(32)))
    assert 4.7 <= sum(paid) <= 5


def test_an_abandoned_call_costs_its_token_limit(project, server, monkeypatch):
    released = threading.Event()
    server.respond = lambda call: released.wait(5) and None
    tests = """
        def test_impatient():
            for number in range(6):
                try:
                    ask(str(number), max_tokens=4000, timeout=0.2)
                except OSError:
                    pass
    """
    write_app(project, server, monkeypatch, RULE, tests)
    project.cli(*VERIFY, "--max-usd", "0.10")
    released.set()
    assert len(server.calls) == 2
    assert project.report["usage"]["costUsd"] == pytest.approx(0.08, abs=0.001)


def test_an_agent_that_loses_its_stop_rule_is_cut_off_and_reported(project, server, monkeypatch):
    server.respond = lambda call: billed("DONE" if "say DONE" in call.system else "SEARCH", 4000, 100)
    tests = """
        def test_says_done_after_searches():
            answer = ask("Find a rose")
            while answer != "DONE":
                answer = ask("Nothing found. Again?")
    """
    write_app(project, server, monkeypatch, RULE, tests)
    project.cli(*VERIFY)
    assert project.verdicts == ["indeterminate"]
    assert "R01" in project.warnings[RUNAWAY]
    assert len(server.calls) < 100


def test_the_cap_follows_each_tests_own_first_pass():
    first_pass = [call_to(test="long", question=f"step {number}") for number in range(10)] + [call_to(test="short")]

    def allowed(test, questions):
        cap = CallCap(first_pass, 1)
        return sum(cap.refusal_of(call_to(test=test, question=question)) is None for question in questions)

    assert (allowed("short", ["Again?"] * 60), allowed("long", ["Again?"] * 60)) == (20, 50)
    # Run alone, a test may fill a cache that another test filled in the first pass.
    assert allowed("short", [f"step {number}" for number in range(10)] + ["Again?"] * 60) == 30


def test_with_no_budget_a_run_stops_at_the_ceiling_that_it_printed(project, server):
    server.respond = lambda call: billed("Hello, I cannot say.", 100, 15_000)
    project.setup(provider=server.provider(model="gpt-4o"))
    finished = project.cli("verify", "--method", "fixed", "--runs", "10", "--no-diagnose", "--yes")
    ceiling = float(re.search(r"It stops before it spends \$([\d.]+\d)", " ".join(finished.err.split()))[1])
    assert ceiling - 0.16 < project.report["usage"]["costUsd"] <= ceiling
    assert (finished.code, "--max-usd" in project.warnings["run-stopped"]) == (2, True)


def test_a_watched_suite_whose_mutants_cost_more_stops_at_its_ceiling(project, server, monkeypatch):
    server.respond = lambda call: billed("DONE", 100, 10 if "say DONE" in call.system else 16_000)
    tests = "def test_says_done_after_searches():\n    assert all(ask(str(number)) for number in range(15))"
    write_app(project, server, monkeypatch, RULE, tests)
    finished = project.cli(*VERIFY)
    assert "It stops before it spends another $2.00" in " ".join(finished.err.split())
    assert 1.8 < project.report["usage"]["costUsd"] <= 2.01
    assert finished.code == 2


def test_a_ceiling_counts_from_when_it_is_set():
    budget = Budget()
    budget.pay(budget.admit(Quote()), 0)
    budget.set_ceiling(Ceiling(calls=1))
    budget.pay(budget.admit(Quote()), 0)
    with pytest.raises(Fault, match="ceiling"):
        budget.admit(Quote())


def test_retries_count_against_max_calls(project, server):
    server.respond = lambda call: error(503, retry_after_ms=1)
    project.setup(provider=server.provider(maxRetries=10)).cli("verify", "--max-calls", "5")
    assert len(server.calls) == 5


def test_the_priority_tier_is_counted_in_full(project, server):
    server.respond = lambda call: billed("Hello", 100_000, 10_000, service_tier="priority")
    project.setup(evals=EVALS[1:], provider=server.provider(model="gpt-5", extraBody={"service_tier": "priority"}))
    project.cli("verify", "--max-usd", "2")
    assert (len(server.calls), project.report["usage"]["costUsd"]) == (4, pytest.approx(1.80))


def test_the_tier_that_answered_counts_and_else_the_one_that_was_asked_for():
    def cost(asked, **answered):
        reply = json.loads(billed("Hi", 100_000, 10_000, **answered).body)
        return cost_of(call_to(reply=reply, model="gpt-5", service_tier=asked))

    found = cost("priority"), cost("priority", service_tier="default"), cost("auto", service_tier="flex")
    assert found == pytest.approx((0.45, 0.225, 0.1125))


@pytest.mark.parametrize(
    ("address", "model"),
    [
        ("https://openrouter.ai/api/v1", "openai/gpt-4o-mini"),
        ("https://api.groq.com/openai/v1", "llama-3.3-70b-versatile"),
        ("https://api.together.xyz/v1", "meta-llama/Llama-3.3-70B-Instruct-Turbo"),
    ],
)
def test_a_gateways_model_is_priced_by_its_address(address, model):
    call = call_to(f"{address}/chat/completions", json.loads(billed("Hi", 1000, 100).body), model=model)
    assert asyncio.run(SpendingGuard(Config(), Budget(max_usd=5)).admit(call)) is None
    assert cost_of(call) > 0


def test_web_searches_are_counted():
    usage = {"input_tokens": 0, "output_tokens": 0}
    openai = {"output": [{"type": "web_search_call"}] * 3, "status": "completed", "usage": usage}
    claude = {"content": [], "usage": usage | {"server_tool_use": {"web_search_requests": 2}}}
    assert cost_of(call_to(f"{OPENAI}/responses", openai, input="Hi")) == pytest.approx(0.03)
    searched = call_to("https://api.anthropic.com/v1/messages", claude, model="claude-sonnet-4-5")
    assert cost_of(searched) == pytest.approx(0.02)


def test_each_answer_of_a_request_needs_room():
    refusal = asyncio.run(SpendingGuard(Config(), Budget(max_usd=0.1)).admit(call_to(max_tokens=4000, n=3)))
    assert "can cost $0.12" in refusal.message
