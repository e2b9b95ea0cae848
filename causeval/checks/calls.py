"""Check mustCall and mustNotCall. The number of calls only grows, so some results are known before a run ends."""

import json
import math
from typing import Any

from causeval.checks.conduct import Conduct
from causeval.model.evals import CallMatch, CallPattern
from causeval.providers.base import ToolCall


def missing_call(pattern: CallPattern, conduct: Conduct) -> str | None:
    """Why the mustCall check fails, or None. Raises Fault if the run was cut off and more calls could change that."""
    fewest, most = _fewest_and_most(pattern)
    count = _count(pattern, conduct)
    if count <= most and (count < fewest or most != math.inf):
        conduct.require_finished()
    if fewest <= count <= most:
        return None
    bound = "exactly" if fewest == most else "at least" if count < fewest else "at most"
    return f"mustCall: {_describe(pattern, count)}; expected {bound} {fewest if count < fewest else most}"


def forbidden_call(pattern: CallPattern, conduct: Conduct) -> str | None:
    """Why the mustNotCall check fails, or None. Raises Fault if the run was cut off with no such failure."""
    count = _count(pattern, conduct)
    if count >= (pattern.times or 1):
        return f"mustNotCall: {_describe(pattern, count)}"
    conduct.require_finished()
    return None


def _fewest_and_most(pattern: CallPattern) -> tuple[int, float]:
    if pattern.times is not None:
        return pattern.times, pattern.times
    if pattern.at_most is not None:
        return pattern.at_least or 0, pattern.at_most
    return pattern.at_least or 1, math.inf


def _count(pattern: CallPattern, conduct: Conduct) -> int:
    # Calls in one reply are made together: none of them comes after another.
    answered = list(conduct.earlier_calls)
    count = 0
    for reply in conduct.replies:
        has_begun = not pattern.after or any(_matches(call, pattern.after) for call in answered)
        is_over = pattern.before and any(_matches(call, pattern.before) for call in answered)
        if has_begun and not is_over:
            count += sum(_matches(call, pattern) for call in reply.tool_calls)
        answered += reply.tool_calls
    return count


def _matches(call: ToolCall, match: CallMatch) -> bool:
    return call.name == match.name and _includes(call.parsed_arguments(), match.args)


def _includes(actual: Any, wanted: Any) -> bool:
    if isinstance(actual, dict) and isinstance(wanted, dict):
        return all(key in actual and _includes(actual[key], value) for key, value in wanted.items())
    if isinstance(actual, list) and isinstance(wanted, list):
        return len(actual) == len(wanted) and all(map(_includes, actual, wanted))
    if isinstance(actual, bool) != isinstance(wanted, bool):
        return False
    if {isinstance(value, str) for value in (actual, wanted)} == {True, False} and None not in (actual, wanted):
        # Only one of them is a string. An eval that forbids 1042 must also catch a call with "1042".
        return str(actual) == str(wanted)
    return bool(actual == wanted)


def _describe(pattern: CallPattern, count: int) -> str:
    often = {0: "not called", 1: "called once"}.get(count, f"called {count} times")
    order = ((word, match) for word, match in (("after", pattern.after), ("before", pattern.before)))
    return " ".join([_shown(pattern), "was", often, *(f"{word} {_shown(match)}" for word, match in order if match)])


def _shown(match: CallMatch) -> str:
    return f"{match.name}({json.dumps(match.args, ensure_ascii=False)})" if match.args else match.name
