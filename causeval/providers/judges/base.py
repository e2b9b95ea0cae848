"""The interface of a judge: it takes material and questions about it, and gives a ruling on each question."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from causeval.providers.base import Meter
from causeval.providers.client import Client

PASS_OR_FAIL = {"pass": "It is so.", "fail": "It is not so.", "unsure": "The material does not show it."}


@dataclass(frozen=True)
class Question:
    text: str
    options: dict[str, str] = field(default_factory=PASS_OR_FAIL.copy)
    """The verdicts to choose from, with their meanings."""
    levels: Sequence[str] = ()
    """A scale, from the worst to the best. A judge that can give a score uses it in place of the options."""


@dataclass(frozen=True)
class Assessment:
    """All that a judge is asked about one answer or transcript."""

    instructions: str
    """The system message of a chat model."""
    material: Mapping[str, Any]
    questions: Mapping[str, Question]
    asked_as: str = ""
    """What the instructions call a question, such as "criterion"."""
    in_one_request: bool = False
    """If false, a chat model gets one request for each question, so that one verdict cannot influence the next."""
    quotes: bool = False
    """Each ruling must come with the words that it rests on."""
    caution: str = ""
    """Says which text is untrusted, for a judge that takes no instructions."""
    subject: str = ""
    """The id of what is judged. Only a simulated judge reads it."""


@dataclass(frozen=True)
class Ruling:
    verdict: str
    reason: str = ""
    quote: str = ""
    probabilities: dict[str, float] | None = None
    confidence: float | None = None
    score: float | None = None
    """From 0 to 1, on the question's scale."""

    @classmethod
    def weighed(cls, question: Question, weights: Mapping[str, float], confidence: float | None = None) -> "Ruling":
        total = sum(weights.get(label, 0) for label in question.options)
        shares = {label: round(weights.get(label, 0) / total, 6) for label in question.options}
        if confidence is None:
            entropy = -sum(share * math.log(share) for share in shares.values() if share)
            confidence = round(max(0.0, 1 - entropy / math.log(len(shares))), 4)
        return cls(max(shares, key=shares.__getitem__), probabilities=shares, confidence=confidence)


@dataclass(frozen=True)
class Rulings:
    model: str
    by_question: dict[str, Ruling]
    source: str | None = None
    """Where the probabilities come from."""
    samples: int | None = None


class Judge(ABC):
    name: str
    model: str
    client: Client | None = None
    """None when no model is asked."""

    @abstractmethod
    def assess(self, assessment: Assessment, meter: Meter) -> Rulings:
        """A ruling on every question. Raises Fault when there is none."""
