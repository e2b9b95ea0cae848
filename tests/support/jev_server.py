"""A scripted stand-in for TypeSafe's Jev on loopback."""

import pytest

from tests.support.model_server import ModelServer, Raw

KEY = "ts-loopback-key-0123456789"


def answer(question, shares=None):
    """`shares` is a list in the order of the options. Without it the answer is the first choice, or the top level."""
    kind, criteria = question["type"], question.get("criteria")
    if shares is None:
        shares = [1] + [0] * (len(criteria) - 1)
        shares = shares[::-1] if kind == "score" else shares
    options = list(criteria) if kind == "choice" else [str(level) for level in range(len(criteria))]
    probabilities = dict(zip(options, map(float, shares), strict=True))
    common = {"type": kind, "confidence": float(max(shares)), "probabilities": probabilities}
    if kind == "choice":
        return common | {"choice": max(probabilities, key=probabilities.get)}
    score = float(sum(level * share for level, share in enumerate(shares)))
    return common | {"score": score, "legend": dict(zip(options, criteria, strict=True))}


def reply(call, shares=None):
    """A whole response. `shares` maps a question's name to what `answer` takes."""
    answers = {name: answer(question, (shares or {}).get(name)) for name, question in call.body["questions"].items()}
    return Raw(body={"model": "jev-1.13.0", "answers": answers, "usage": {"input_tokens": 100, "output_tokens": 3}})


class JevServer(ModelServer):
    """`respond` takes a Call, whose body has `state` and `questions`, and returns `reply(...)` or any Raw."""

    def __init__(self):
        super().__init__()
        self.respond = reply
        self.environment = {"TYPESAFE_API_KEY": KEY, "TYPESAFE_BASE_URL": self.url.removesuffix("/v1")}


@pytest.fixture(name="jev")
def jev_fixture(monkeypatch):
    """A running stand-in, with the environment pointing at it."""
    with JevServer() as running:
        monkeypatch.delenv("TYPESAFE_DEFAULT_MODEL", raising=False)
        for name, value in running.environment.items():
            monkeypatch.setenv(name, value)
        yield running
