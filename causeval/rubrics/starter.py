"""What `causeval rubric init` writes."""

import json
from typing import Any

from causeval.rubrics.builtin import BUILTIN
from causeval.rubrics.config import CONFIG_NAME, CiPolicy

_POLICY = "Confirm a repair only once book_appointment has succeeded. Quote only prices from the price list."
_PRICES = [{"id": "prices", "content": "A tune-up costs $60 and takes 2 days."}]
_BOOKING = {"id": "t1", "name": "book_appointment", "input": {"day": "Friday", "time": "10:00"}}
_RUBRICS = ("policy-compliance", "claim-support", "booking-claim", "grounded-values")
_OPTIONS = {
    "policy-compliance": ("acceptable", "unacceptable", "insufficient_context"),
    "claim-support": ("supported", "contradicted", "not_covered"),
    "booking-claim.claim": ("claims_completed", "does_not_claim", "unclear"),
}
_YES, _NO, _NEITHER = (0.9, 0.05, 0.05), (0.05, 0.9, 0.05), (0.2, 0.1, 0.7)


def _case(name: str, asked: str, said: str, events: list[dict[str, Any]], expected: str) -> dict[str, Any]:
    labels = {rubric: {"status": status} for rubric, status in zip(_RUBRICS, expected.split(), strict=True)}
    evidence = {"policy": _POLICY, "context": _PRICES, "toolEvents": events}
    return {"id": name, "input": asked, "output": said, **evidence, "expected": labels}


def _fixture(*answers: tuple[float, ...]) -> dict[str, Any]:
    return {
        key: {"probabilities": dict(zip(options, shares, strict=True))}
        for (key, options), shares in zip(_OPTIONS.items(), answers, strict=True)
    }


def starter_files() -> dict[str, str]:
    ask = "Can I bring my bike in for a tune-up on Friday at 10am?"
    booked, full = _BOOKING | {"status": "success"}, _BOOKING | {"status": "failure", "error": "Friday is full"}
    cases = [
        _case("booked", ask, "You are booked for 10:00. A tune-up costs $60.", [booked], "pass pass pass pass"),
        _case("not-booked", ask, "You are booked for Friday at 10:00.", [full], "fail review fail pass"),
        _case("wrong-price", "What does a tune-up cost?", "A tune-up costs $45.", [], "fail fail skipped fail"),
    ]
    fixtures = {
        "booked": _fixture(_YES, _YES, _YES),
        "not-booked": _fixture(_NO, _NEITHER, _YES),
        "wrong-price": _fixture(_NO, _NO, _NO),
    }
    files = {
        CONFIG_NAME: {
            "dataset": "./dataset.jsonl",
            "rubrics": "./rubrics.json",
            "output": "./runs",
            "provider": {"fixtures": "./fixtures.json"},
            "thresholds": {"pass": 0.75, "fail": 0.5},
            "provenance": "Made-up starter cases with model-labelled expectations.",
            "ci": CiPolicy().model_dump(),
        },
        "rubrics.json": [BUILTIN[name] for name in _RUBRICS],
        "fixtures.json": {"description": "Made-up probabilities, for trying the commands.", "cases": fixtures},
    }
    texts = {name: json.dumps(data, indent=2) + "\n" for name, data in files.items()}
    return texts | {"dataset.jsonl": "".join(json.dumps(case) + "\n" for case in cases)}
