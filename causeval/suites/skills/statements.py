"""Read one statement of a case: prose for the judge, or a check on the text that needs no model."""

import json
from dataclasses import dataclass
from typing import Any

import regex

from causeval.model.evals import Expected

_PROSE_KEYS = ("text", "assertion", "statement", "criterion", "criteria", "check", "expectation", "description", "name")
_OPERAND_KEYS = ("pattern", "patterns", "regex", "value", "values", "literal", "signals", "expected", "substring")
_FILE_KEYS = ("file", "path")
# An object with one of these keys describes an exact check, which a judge could not make from the description.
_MECHANICAL_KEYS = {*_OPERAND_KEYS, *_FILE_KEYS, "command", "cmd", "script", "run", "code", "tool", "min", "max"}
_JUDGED_TYPE = regex.compile(r"llm|judge|model|semantic|rubric|qualitative|manual|behaviou?r")
_TEXT_TYPE = regex.compile(
    r"""(?:(?:content|output|response|text|file|stdout)_)?(?:must_|should_|does_)?(?P<negated>not_?|no_)?
    (?:(?P<literal>(?P<any_case>i)?contains?|includes?|have|has)|regex(?:_match(?:es)?)?|match(?:es)?(?:_regex)?|pattern)
    (?:_(?P<quantity>any|all|none))?(?P<absent>_absent)?""",
    regex.VERBOSE,
)


@dataclass(frozen=True)
class SkillStatement:
    label: str | None
    """Its own id, if it has one."""
    text: str
    expected: Expected
    file: str | None = None
    """For a text check, which of the files that an agent wrote it is about."""


class NotUnderstood(Exception):
    """Its message says what is wrong with the statement."""


def read_statement(written: Any, is_negative: bool = False) -> SkillStatement:
    """Parse a statement, or raise NotUnderstood. `is_negative` marks an item in a list of what must not happen."""
    fields = {"text": written} if isinstance(written, str) else written
    if not isinstance(fields, dict):
        raise NotUnderstood("it is neither text nor an object")
    label = str(fields["id"]) if isinstance(fields.get("id"), str | int | float) else None
    prose = first_text(fields, _PROSE_KEYS)
    typed = [] if _JUDGED_TYPE.search(_type_of(fields)) else _typed_checks(fields)
    if typed:
        expected = _as_expected(typed, is_negative)
        summary = json.dumps(fields.get("check", fields), ensure_ascii=False)
        return SkillStatement(label, prose or summary, expected, first_text(fields, _FILE_KEYS))
    prose = _prose(fields)
    if is_negative:
        # Authors word such an item either way: "Uses jargon", or "Does not use jargon".
        prose = f"The answer is free of the fault that this item of a list of faults is about: {prose}"
    return SkillStatement(label, prose, Expected(behavior=prose))


def first_text(fields: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((value for key in keys if isinstance(value := fields.get(key), str) and value.strip()), None)


def is_text_type(name: str) -> bool:
    return bool(_TEXT_TYPE.fullmatch(_snake_case(name)))


def _snake_case(name: str) -> str:
    return regex.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", name).lower()


def _type_of(fields: dict[str, Any]) -> str:
    named = first_text(fields, ("type", "kind"))
    # In {"check": "contains", "value": "x"}, the check is a type and not a sentence.
    if not named and is_text_type(check := first_text(fields, ("check",)) or ""):
        named = check
    return _snake_case(named or "")


def _prose(fields: dict[str, Any]) -> str:
    kind = _type_of(fields)
    exact = _MECHANICAL_KEYS.intersection(key for key, value in fields.items() if value not in (None, "", []))
    if _JUDGED_TYPE.search(kind) or not kind:
        # For a judged statement, `value` holds the sentence and is not an operand.
        exact -= {"value"}
        fields = {"text": fields.get("value")} | fields
    if isinstance(fields.get("check"), dict) or (exact and not _JUDGED_TYPE.search(kind)):
        what = f'the type "{kind}"' if kind else json.dumps(fields.get("check") or sorted(exact), ensure_ascii=False)
        raise NotUnderstood(f"{what} is no check on text, and commands are never run")
    if not (prose := first_text(fields, _PROSE_KEYS)):
        raise NotUnderstood(f'the type "{kind}" is unknown' if kind else "it has no text")
    return prose


@dataclass(frozen=True)
class _TextCheck:
    patterns: list[str]
    """Each has to match or, if the check is negated, none may."""
    is_negated: bool


def _typed_checks(fields: dict[str, Any]) -> list[_TextCheck]:
    if is_text_type(kind := _type_of(fields)):
        key = next((key for key in _OPERAND_KEYS if fields.get(key) not in (None, "", [])), None)
        # Without an operand key, as in {"type": "contains", "text": "x"}, the text may be a sentence for the judge.
        return [_text_check(kind, fields[key], key, fields, any_case=False)] if key else []
    nested = fields["check"] if isinstance(fields.get("check"), dict) else fields
    if nested is not fields and _type_of(nested):
        return _typed_checks(nested)
    kinds = [key for key in nested if is_text_type(key) and key not in _OPERAND_KEYS[:2]]
    if nested is not fields and nested.keys() - {*kinds, "flags", "case_sensitive", "ignore_case"}:
        return []
    # These are keywords to look for, which authors write in lower case.
    return [_text_check(_snake_case(key), nested[key], "value", nested, any_case=True) for key in kinds]


def _text_check(kind: str, operand: Any, key: str, fields: dict[str, Any], any_case: bool) -> _TextCheck:
    parts = _TEXT_TYPE.fullmatch(kind)
    assert parts
    items = operand if isinstance(operand, list) else [operand]
    if not items or not all(isinstance(item, str | int | float) and str(item) for item in items):
        raise NotUnderstood(f"{kind} needs text to look for")
    is_literal = key == "literal" or (bool(parts["literal"]) and key not in ("pattern", "patterns", "regex"))
    flags = "m" + "".join(flag for flag in "is" if flag in str(fields.get("flags") or ""))
    ignores_case = parts["any_case"] or fields.get("ignore_case") or fields.get("case_insensitive")
    if "i" not in flags and (ignores_case or not fields.get("case_sensitive", not (any_case and is_literal))):
        flags += "i"
    bodies = [regex.escape(str(item), literal_spaces=True) if is_literal else str(item) for item in items]
    is_negated = bool(parts["negated"] or parts["absent"] or parts["quantity"] == "none" or fields.get("negate"))
    if not is_negated and (parts["quantity"] == "any" or (key == "signals" and not parts["quantity"])):
        bodies = ["|".join(f"(?:{body})" for body in bodies)]
    patterns = [f"(?{flags}){body}" for body in bodies]
    for pattern in patterns:
        try:
            regex.compile(pattern)
        except regex.error as error:
            raise NotUnderstood(f"its regex is invalid: {error}") from None
    return _TextCheck(patterns, is_negated)


def _as_expected(checks: list[_TextCheck], is_negative: bool) -> Expected:
    wanted = [pattern for check in checks if not (check.is_negated or is_negative) for pattern in check.patterns]
    unwanted = [pattern for check in checks if check.is_negated or is_negative for pattern in check.patterns]
    lists = {"mustMatch": wanted, "mustNotMatch": unwanted}
    return Expected.model_validate({key: patterns for key, patterns in lists.items() if patterns})
