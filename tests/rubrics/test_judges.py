import itertools
import json
import threading

import pytest

from causeval import evaluate_dataset
from tests.support.jev_server import KEY, reply
from tests.support.model_server import Raw, chat, error
from tests.support.rubric_project import CASE, jeval_project, with_logprobs

BOTH = ("policy-compliance", "claim-support")
THREE = [CASE | {"id": name, "input": name} for name in ("first", "second", "third")]


def live(project, *flags):
    return project.cli("rubric", "run", "--mode", "live", "--json", *flags)


def by_model(project, server, *flags):
    return live(project, "--base-url", server.url, "--model", "scripted", *flags)


def statuses(run):
    return [[check["status"] for check in case["checks"]] for case in run["cases"]]


def test_jev_gets_one_request_a_case_and_no_labels_or_metadata(project, jev):
    hidden = {"metadata": {"split": "hidden-tag"}, "expected": {BOTH[0]: {"status": "fail", "note": "hidden-note"}}}
    jev.respond = lambda call: reply(call, {"claim-support": [0.1, 0.7, 0.2]})
    jeval_project(project, [CASE | hidden], BOTH, pricing={"inputPerMillionTokensUsd": 2})
    run = live(project).json
    [call], [case] = jev.calls, run["cases"]
    assert "hidden" not in json.dumps(call.body)
    assert set(call.body["state"]) == {
        "policy",
        "reference_material",
        "tool_events",
        "user_input",
        "assistant_response",
    }
    assert statuses(run) == [["pass", "fail"]]
    assert case["checks"][1]["answers"]["claim-support"]["probabilities"]["not_covered"] == 0.2
    assert case["request"]["usage"] == {"inputTokens": 100, "outputTokens": 3}
    assert run["provider"] == {"id": "typesafe", "model": "jev-1.13.0", "requestedModel": "jev-latest"}
    assert run["cost"]["estimatedUsd"] == pytest.approx(0.0002)


@pytest.mark.parametrize("trouble", [Raw(body="{"), Raw(body={"answers": {}}), error(500, KEY), None, "slow"])
def test_a_malformed_slow_or_failing_judge_costs_only_that_case(project, jev, trouble):
    released = threading.Event()

    def respond(call):
        if call.body["state"]["user_input"] != "first":
            return reply(call)
        return released.wait(5) and None if trouble == "slow" else trouble

    jev.respond = respond
    jeval_project(
        project, THREE, ["policy-compliance", "grounded-values"], timeoutMs=1000, maxAttempts=1, concurrency=1
    )
    finished = live(project, "--ci")
    released.set()
    assert statuses(finished.json) == [["error", "pass"], ["pass", "pass"], ["pass", "pass"]]
    assert finished.code == 2
    assert KEY not in finished.text


def test_a_judge_that_is_not_there_is_not_tried_for_every_case(project, jev):
    jev.respond = lambda call: None
    jeval_project(project, [CASE | {"id": f"c{n}"} for n in range(30)], maxAttempts=1, concurrency=1)
    assert live(project).json["summary"]["caseErrors"] == 30
    assert len(jev.calls) == 5


def test_a_budget_below_the_estimate_sends_nothing(project, jev):
    assert "needs this judge's price" in live(jeval_project(project), "--max-usd", "1").err
    jeval_project(project, pricing={"inputPerMillionTokensUsd": 1000})
    estimate = project.cli("rubric", "estimate", "--json").json
    assert estimate["costUsd"] == pytest.approx(estimate["inputTokens"] / 1000)
    assert live(project, "--max-usd", estimate["costUsd"] / 2).code == 3
    assert not jev.calls
    assert live(project, "--max-usd", estimate["costUsd"] * 2).code == 0


def test_a_judge_that_bills_more_than_its_estimate_is_stopped_and_the_next_run_goes_on(project, jev):
    jev.respond = lambda call: Raw(body=reply(call).body | {"usage": {"input_tokens": 4000, "output_tokens": 3}})
    jeval_project(project, THREE, pricing={"inputPerMillionTokensUsd": 100}, concurrency=1)
    assert statuses(live(project, "--max-usd", "1").json) == [["pass"], ["pass"], ["error"]]
    assert statuses(live(project, "--max-usd", "1").json) == [["pass"]] * 3
    assert len(jev.calls) == 3


def test_with_no_judge_the_error_shows_each_way_to_get_one(project):
    finished = live(jeval_project(project))
    assert finished.code == 3
    assert "TYPESAFE_API_KEY" in finished.err and "--provider local" in finished.err


def test_logprobs_answer_every_question_of_a_case_in_one_request(project, server):
    server.respond = lambda call: with_logprobs(call, (0.8, 0.1, 0.1), (0.4, 0.35, 0.25))
    run = by_model(jeval_project(project, rubrics=BOTH), server).json
    assert statuses(run) == [["pass", "review"]]
    assert run["cases"][0]["checks"][1]["scores"] == {"acceptable": 0.4, "unacceptable": 0.35}
    assert (run["cases"][0]["request"]["probabilitiesFrom"], len(server.calls)) == ("logprobs", 1)


def test_without_logprobs_warm_samples_give_the_probabilities(project, server):
    replies = iter(["1: A\n2: B", "1. A\n2. B.", "**1:** A\n**2:** C", "<think>1: C</think>1: A\n2: A"])
    server.respond = lambda call: next(replies)
    project.write("causeval.yaml", {"judge": server.provider(temperature=0, seed=7)})
    [case] = live(jeval_project(project, rubrics=BOTH), "--samples", "4").json["cases"]
    assert list(case["checks"][1]["answers"]["claim-support"]["probabilities"].values()) == [0.25, 0.5, 0.25]
    assert (case["request"]["probabilitiesFrom"], case["request"]["samples"]) == ("samples", 4)
    assert [(call.body["temperature"], call.body["seed"]) for call in server.calls] == [(1, 7), (1, 8), (1, 9), (1, 10)]


def test_a_model_that_refuses_logprobs_is_sampled_and_not_asked_for_them_again(project, server):
    server.respond = lambda call: error(403, "You may not request logprobs") if "logprobs" in call.body else "A"
    run = by_model(jeval_project(project, THREE, concurrency=1), server, "--samples", "2").json
    assert statuses(run) == [["pass"]] * 3
    assert len(server.calls) == 1 + 3 * 2


def test_an_anthropic_model_can_judge(project, server):
    server.respond = lambda call: "B"
    assert statuses(by_model(jeval_project(project), server, "--provider", "anthropic").json) == [["fail"]]


@pytest.mark.parametrize(
    "respond",
    [
        lambda call: "A response like this one is bad.",
        lambda call: "A or B",
        lambda call: chat("", finish="length"),
        lambda call: with_logprobs(call, (0.01, 0.2, 0)),
    ],
)
def test_a_reply_that_is_no_clear_letter_is_an_error_and_never_a_verdict(project, server, respond):
    server.respond = respond
    assert statuses(by_model(jeval_project(project), server).json) == [["error"]]


def test_a_recorded_judge_replays_with_the_same_probabilities(project, server):
    shares = itertools.cycle([(0.8, 0.2, 0), (0.3, 0.7, 0)])
    server.respond = lambda call: with_logprobs(call, next(shares))
    jeval_project(project, rubrics=BOTH, provider={"separateQuestions": True})
    first = by_model(project, server, "--record", "recordings.json").json
    again = live(jeval_project(project, rubrics=BOTH), "--provider", "fixture").json
    assert again["cases"][0]["checks"] == first["cases"][0]["checks"]
    assert (again["provider"]["id"], len(server.calls)) == ("replay", 2)


def test_python_callers_get_the_same_run(project, jev):
    run = evaluate_dataset(THREE, BOTH, thresholds={"pass": 0.9, "fail": 0.6})
    assert (run.summary.counts["pass"], run.summary.usage.requests, run.thresholds.fail) == (6, 3, 0.6)
    assert not list(project.folder.iterdir())
