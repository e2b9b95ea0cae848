"""The inputs of a verification (`Lab`), which also builds the prompt's variants, and each rule's state (`Subject`)."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from causeval.model.config import Causal
from causeval.model.knowledge import Prior
from causeval.model.mutant import Mutant, Mutations, Refusal
from causeval.model.reach import Reach
from causeval.model.rules import Rule
from causeval.mutator.kinds import MUTATIONS, MutationWords
from causeval.verifier.findings import Finding
from causeval.verifier.runs import Variant, is_caused_by_variant
from causeval.verifier.trial import TrialResult

Links = Mapping[str, Sequence[str]]
"""By rule id, the ids of the evals that are credibly linked to the rule, the likeliest first."""


@dataclass
class Subject:
    """One rule under test, and what has been found out about it so far."""

    rule: Rule
    linked: Sequence[str]
    finding: Finding
    mutant: Variant | None = None
    diff: str = ""
    trials: list[TrialResult] = field(default_factory=list)
    detectors: list[str] = field(default_factory=list)
    """The evals that are credited with detecting the mutant."""
    passed_once: Sequence[str] = ()
    under_way: set[str] = field(default_factory=set)
    """The evals whose trials have begun and not ended."""

    def untried(self, eval_ids: Iterable[str]) -> list[str]:
        tried = {trial.eval_ids[0] for trial in self.trials} | self.under_way
        return [eval_id for eval_id in dict.fromkeys(eval_ids) if eval_id not in tried]

    @property
    def is_blocked(self) -> bool:
        """Whether its mutant causes a fault, such as a runaway loop, that any further run would meet too."""
        return any(is_caused_by_variant(outcome) for trial in self.trials for outcome in trial.outcomes("mutant"))


@dataclass
class Lab:
    """The rules, evals, links and settings of one verification. It builds the variants that inquiries ask for."""

    rules: Sequence[Rule]
    selected: Collection[str]
    eval_ids: Sequence[str]
    links: Links
    mutations: Mutations
    settings: Causal
    declaring: Collection[str] = ()
    """The evals that have declared links."""
    rejected: Collection[tuple[str, str]] = ()
    """Rule and eval ids that the user says do not belong together."""
    prior: Prior = field(default_factory=Prior)
    """What earlier verifications found out."""
    reach: Reach = field(default_factory=Reach)
    series: str = ""
    """A label that keeps runs apart: labs with different series never reuse each other's runs."""
    on_detection: Callable[[Subject], None] | None = None
    """Called as soon as a rule's first detection is proven."""
    _without: dict[frozenset[str], Variant | None] = field(default_factory=dict, init=False)

    def variant(self, texts: Mapping[str, str], label: str, scope: str = "", removed: Iterable[str] = ()) -> Variant:
        # A grader that is shown the same answer as in the first pass gets its stored reply. Every other call is live,
        # as it would be in a run by hand.
        lacking = frozenset(removed)
        return Variant(texts, label, self.series + scope, lacking, "grades" if lacking else "none")

    def rule(self, rule_id: str) -> Rule:
        return self.rules[self._places[rule_id]]

    def reached_by(self, eval_ids: Sequence[str]) -> list[str]:
        """The ids of the removable rules that one of these evals may send."""
        if not self.reach.skipped:
            return self._removable_ids
        return [
            rule_id for rule_id in self._removable_ids if any(self.may_reach(rule_id, eval_id) for eval_id in eval_ids)
        ]

    def record(self, subject: Subject, result: TrialResult) -> None:
        """Add a trial of one test to the subject.

        A test that calls no model checks only wording, and gets no credit.
        """
        subject.trials.append(result)
        subject.under_way.discard(result.eval_ids[0])
        if result.detects and result.eval_ids[0] not in self.reach.wording_only:
            subject.detectors.append(result.eval_ids[0])
            if self.on_detection and len(subject.detectors) == 1:
                self.on_detection(subject)

    def may_reach(self, rule_id: str, eval_id: str) -> bool:
        """False only when watching has shown that the eval never sends the rule."""
        return eval_id not in self.reach.skipped.get(rule_id, ()) and eval_id not in self.reach.ignoring_prompt

    @property
    def words(self) -> MutationWords:
        return MUTATIONS[self.settings.mutation_type].words

    @cached_property
    def baseline(self) -> Variant:
        return self.variant(self.mutations.original, "the original")

    @cached_property
    def removable(self) -> list[Rule]:
        """The rules that may be removed. An ignored rule stays in every variant."""
        return [rule for rule in self.rules if not rule.ignored]

    @property
    def most_removed(self) -> int:
        """The most rules that one run may lack."""
        return self.settings.max_rules_removed or len(self.rules)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {rule.id: place for place, rule in enumerate(self.rules)}

    @cached_property
    def _removable_ids(self) -> list[str]:
        return [rule.id for rule in self.removable]

    def variant_without(self, rule_ids: Collection[str], mutant: Mutant) -> Variant:
        """Label `mutant`, which must be the removal of these rules, and make it a variant."""
        names = (
            ", ".join(sorted(rule_ids, key=self._places.__getitem__))
            if len(rule_ids) <= 6
            else f"{len(rule_ids)} rules"
        )
        return self.variant(mutant.texts, f"{names} removed", removed=rule_ids)

    def without(self, rule_ids: Collection[str]) -> Variant | None:
        """The prompt without these rules, or None when they are too many or cannot be removed cleanly."""
        pool = frozenset(rule_ids)
        if not pool:
            return self.baseline
        if pool not in self._without and len(pool) <= self.most_removed:
            try:
                mutant = self.mutations.remove(*sorted(pool, key=self._places.__getitem__))
                self._without[pool] = self.variant_without(pool, mutant)
            except Refusal:
                self._without[pool] = None
        return self._without.get(pool)
