"""A prompt with a rule changed."""

from dataclasses import dataclass

from causeval.errors import CausevalError
from causeval.model.prompt import PromptTexts


@dataclass(frozen=True)
class Mutant:
    texts: PromptTexts
    diff: str


class Refusal(CausevalError):
    """A mutation cannot be made cleanly. The rule is indeterminate, for the reason given."""
