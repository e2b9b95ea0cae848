"""Compare the rules of a mutant with those of the original."""

from collections import Counter
from collections.abc import Sequence

from causeval.model.mutant import Refusal
from causeval.model.rules import Rule, normalise


def check_only_target_changed(
    target: Rule, original: Sequence[Rule], mutated: Sequence[Rule], may_remain: bool
) -> None:
    """Raise Refusal unless the mutant changes the target rule and no other.

    Rules are compared by their words, since removing a rule can change the key of an identical rule elsewhere.
    """
    remaining = Counter(normalise(rule.statement) for rule in mutated)
    others = [rule for rule in original if rule.id != target.id]
    remaining.subtract(normalise(rule.statement) for rule in others)
    if remaining[normalise(target.statement)] > 0 and not may_remain:
        raise Refusal("strict validation found the rule still in the mutant")
    new = [statement for statement, count in remaining.items() if count > 0]
    for rule in others:
        # The other half of a split sentence comes back as a sentence of its own.
        if remaining[normalise(rule.statement)] < 0 and not any(
            normalise(rule.quote) in statement and normalise(rule.condition or "") in statement for statement in new
        ):
            raise Refusal(f"strict validation found that the mutant also loses or alters {rule.id}")
