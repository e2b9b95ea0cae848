"""Estimates, budgets, rate limits and resuming."""

import os
import pty
import threading
import time
from itertools import groupby

import pytest

from tests.support.model_server import error, obedient
from tests.support.project import CATCHES_LEAK, EVALS, SECRET_RULE
from tests.support.runner_log import LOG, lines
from tests.support.simulation import sentence

RULES = 12
PRICED = "gpt-4o"


def many_rules(project, server, **provider):
    """Each rule has an eval that catches its removal. Only the last is of high risk."""
    rules = [*map(sentence, range(RULES - 1)), SECRET_RULE]
    evals = [
        {"id": f"e{n}", "input": rule, "covers": [rule], "expected": {"mustContain": ["yes"]}}
        for n, rule in enumerate(rules)
    ]
    server.respond = lambda call: "yes" if call.user in call.system else "no"
    return project.setup("".join(f"- {rule}\n" for rule in rules), evals, provider=server.provider(**provider))


@pytest.mark.parametrize("method", ["adaptive", "fixed"])
def test_a_dry_run_spends_nothing_and_bounds_the_real_run(project, server, method):
    judged = [EVALS[0], EVALS[1] | {"expected": {"behavior": "Greets."}}]
    server.respond = lambda call: {"reason": "", "verdict": "pass"} if call.is_judge else obedient(call)
    project.setup(evals=judged, provider=server.provider(model=PRICED), analysis=None)
    estimate = project.cli("verify", "--dry-run", "--json", "--method", method).json
    assert "Nothing was spent" in project.cli("verify", "--dry-run").out
    assert (server.calls, (project.folder / ".causeval").exists()) == ([], False)
    assert "Estimate for 3 rules" in project.cli("verify", "--method", method).err
    assert 0 < estimate["least"]["calls"] <= len(server.calls) <= estimate["most"]["calls"]
    assert 0 < estimate["least"]["costUsd"] < project.report["usage"]["costUsd"] < estimate["most"]["costUsd"]


def test_a_dry_run_needs_no_key(project):
    assert "$" in project.setup().cli("verify", "--dry-run", "--model", PRICED).out


@pytest.mark.parametrize(("typed", "flags", "goes_on"), [("n\n", [], False), ("y\n", [], True), ("", ["--yes"], True)])
@pytest.mark.slow
def test_a_terminal_is_asked_before_a_run_that_could_pass_two_dollars(project, server, typed, flags, goes_on):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed.encode())
    finished = many_rules(project, server, model=PRICED).spawn("verify", *flags, stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert ("Go on?" in finished.err) == bool(typed)
    assert (finished.code, bool(server.calls)) == (0 if goes_on else 3, goes_on)


def test_max_usd_is_refused_where_the_price_is_unknown(project, server):
    for flags in ([], ["--runner", project.runner()]):
        finished = project.setup(provider=server.provider()).cli("verify", "--max-usd", 1, *flags)
        assert (finished.code, server.calls) == (3, [])
        assert "--max-calls" in finished.err


@pytest.mark.parametrize("limit", [18, 45])
def test_max_calls_stops_cleanly_with_the_high_risk_rule_decided(project, server, limit):
    finished = many_rules(project, server).cli("verify", "--max-calls", limit)
    assert (finished.code, len(server.calls), project.verdicts[-1]) == (2, limit, "causally-covered")
    assert project.verdicts.count("causally-covered") >= limit // 15 - 1
    assert "--max-calls" in project.result("R11")["reason"]
    assert not (project.folder / ".causeval/last-verify.json").exists()


def test_analysis_counts_against_the_budget(project, server):
    server.respond = lambda call: "?"
    project.setup(evals=[EVALS[0] | {"covers": []}], provider=server.provider(), analysis=None)
    assert (project.cli("verify", "--max-calls", 1).code, len(server.calls)) == (2, 1)


def test_max_usd_is_not_passed(project, server):
    assert many_rules(project, server, model=PRICED, maxTokens=5).cli("verify", "--max-usd", 0.003).code == 2
    assert 0.002 < project.report["usage"]["costUsd"] <= 0.003


def test_resume_repeats_nothing_and_a_plain_run_reuses_nothing(project, server):
    many_rules(project, server).cli("verify")
    whole, calls = project.report["causalResults"], len(server.calls)
    server.calls.clear()
    project.cli("verify", "--max-calls", 30)
    assert project.cli("verify", "--resume").code == 0
    assert (project.report["causalResults"], len(server.calls), project.report["usage"]["reused"]) == (whole, calls, 30)
    project.cli("verify")
    assert len(server.calls) == 2 * calls


@pytest.mark.slow
def test_after_a_kill_only_calls_in_flight_are_repeated(project, server):
    many_rules(project, server).cli("verify")
    calls, answer, stuck = len(server.calls), server.respond, threading.Event()
    server.calls.clear()
    server.respond = lambda call: answer(call) if len(server.calls) <= 50 else stuck.wait(60)
    process, deadline = project.start("verify", "--jobs", 4), time.monotonic() + 90
    while len(server.calls) < 51 and time.monotonic() < deadline:
        time.sleep(0.02)
    process.kill()
    process.communicate()
    server.respond = answer
    stuck.set()
    with (project.folder / ".causeval/journal.jsonl").open("a") as journal:
        journal.write('\n{"key": ["torn')
    assert project.cli("verify", "--resume").code == 0
    # A recheck that was cut off starts again, so each of the four jobs can lose two calls.
    assert calls < len(server.calls) <= calls + 2 * 4
    assert project.verdicts == ["causally-covered"] * RULES


@pytest.mark.parametrize("changed", ["prompt", "evals", "model", "runner"])
def test_resume_refuses_outcomes_from_other_inputs(project, server, changed):
    project.setup(provider=server.provider()).cli("verify", "--max-calls", 5)
    edits = {"prompt": {"prompt": f"{SECRET_RULE}\n"}, "evals": {"evals": EVALS[:1]}}
    flags = {"model": ["--model", "other"], "runner": ["--runner", project.runner()]}
    project.setup(provider=server.provider(), **edits.get(changed, {}))
    finished = project.cli("verify", "--resume", *flags.get(changed, []))
    assert (finished.code, len(server.calls)) == (3, 5)
    assert changed in finished.err


def test_resume_tries_lost_runs_again(project, server):
    server.respond = lambda call: error(500) if call.user == "Hi" else obedient(call)
    project.setup(provider=server.provider()).cli("verify")
    server.respond = obedient
    assert project.cli("verify", "--resume").code == 0
    assert project.verdicts[:2] == ["causally-covered", "pseudo-covered"]


@pytest.mark.slow
def test_calls_slow_down_until_a_rate_limit_is_met(project, server):
    many_rules(project, server, maxRetries=4)
    answer, allowed, refused = server.respond, threading.Semaphore(2), []

    def respond(call):
        if not allowed.acquire(blocking=False):
            refused.append(call)
            return error(429, retry_after_ms=30)
        time.sleep(0.02)
        allowed.release()
        return answer(call)

    server.respond = respond
    project.cli("verify", "--jobs", 16)
    assert project.verdicts == ["causally-covered"] * RULES
    assert 0 < len(refused) < len(server.calls) / 3


def test_the_calls_of_one_mutant_go_together(project, server):
    many_rules(project, server).cli("verify", "--method", "fixed", "--jobs", 1)
    exact = [
        call.system for call in server.calls if len(call.system.splitlines()) == RULES - 1 and "(" not in call.system
    ]
    # A trial comes back to the mutant later, so only each one's first three calls are next to one another.
    assert len({text for text, calls in groupby(exact) if len(list(calls)) >= 3}) == RULES


def test_a_runner_gets_many_evals_a_call(project, server):
    many_rules(project, server).cli("verify", "--jobs", 2, "--runner", project.runner(CATCHES_LEAK + LOG))
    calls = lines(project.folder / "calls.jsonl")
    assert max(len(call["evalIds"]) for call in calls) == RULES
    assert len(calls) < sum(len(call["evalIds"]) for call in calls) / 2
