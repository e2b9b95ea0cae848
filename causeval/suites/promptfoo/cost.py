"""How often promptfoo runs one test, and how many calls its assertions make, read from the config alone."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from causeval.suites.promptfoo.config import FILE, matching_files
from causeval.traces.loose_json import to_list

# The most requests to a grader or an embedding model for each value of an assertion.
_CALLS_BY_TYPE = {"answer-relevance": 7, "context-faithfulness": 2, "g-eval": 2, "similar": 2}
_CALLS_BY_TYPE |= dict.fromkeys(("llm-rubric", "grade", "search-rubric", "factuality", "classifier", "moderation"), 1)
_CALLS_BY_TYPE |= dict.fromkeys(("model-graded-closedqa", "model-graded-factuality", "pi"), 1)
_CALLS_BY_TYPE |= dict.fromkeys(("context-recall", "context-relevance", "conversation-relevance"), 1)
# A CSV cell has the type at the start of its value.
_TYPE = re.compile(r"\s*(?:not-)?([a-z-]+)(?:[:(]|$)")


def runs_of(layers: Sequence[Mapping[str, Any]], folder: Path) -> int:
    """For one prompt. `layers` are the default test, a scenario's variant and the test, of which the later wins."""
    options, variables = _merged(layers, "options"), _merged(layers, "vars")
    repeat = str(options.get("repeat"))
    repeats = max(1, int(repeat)) if repeat.isdecimal() else 1
    if str(options.get("disableVarExpansion")).lower() == "true":
        return repeats
    return repeats * math.prod(_values(value, folder) for value in variables.values())


def grading_calls(assertions: Sequence[Any]) -> int:
    calls = 0
    for assertion in (entry for entry in assertions if isinstance(entry, dict)):
        kind = _TYPE.match(str(assertion.get("type") or assertion.get("value")))
        calls += _CALLS_BY_TYPE.get(kind[1] if kind else "", 0) * max(1, len(to_list(assertion.get("value"))))
        calls += grading_calls(to_list(assertion.get("assert")))
    return calls


def _merged(layers: Sequence[Mapping[str, Any]], key: str) -> dict[str, Any]:
    return {name: value for layer in layers if isinstance(layer.get(key), dict) for name, value in layer[key].items()}


def _values(value: Any, folder: Path) -> int:
    """A list of texts gives a run for each, and so does a pattern that matches several files."""
    if isinstance(value, str) and value.startswith(FILE):
        return max(1, len(matching_files(value, folder)))
    return len(value) if isinstance(value, list) and value and isinstance(value[0], str) else 1
