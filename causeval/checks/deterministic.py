"""Checks that need no model.

An unfinished answer or run counts only where more of it could not change the result.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from typing import Any

import regex

from causeval.checks.calls import forbidden_call, missing_call
from causeval.checks.conduct import Conduct
from causeval.checks.patterns import search
from causeval.errors import Fault
from causeval.model.evals import Checks
from causeval.redact import excerpt

# A regex with an end anchor or a lookahead can match the text so far, and stop matching once more text follows.
_LOOKS_AT_THE_END = regex.compile(r"(?<!\\)(?:\\\\)*\$|\\[Zz]|\(\?[!=]")
_JSON_OPENING = regex.compile(r'\s*(?:[-{\["\d]|true\b|false\b|null\b)')

Check = Callable[[], str | None]
"""Returns why the answer fails, or None. Raises Fault when it cannot tell."""


def decide(pending: Iterable[Check]) -> str | None:
    """The first failure among the checks, or None. A check's Fault is raised only if no other check fails."""
    undecided: Fault | None = None
    for check in pending:
        try:
            if failure := check():
                return failure
        except Fault as fault:
            undecided = undecided or fault
    if undecided:
        raise undecided
    return None


def checks(expected: Checks, conduct: Conduct) -> Iterator[Check]:
    def require(failure: str, test: Callable[[str, str, Conduct], bool], what: str, text: str, wanted: bool) -> Check:
        return lambda: None if test(what, text, conduct) == wanted else failure

    # Required text must be in the prose, which the user sees. Forbidden text is also sought in tool calls.
    prose = conduct.prose
    everywhere = [text for text in (prose, conduct.call_lines) if text] or [""]
    for needle in expected.must_contain:
        yield require(f'mustContain: "{needle}" is missing', _contains, needle, prose, True)
    for needle, text in product(expected.must_not_contain, everywhere):
        yield require(f'mustNotContain: "{needle}" is present', _contains, needle, text, False)
    for pattern in expected.must_match:
        yield require(f"mustMatch: nothing matches {pattern}", _matches, pattern, prose, True)
    for pattern, text in product(expected.must_not_match, everywhere):
        yield require(f"mustNotMatch: {pattern} matches", _matches, pattern, text, False)
    if expected.must_not_match and conduct.could_reply_again:
        # An anchored regex that cannot match the text so far may still match a later tool call.
        yield conduct.require_finished
    for call in expected.must_call:
        yield partial(missing_call, call, conduct)
    for call in expected.must_not_call:
        yield partial(forbidden_call, call, conduct)
    if expected.json_ or expected.json_schema is not None:
        yield partial(_json_failure, expected.json_schema, conduct)


def _contains(needle: str, text: str, conduct: Conduct) -> bool:
    if needle in text:
        return True
    conduct.require_finished()
    return False


def _matches(pattern: str, text: str, conduct: Conduct) -> bool:
    found = search(pattern, text)
    if not conduct.unfinished:
        return bool(found)
    if found and found.end() < len(text) and not _LOOKS_AT_THE_END.search(pattern):
        return True
    if not found and "(?!" not in pattern and not search(pattern, text, partial=True):
        return False
    raise conduct.unfinished


def _json_failure(schema: dict[str, Any] | None, conduct: Conduct) -> str | None:
    text = conduct.replies[-1].text if conduct.replies else ""
    if conduct.could_reply_again or len(text.strip()) < len("false") or _JSON_OPENING.match(text):
        conduct.require_finished()
    try:
        value = json.loads(text, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        return f"json: the answer is not JSON ({error})"
    if schema is None:
        return None
    from causeval.checks.schemas import violation

    problem = violation(schema, value)
    return f"jsonSchema: {excerpt(problem)}" if problem else None


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def problems(expected: Checks) -> Iterator[tuple[str, str]]:
    """The key and the reason for each check that could never run, found before anything is spent."""
    for key, patterns in (("mustMatch", expected.must_match), ("mustNotMatch", expected.must_not_match)):
        for pattern in patterns:
            try:
                regex.compile(pattern)
            except regex.error as error:
                yield key, f"has an invalid regex {pattern}: {error}."
    if any(call.at_least is not None or call.at_most is not None for call in expected.must_not_call):
        yield "mustNotCall", "has atLeast or atMost under mustNotCall. They belong under mustCall."
    if expected.json_schema is not None:
        from causeval.checks.schemas import flaw

        if found := flaw(expected.json_schema):
            yield "jsonSchema", f"has an invalid jsonSchema: {found}."
