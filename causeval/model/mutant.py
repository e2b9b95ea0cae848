"""A prompt with a rule changed, and the interface through which the verifier gets one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from causeval.errors import CausevalError
from causeval.model.prompt import PromptTexts
from causeval.model.rules import Rule


class Refusal(CausevalError):
    """A mutation cannot be made cleanly. The rule is indeterminate, for the reason given."""


@dataclass(frozen=True)
class Mutant:
    texts: Mapping[str, str]
    """Each file's text, by name. A text is built when it is read, so a mutant is small however long the prompt."""
    make_diff: Callable[[], str]
    with_remark: Callable[[int, str], "Mutant"]
    """Gives the same mutant with a neutral remark such as "(Note 2.)".

    Takes the number, and the rule to put it after.
    """

    @cached_property
    def diff(self) -> str:
        """The unified diff. It is made on first use, since it is slow for many removed rules, and then never shown."""
        return self.make_diff()


class Mutations(Protocol):
    """The methods that make one mutant raise Refusal when they cannot."""

    original: PromptTexts

    def mutate(self, rule: Rule) -> Mutant:
        """Apply the mutation that the config chose."""

    def remove(self, *rule_ids: str) -> Mutant:
        """Remove the rules. With no rule ids, the mutant is the original prompt."""

    def double_spaces(self, *rule_ids: str) -> Mutant: ...

    def invert(self, rules: Sequence[Rule]) -> dict[str, Mutant]:
        """Give the inverted mutants by rule id, leaving out those that are refused."""
