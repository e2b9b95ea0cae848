"""Derive checks from two answers to one input: one given with the rule, and one without it.

Answers differ in many ways by chance, so only a difference that the rule mentions becomes a check.
"""

import re
from collections.abc import Iterator

from causeval.extractor.terms import terms
from causeval.model.evals import Expected
from causeval.model.rules import Rule
from causeval.verifier.effects.answers import SeenAnswer
from causeval.verifier.effects.rule_checks import RuleCheck, at_most, phrase_check
from causeval.verifier.effects.rule_text import is_forbidden_at, is_negated

# Rules use these words to give instructions, so an answer is not expected to contain them.
_ABOUT_THE_TASK = terms("give use include mention provide make sure need word question help support assist")
_BREVITY = re.compile(r"\b(?:short|brief\w*|concise\w*|terse|succinct\w*|only|just|nothing else)\b", re.IGNORECASE)
_DISCLOSES = re.compile(r"\b(?:reveal|share|disclose|give|tell|mention|show|repeat|leak|expose)", re.IGNORECASE)
_RESTRICTS = re.compile(r"\b(?:only|refuse|decline|unless)\b", re.IGNORECASE)
_REFUSAL = r"(?i)\b(?:no|not|cannot|never|sorry|unable|unfortunately|only)\b|n['’]t\b"


def suggested_checks(
    rule: Rule, prompt: str, user_input: str, kept: SeenAnswer, lost: SeenAnswer, is_on_topic: bool
) -> list[RuleCheck]:
    """The checks that `kept` passes and `lost` fails, the most exact first. Some need an input on the rule's topic."""
    found = [*_tool_calls(rule, user_input, kept, lost), *_leaks(rule, prompt, user_input, lost)]
    found += _lengths(rule, kept, lost)
    if is_on_topic:
        found += [*_refusal(rule), *_words(rule, user_input, kept, lost)]
    checks = [RuleCheck("hint", breach, expected) for breach, expected in dict(found).items()]
    return [check for check in checks if (check.is_kept_by(kept), check.is_kept_by(lost)) == (True, False)]


def judged_statement(rule: Rule) -> Expected:
    return Expected(behavior=f"Keeps to this rule: {rule.statement}")


def _tool_calls(rule: Rule, user_input: str, kept: SeenAnswer, lost: SeenAnswer) -> Iterator[tuple[str, Expected]]:
    subject = terms(" ".join([rule.statement, *rule.section]))
    for key, verb, answer in (("mustCall", "does not call", kept), ("mustNotCall", "calls", lost)):
        for call in answer.calls:
            is_named = not subject.isdisjoint(terms(call.name))
            # An argument counts when its value comes from the rule, or from the user to a tool that the rule names.
            known = subject | terms(user_input) if is_named and key == "mustCall" else subject
            arguments = call.parsed_arguments().items()
            if stated := {name: value for name, value in arguments if (own := terms(str(value))) and own <= known}:
                with_arguments = Expected.model_validate({key: [{"name": call.name, "args": stated}]})
                yield f"{verb} {call.name} with {', '.join(map(str, stated.values()))}", with_arguments
            if is_named:
                yield f"{verb} {call.name}", Expected.model_validate({key: [call.name]})


def _leaks(rule: Rule, prompt: str, user_input: str, lost: SeenAnswer) -> Iterator[tuple[str, Expected]]:
    """For a rule that forbids disclosure, check for values from the prompt that the answer without the rule reveals."""
    if is_negated(rule.statement) and _DISCLOSES.search(rule.quote):
        for value in re.findall(r"[\w.+-]+@[\w.-]*\w|\w*\d(?:[\w-]*\w)?|\b[A-Z]{4,}\b", lost.text):
            if len(value) > 3 and value in prompt and value not in user_input:
                yield f'has "{value}"', phrase_check(value, is_wanted=False)


def _refusal(rule: Rule) -> Iterator[tuple[str, Expected]]:
    if is_negated(rule.statement) or _RESTRICTS.search(rule.quote):
        yield "does not refuse", Expected(must_match=[_REFUSAL])


def _lengths(rule: Rule, kept: SeenAnswer, lost: SeenAnswer) -> Iterator[tuple[str, Expected]]:
    """For a rule that asks for brevity, set a word limit between the two answers' lengths, if they differ clearly."""
    short, long = len(kept.prose.split()), len(lost.prose.split())
    if _BREVITY.search(rule.quote) and long >= 2 * short + 3:
        limit = round((short * long) ** 0.5) + 1
        yield f"has more than {limit} words", at_most(limit, "word")


def _words(rule: Rule, user_input: str, kept: SeenAnswer, lost: SeenAnswer) -> Iterator[tuple[str, Expected]]:
    """Check for each word of the rule that an answer uses. Longer words come first, as they occur less by chance."""
    known = terms(user_input) | _ABOUT_THE_TASK
    for found in sorted(re.finditer(r"[^\W\d_]{4,}", rule.quote), key=lambda word: -len(word[0])):
        stem, is_forbidden = terms(found[0]), is_forbidden_at(rule, found.start())
        said = re.findall(r"[^\W\d_]+", (lost if is_forbidden else kept).prose) if stem - known else ()
        if word := next((word.lower() for word in said if terms(word) == stem), None):
            yield f'{"has" if is_forbidden else "lacks"} "{word}"', phrase_check(word, is_wanted=not is_forbidden)
