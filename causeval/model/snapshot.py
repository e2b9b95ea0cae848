"""A project at one moment: its rules, its tests, and what the tests did on the prompts as they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from causeval.model.base import Notice
from causeval.model.choices import RuleType, Severity
from causeval.model.evals import Eval, Outcome
from causeval.model.prompt import PromptFile
from causeval.model.rules import Link, Occurrence, Rule, Source


class RuleLabels(NamedTuple):
    """A rule's labels before any override."""

    type: RuleType
    severity: Severity
    by_model: bool


@dataclass(frozen=True)
class Snapshot:
    files: Sequence[PromptFile]
    rules: list[Rule]
    occurrences: Mapping[str, list[Occurrence]]
    """By rule id, the spans of `files` that state the rule."""
    evals: Sequence[Eval]
    links: list[Link]
    non_rules: list[Source] = field(default_factory=list)
    """Sentences that were read and judged not to be rules."""
    first_pass: Mapping[str, Outcome] = field(default_factory=dict)
    """By eval id, the result on the prompts as they are. It is empty when no test has run, as in a scan."""
    labels: Mapping[str, RuleLabels] = field(default_factory=dict)
    detectors: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By rule id, the evals that the lock names as detecting its removal, once its links have been added."""
    warnings: Sequence[Notice] = ()

    def with_measured(self, measured: list[Link]) -> Self:
        """A link that a verification measured replaces the one between the same rule and eval."""
        pairs = {(link.rule_id, link.eval_id) for link in measured}
        kept = [link for link in self.links if (link.rule_id, link.eval_id) not in pairs]
        return replace(self, links=kept + measured)
