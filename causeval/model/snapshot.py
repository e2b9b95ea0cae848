"""A project at one moment: its rules, its tests, and the tests' results on the original prompts."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

from causeval.model.base import Notice
from causeval.model.choices import RuleType, Severity
from causeval.model.config import Thresholds
from causeval.model.evals import Eval, Outcome
from causeval.model.prompt import PromptFile
from causeval.model.report import CausalResult
from causeval.model.rules import Link, Occurrence, Rule, Source

EVERY_FILE = "*"


class RuleLabels(NamedTuple):
    """A rule's labels before any override."""

    type: RuleType
    severity: Severity
    by_model: bool


@dataclass(frozen=True)
class Fingerprint:
    """Hashes of everything that decides a test's result, except the prompts' own text. None stands for unknown."""

    definition: str
    inputs: str | None = None
    """A hash of the project's code and data that the test uses."""
    requests: str | None = None
    """Hashes of what the test sent, joined by hyphens: the model, the tools and settings, the opening messages."""
    runs: bool = True
    """False if the source shows that it is skipped."""


@dataclass(frozen=True)
class SuiteInputs:
    """The files that a suite uses.

    A folder that it lists ends in a slash, and EVERY_FILE means that any file may count.
    """

    shared: frozenset[str] = frozenset()
    by_test: Mapping[str, frozenset[str]] = field(default_factory=dict)

    @property
    def files(self) -> set[str]:
        names = self.shared.union(*self.by_test.values())
        return {name for name in names if name != EVERY_FILE and not name.endswith("/")}


@dataclass(frozen=True)
class Snapshot:
    rules: list[Rule]
    evals: Sequence[Eval]
    links: list[Link]
    files: Sequence[PromptFile] = ()
    """The prompt files. A snapshot that comes from a report or from the lock has none."""
    occurrences: Mapping[str, list[Occurrence]] = field(default_factory=dict)
    """By rule id, the spans of `files` that state the rule."""
    non_rules: list[Source] = field(default_factory=list)
    """Sentences that were read and judged not to be rules."""
    first_pass: Mapping[str, Outcome] = field(default_factory=dict)
    """By eval id, the result on the prompts as they are. It is empty when no test has run, as in a scan."""
    labels: Mapping[str, RuleLabels] = field(default_factory=dict)
    thresholds: Thresholds = field(default_factory=Thresholds)
    rejected: Collection[tuple[str, str]] = frozenset()
    """The pairs of a rule id and an eval id that the config forbids to link."""
    warnings: Sequence[Notice] = ()

    # The fields below are needed only when the snapshot is compared with another.
    fingerprints: Mapping[str, Fingerprint] = field(default_factory=dict)
    """By eval id."""
    inputs: SuiteInputs = SuiteInputs()
    detectors: Mapping[str, Mapping[str, bool]] = field(default_factory=dict)
    """By rule id, the evals that were measured to detect its removal, and for each whether that proof still holds."""
    results: Mapping[str, CausalResult] = field(default_factory=dict)
    """By rule id."""
    has_evidence: bool = False
    """Whether the snapshot has evidence from a lock or from a verification."""
    label: str = "working tree"
    commit: str | None = None
    replayed: bool = False

    @property
    def counted(self) -> list[Rule]:
        return [rule for rule in self.rules if not rule.ignored]

    @property
    def is_fully_verified(self) -> bool:
        return bool(self.results) and all(map(self.verdict, self.counted))

    def verdict(self, rule: Rule) -> CausalResult | None:
        result = self.results.get(rule.id)
        return result if result and result.is_decided else None

    def runs(self, eval_id: str) -> bool:
        return eval_id not in self.fingerprints or self.fingerprints[eval_id].runs

    def links_of(self, rule: Rule) -> list[Link]:
        return self._links_by_rule.get(rule.id, [])

    def credible_links(self, rule: Rule) -> list[Link]:
        return [link for link in self.links_of(rule) if link.confidence >= self.thresholds.mapping_confidence]

    @cached_property
    def _links_by_rule(self) -> dict[str, list[Link]]:
        grouped: dict[str, list[Link]] = {}
        for link in self.links:
            grouped.setdefault(link.rule_id, []).append(link)
        return grouped

    def with_measured(self, measured: list[Link]) -> Self:
        """A link that a verification measured replaces the one between the same rule and eval."""
        pairs = {(link.rule_id, link.eval_id) for link in measured}
        kept = [link for link in self.links if (link.rule_id, link.eval_id) not in pairs]
        return replace(self, links=kept + measured)

    def with_results(self, results: Sequence[CausalResult]) -> Self:
        detectors = {result.rule_id: dict.fromkeys(result.killed_by, True) for result in results if result.killed_by}
        return replace(self, results={result.rule_id: result for result in results}, detectors=detectors)
