"""Read evals.json. The format is a convention with no schema, so what is not understood is a warning."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from causeval.errors import UsageError
from causeval.files import BOM, read_text, shown
from causeval.model.base import Notice
from causeval.project.documents import check_eval_count
from causeval.suites.skills.statements import NotUnderstood, SkillStatement, first_text, read_statement
from causeval.text import first_few
from causeval.traces.loose_json import to_list

CASE_LISTS = ("evals", "tests", "test_cases", "testCases", "cases")
_PROMPT_KEYS = ("prompt", "question", "user_request", "user_prompt", "user_message", "query", "input", "task")
_OUTCOME_KEYS = ("expected_output", "expectedOutput", "ground_truth", "expected")
_STATEMENT_LISTS = (
    *("assertions", "expectations", "expected_behavior", "expected_behaviors"),
    *("assert", "checks", "deterministic_checks"),
)
_NEGATIVE_LISTS = ("anti_expectations",)
_KEYWORD_LISTS = ("must_have", "must_not_have", "must_contain", "must_not_contain")
_UNSUPPORTED_LISTS = ("tool_assertions", "expected_repo_state")
_MOST_NAMED = 10


@dataclass(frozen=True)
class WrittenSkillCase:
    id: str
    prompt: str
    files: list[Any]
    """Paths, or objects with a path and its content."""
    statements: dict[str, SkillStatement]
    """The statements, by a label that is unique within the case."""


@dataclass
class CaseFile:
    path: Path
    cases: list[WrittenSkillCase] = field(default_factory=list)
    not_understood: list[str] = field(default_factory=list)
    triggers: list[str] = field(default_factory=list)

    def notices(self) -> Iterator[Notice]:
        if self.not_understood:
            message = (
                f"{shown(self.path)}: left out, since not understood: {'; '.join(self.not_understood)}. "
                "Write each as a sentence for the judge."
            )
            yield Notice(code="skill-check-not-understood", message=message)
        if self.triggers:
            message = (
                f"{shown(self.path)}: trigger tests are left out, since they test the description and no rule. "
                "Run them with your agent's own tools: "
                f"{first_few(self.triggers, _MOST_NAMED)}."
            )
            yield Notice(code="skill-trigger-test", message=message)


def read_cases(path: Path) -> CaseFile:
    data, found = _read_json(path), CaseFile(path)
    lists = data if isinstance(data, dict) else {CASE_LISTS[0]: data}
    found.triggers += [
        key for key, value in lists.items() if "trigger" in key.lower() and isinstance(value, list | dict)
    ]
    listed = next((lists[key] for key in CASE_LISTS if isinstance(lists.get(key), list)), None)
    if listed is None and not found.triggers:
        found.not_understood.append('the whole file, which has no list under "evals"')
    check_eval_count(len(listed or ()), shown(path))
    taken: set[str] = set()
    for position, fields in enumerate(listed or (), start=1):
        if isinstance(fields, dict):
            own = next((fields[key] for key in ("id", "name") if fields.get(key) not in (None, "")), position)
            _add_case(found, _unique(str(own), taken), fields)
        else:
            found.not_understood.append(f"case {position} (it is not an object)")
    return found


def _read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path).removeprefix(BOM))
    except json.JSONDecodeError as error:
        raise UsageError(f"{shown(path)}:{error.lineno}: not valid JSON: {error.msg}.") from None
    except (RecursionError, ValueError):
        raise UsageError(f"{shown(path)}: it is nested too deeply, or holds too long a number.") from None


def _unique(label: str, taken: set[str]) -> str:
    candidates = (label if count == 1 else f"{label}-{count}" for count in range(1, len(taken) + 2))
    free = next(candidate for candidate in candidates if candidate not in taken)
    taken.add(free)
    return free


def _add_case(found: CaseFile, case_id: str, fields: dict[str, Any]) -> None:
    written = list(_written_statements(fields))
    outcome = first_text(fields, _OUTCOME_KEYS)
    # A case with `should_trigger` tests the rules too, if the skill should trigger and the case says what it must do.
    if "should_trigger" in fields and not (fields["should_trigger"] and (written or outcome)):
        found.triggers.append(f"case {case_id}")
        return
    if not (prompt := first_text(fields, _PROMPT_KEYS)):
        found.not_understood.append(f"case {case_id} (it has no prompt, and commands are never run)")
        return
    found.not_understood += [f"{key} of case {case_id}" for key in _UNSUPPORTED_LISTS if fields.get(key)]
    statements, taken = {}, set[str]()
    for position, (item, is_negative) in enumerate(written, start=1):
        try:
            statement = read_statement(item, is_negative)
            statements[_unique(statement.label or str(position), taken)] = statement
        except NotUnderstood as problem:
            found.not_understood.append(f"check {position} of case {case_id} ({problem})")
    if not statements and outcome:
        statements["expected"] = read_statement(outcome)
    if statements:
        found.cases.append(WrittenSkillCase(case_id, prompt, to_list(fields.get("files")), statements))
    elif not written:
        found.not_understood.append(f"case {case_id} (it has neither assertions nor expected_output)")


def _written_statements(fields: dict[str, Any]) -> Iterator[tuple[Any, bool]]:
    """Each statement, and whether it stands in a list of what must not happen."""
    for holder in (fields, fields.get("execution")):
        for key, value in holder.items() if isinstance(holder, dict) else ():
            if key in _STATEMENT_LISTS or key in _NEGATIVE_LISTS:
                yield from ((item, key in _NEGATIVE_LISTS) for item in to_list(value))
            elif key in _KEYWORD_LISTS:
                for item in to_list(value):
                    yield {"check": {key: item}} if isinstance(item, str) else item, "_not_" in key
