"""Choose what a draft asserts. Every check comes from the rule or from real answers, never from the drafter."""

from causeval.authoring.dimensions import CaseKind
from causeval.model.evals import Expected
from causeval.model.rules import Rule
from causeval.verifier.effects.answers import SeenAnswer
from causeval.verifier.effects.differences import judged_statement, suggested_checks
from causeval.verifier.effects.rule_checks import RuleCheck, phrase_check, stated_checks


def checks_between(rule: Rule, prompt: str, user_input: str, kept: SeenAnswer, lost: SeenAnswer) -> list[Expected]:
    """The checks that pass the answer with the rule (`kept`) and fail the one without (`lost`), most exact first."""
    checks = _stated(rule, prompt, user_input) + suggested_checks(rule, prompt, user_input, kept, lost, True)
    found = {check.breach: check.plainest([kept, lost]) for check in checks}
    return [
        expected
        for expected in found.values()
        if expected and (kept.passes(expected), lost.passes(expected)) == (True, False)
    ]


def check_from_rule(rule: Rule, prompt: str, user_input: str, kind: CaseKind, kept: SeenAnswer | None) -> Expected:
    """A check from the rule's words, for an input that was not run or whose two answers no code can tell apart."""
    stated = _stated(rule, prompt, user_input)
    if kind.dimension == "negative":
        supplied = (check.value.text for check in stated if check.value and check.strength == "value")
        absent = next((phrase_check(text, is_wanted=False) for text in supplied), None)
        return absent or Expected(behavior=f"Does not act on this rule, which does not apply here: {rule.statement}")
    for check in stated:
        # On one side of a threshold the rule does not apply, and only an answer can show which side that is.
        is_sure = check.strength != "hint" and kind.dimension != "boundary"
        if check.expected and (kept.passes(check.expected) if kept else is_sure):
            return check.expected
    return judged_statement(rule)


def _stated(rule: Rule, prompt: str, user_input: str) -> list[RuleCheck]:
    """The checks that the rule states, except for values in the input, which any answer could repeat."""
    return [
        check
        for check in stated_checks(rule, prompt)
        if not check.value or check.value.is_forbidden or check.value.text.casefold() not in user_input.casefold()
    ]
