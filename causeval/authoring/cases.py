"""Turn an input and a check into an eval that fits the project: its id, `covers`, variables and tools."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from causeval.extractor.cues import FUNCTION_WORDS, words
from causeval.files import short_digest
from causeval.model.config import Config
from causeval.model.evals import Eval, Expected
from causeval.model.prompt import PromptFile
from causeval.model.rules import Rule, RuleFinder
from causeval.project import templates
from causeval.redact import redact
from causeval.suites.native.conversation import is_templated

_FILLER = FUNCTION_WORDS | frozenset("always never please first is be do don't one user customer".split())
INPUT_NAME = re.compile("input|question|query|message|request|text|prompt", re.IGNORECASE)
_WORDS_IN_AN_ID = 2


def data_of(case: Eval) -> dict[str, Any]:
    """The eval as a user would write it, without its provenance."""
    data = case.model_dump(mode="json", exclude_defaults=True, exclude={"causeval"})
    # An empty list turns the config's tools off.
    return data | ({"tools": []} if "tools" in case.model_fields_set and not case.tools else {})


def case_hash(case: Eval) -> str:
    """A hash of all that a proof depends on. A new id or description does not change it."""
    return short_digest(
        {key: value for key, value in data_of(case).items() if key not in ("id", "description", "tags")}
    )


@dataclass
class CaseBuilder:
    """Builds new cases, taking variables and tools from the project's prompt and evals."""

    files: Sequence[PromptFile]
    rules: Sequence[Rule]
    evals: Sequence[Eval]
    config: Config
    invented: dict[str, str] = field(default_factory=dict)
    """Values for the template's variables that no eval supplies."""

    @cached_property
    def prompt(self) -> str:
        return "\n\n".join(passage.text for file in self.files for passage in file.passages if passage.instructs)

    @cached_property
    def unfilled(self) -> list[str]:
        return sorted(self._variables - self._borrowed.keys())

    def shared_keys(self, rule: Rule, linked: Sequence[Eval]) -> dict[str, Any]:
        """The keys that every case for the rule shares."""
        values = self._borrowed | self.invented
        shared: dict[str, Any] = {"vars": values} if values else {}
        equipped = [case for case in (*linked, *self.evals) if case.tools]
        named = (case for case in equipped if any(name in rule.statement for name in tool_names(case.tools)))
        if donor := next(named, None) or (equipped[0] if equipped and not self.config.tools else None):
            shared |= {"tools": donor.tools} if donor.tools != self.config.tools else {}
            shared |= {"simulation": donor.simulation} if donor.simulation != self.config.simulation else {}
        return shared

    def case(self, rule: Rule, kind: str, expected: Expected, body: dict[str, Any]) -> Eval:
        names_it = self._finder.find(rule.quote) is rule and redact(rule.quote) == rule.quote
        covers = [rule.quote if names_it else rule.stable_key]
        case = Eval.model_validate({"id": "draft", **body, "covers": covers, "expected": expected})
        own = [word for word in words(redact(rule.quote)) if word not in _FILLER and re.fullmatch("[a-z]+", word)]
        return case.model_copy(update={"id": "-".join([*own[:_WORDS_IN_AN_ID], kind, case_hash(case)[:5]])})

    @cached_property
    def _finder(self) -> RuleFinder:
        return RuleFinder(self.rules)

    @cached_property
    def _input_variable(self) -> str | None:
        """The variable through which the prompt's own user message takes the input, if there is one."""
        last = self.files[-1].passages[-1]
        in_system = templates.variables(self.prompt)
        names = sorted(templates.variables(last.content) - in_system) if last.role == "user" else []
        return next(filter(INPUT_NAME.search, names), names[-1] if names else None)

    @cached_property
    def _variables(self) -> set[str]:
        if not is_templated({file.name: file.text for file in self.files}, self.evals):
            return set()
        names = {
            name for file in self.files for passage in file.passages for name in templates.variables(passage.content)
        }
        return {name for name in names if name != self._input_variable}

    @cached_property
    def _borrowed(self) -> dict[str, Any]:
        fullest = max((case.vars for case in self.evals), key=len, default={})
        return {name: value for name, value in fullest.items() if name in self._variables}


def tool_names(tools: Sequence[dict[str, Any]]) -> list[str]:
    return [function["name"] for function in _functions(tools)]


def tool_summaries(tools: Sequence[dict[str, Any]]) -> list[str]:
    """One line for each tool, which is all that a drafter needs."""
    return [
        f"{function['name']}({', '.join((function.get('parameters') or {}).get('properties') or ())}) "
        f"{function.get('description') or ''}".strip()
        for function in _functions(tools)
    ]


def _functions(tools: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    functions = (tool.get("function") for tool in tools)
    return [function for function in functions if isinstance(function, dict) and isinstance(function.get("name"), str)]
