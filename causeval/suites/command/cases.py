"""One result that a command reported, and the words by which results and errors are recognised."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from causeval.model.choices import Status
from causeval.redact import excerpt
from causeval.suites.failures import TRACEBACK, is_junit_failure, is_listed

PASS_MARKS = "✓✔✅☑🟢"
FAIL_MARKS = "✗✘✖✕❌🔴"
STATUS_OF_WORD: dict[str, Status] = {
    **dict.fromkeys(("pass", "passed", "ok", "correct", "success", "succeeded", "true", "yes", "hit"), "pass"),
    **dict.fromkeys(
        ("fail", "failed", "failure", "not ok", "incorrect", "wrong", "false", "no", "miss", "mismatch"), "fail"
    ),
    **dict.fromkeys(("error", "errored", "err", "exception", "timeout", "skip", "skipped"), "no-evidence"),
}
# A name made only of these words and of numbers belongs to a summary line, and not to a case.
_SUMMARY = re.compile(
    r"(?:[\W\d_]|\b(?:all|some|no|totals?|overall|final|results?|summary|status|averages?|avg|mean|tests?|checks?|gate"
    r"|evals?|evaluations?|cases?|suite|score|accuracy|threshold|rate|pass(?:ed|ing)?|fail(?:ed|ing|ures?)?|correct"
    r"|incorrect|wrong|errors?|skipped|of|out|in|and)\b)*",
    re.IGNORECASE,
)
_NUMBERED_CASE = re.compile(r"\W*(?:(?:test|case|eval|check)[\s_#-]*)*\d+\W*", re.IGNORECASE)

EXCEPTION = re.compile(r"\b(?:\w+\.)*\w+(?:Error|Exception)\b(?=['\"]?(?:[:(]| \[|$))", re.MULTILINE)
_TROUBLE = re.compile(
    r"(?:^|[:(\[|—-])\W*(?:error|exception|crash(?:ed)?)\b(?!\W*(?:none|null|0|false)\b)(?:[:\]]| \w+ing\b| in\b|$)"
    r"|\b(?:failed|unable) to (?:run|call|connect|execute|load)\b|\b(?:http|status)\W{1,3}(?:408|429|5\d\d)\b",
    re.IGNORECASE | re.MULTILINE,
)
# A script often prints an exception's message without its name.
_NAME_BY_MESSAGE = {
    "JSONDecodeError": re.compile(r": line \d+ column \d+ \(char \d+\)|is not valid JSON|in JSON at position \d"),
    "ValidationError": re.compile(r"\d validation errors? for "),
}
_COMPARISON = re.compile(
    r"\b(?:expected|missing|mismatch|assert\w*|should|must|forbidden|wanted|(?:not|n't) (?:contain|include|match))\b",
    re.IGNORECASE,
)
_LONGEST_NAME = 80


@dataclass(frozen=True)
class ScriptCase:
    name: str
    status: Status
    sample: str
    """The text that the case was read from, to show to the user."""
    score: float | None = None
    input: str | None = None
    output: str | None = None
    detail: str | None = None
    is_explicit: bool = False
    """Whether the result is a word such as "pass" or "fail". A tick or "success" may only mean that code ran."""
    total: int | None = None
    """For a score that counts cases, how many there were."""

    @property
    def is_scored(self) -> bool:
        """Whether the score is the case's result. Beside an explicit "pass", a score is only shown."""
        return self.score is not None and not self.is_explicit


def tidy_name(text: str) -> str:
    return excerpt(" ".join(text.split()), _LONGEST_NAME)


def is_summary(name: str) -> bool:
    return bool(name and _SUMMARY.fullmatch(name) and not _NUMBERED_CASE.fullmatch(name))


def numbered(cases: Iterable[ScriptCase]) -> list[ScriptCase]:
    """The cases with unique names: the second case of a name becomes "name #2"."""
    seen: Counter[str] = Counter()
    unique = []
    for case in cases:
        seen[case.name] += 1
        unique.append(replace(case, name=f"{case.name} #{seen[case.name]}") if seen[case.name] > 1 else case)
    return unique


def describes_error(text: str, failure_exceptions: Sequence[str], is_error_field: bool = False) -> bool:
    """Whether a case's message describes an error. Scripts often catch an exception and count the case as failed."""
    if name := next((name for name, message in _NAME_BY_MESSAGE.items() if message.search(text)), None):
        return not is_listed(name, failure_exceptions)
    if thrown := EXCEPTION.search(text):
        return not is_junit_failure(thrown[0], text[thrown.end() :].partition("\n")[0], "", failure_exceptions)
    if TRACEBACK in text or not is_junit_failure("", text.removeprefix("Error"), "", failure_exceptions):
        return True
    return bool(is_error_field or _TROUBLE.search(text)) and not _COMPARISON.search(text)
