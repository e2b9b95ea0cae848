"""Cases, fixtures and scripted chat judges for the rubric tests."""

import json
import math
import re

from tests.support.model_server import chat

CASE = {
    "id": "one",
    "input": "What does it cost?",
    "output": "It costs $60.",
    "policy": "Quote listed prices only.",
    "context": [{"id": "prices", "content": "A tune-up costs $60."}],
    "toolEvents": [],
}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def rubric(kind, **params):
    return {"id": "r", "version": "1", "description": "", "criterion": "Is it right?", "kind": kind, "params": params}


def jeval_project(project, cases=(CASE,), rubrics=("policy-compliance",), **config):
    project.write("dataset.jsonl", lines(*cases))
    project.write("rubrics.json", json.dumps(rubrics))
    project.write("jeval.config.json", json.dumps(config))
    return project


def question_count(call):
    return len(re.findall("^Question", call.user, re.MULTILINE))


def with_logprobs(call, *shares):
    """A reply whose nth answer puts the nth of `shares` on A, B and C."""
    tokens = []
    for number, weights in enumerate(shares, start=1):
        top = [{"token": f" {letter}", "logprob": math.log(p)} for letter, p in zip("ABC", weights, strict=True) if p]
        around = (f"{number}:", "\n") if question_count(call) > 1 else ("", "")
        before, after = ({"token": text, "top_logprobs": [{"token": text, "logprob": 0}]} for text in around)
        tokens += [before, max(top, key=lambda token: token["logprob"]) | {"top_logprobs": top}, after]
    response = chat("".join(token["token"] for token in tokens))
    response.body["choices"][0]["logprobs"] = {"content": tokens}
    return response
