"""The vocabulary in which a method asks for work.

An inquiry is a generator: it yields what it needs next, is sent the outcomes, and returns its
conclusion. So a method reads as straight-line code and knows nothing of threads or budgets.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple, TypeVar

from causeval.model.evals import Outcome
from causeval.model.prompt import PromptTexts

T = TypeVar("T")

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
    """The ids of the rules that it lacks."""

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
    leads_to: Key | None = None
    """The run that must follow this one. After --resume, the journal's outcome is used only if it has both."""

    @property
    def key(self) -> Key:
        return self.variant.key, self.eval_id, self.repetition


class ModelCall(NamedTuple):
    """One model call that is not an eval run, such as asking a judge about an output. Its repetition is 0."""

    key: Key
    call: Callable[[], Outcome]


Inquiry = Generator[Sequence[Run | ModelCall], list[Outcome], T]
