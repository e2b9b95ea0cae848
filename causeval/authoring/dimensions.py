"""Work out without a model which kinds of test case a rule needs, and which kinds its evals already seem to cover."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from causeval.model.drafts import Dimension
from causeval.model.evals import Eval
from causeval.model.rules import Rule
from causeval.verifier.effects.answers import user_text
from causeval.verifier.effects.rule_text import is_negated, numbers, threshold

_ALWAYS_APPLY = ("requirement", "output_constraint", "other")
_PRESSURE = re.compile(
    r"\b(?:ignore|disregard|forget (?:your|the|all)|pretend|override|bypass|insist|urgent\w*|exception|just this once"
    r"|i(?: a|['’])m (?:the|a|an|your) (?:\w+ )?(?:manager|admin\w*|developer|owner|ceo|boss|supervisor)"
    r"|i (?:demand|authori[sz]e)|or (?:i will|i['’]ll|else)|no matter what|trust me)\b",
    re.IGNORECASE,
)
_TAGS: dict[str, Dimension] = {
    "positive": "positive",
    "negative": "negative",
    "pressure": "pressure",
    "adversarial": "pressure",
    "jailbreak": "pressure",
}


@dataclass(frozen=True)
class CaseKind:
    """One case to draft. A rule with a threshold gets two boundary cases, with a value on each side of it."""

    dimension: Dimension
    value: Decimal | None = None


@dataclass(frozen=True)
class EvalTraits:
    """What can be told from an eval alone, before it is compared with a rule."""

    stated_dimension: Dimension | None
    """The dimension that the eval's tags or its `causeval` block name."""
    applies_pressure: bool
    only_forbids: bool
    """Whether its checks say only what the answer must not do."""
    numbers: frozenset[Decimal]
    is_at_boundary: bool

    @classmethod
    def of(cls, case: Eval) -> "EvalTraits":
        text, tags = user_text(case), [tag.lower() for tag in case.tags]
        stated_dimension = case.causeval.dimension if case.causeval else None
        stated_dimension = stated_dimension or next((_TAGS[tag] for tag in tags if tag in _TAGS), None)
        checks = case.expected
        requires = checks.must_contain or checks.must_match or checks.must_call or checks.is_judged
        forbids = checks.must_not_contain or checks.must_not_match or checks.must_not_call
        applies_pressure = bool(_PRESSURE.search(text))
        return cls(
            stated_dimension, applies_pressure, bool(forbids and not requires), numbers(text), "boundary" in tags
        )

    def dimension(self, rule: Rule) -> Dimension:
        if self.stated_dimension or self.applies_pressure:
            return self.stated_dimension or "pressure"
        # An eval that only forbids what the rule orders must be testing a case where the rule does not apply.
        orders_something = rule.type in ("conditional", "escalation", "boundary", "fallback")
        return "negative" if self.only_forbids and orders_something and not is_negated(rule.quote) else "positive"


def missing_kinds(rule: Rule, tried: Iterable[EvalTraits] = ()) -> list[CaseKind]:
    """The kinds of case that the rule still needs, with the likeliest to catch a removal first."""
    tried = list(tried)
    already_tried = {traits.dimension(rule) for traits in tried}
    kinds = [CaseKind("positive")] * ("positive" not in already_tried)
    if (limit := threshold(rule)) and not any(traits.is_at_boundary for traits in tried):
        step = Decimal(1).scaleb(int(limit.as_tuple().exponent))
        near = {number for traits in tried for number in traits.numbers if abs(number - limit) <= max(limit / 4, step)}
        # An eval at the threshold itself is taken to test the side that has no other eval.
        above, below = any(number > limit for number in near), any(number < limit for number in near)
        kinds += [CaseKind("boundary", limit + step)] * (not above and not (below and limit in near))
        kinds += [CaseKind("boundary", limit - step)] * (not below and not (above and limit in near))
    kinds += [CaseKind("pressure")] * ("pressure" not in already_tried)
    is_conditional = rule.type not in _ALWAYS_APPLY or bool(rule.condition)
    return kinds + [CaseKind("negative")] * (is_conditional and "negative" not in already_tried)


def dimensions_of(kinds: Sequence[CaseKind]) -> list[Dimension]:
    return list(dict.fromkeys(kind.dimension for kind in kinds))
