"""Find the cases in JSON data or in the rows of a table, going by the names that people give their fields."""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from causeval.model.choices import Status
from causeval.redact import excerpt
from causeval.suites.command.cases import (
    FAIL_MARKS,
    PASS_MARKS,
    STATUS_OF_WORD,
    ScriptCase,
    describes_error,
    is_summary,
    tidy_name,
)
from causeval.suites.command.scores import is_score_name

Fields = dict[str, Any]
"""A record whose keys are in snake case, without its empty values."""

# The names that a record may give each field, in order of preference.
_NAMES = "case_id test_id eval_id task_id id name case_name test_name case test scenario title description".split()
_INPUTS = "input inputs question query user_input user_message user_query prompt utterance message text task".split()
_OUTPUTS = "output outputs actual_output actual answer response reply prediction predicted got".split()
_DETAILS = "reason reasons failure_reason failures errors detail details notes explanation".split()
_ERRORS = ("error", "error_message", "exception", "err")
_DATES = ("created_at", "timestamp", "date", "run_at")
_QUALIFIERS = ("suite", "category", "model", "provider", "variant", "metric", "check")
# Groups of names for a verdict field. The first group that a record has decides. A field of the last group may only say
# that the case ran.
_VERDICTS = (
    re.compile(r"(?:(?:is|all|overall|case|test|did)_)?(?:pass|passed|correct)|pass_fail|assertions"),
    re.compile(r"(?!expect|should|must|num_|n_|total)\w+_(?:pass|passed|correct|ok|match)|match|matched|correct_\w+"),
    re.compile(r"(?:(?:final|test|eval|judge)_)?(?:status|result|verdict|outcome|grade)|success|ok"),
)
_GRADES = ("scores", "metrics", "overall_eval_metric_results")
_CASE_LISTS = re.compile(
    r"(?:\w+_)?(?:cases|results|samples|tests|evals|items|examples|scenarios|rows|suites|runs|sets)"
)
# Fields with these names list only some of the cases, or sum them up.
_NOT_CASE_LISTS = re.compile(
    r"fail\w*|errors|passed|passes|summary|metrics|scores|totals?|aggregates?|(?:by|per)_cat\w*"
)
_RANDOM_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-|[0-9a-f]{16}|\d{10}|\d{4}-\d\d-\d\d[T ]\d")
# Inspect grades with letters, and ADK numbers its statuses.
_LETTERS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_ADK_STATUSES: dict[object, Status] = {1: "pass", 2: "fail"}
_SCALAR = str | int | float
_NUMBER = re.compile(r"(?:^|: )(-?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?) ?(%?)$", re.MULTILINE | re.IGNORECASE)


def cases_in(data: Any, failure_exceptions: Sequence[str]) -> list[ScriptCase]:
    """The cases in JSON data. Their names may repeat, and a case with no name gets the empty one."""
    records = list(_records(data))
    cases = [_case(fields, failure_exceptions) for fields in records]
    counts = Counter(case.name for case in cases)
    return [
        replace(case, name=_qualified(case, fields)) if counts[case.name] > 1 else case
        for case, fields in zip(cases, records, strict=True)
        if not is_summary(case.name) or case.input or (case.name.isalnum() and not case.name.isalpha())
    ]


def fields_of(record: Mapping[Any, Any]) -> Fields:
    fields = {}
    for key, value in record.items():
        name = re.sub(r"\W+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(key))).strip("_").lower()
        if value is not None and not (isinstance(value, str) and not value.strip()):
            fields[name] = value.strip() if isinstance(value, str) else value
    return fields


def _records(data: Any, is_top: bool = True) -> Iterator[Fields]:
    """The records of the outermost lists that hold results, unless those are suites with lists of their own."""
    members = _members(data)
    if any(map(_is_result, members)) and not (isinstance(data, dict) and _case_lists(fields_of(data))):
        for fields in members[-1:] if _is_history(members) else members:
            inner = [{"suite": fields.get("name")} | record for record in _case_lists(fields)]
            if inner or _is_result(fields) or _first(fields, (*_NAMES, *_INPUTS)):
                yield from inner or [fields]
        return
    fields = fields_of(data) if isinstance(data, dict) else {}
    children = data if isinstance(data, list) else [fields[key] for key in fields if not _NOT_CASE_LISTS.fullmatch(key)]
    found = _case_lists(fields) or [record for child in children for record in _records(child, is_top=False)]
    if not found and is_top and _first(fields, (*_NAMES, *_INPUTS)) and _verdict(fields)[1]:
        found = [fields]
    yield from found


def _is_history(members: Sequence[Fields]) -> bool:
    """Whether the records are whole runs that have dates but no names, of which the last is the current run."""
    return all(
        _first(fields, _DATES) and not _first(fields, (*_NAMES, *_INPUTS)) and _case_lists(fields) for fields in members
    )


def _case_lists(fields: Fields) -> list[Fields]:
    lists = (fields[key] for key in fields if _CASE_LISTS.fullmatch(key) and key not in _GRADES)
    return [record for value in lists for record in _records(value, is_top=False)]


def _members(data: Any) -> list[Fields]:
    if isinstance(data, list):
        return [_flattened(item) for item in data if isinstance(item, dict)]
    if not isinstance(data, dict) or any(_NOT_CASE_LISTS.fullmatch(key) for key in fields_of(data)):
        return []
    if all(isinstance(value, dict) for value in data.values()):
        return [{"name": name} | _flattened(value) for name, value in data.items()]
    if len(data) > 1 and all(isinstance(value, bool) or _is_explicit_word(value) for value in data.values()):
        return [{"name": name, "status": value} for name, value in data.items()]
    return []


def _flattened(record: Mapping[Any, Any]) -> Fields:
    """The record's fields, with those one level down in {"case": {"id": 1}, "grade": {"pass": true}} moved up."""
    fields = fields_of(record)
    for key in ("case", "test_case", "test", "grade", "grading", "evaluation", "eval", "judge", "verdict", "result"):
        if isinstance(fields.get(key), dict):
            fields = fields_of(fields.pop(key)) | fields
    return fields


def _is_result(fields: Fields) -> bool:
    has_broken = _first(fields, _ERRORS) and _first(fields, (*_NAMES, *_INPUTS))
    return bool(_verdict(fields)[0] or _score(fields) is not None or has_broken)


def _case(fields: Fields, failure_exceptions: Sequence[str]) -> ScriptCase:
    status, is_explicit = _verdict(fields)
    score = _number(fields.get("score")) if is_explicit else _score(fields)
    if any(key.startswith("expected") and "score" in key for key in fields):
        # A record with an expected score holds the application's answer as its score.
        score = None
    error, detail, output = (_text(_first(fields, names)) for names in (_ERRORS, _DETAILS, _OUTPUTS))
    if score == 0 and not (status and is_explicit):
        status = status if status == "no-evidence" else "fail"
    status = status or ("no-evidence" if score is None else "pass")
    if status == "fail" or (error and not is_explicit):
        is_ungraded = any(fields.get(key) in ([], {}) for key in _GRADES)
        messages = [detail, output if output.lower().lstrip("[(").startswith(("error", "exception")) else ""]
        if (
            is_ungraded
            or (error and describes_error(error, failure_exceptions, is_error_field=True))
            or any(describes_error(message, failure_exceptions) for message in messages)
        ):
            status, detail = "no-evidence", detail or output
    asked = _text(_first(fields, _INPUTS))
    name = _name(fields, asked)
    shown = [f"{key}={value}" for key, value in fields.items() if _is_graded_by(key) and _is_grade(value)]
    return ScriptCase(
        name=name,
        status=status,
        sample=excerpt(f"{name}: {', '.join(shown) or f'score={score}'}"),
        score=None if status == "no-evidence" else score,
        input=asked or None,
        output=output or None,
        detail=None if status == "pass" else error or detail or None,
        is_explicit=is_explicit,
    )


def _is_grade(value: Any) -> bool:
    return isinstance(value, _SCALAR) and (_status(value) is not None or _number(value) is not None)


def _is_graded_by(key: str) -> bool:
    return key in _GRADES or is_score_name(key) or any(pattern.fullmatch(key) for pattern in _VERDICTS)


def _name(fields: Fields, asked: str) -> str:
    """A case's name. Its input is preferred to a row number, and a random id is never used: both may change."""
    names = [str(fields[key]) for key in _NAMES if isinstance(fields.get(key), str | int)]
    names = [name for name in names if not _RANDOM_ID.search(name)]
    return tidy_name(next((name for name in names if not name.isdigit()), None) or asked or next(iter(names), ""))


def _qualified(case: ScriptCase, fields: Fields) -> str:
    qualifiers = [fields[key] for key in _QUALIFIERS if isinstance(fields.get(key), str)]
    asked = tidy_name(case.input or "")
    return " > ".join(dict.fromkeys(filter(None, (*map(tidy_name, qualifiers), case.name, asked))))


def _verdict(fields: Fields) -> tuple[Status | None, bool]:
    """The status, and whether the record states it explicitly."""
    if isinstance(fields.get("final_eval_status"), int):
        return _ADK_STATUSES.get(fields["final_eval_status"], "no-evidence"), True
    scores = fields.get("scores")
    letters = (
        [grade.get("value") for grade in scores.values() if isinstance(grade, dict)] if isinstance(scores, dict) else []
    )
    if letters and all(letter in ("C", "I") for letter in letters):
        return ("fail" if "I" in letters else "pass"), True
    counts_cases = any(key in fields for key in ("total", "count", "failed"))
    groups = [
        [(status, value) for key, value in fields.items() if pattern.fullmatch(key) and (status := _status(value))]
        for pattern in _VERDICTS
    ]
    if any(status == "no-evidence" for status, _ in groups[-1]):
        return "no-evidence", False
    for group in groups:
        found = [(status, value) for status, value in group if not (counts_cases and str(value).isdigit())]
        if found:
            is_explicit = group is not groups[-1] or any(_is_explicit_word(value) for _, value in found)
            return ("pass" if all(status == "pass" for status, _ in found) else "fail"), is_explicit
    return None, False


def _is_explicit_word(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"\W*(?:pass|fail|(?:in)?correct)(?:ed)?\W*", value, re.I))


def _status(value: Any) -> Status | None:
    if not isinstance(value, _SCALAR):
        return None
    text = str(value).strip().lower()
    if text in ("1", "1.0", "0", "0.0"):
        return "pass" if float(text) else "fail"
    if word := re.sub(r"^\W+|\W+$", "", text):
        return STATUS_OF_WORD.get(word)
    if any(mark in text for mark in FAIL_MARKS):
        return "fail"
    return "pass" if any(mark in text for mark in PASS_MARKS) else None


def _score(fields: Fields) -> float | None:
    for key in ("score", "overall_score", "average_score", "final_score", "total_score"):
        if (score := _number(fields.get(key))) is not None:
            return score
    named = [(key, value) for key, value in fields.items() if key not in _GRADES]
    for grades in (fields.get(key) for key in _GRADES):
        if isinstance(grades, dict):
            named += [(f"{name} score", value) for name, value in grades.items()]
        elif isinstance(grades, list):
            named += [(f"{grade.get('name')} score", grade) for grade in grades if isinstance(grade, dict)]
        else:
            named.append(("score", grades))
    scores = [score for name, value in named if is_score_name(name) and (score := _number(value)) is not None]
    return fmean(scores) if scores else None


def _number(value: Any) -> float | None:
    if isinstance(value, dict):
        return _number(value.get("score", value.get("value")))
    if isinstance(value, int | float):
        return float(value) if math.isfinite(value) else None
    if not isinstance(value, str):
        return None
    value = unicodedata.normalize("NFKC", value)
    found = [float(digits.replace(",", ".")) / (100 if percent else 1) for digits, percent in _NUMBER.findall(value)]
    return fmean(found) if found else _LETTERS.get(value)


def _first(fields: Fields, names: Sequence[str]) -> Any:
    return next((fields[name] for name in names if fields.get(name)), None)


def _text(value: Any) -> str:
    """A value as text. A conversation gives its last message, and an object gives its text field."""
    if isinstance(value, list):
        is_chat = all(isinstance(item, dict) and "role" in item for item in value)
        return "; ".join(map(_text, value[-1:] if is_chat else value))
    if isinstance(value, dict):
        inner = _first(fields_of(value), ("content", "completion", "stack", *_INPUTS))
        return _text(inner) if inner else json.dumps(value, ensure_ascii=False, sort_keys=True)
    return "" if value is None or isinstance(value, bool) else str(value)
