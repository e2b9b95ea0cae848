"""The vocabulary in which a method asks for work.

An inquiry is a generator: it yields what it needs next, is sent the outcomes, and returns its
conclusion. So a method reads as straight-line code and knows nothing of threads or budgets.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Generic, NamedTuple, TypeVar

from causeval.model.evals import Outcome
from causeval.model.prompt import PromptTexts
from causeval.model.runner import Recall

T = TypeVar("T")

# A run that is lost to one of these faults would be lost again, so it is not repeated.
_CAUSED_BY_VARIANT = ("runaway-loop", "fenced", "rule-still-sent", "no-model-call")

Key = tuple[str, str, int]
"""A variant's key, an eval id and a repetition. Work with the same key is done once, and shared."""


@dataclass(frozen=True, eq=False)
class Variant:
    """One version of the prompt. A mutant's texts are built only for as long as a key or a run needs them."""

    source: Mapping[str, str]
    label: str
    scope: str = ""
    """Variants with the same texts share their runs, unless their scopes differ."""
    removed: frozenset[str] = frozenset()
    """The ids of the rules that this variant lacks."""
    recall: Recall = "none"

    @property
    def texts(self) -> PromptTexts:
        return dict(self.source)

    @cached_property
    def key(self) -> str:
        return sha256("\0".join((self.scope, *self.source.values())).encode()).hexdigest()[:24]


class Run(NamedTuple):
    """One run of one eval on one variant."""

    variant: Variant
    eval_id: str
    repetition: int

    @property
    def key(self) -> Key:
        return self.variant.key, self.eval_id, self.repetition


class ModelCall(NamedTuple):
    """One model call that is not an eval run, such as asking a judge about an output. Its repetition is 0."""

    key: Key
    call: Callable[[], Outcome]


Inquiry = Generator[Sequence[Run | ModelCall], list[Outcome], T]


def is_caused_by_variant(outcome: Outcome) -> bool:
    return outcome.fault in _CAUSED_BY_VARIANT


class Rounds(Generic[T]):
    """Inquiries that move in step, so that their runs share calls. More can be added between rounds."""

    def __init__(self) -> None:
        self._unstarted: list[tuple[str, Inquiry[T]]] = []
        self._waiting: list[tuple[str, Inquiry[T], Sequence[Run | ModelCall]]] = []

    def __bool__(self) -> bool:
        return bool(self._unstarted or self._waiting)

    def add(self, inquiry: Inquiry[T], name: str = "") -> None:
        self._unstarted.append((name, inquiry))

    def step(self) -> Inquiry[list[tuple[str, T]]]:
        """Make one round's runs. Returns the name and the conclusion of each inquiry that has ended."""
        ended: list[tuple[str, T]] = []

        def advance(name: str, inquiry: Inquiry[T], outcomes: list[Outcome] | None) -> None:
            try:
                self._waiting.append((name, inquiry, next(inquiry) if outcomes is None else inquiry.send(outcomes)))
            except StopIteration as finished:
                ended.append((name, finished.value))

        for name, inquiry in self._unstarted:
            advance(name, inquiry, None)
        asking, self._unstarted, self._waiting = self._waiting, [], []
        outcomes = iter((yield [work for _, _, wanted in asking for work in wanted]))
        for name, inquiry, wanted in asking:
            advance(name, inquiry, [next(outcomes) for _ in wanted])
        return ended


def side_by_side(inquiries: Sequence[Inquiry[T]]) -> Inquiry[list[T]]:
    """Combine the inquiries into one that runs them in step, and returns their conclusions in order."""
    rounds: Rounds[T] = Rounds()
    for place, inquiry in enumerate(inquiries):
        rounds.add(inquiry, str(place))
    conclusions: dict[str, T] = {}
    while rounds:
        conclusions.update((yield from rounds.step()))
    return [conclusions[str(place)] for place in range(len(inquiries))]
