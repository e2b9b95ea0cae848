"""A chat model as a judge that gives a reason and then a verdict, as JSON."""

from functools import cache
from typing import Any, Literal

from pydantic import create_model

from causeval.cache import Cache
from causeval.providers.base import Meter
from causeval.providers.client import Client
from causeval.providers.judges.base import Assessment, Judge, Ruling, Rulings
from causeval.providers.structured import Answer, Asker
from causeval.redact import excerpt

_LONGEST_REASON = 500


class ChatJudge(Judge):
    name = "remote"
    client: Client

    def __init__(self, client: Client, cache: Cache | None = None) -> None:
        self.model = client.provider.model
        self.client = client
        self._asker = Asker(client, cache or Cache(), "the judge")

    def assess(self, assessment: Assessment, meter: Meter) -> Rulings:
        def ask(shape: type[Answer], asked: object) -> Any:
            material = {**assessment.material, assessment.asked_as: asked}
            return self._asker.ask(shape, assessment.instructions, material, meter).model_dump()

        questions = assessment.questions
        if assessment.in_one_request:
            options = tuple((key, tuple(question.options)) for key, question in questions.items())
            texts = {key: question.text for key, question in questions.items()}
            replies = ask(_many_verdicts(options, assessment.quotes), texts)
        else:
            replies = {
                key: ask(_one_verdict("Verdict", tuple(question.options), assessment.quotes), question.text)
                for key, question in questions.items()
            }
        rulings = {
            key: Ruling(reply["verdict"], excerpt(reply["reason"], _LONGEST_REASON), reply.get("quote", ""))
            for key, reply in replies.items()
        }
        return Rulings(self.model, rulings)


# The names of these shapes are part of each request, so recordings depend on them.
@cache
def _one_verdict(name: str, options: tuple[str, ...], quotes: bool) -> type[Answer]:
    fields: dict[str, Any] = {"quote": (str, ...)} if quotes else {}
    fields |= {"reason": (str, ...), "verdict": (Literal[options], ...)}
    return create_model(name, __base__=Answer, **fields)


@cache
def _many_verdicts(options: tuple[tuple[str, tuple[str, ...]], ...], quotes: bool) -> type[Answer]:
    """A field for each question, so that a judge can neither skip one nor mix up their order."""
    fields: dict[str, Any] = {key: (_one_verdict("Grade", own, quotes), ...) for key, own in options}
    return create_model("Grades", __base__=Answer, **fields)
