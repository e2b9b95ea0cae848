"""Tell a test that found a wrong reply from a test that broke. Only the first is evidence."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from causeval.process import Finished
from causeval.providers.error_text import mentions_provider_error

_PYTEST_FAILURES = ("builtins.AssertionError", "Failed")
_OUTAGE_TYPE = re.compile(r"\.(?:OSError|\w*(?:API|Api|HTTP|Connection|Transport)Error|\w*(?:Timeout|RateLimit)\w*)$")
# An exception raised inside these packages is about a time limit or an HTTP response, such as a gateway's error page.
_NOT_ABOUT_THE_REPLY = {"pytest_timeout", "httpx", "httpx2", "httpcore", "requests", "urllib3", "aiohttp"}
# DeepEval can be told to turn a metric's error into a failed assertion.
_METRIC_ERROR = re.compile(r"\(score: [^()]*?, error: (?!None\b)")

_ASSERTION_TYPE = re.compile(r"Assert|Expectation|ComparisonFailure|MultipleFailures|^Xunit\.Sdk\.|^Fail(?:ed|ure)?$")
_EXPECT = re.compile(r"(?:Error: )?(?:expect(?:\(|\.\w+\()|assert\b|Snapshot .* mismatched)")
_OUTAGE_TEXT = re.compile(
    r"""\bE(?:CONN[A-Z]+|NOTFOUND|TIMEDOUT|AI_AGAIN|HOSTUNREACH|NETUNREACH|PIPE)\b | fetch\ failed | socket\ hang\ up
    | (?i:connection\ (?:error|refused|reset) | timed\ out | exceeded\ timeout | deadline\ exceeded | no\ such\ host
    | too\ many\ requests | service\ unavailable | bad\ gateway | promise\ rejected
    | unwanted\ (?:rejection|exception) | unexpected\ (?:error|exception))
    | \b(?:RateLimit|API\w*|Connect\w*|Timeout)Error\b | Timeout\ \(?> | ^panic: | ^thrown:""",
    re.VERBOSE | re.MULTILINE,
)
# If a report's `type` does not name the exception, look in pytest's last line, node:test's cause, or the first word.
_NAMED_IN_BODY = (re.compile(r"\.py:\d+: ([A-Za-z_]\w*)\s*\Z"), re.compile(r"\bcause: \[?(\w*Error)\b"))
_NAMED_FIRST = re.compile(r"\s*((?:\w+\.)*\w*(?:Error|Exception))\b")
_CLASS_NAME = re.compile(r"(?:[\w$]+(?:\.|::|\\))*[A-Z][\w$]*")
_STACK = re.compile(r"^\s+(?:at|❯) ", re.MULTILINE)
# Assertions show the values that they compared in quotes, in angle brackets or as lines of a diff.
_QUOTED = re.compile(r""""(?:[^"\\\n]|\\.)*"|(?<!\w)'(?:[^'\\\n]|\\.|'(?=\w))*'|<[^<>\n]*>|^[-+] .*""", re.MULTILINE)
COLOUR = re.compile(r"\x1b?\[[\d;]+m")

_LAST_LINES = 30
# EX_TEMPFAIL in sysexits.h.
_TRY_AGAIN_LATER = 75
# A shell reports a signal, and a command that it cannot run, with a code from here up.
_FIRST_SHELL_CODE = 124
TRACEBACK = "Traceback (most recent call last):"
_PROVIDER_TROUBLE = re.compile(
    r"rate[ _-]?limit|quota|overloaded|api[ _]key|\b(?:http|status|code|error)\W{1,4}(?:408|429|5\d\d)\b", re.IGNORECASE
)
_UNCAUGHT = re.compile(
    r"""(?: ^Traceback\ \(most\ recent\ call\ last\):$ (?s:.*) )? ^(?:Exception\ in\ thread\ "[^"]*"\ |Uncaught\ )?
    (?P<name>(?:\w+\.)*\w*(?:Error|Exception)) \b (?P<said>.*)""",
    re.VERBOSE | re.MULTILINE,
)
# pytest starts each line of an exception with this margin.
_PYTEST_MARGIN = re.compile(r"^E {3,}", re.MULTILINE)


def is_listed(name: str, failure_exceptions: Sequence[str]) -> bool:
    """Whether `suite.failureExceptions` lists this exception. `pkg.Name` matches that name anywhere in the package."""
    module, _, own = name.rpartition(".")
    wanted = (listed.rpartition(".") for listed in failure_exceptions)
    return any(
        own == last and (not (start and module) or f"{module}.".startswith(f"{start}.")) for start, _, last in wanted
    )


def is_python_failure(error: Mapping[str, Any], failure_exceptions: Sequence[str]) -> bool:
    """Whether an exception that the pytest recorder logged is a failed check, and not a broken test."""
    if _NOT_ABOUT_THE_REPLY.intersection(error["packages"]) or _METRIC_ERROR.search(error["message"]):
        return False
    if mentions_provider_error(error["message"]):
        return False
    # A failure that an outage caused is no evidence, as in `except ConnectionError: pytest.fail(...)`.
    if any(_OUTAGE_TYPE.search(name) for name in error["causes"]):
        return False
    return any(is_listed(name, (*_PYTEST_FAILURES, *failure_exceptions)) for name in error["types"])


def is_junit_failure(kind: str, message: str, body: str, failure_exceptions: Sequence[str]) -> bool:
    """Whether a JUnit <failure> is a failed check.

    Many tools report any thrown error as <failure>, so the element alone proves nothing.
    """
    body = COLOUR.sub("", body)
    said = COLOUR.sub("", message).strip() or _STACK.split(body.strip())[0]
    name = _exception_name(kind, said, body)
    # With no exception named, as in Go, the message may be a bare "Failed".
    told = said if name else f"{said}\n{body}"
    if mentions_provider_error(told) or _METRIC_ERROR.search(said):
        return False
    # Quoted text is ignored, since it is the model's answer, which may itself mention a timeout.
    if _OUTAGE_TEXT.search(_QUOTED.sub("", told)):
        return False
    if name == "SyntaxError" and "JSON" in said and "undici" not in body:
        name = "JSONDecodeError"
    if not name or _ASSERTION_TYPE.search(name) or is_listed(name, failure_exceptions):
        return True
    return name == "Error" and bool(_EXPECT.match(said))


def is_failed_expectation(message: str) -> bool:
    """Whether an error that the tool marks as a failed expectation really is one, and is not about an outage."""
    return is_junit_failure("AssertionError", "", message, ())


def last_lines(finished: Finished) -> str:
    """The last lines of both output streams, where test tools sum up what went wrong."""
    streams = (finished.stderr, finished.stdout)
    return "\n".join(line for text in streams for line in text.strip().splitlines()[-_LAST_LINES:])


def is_abnormal_exit(code: int) -> bool:
    """Whether a program was killed, could not be run or asks to be tried again later."""
    return not 0 <= code < _FIRST_SHELL_CODE or code == _TRY_AGAIN_LATER


def tells_of_a_crash(log: str, failure_exceptions: Sequence[str]) -> bool:
    """Whether what a program printed shows that it broke, rather than that a check failed."""
    if thrown := _UNCAUGHT.search(_PYTEST_MARGIN.sub("", log)):
        return not is_junit_failure(thrown["name"], thrown["said"], "", failure_exceptions)
    return (
        TRACEBACK in log or bool(_PROVIDER_TROUBLE.search(log)) or not is_junit_failure("", log, "", failure_exceptions)
    )


def _exception_name(kind: str, said: str, body: str) -> str | None:
    if _CLASS_NAME.fullmatch(kind):
        return kind
    places = [*(pattern.search(body) for pattern in _NAMED_IN_BODY), _NAMED_FIRST.match(said), _NAMED_FIRST.match(body)]
    return next((found[1] for found in places if found), None)
