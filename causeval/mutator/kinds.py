"""The table of mutations: how each changes a rule, and what reports call it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from causeval.model.choices import Mutation
from causeval.model.rules import Rule
from causeval.mutator.boundary import boundary_edits
from causeval.mutator.inversion import inverting_editors
from causeval.mutator.removal import removal_edits
from causeval.mutator.target import Editor
from causeval.providers.analyst import Analyst

Planner = Callable[[Sequence[Rule], Analyst | None], dict[str, list[Editor]]]
"""Gives the editors to try for each rule id, the best first. It sees all the rules, so that it can batch questions."""


class MutationWords(NamedTuple):
    noun: str
    """As in "removal detected"."""
    participle: str
    """As in "R03 removed"."""
    template: str

    def condition(self, rule: str = "the rule") -> str:
        """As in "it failed without the rule"."""
        return self.template.format(rule)


class MutationKind(NamedTuple):
    plan: Planner
    words: MutationWords
    may_quote_rule: bool = False
    """If true, strict validation accepts a mutant that still contains the rule's words."""


def _always(editor: Editor) -> Planner:
    return lambda rules, _: {rule.id: [editor] for rule in rules}


MUTATIONS: dict[Mutation, MutationKind] = {
    "removal": MutationKind(_always(removal_edits), MutationWords("removal", "removed", "without {}")),
    "boundary": MutationKind(_always(boundary_edits), MutationWords("threshold change", "changed", "with {} changed")),
    "inversion": MutationKind(
        inverting_editors, MutationWords("inversion", "inverted", "with {} inverted"), may_quote_rule=True
    ),
}


def mutation_words(name: str | None) -> MutationWords:
    """The words for a mutation's name.

    A scan's report names no mutation, and a later release's may name an unknown one.
    """
    known = (kind.words for known, kind in MUTATIONS.items() if known == (name or "removal"))
    return next(known, MutationWords("mutation", "changed", "with {} changed"))
