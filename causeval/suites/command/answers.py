"""Tell a score from a number that the application answered with, as when it rates leads or essays."""

import re
from collections.abc import Iterator, Sequence
from math import isclose
from statistics import fmean

from causeval.relay.calls import Call
from causeval.suites.command.cases import ScriptCase
from causeval.suites.command.scores import scores_in
from causeval.text import words_of

# Scores with these names come from comparing answers with expected ones, so they are never a model's answer.
_COUNTS_CASES = re.compile(r"pass|correct|accura|success|agreement|match", re.IGNORECASE)
_AVERAGE = re.compile(r"average|avg|mean|overall", re.IGNORECASE)
_BARE_NUMBER = re.compile(r"\s*\d+(?:\.\d+)?\s*")
_ROUNDING = 0.051


def repeated_answers(results: Sequence[ScriptCase], calls: Sequence[Call]) -> list[ScriptCase]:
    """The scores that only repeat the application's answers, or their mean, so that lower does not mean worse.

    A single number may be equal by chance, so this finds none unless every answer has a number that is repeated.
    """
    scores = [result for result in results if result.is_scored and not _COUNTS_CASES.search(result.name)]
    repeats: list[ScriptCase] = []
    numbers = []
    for own in map(_numbers_in, _application_replies(calls)):
        numbers.append(own)
        found = [score for score in scores if score not in repeats and _equals_any(score, own, 0)]
        if not found:
            return []
        repeats += found[: len(own)]
    means = [fmean(column) for column in zip(*numbers, strict=False)]
    return repeats + [score for score in scores if _AVERAGE.search(score.name) and _equals_any(score, means, _ROUNDING)]


def _application_replies(calls: Sequence[Call]) -> Iterator[str]:
    """The application's own replies. A call that is shown an earlier reply is a grader's, and gives a real score."""
    earlier: set[str] = set()
    for call in calls:
        if reply := call.reply:
            said = "\n".join([reply.text, *(tool_call.arguments for tool_call in reply.tool_calls)])
            asked = _plain(" ".join(text.text for text in call.request.texts))
            if not any(words in asked for words in earlier):
                yield said
            # Do not look for a bare number in later calls, where it may appear by chance, nor for a reply that copies
            # an example from the prompt, which appears in them all.
            if not (_BARE_NUMBER.fullmatch(said) or _plain(said) in asked):
                earlier.add(_plain(said))


def _plain(text: str) -> str:
    return " ".join(words_of(text))


def _numbers_in(reply: str) -> list[float]:
    if _BARE_NUMBER.fullmatch(reply):
        return [float(reply)]
    return [score.score for score in scores_in(reply.splitlines()) if score.score is not None]


def _equals_any(score: ScriptCase, numbers: Sequence[float], tolerance: float) -> bool:
    """Whether the score equals one of the numbers. An answer of 8 may be printed as 8/10."""
    values = (score.score or 0, (score.score or 0) * (score.total or 1))
    return any(isclose(value, number, abs_tol=tolerance) for value in values for number in numbers)
