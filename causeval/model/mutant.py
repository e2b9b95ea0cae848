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
    """Each is built when it is read, so a mutant is small however long the prompt."""
    make_diff: Callable[[], str]
    with_remark: Callable[[int, str], "Mutant"]
    """The same mutant with a remark that means nothing, given its number and the id of the rule that it follows."""

    @cached_property
    def diff(self) -> str:
        """It is made on first use, since the diff of many removed rules is slow to make and no report shows it."""
        return self.make_diff()


class Mutations(Protocol):
    """The methods that make one mutant raise Refusal when they cannot."""

    original: PromptTexts

    def mutate(self, rule: Rule) -> Mutant:
        """Apply the mutation that the config chose."""

    def remove(self, *rule_ids: str) -> Mutant:
        """With no rule, it is the original."""

    def double_spaces(self, *rule_ids: str) -> Mutant: ...

    def invert(self, rules: Sequence[Rule]) -> dict[str, Mutant]:
        """Give the inverted mutants by rule id, leaving out those that are refused."""
