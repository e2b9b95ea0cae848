"""The vocabulary in which a method asks for work.

An inquiry is a generator: it yields what it needs next, is sent the outcomes, and returns its
conclusion. So a method reads as straight-line code and knows nothing of threads or budgets.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple, Self, TypeVar

from causeval.model.evals import Outcome
from causeval.model.prompt import PromptTexts

T = TypeVar("T")

Key = tuple[str, str, int]
"""Work with the same key is done once, and shared."""


@dataclass(frozen=True)
class Variant:
    """One version of the prompt."""

    key: str
    texts: PromptTexts = field(compare=False)
    label: str = field(compare=False)

    @classmethod
    def of(cls, texts: PromptTexts, label: str, apart: str = "") -> Self:
        """Variants with the same texts share their runs, unless `apart` differs."""
        return cls(sha256("\0".join((apart, *texts.values())).encode()).hexdigest()[:24], texts, label)


class Trial(NamedTuple):
    variant: Variant
    eval_id: str
    repetition: int

    @property
    def key(self) -> Key:
        return self.variant.key, self.eval_id, self.repetition


class Errand(NamedTuple):
    """One model call that is not an eval run, such as asking a judge about an output."""

    key: Key
    call: Callable[[], Outcome]


Inquiry = Generator[Sequence[Trial | Errand], list[Outcome], T]
