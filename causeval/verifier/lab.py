"""An experiment's inputs, and the variants of the prompt that it can call on."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from causeval.model.config import Causal
from causeval.model.evals import Outcome
from causeval.model.knowledge import Prior
from causeval.model.mutant import Mutations, Refusal
from causeval.model.reach import Reach
from causeval.model.rules import Rule
from causeval.mutator.kinds import MUTATIONS, MutationWords
from causeval.verifier.findings import Finding
from causeval.verifier.runs import Variant

Links = Mapping[str, Sequence[str]]
"""Credible eval ids by rule id, the likeliest first."""
RuleJudge = Callable[[Rule, str, str], Outcome]
"""Given a rule, an eval id and an output, it fails the output that breaks the rule."""


@dataclass
class Subject:
    """One rule under test, and what has been found out about it so far."""

    rule: Rule
    linked: Sequence[str]
    finding: Finding
    mutant: Variant | None = None
    diff: str = ""
    proposed: Sequence[str] = ()
    """The evals that discovery proposes for it."""
    pooled: Sequence[str] = ()
    """The linked evals that meet its removal in pools, and not on its own mutant."""

    @property
    def to_judge(self) -> list[str]:
        return [eval_id for eval_id in self.linked if eval_id not in self.pooled]


@dataclass
class Lab:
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
    diagnose: bool = False
    judge: RuleJudge | None = None
    prior: Prior = field(default_factory=Prior)
    """What earlier verifications found out."""
    reach: Reach = field(default_factory=Reach)
    series: str = ""
    """A lab of another series shares no run with this one."""
    _shared: dict[object, Variant | None] = field(default_factory=dict, init=False)

    def variant(self, texts: Mapping[str, str], label: str, scope: str = "") -> Variant:
        return Variant(texts, label, self.series + scope)

    def may_reach(self, rule_id: str, eval_id: str) -> bool:
        """False only when watching has shown that the eval never sends the rule."""
        return eval_id not in self.reach.skipped.get(rule_id, ())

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

    def without(self, rule_ids: Sequence[str], scope: str) -> Variant | None:
        """The prompt without these rules, or None when they are too many or cannot be removed cleanly."""
        if len(rule_ids) > self.most_removed:
            return None
        label = f"{', '.join(rule_ids) if len(rule_ids) <= 6 else f'{len(rule_ids)} rules'} removed"
        try:
            return self.variant(self.mutations.remove(*rule_ids).texts, label, scope)
        except Refusal:
            return None

    def shared_without(self, rule_ids: Sequence[str], scope: str) -> Variant | None:
        """Like `without`, but remembered, for a variant that many evals will ask for."""
        key = scope, *rule_ids
        if key not in self._shared:
            self._shared[key] = self.without(rule_ids, scope)
        return self._shared[key]

    def neutral(self, number: int) -> Variant | None:
        """The prompt with a remark added that should change no behaviour."""
        if number not in self._shared:
            try:
                self._shared[number] = self.variant(
                    self.mutations.edit_neutrally(number, [rule.id for rule in self.rules]).texts,
                    f"neutral edit {number}",
                )
            except Refusal:
                self._shared[number] = None
        return self._shared[number]
