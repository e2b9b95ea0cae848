"""Read one row of promptfoo's results as a pass, a fail or no evidence."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from causeval.errors import Fault
from causeval.model.evals import Outcome
from causeval.providers.endings import is_cut_off, why_withheld
from causeval.providers.error_text import mentions_provider_error
from causeval.redact import excerpt
from causeval.suites.failures import is_listed
from causeval.text import text_or_json

_ASSERTION_FAILED = 1
_THREW = re.compile(r"Custom function threw error|\w+ code execution failed|Error running \w+ script")
# promptfoo reports these as ordinary failures. Only the reason tells them apart.
_BROKEN_CHECK = re.compile(
    r"Invalid regex pattern|Webhook error|Error(?::| (?:in|running|calling|parsing)\b)"
    r"|(?:\w+ )?API (?:call )?error|API key is not set|Could not (?:extract|parse|perform)|Grader response"
    r"|No output|Embedding not found|Unknown error|Scoring function error|Assertion aggregation error|Rate limit",
    re.IGNORECASE,
)
_EXCEPTION = re.compile(r"(?:script|failed|Stack Trace): ((?:\w+\.)*\w+(?:Error|Exception))\b")
_NOT_JSON = re.compile(r"is not valid JSON|(?:in|after) JSON at position|end of JSON input|JSONDecodeError")
# A script that calls a service of its own may have failed on that service's answer.
_HTTP_LIBRARY = re.compile(r"undici|[/\\](?:requests|httpx|aiohttp)[/\\]")
_ABOUT_THE_ENDING = {"finish-reason", "guardrails"}
_SEARCHES = {"contains", "icontains", "contains-any", "icontains-any", "contains-all", "icontains-all"}

_Result = Mapping[str, Any]


def row_outcome(eval_id: str, row: _Result, readable: Callable[[str], str], listed: Sequence[str]) -> Outcome:
    """`listed` are the exceptions that mean a wrong reply."""
    response, grading = row.get("response") or {}, row.get("gradingResult") or {}
    output = response.get("output")
    text = None if output is None else text_or_json(output)

    def first_line(reason: object) -> str:
        return excerpt(readable(str(reason)).strip().partition("\n")[0])

    def lost(code: str, what: str, reason: object) -> Outcome:
        return Outcome.lost(eval_id, Fault(code, f"{what}: {first_line(reason)}"), text)

    has_passed = row["success"] is True
    if response.get("error") or not (has_passed or (grading and row.get("failureReason") == _ASSERTION_FAILED)):
        reason = response.get("error") or row.get("error") or "no output"
        return lost("promptfoo-error", "promptfoo reported an error", reason)
    if fault := _reply_fault(response, text or "", grading, has_passed):
        return Outcome.lost(eval_id, fault, text)
    broken = [result for result in _all(grading) if _is_broken(result, text or "", listed)]
    test = row.get("testCase") or {}
    is_scored = test.get("threshold") is not None or bool(test.get("assertScoringFunction"))
    # Unless scores are added up, one failed assertion fails the test whatever the broken ones would have said.
    failed = [] if is_scored or has_passed else list(_sure_failures(grading, broken))
    if broken and not failed:
        return lost("assertion-error", "an assertion could not be checked", broken[0].get("reason"))
    results = assertion_results(grading)
    each_result = "; ".join(f"{'passed' if passed else 'failed'}: {name}" for name, passed in results)
    listing = f"[{readable(each_result)}]" if len(results) > 1 else None
    if has_passed:
        return Outcome(eval_id, "pass", text, listing)
    reason = first_line((failed[-1] if failed else grading).get("reason"))
    return Outcome(eval_id, "fail", text, f"{reason} {listing}" if listing else reason)


def assertion_results(grading: _Result) -> list[tuple[str, bool]]:
    """Each assertion in a few words, and whether it passed."""

    def name(result: _Result) -> str:
        value = (result.get("assertion") or {}).get("value")
        return excerpt(" ".join(f"{_kind(result) or 'assert-set'} {'' if value is None else value}".split()), 60)

    return [(name(part), bool(part.get("pass"))) for part in _parts(grading)]


def user_texts(row: _Result) -> list[str]:
    """What a request for this row may end in: the rendered prompt, its last user message, or a variable's value."""
    prompt = (row.get("prompt") or {}).get("raw")
    texts = [prompt, *(row["testCase"].get("vars") or {}).values()]
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        texts.append([message["content"] for message in json.loads(prompt or "") if message["role"] == "user"][-1])
    return [text for text in texts if isinstance(text, str)]


def _reply_fault(response: _Result, text: str, grading: _Result, has_passed: bool) -> Fault | None:
    # A custom provider gives no reason, so its absence says nothing here.
    ending = response.get("finishReason") or "stop"
    checks = [result for result in _all(grading) if _kind(result)]
    deciding = [check for check in checks if has_passed or not check.get("pass")]
    asks_about_ending = any(_kind(check).removeprefix("not-") in _ABOUT_THE_ENDING for check in deciding)
    if asks_about_ending and (has_passed or is_cut_off(ending)):
        return None
    if why := why_withheld("finish_reason", ending, text):
        return Fault("withheld", f"the provider withheld the answer ({excerpt(why)})")
    if not text.strip():
        return Fault("empty-reply", "the reply was empty")
    # What a search has found stays found, however the reply would have gone on.
    searches = _SEARCHES if has_passed else {f"not-{kind}" for kind in _SEARCHES}
    settled = [_kind(check) in searches for check in deciding]
    if is_cut_off(ending) and not (all(settled) if has_passed else any(settled)):
        return Fault("truncated", "the answer was cut off by the token limit, and more text could change the result")
    return None


def _kind(result: _Result) -> str:
    return str((result.get("assertion") or {}).get("type") or "")


def _all(result: _Result) -> Iterator[_Result]:
    yield result
    for part in result.get("componentResults") or ():
        yield from _all(part or {})


def _parts(result: _Result) -> Iterator[_Result]:
    """promptfoo lists the members of a set once more, right after the set."""
    parts = iter(result.get("componentResults") or ())
    for part in parts:
        yield part or {}
        list(islice(parts, len((part or {}).get("componentResults") or ())))


def _sure_failures(result: _Result, broken: Sequence[_Result]) -> Iterator[_Result]:
    for part in (part for part in _parts(result) if part.get("pass") is False):
        if not any(inner in broken for inner in _all(part)):
            yield part
        elif (group := (part.get("metadata") or {}).get("assertionSet")) and group.get("threshold") is None:
            yield from _sure_failures(part, broken)


def _is_broken(result: _Result, reply: str, listed: Sequence[str]) -> bool:
    reason, metadata = str(result.get("reason") or ""), result.get("metadata") or {}
    if metadata.get("graderError"):
        return True
    # A grader gives its reason in its own words, and a set of assertions repeats the reason of one of its members.
    is_repeated = any(part.get("reason") == reason for part in _parts(result))
    if result.get("pass") or "renderedGradingPrompt" in metadata or is_repeated:
        return False
    if _THREW.match(reason):
        return not _threw_at_the_reply(reason, reply, listed)
    if _kind(result) in ("javascript", "python", "ruby", "webhook") and mentions_provider_error(reason):
        return True
    # A slow provider fails a limit on latency, whatever the prompt says.
    return _kind(result) == "latency" or bool(_BROKEN_CHECK.match(reason))


def _threw_at_the_reply(reason: str, reply: str, listed: Sequence[str]) -> bool:
    if mentions_provider_error(reason) or _HTTP_LIBRARY.search(reason):
        return False
    if _NOT_JSON.search(reason.partition("\n")[0]):
        try:
            json.loads(reply)
        except (ValueError, RecursionError):
            return is_listed("json.decoder.JSONDecodeError", listed)
        return False
    named = _EXCEPTION.search(reason)
    return bool(named and is_listed(named[1], ("AssertionError", *listed)))
