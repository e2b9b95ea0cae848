"""The two arms of a trial: the prompt with a rule, and the prompt without it.

Both arms also get an unrelated edit, new for each run, so that a test that fails on any edit proves nothing.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from random import Random

from causeval.model.mutant import Mutant, Refusal
from causeval.verifier.lab import Lab, Subject
from causeval.verifier.runs import Variant
from causeval.verifier.trial import Arms

SHORT_PROMPT = 8
"""With fewer rules than this, removing an unrelated one changes too much, so a neutral remark is added instead."""
ENOUGH_SPARE = 6
"""How many unrelated rules a trial should have to choose from. With fewer than half as many, it uses remarks."""


@dataclass
class RuleArms(Arms):
    lab: Lab
    rule_ids: Sequence[str]
    mutant: Mutant
    spare: Sequence[str]
    """The unrelated rules that a run may also remove. If there are none, a neutral remark is added instead."""
    anchors: Sequence[str]
    """The rules after which a neutral remark may be inserted."""
    is_reversed: bool = False
    spare_for_two: int = 2 * ENOUGH_SPARE
    """With at least this many spare rules, both arms remove two of them instead of one."""
    _suspects: set[str] = field(default_factory=set)
    _drawn: set[frozenset[str]] = field(default_factory=set)

    def reversed(self) -> "RuleArms":
        """Swap the arms, for a trial of whether the test does better after the change."""
        return replace(self, before=self.after, after=self.before, is_reversed=True)

    def note_failed_control(self, variant: Variant) -> None:
        # Avoid these rules in later draws. If the test needs one of them, it would fail on both arms.
        self._suspects |= variant.removed

    def draw(self, random: Random, number: int) -> tuple[Variant, Variant]:
        kept, changed = self._without_spare_rules(random, number) or self._with_a_remark(number)
        # A grader's stored reply can be reused only when the answer is unchanged, which would favour the arm with the
        # rule. So only calls that come before any rule is sent are answered from memory.
        kept, changed = replace(kept, recall="earlier"), replace(changed, recall="earlier")
        return (changed, kept) if self.is_reversed else (kept, changed)

    def _without_spare_rules(self, random: Random, number: int) -> tuple[Variant, Variant] | None:
        """Draw two arms that remove equally many rules, or return None if that cannot be done.

        One arm removes the rule under test, and the other a spare rule. Both also remove one or two more spare rules.
        """
        lab, size = self.lab, len(self.rule_ids)
        shared = min(1 + (len(self.spare) >= self.spare_for_two), lab.most_removed - size)
        if shared < 1 or len(self.spare) <= shared + size:
            return None
        trusted = [rule_id for rule_id in self.spare if rule_id not in self._suspects]
        drawn = random.sample(trusted if len(trusted) > 2 * shared + size else self.spare, shared + size)
        pools = drawn, [*drawn[:shared], *self.rule_ids]
        # Few spare rules soon give the same text again, which a cache could answer, so a remark is added then.
        is_new = self._drawn.isdisjoint(map(frozenset, pools))
        self._drawn.update(map(frozenset, pools))
        anchors = [] if is_new else [rule_id for rule_id in self.anchors if rule_id not in drawn]
        try:
            mutants = [(pool, lab.mutations.remove(*pool)) for pool in pools]
            kept, changed = (
                _add_remark(lab.variant_without(pool, mutant), mutant, number, anchors) for pool, mutant in mutants
            )
        except Refusal:
            return None
        return kept, changed

    def _with_a_remark(self, number: int) -> tuple[Variant, Variant]:
        kept, changed = (self.after, self.before) if self.is_reversed else (self.before, self.after)
        with suppress(Refusal):
            original = _add_remark(kept, self.lab.mutations.remove(), number, self.anchors)
            return original, _add_remark(changed, self.mutant, number, self.anchors)
        return kept, changed


def _add_remark(variant: Variant, mutant: Mutant, number: int, anchors: Sequence[str]) -> Variant:
    if not anchors:
        return variant
    texts = mutant.with_remark(number, anchors[-number % len(anchors)]).texts
    return replace(variant, source=texts, label=f"{variant.label}, with remark {number}")


def rule_arms(lab: Lab, rule_ids: Sequence[str], eval_ids: Sequence[str], needed: Collection[str] = ()) -> RuleArms:
    """Build the arms for removing these rules. Raises Refusal if the mutator cannot remove them.

    The rules in `needed` stay in both arms, since the tests may depend on them.
    """
    mutant = lab.mutations.remove(*rule_ids)
    others = [rule_id for rule_id in lab.reached_by(eval_ids) if rule_id not in rule_ids]
    spare, anchors = _spare_rules(lab, others, needed), others if lab.settings.jitter else ()
    return RuleArms(lab.baseline, lab.variant_without(rule_ids, mutant), lab, rule_ids, mutant, spare, anchors)


def mutant_arms(lab: Lab, rule_id: str, eval_ids: Sequence[str], mutant: Mutant, label: str) -> RuleArms:
    """The arms for a change other than a removal, such as an inversion. They differ from run to run by a remark."""
    anchors = [other for other in lab.reached_by(eval_ids) if other != rule_id and lab.settings.jitter]
    return RuleArms(lab.baseline, lab.variant(mutant.texts, label), lab, [rule_id], mutant, (), anchors)


def subject_arms(lab: Lab, subject: Subject, eval_id: str, needed: Collection[str]) -> RuleArms:
    """The arms for the mutation that the config chose."""
    assert subject.mutant
    if lab.settings.mutation_type == "removal":
        return rule_arms(lab, [subject.rule.id], [eval_id], needed)
    return mutant_arms(lab, subject.rule.id, [eval_id], lab.mutations.mutate(subject.rule), subject.mutant.label)


def _spare_rules(lab: Lab, others: Sequence[str], needed: Collection[str]) -> list[str]:
    """Choose the unrelated rules that a run may also remove. High-risk rules stay if there are enough others."""
    spare = [rule_id for rule_id in others if rule_id not in needed]
    if not lab.settings.controls or len(others) + 1 < SHORT_PROMPT or len(spare) < ENOUGH_SPARE // 2:
        return []
    low_risk = [rule_id for rule_id in spare if not lab.rule(rule_id).is_high_risk]
    return low_risk if len(low_risk) >= 2 * ENOUGH_SPARE else spare
