"""Checks that need no model.

An answer cut off by the token limit counts only where more text could not change the result.
"""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import regex

from causeval.errors import Fault
from causeval.model.evals import CallPattern, Expected
from causeval.providers.base import Reply, ToolCall
from causeval.redact import excerpt

REGEX_SECONDS = 1
# With one of these, a match in the text so far may not survive more text.
_LOOKS_AT_THE_END = regex.compile(r"(?<!\\)(?:\\\\)*\$|\\[Zz]|\(\?[!=]")
_JSON_OPENING = regex.compile(r'\s*(?:[-{\["\d]|true\b|false\b|null\b)')

Check = Callable[[], str | None]
"""Returns why the answer fails, or None. Raises Fault when it cannot tell."""


def cut_off() -> Fault:
    message = "the answer was cut off by the token limit, and more text could change the result. Raise maxTokens."
    return Fault("truncated", message)


def transcript(reply: Reply) -> str:
    """The text and the tool calls, since an answer that is only a call must not pass as silence."""
    calls = (f"[tool call] {call.name}({call.arguments})" for call in reply.tool_calls)
    return "\n".join(filter(None, (reply.text, *calls)))


def first_failure(expected: Expected, reply: Reply) -> str | None:
    """One clear failure decides, even if another check could not tell."""
    undecided: Fault | None = None
    for check in _checks(expected, reply):
        try:
            if failure := check():
                return failure
        except Fault as fault:
            undecided = undecided or fault
    if undecided:
        raise undecided
    return None


def _checks(expected: Expected, reply: Reply) -> Iterator[Check]:
    for needle in expected.must_contain:
        yield partial(_require, f'mustContain: "{needle}" is missing', _contains, needle, reply, True)
    for needle in expected.must_not_contain:
        yield partial(_require, f'mustNotContain: "{needle}" is present', _contains, needle, reply, False)
    for pattern in expected.must_match:
        yield partial(_require, f"mustMatch: nothing matches {pattern}", _matches, pattern, reply, True)
    for pattern in expected.must_not_match:
        yield partial(_require, f"mustNotMatch: {pattern} matches", _matches, pattern, reply, False)
    for call in expected.must_call:
        yield partial(_require, f"mustCall: {call.name} was not called as given", _called, call, reply, True)
    for call in expected.must_not_call:
        yield partial(_require, f"mustNotCall: {call.name} was called", _overcalled, call, reply, False)
    if expected.json_ or expected.json_schema is not None:
        yield partial(_json_failure, expected.json_schema, reply)


def _require(failure: str, test: Callable[[Any, Reply], bool], what: Any, reply: Reply, wanted: bool) -> str | None:
    return None if test(what, reply) == wanted else failure


def _contains(needle: str, reply: Reply) -> bool:
    if needle in transcript(reply):
        return True
    if reply.truncated:
        raise cut_off()
    return False


def _matches(pattern: str, reply: Reply) -> bool:
    text = transcript(reply)
    try:
        found = regex.search(pattern, text, timeout=REGEX_SECONDS)
        if not reply.truncated:
            return bool(found)
        if found and found.end() < len(text) and not _LOOKS_AT_THE_END.search(pattern):
            return True
        if not found and "(?!" not in pattern and not regex.search(pattern, text, partial=True, timeout=REGEX_SECONDS):
            return False
    except TimeoutError:
        raise Fault("regex-timeout", f"the regex {pattern} timed out after {REGEX_SECONDS} s") from None
    raise cut_off()


def _called(pattern: CallPattern, reply: Reply) -> bool:
    count = _count(pattern, reply)
    if pattern.times is None and count:
        return True
    if reply.truncated and count <= (pattern.times or 0):
        raise cut_off()
    return count == pattern.times


def _overcalled(pattern: CallPattern, reply: Reply) -> bool:
    if _count(pattern, reply) >= (pattern.times or 1):
        return True
    if reply.truncated:
        raise cut_off()
    return False


def _count(pattern: CallPattern, reply: Reply) -> int:
    return sum(call.name == pattern.name and _includes(_arguments(call), pattern.args) for call in reply.tool_calls)


def _arguments(call: ToolCall) -> Any:
    try:
        arguments = json.loads(call.arguments)
    except ValueError:
        return {}
    return arguments if isinstance(arguments, dict) else {}


def _includes(actual: Any, wanted: Any) -> bool:
    if isinstance(actual, dict) and isinstance(wanted, dict):
        return all(key in actual and _includes(actual[key], value) for key, value in wanted.items())
    return bool(actual == wanted)


def _json_failure(schema: dict[str, Any] | None, reply: Reply) -> str | None:
    if reply.truncated and (len(reply.text.strip()) < len("false") or _JSON_OPENING.match(reply.text)):
        raise cut_off()
    try:
        value = json.loads(reply.text, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        return f"json: the answer is not JSON ({error})"
    if schema is None:
        return None
    from causeval.checks.schemas import violation

    problem = violation(schema, value)
    return f"jsonSchema: {excerpt(problem)}" if problem else None


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def problems(expected: Expected) -> Iterator[tuple[str, str]]:
    """The key and the reason for each check that could never run, found before anything is spent."""
    for key, patterns in (("mustMatch", expected.must_match), ("mustNotMatch", expected.must_not_match)):
        for pattern in patterns:
            try:
                regex.compile(pattern)
            except regex.error as error:
                yield key, f"has an invalid regex {pattern}: {error}."
    if expected.json_schema is not None:
        from causeval.checks.schemas import flaw

        if found := flaw(expected.json_schema):
            yield "jsonSchema", f"has an invalid jsonSchema: {found}."
