"""Write accepted drafts in a suite's own form, where that is data: promptfoo's tests, or a skill's evals.json."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from causeval.authoring.cases import INPUT_NAME
from causeval.authoring.data_files import append_to_list
from causeval.errors import UsageError
from causeval.files import shown, write_text
from causeval.model.base import to_json_value
from causeval.model.evals import Eval
from causeval.project.documents import load_document
from causeval.suites.promptfoo.config import FILE, PromptfooConfig
from causeval.suites.promptfoo.tests import Cases
from causeval.suites.skills.cases import CASE_LISTS
from causeval.traces.loose_json import to_list
from causeval.verifier.effects.assertion_text import promptfoo_assertions, skill_assertions, untemplated


def fits_own_form(case: Eval) -> bool:
    """Whether promptfoo or a skill can express the case. Neither takes turns, tools, rubrics or a JSON schema here."""
    return case.input is not None and not (
        case.turns or case.tools or case.expected.rubrics or case.expected.json_schema
    )


def add_to_promptfoo(path: Path, cases: Sequence[Eval]) -> Path:
    """Add the cases to a promptfoo config or to a file of tests that it names, and return the file that got them."""
    config = PromptfooConfig(path)
    written = Cases(config)
    tests = [_as_promptfoo_test(case, written, config) for case in cases if case.id not in written.by_id]
    references = (entry for entry in to_list(config.data.get("tests")) if isinstance(entry, str))
    files = [
        config.folder / reference.removeprefix(FILE)
        for reference in references
        if reference.endswith((".yaml", ".yml", ".json"))
    ]
    own = next((file for file in files if file.is_file() and isinstance(load_document(file).data, list)), None)
    if tests:
        append_to_list(own or config.path, None if own else "tests", tests)
    return own or config.path


def _as_promptfoo_test(case: Eval, written: Cases, config: PromptfooConfig) -> dict[str, Any]:
    """The case as a promptfoo test.

    Its other vars come from the test that it strengthens, or else from the first test.
    """
    weak = case.causeval.strengthens if case.causeval else None
    tests = {name: to_json_value(test["vars"]) for name, test in written.in_order if isinstance(test.get("vars"), dict)}
    values = dict(tests.get(weak or "") or next(iter(tests.values()), {}))
    if weak not in tests:
        values[_input_variable(list(tests.values()), config)] = untemplated(case.input or "")
    return {
        "description": case.id,
        "vars": values,
        "assert": promptfoo_assertions(case.expected),
        "metadata": {"covers": case.covers},
    }


def _input_variable(tests: Sequence[Mapping[str, Any]], config: PromptfooConfig) -> str:
    """The variable that takes the input, which is taken to be the one that differs most from test to test."""
    names = dict.fromkeys(name for test in tests for name, value in test.items() if isinstance(value, str))
    if not names:
        raise UsageError(f"{shown(config.path)}: no test shows which variable takes the input. Add one test by hand.")
    return max(names, key=lambda name: (len({str(test.get(name)) for test in tests}), bool(INPUT_NAME.search(name))))


def add_to_skill(path: Path, cases: Sequence[Eval]) -> Path:
    if not path.exists():
        write_text(path, '{\n  "evals": []\n}\n')
    data = to_json_value(load_document(path).data)
    key = next((key for key in CASE_LISTS if isinstance(data, dict) and isinstance(data.get(key), list)), None)
    listed = data[key] if key else data
    if not isinstance(listed, list):
        raise UsageError(f'{shown(path)}: it has no list under "evals" to add to.')
    earlier = [entry for entry in listed if isinstance(entry, dict)]
    ids = [entry.get("id") for entry in earlier]
    number = max((name for name in ids if isinstance(name, int)), default=0)
    statements = "expectations" if any("expectations" in entry for entry in earlier) else "assertions"
    added = [
        {
            "id": case.id if any(isinstance(name, str) for name in ids) else number + place,
            "prompt": case.input,
            "expected_output": f"An answer that keeps to this rule: {' '.join(case.covers)}",
            statements: skill_assertions(case.expected),
        }
        for place, case in enumerate(cases, start=1)
        if not any(
            (entry.get("prompt"), entry.get(statements)) == (case.input, skill_assertions(case.expected))
            for entry in earlier
        )
    ]
    if added:
        append_to_list(path, key, added)
    return path
