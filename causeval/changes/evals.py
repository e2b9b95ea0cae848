"""Hash an eval's definition, list its assertions, and find those that it has lost since an earlier snapshot."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from causeval.files import short_digest
from causeval.model.changes import WeakenedEval
from causeval.model.eval_ids import function_of
from causeval.model.evals import Eval

NO_DEFINITION = short_digest({})
"""The hash of an eval of which only the name is known."""

# These keys say what an eval is for, and change nothing that it does.
_NOT_DEFINITION = {"id", "description", "covers", "tags", "causeval"}
# Only the presence of these assertions is compared, since no comparison of texts can tell whether a rewording weakened
# them.
_COMPARED_BY_PRESENCE = ("behavior", "jsonSchema")


def definition_hash(case: Eval) -> str:
    """Hash the eval's definition. A parametrised test gets two parts: its function's hash and its parameters'."""
    content = case.model_dump(mode="json", exclude=_NOT_DEFINITION, exclude_defaults=True)
    is_a_case = case.vars.keys() == {"source", "parameters"}
    if is_a_case:
        del content["vars"]["parameters"]
    if "::" in case.id and isinstance(source := case.vars.get("source"), str):
        # A test's source holds its name, and a test that was only renamed is the same test.
        name = (function_of(case.id) if is_a_case else case.id).rpartition("::")[2]
        content["vars"]["source"] = source.replace(name, "", 1)
    return short_digest(content) + (f"-{short_digest(case.vars['parameters'])}" if is_a_case else "")


def assertions(case: Eval) -> list[str]:
    return _assertions(case.model_dump(mode="json", exclude_defaults=True))


def _assertions(case: Mapping[str, Any]) -> list[str]:
    expected = dict(case.get("expected") or {})
    if not expected.pop("judge", True):
        expected.pop("behavior", None)
    context = case.get("context")
    found = list(map(str, context.get("scenarioChecks", []))) if isinstance(context, dict) else []
    for number, turn in enumerate(case.get("turns") or (), 1):
        found += [f"turn {number} {assertion}" for assertion in _assertions(turn)]
    for kind, value in expected.items():
        if isinstance(value, list):
            found += [f"{kind} {_shown(item)}" for item in value]
        elif value:
            found.append(kind if kind in _COMPARED_BY_PRESENCE or value is True else f"{kind} {_shown(value)}")
    return found


def _shown(value: object) -> str:
    """The value for display. Text is left unescaped, so that a secret in it is still recognised."""
    return f'"{value}"' if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def weakened(
    before: Sequence[Eval], after: Sequence[Eval], successors: Mapping[str, Sequence[str]]
) -> Iterator[WeakenedEval]:
    """The evals that were deleted or lost assertions. An eval that was only renamed is not listed."""
    present = {case.id: case for case in after}
    for case in before:
        if case.id not in successors:
            yield WeakenedEval(id=case.id, deleted=True, lost_assertions=assertions(case))
        elif (now := present[successors[case.id][0]]) != case:
            kept = set(assertions(now))
            if lost := [assertion for assertion in assertions(case) if assertion not in kept]:
                yield WeakenedEval(id=case.id, deleted=False, lost_assertions=lost)
