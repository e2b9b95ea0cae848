"""Find the rules that make a rule redundant, and so explain why a test missed its removal."""

from collections.abc import Collection

from causeval.verifier import narrowing
from causeval.verifier.lab import Lab
from causeval.verifier.runs import Inquiry, Run

USUAL_SEARCH_RUNS = 4
"""The average of the searches: most end at their first run, and one that finds a partner takes about ten."""


def find_partners(lab: Lab, rule_id: str, eval_id: str, protected: Collection[str]) -> Inquiry[list[str]]:
    """Find the fewest other rules that must be removed along with this rule before the test fails.

    The `protected` rules are never removed, since the test is known to fail without any one of them.
    """

    def status_without(rule_ids: list[str], repetition: int = 1) -> Inquiry[str | None]:
        variant = lab.without(rule_ids)
        return (yield [Run(variant, eval_id, repetition)])[0].status if variant else None

    def fails_without_these_too(rule_ids: list[str]) -> Inquiry[bool]:
        return (yield from status_without([rule_id, *rule_ids])) == "fail"

    skill = lab.rule(rule_id).skill
    others = [other for other in lab.reached_by([eval_id]) if lab.rule(other).skill == skill]
    others = [other for other in others if other != rule_id and other not in protected]
    # The first set found may fail the test even with this rule in place. A second attempt then leaves that set out.
    for _ in range(2):
        if not (others and (yield from fails_without_these_too(others))):
            break
        partners = yield from narrowing.fewest(others, fails_without_these_too)
        if partners and (yield from status_without(partners)) == "pass":
            # The search picked this set for the way its first run came out, so only a second run counts.
            return partners if (yield from status_without([rule_id, *partners], 2)) == "fail" else []
        others = [other for other in others if partners and other not in partners]
    return []
