"""Find the scores that a command printed, such as "Accuracy: 85%" or "17/20 passed"."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from causeval.errors import UsageError
from causeval.suites.command.cases import ScriptCase, numbered, tidy_name

_HIGHER_IS_BETTER = re.compile(
    r"\b(?:scores?|accuracy|acc|pass(?:ed|ing)?|correct(?:ness)?|success(?:ful)?|f1|precision|recall|faithfulness"
    r"|relevan[cyet]+|groundedness|helpfulness|quality|rating|overall|agreement|exact match|hit rate|mrr|bleu"
    r"|rouge\w*)\b"
)
_LOWER_IS_BETTER = re.compile(
    r"\b(?:errors?|fail\w*|loss|wrong|incorrect|halluc\w*|toxic\w*|bias|violations?|leak\w*|attacks?|risk|latency|time"
    r"|duration|seconds|ms|cost|tokens?|distance|perplexity|mae|r?mse|wer|brier)\b"
)
# A number under one of these names is a setting or the application's own output, and not a score.
_NOT_A_RESULT = re.compile(
    r"\b(?:threshold|min|minimum|max|required|target|expected|predicted|previous|std\w*|delta|confidence|sentiment"
    r"|top|retrieval|rerank\w*|running|loaded)\b"
)
# These words name a score only in front of a count or a percentage.
_SUMS_UP = re.compile(r"(?:final |eval |evaluation )?(?:results?|total|summary|average|avg|mean)")

_DECIMAL = r"\d+(?:\.\d+)?"
_VALUE = rf"(?P<value>{_DECIMAL})(?:\s*(?P<percent>%)|\s*(?:/|of|out of)\s*(?P<total>{_DECIMAL}))?(?![\w/]|[.:-]\d)"
_LABEL_FIRST = re.compile(rf"(?P<label>[^\W\d][\w@ ()/-]{{0,60}}?)[\"'*]*(?:\s*[:=][\s*]*|\s+)(?<![\d/] ){_VALUE}")
_VALUE_FIRST = re.compile(
    rf"(?<![\w.]){_VALUE}\s+(?:(?:test|case|eval|check)s?\s+)*(?P<label>passed|passing|correct)\b"
)


def is_score_name(name: str) -> bool:
    """Whether a higher number under this name means better answers."""
    words = re.sub(r"[_\W]+", " ", name.lower())
    return bool(_HIGHER_IS_BETTER.search(words)) and not (_LOWER_IS_BETTER.search(words) or _NOT_A_RESULT.search(words))


def scores_in(lines: Iterable[str]) -> list[ScriptCase]:
    """Every score in the lines. Each becomes an eval, so there is no need to guess which one matters."""
    return numbered(score for line in lines for score in _scores_in_line(line[:500]))


def _scores_in_line(line: str) -> Iterator[ScriptCase]:
    if found := _VALUE_FIRST.search(line):
        yield _score(found["label"], found, line)
        return
    subject = ""
    for found in _LABEL_FIRST.finditer(line):
        label = found["label"].strip().lower()
        is_share = found["percent"] or found["total"]
        if is_score_name(label) or (is_share and _SUMS_UP.fullmatch(label)):
            # In "price: score=0.8", the start of the line says whose score it is.
            subject = subject or re.split(r"[:|=,]|\s\s", line[: found.start()].strip())[0].strip(" []()-#") or " "
            yield _score(f"{subject} {label}" if re.search(r"\w", subject) else label, found, line)


def _score(name: str, found: re.Match[str], line: str) -> ScriptCase:
    value, total = float(found["value"]), float(found["total"] or 0)
    share = value / total if total else value / 100 if found["percent"] else value
    count = int(total) if total and found["value"].isdigit() and found["total"].isdigit() else None
    return ScriptCase(tidy_name(name), "pass" if share else "fail", line.strip(), share, total=count)


def compile_pattern(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.MULTILINE)
    except re.error as error:
        raise UsageError(f"--score is not a regular expression: {error}. Write it as in 'Score: ([0-9.]+)'.") from None


def named_score(pattern: re.Pattern[str], printed: str) -> list[ScriptCase]:
    """The score at the last match of --score: in its first group, or else in the match or right after it."""
    for match in reversed(list(pattern.finditer(printed))):
        before, after = printed[: match.start()].rpartition("\n")[2], printed[match.end() :].partition("\n")[0]
        groups = [group for group in match.groups() if group]
        text = "/".join(groups[:2]) if groups else match[0] + after
        if found := re.search(rf"(?<![\w.]){_VALUE}", re.sub(r"(?<=\d),(?=\d)", ".", text)):
            score = _score("score", found, before + match[0] + after)
            label = match[0].lower().replace("score", "")
            if _LOWER_IS_BETTER.search(label) and not _HIGHER_IS_BETTER.search(label):
                return [replace(score, status="pass", score=0 - (score.score or 0), total=None)]
            return [score]
    return []
