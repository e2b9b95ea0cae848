"""Apply the config's overrides, which ignore a rule, accept it as a risk or change its severity."""

from collections.abc import Sequence

from causeval.model.base import Notice
from causeval.model.config import Overrides
from causeval.model.rules import Rule, RuleFinder


def apply_overrides(rules: Sequence[Rule], overrides: Overrides) -> tuple[list[Rule], list[Notice]]:
    finder = RuleFinder(rules)
    changes: dict[str, dict[str, object]] = {rule.id: {} for rule in rules}
    notices = []
    for section, field, values in (
        ("ignoredRules", "ignored", dict.fromkeys(overrides.ignored_rules, True)),
        ("acceptedRisks", "accepted_risk", overrides.accepted_risks),
        ("severities", "severity", overrides.severities),
    ):
        for reference, value in values.items():
            named = finder.find_all(reference)
            for rule in named:
                changes[rule.id][field] = value
            if not named:
                message = f"overrides.{section}: {finder.why_unmatched(reference)}"
                notices.append(Notice(code="override-unmatched", message=message))
    return [rule.model_copy(update=changes[rule.id]) for rule in rules], notices
