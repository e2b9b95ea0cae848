"""List a promptfoo config's tests without running it, and tell which of them a result belongs to."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from causeval.errors import UsageError
from causeval.files import BOM, read_text, shown
from causeval.model.evals import Eval, Expected
from causeval.project.documents import load_document, parse_json
from causeval.suites.promptfoo.config import FILE, PromptfooConfig, PromptOrProvider, matching_files
from causeval.suites.promptfoo.cost import grading_calls, runs_of
from causeval.suites.promptfoo.csv_tests import DELIMITER_VARIABLE, read_csv
from causeval.traces.loose_json import to_list

_UNLISTED = "unlisted tests"
_VARIANTS = "the scenario's variants"
_TIES = ("prompts", "providers")
_COMPARISON = re.compile(r"\s*(?:select-best|max-score)(?:[:(]|$)")


@dataclass
class PromptfooCase:
    """The tests that share a description and plain vars, which is all that a result shows of its origin."""

    id: str
    description: str | None
    values: dict[str, str]
    checks: list[str] = field(default_factory=list)
    covers: list[str] = field(default_factory=list)
    runs: int = 0
    """How often promptfoo runs it for one prompt."""
    grading_calls: int = 0
    """The most that its assertions make in one run."""

    def as_eval(self) -> Eval:
        return Eval(
            id=self.id,
            description=self.description,
            input="\n".join(self.values.values()) or None,
            covers=self.covers,
            expected=Expected(behavior="\n".join(dict.fromkeys(self.checks)) or None),
        )


class Cases:
    def __init__(self, config: PromptfooConfig, choices: Sequence[PromptOrProvider] = ()) -> None:
        """The tests that apply to `choices`, which are the prompts and provider to keep where there are several."""
        self.unlisted: list[str] = []
        """Sources whose tests only promptfoo can list."""
        self.references: dict[str, set[str]] = {key: set() for key in _TIES}
        """The names by which tests tie themselves to prompts and providers."""
        self.graders: set[str] = set()
        """The names by which tests ask for a grader, which may be one of the config's providers."""
        self.tied_to_others: list[str] = []
        """Tests that are left out, since they never run with the choices."""
        self.comparing: list[str] = []
        """Tests with an assertion that ranks several replies. One that has no other assertion is left out."""
        self.odd_columns: dict[str, list[str]] = {}
        """By CSV file, the columns that promptfoo does not understand."""
        self.files: list[Path] = []
        """The files of tests that were read whole."""
        self.other_runs = 0
        """Runs of tests that are no evals, yet run with the whole suite."""
        self._config, self._choices = config, choices
        self._folder = config.folder
        self._described: dict[str | None, dict[str, PromptfooCase]] = {}
        self.by_id: dict[str, PromptfooCase] = {}
        self.in_order: list[tuple[str, Mapping[str, Any]]] = []
        """Each test as it is written, with the id of its case."""
        default = self.default = next(self._tests(config.data.get("defaultTest")), {})
        tests = list(self._tests(config.data.get("tests")))
        variants = []
        for scenario in self._tests(config.data.get("scenarios")):
            own = [entry for entry in to_list(scenario.get("config")) if isinstance(entry, dict)]
            variants += own
            # Where a scenario's variants are tied to prompts or providers, promptfoo decides which of them run.
            untied = {key: None for key in _TIES if any(key in variant for variant in own)}
            tests += (untied | test | {_VARIANTS: own} for test in self._tests(scenario.get("tests") or [{}]))
        for key in _TIES:
            self.references[key].update(
                name for test in (default, *variants, *tests) for name in _ties(test, key) or ()
            )
        self.graders.update(name for test in (default, *variants, *tests) for name in _graders(test))
        if any(_is_comparison(check) for variant in variants for check in to_list(variant.get("assert"))):
            self.comparing.append("scenarios")
        # With no tests, promptfoo runs the default one.
        for test in tests or ([] if self.unlisted else [{}]):
            self._consider(test, default)
        if self.unlisted and "{}" not in self._described.get(None, {}):
            self._described.setdefault(None, {})["{}"] = self.by_id[_UNLISTED] = PromptfooCase(_UNLISTED, None, {})

    def find(self, description: str | None, values: Mapping[str, Any]) -> PromptfooCase | None:
        for key in (description, None):
            named = list(self._described.get(key, {}).values())
            fitting = [case for case in named if _fits(case, values) or (key and len(named) == 1)]
            if fitting:
                return max(fitting, key=lambda case: len(case.values))
        return None

    def _consider(self, test: Mapping[str, Any], default: Mapping[str, Any]) -> None:
        name = str(test.get("description") or "a test without a description")
        if not all(self._applies(key, _ties({**default, **test}, key)) for key in _TIES):
            self.tied_to_others.append(name)
            return
        checks = [*to_list(test.get("assert")), *to_list(default.get("assert"))]
        own = [check for check in checks if not _is_comparison(check)]
        if len(own) < len(checks):
            self.comparing.append(name)
        variants = test.get(_VARIANTS) or [{}]
        runs = sum(runs_of([default, variant, test], self._folder) for variant in variants)
        if checks and not own:
            self.other_runs += runs
            return
        case = self._add(test, own)
        case.runs += runs
        graded = max(grading_calls([*own, *to_list(variant.get("assert"))]) for variant in variants)
        case.grading_calls = max(case.grading_calls, graded)

    def _applies(self, key: str, references: Sequence[str] | None) -> bool:
        """A name that only promptfoo can resolve may mean the choice, so its test stays."""
        every = self._config.prompts if key == "prompts" else self._config.providers
        chosen = [choice for choice in every if choice in self._choices] or every
        return references is None or any(
            any(choice.answers_to(name) for choice in chosen) or not any(choice.answers_to(name) for choice in every)
            for name in references
        )

    def _add(self, test: Mapping[str, Any], checks: Sequence[Any]) -> PromptfooCase:
        description = str(test.get("description") or "") or None
        given = test["vars"] if isinstance(test.get("vars"), dict) else {}
        values = {name: str(value) for name, value in given.items() if _is_plain(value)}
        named, key = self._described.setdefault(description, {}), json.dumps(values, sort_keys=True)
        if key not in named:
            name = base = " ".join((description or ", ".join(values.values())).split())[:80] or "test"
            number = 1
            while name in self.by_id:
                number += 1
                name = f"{base} ({number})"
            named[key] = self.by_id[name] = PromptfooCase(name, description, values)
        named[key].checks += _checks(checks)
        self.in_order.append((named[key].id, test))
        if isinstance(metadata := test.get("metadata"), dict):
            named[key].covers += [str(rule) for rule in to_list(metadata.get("covers")) if rule]
        return named[key]

    def _tests(self, entries: Any) -> Iterator[dict[str, Any]]:
        for entry in to_list(entries):
            if isinstance(entry, dict) and not entry.keys() & {"path", "$ref"}:
                yield entry
                continue
            reference = str(entry.get("path") or entry.get("$ref") if isinstance(entry, dict) else entry)
            paths = matching_files(reference, self._folder)
            is_data = Path(reference).suffix.lower() in (".yaml", ".yml", ".json", ".jsonl", ".csv")
            is_local = "{" not in reference and "://" not in reference.removeprefix(FILE)
            if is_data and is_local and not paths:
                raise UsageError(f"{shown(self._folder / reference.removeprefix(FILE))}: no such file of tests.")
            for path in paths:
                yield from self._read(path)
            if not paths:
                self.unlisted.append(reference.partition("?")[0])

    def _read(self, path: Path) -> Iterator[dict[str, Any]]:
        suffix, rows = path.suffix.lower(), []
        if suffix in (".yaml", ".yml", ".json"):
            rows = to_list(load_document(path).data)
        elif suffix == ".jsonl":
            lines = enumerate(read_text(path).removeprefix(BOM).split("\n"), 1)
            rows = [parse_json(shown(path), line, number).data for number, line in lines if line.strip()]
        elif suffix == ".csv":
            env = self._config.data.get("env")
            given = env.get(DELIMITER_VARIABLE) if isinstance(env, dict) else None
            rows, self.odd_columns[shown(path)] = read_csv(path, str(given or os.getenv(DELIMITER_VARIABLE) or ","))
        if not rows or not all(isinstance(row, dict) for row in rows):
            self.unlisted.append(shown(path))
        else:
            self.files.append(path)
        yield from (row for row in rows if isinstance(row, dict))


def _ties(test: Mapping[str, Any], key: str) -> list[str] | None:
    return [str(name) for name in test[key]] if isinstance(test.get(key), list) else None


def _graders(test: Mapping[str, Any]) -> Iterator[str]:
    for part in (test.get("options"), *to_list(test.get("assert"))):
        if isinstance(part, dict):
            given = part.get("provider")
            yield from (str(name) for name in (given.values() if isinstance(given, dict) else to_list(given)))
            yield from _graders(part)


def _is_comparison(check: Any) -> bool:
    """A CSV cell has the type at the start of its value."""
    return isinstance(check, dict) and bool(_COMPARISON.match(str(check.get("type") or check.get("value"))))


def _is_plain(value: Any) -> bool:
    return isinstance(value, str) and not value.startswith((FILE, "package:")) and "{{" not in value


def _fits(case: PromptfooCase, values: Mapping[str, Any]) -> bool:
    return all(_is_same(typed, values.get(name)) for name, typed in case.values.items())


def _is_same(typed: str, value: Any) -> bool:
    """promptfoo has read a number, a boolean or a null where we kept what was typed."""
    if isinstance(value, str):
        return value.strip() == typed.strip()
    try:
        return bool(json.loads(typed.lower().strip("~") or "null") == value)
    except ValueError:
        return False


def _checks(assertions: Sequence[Any]) -> Iterator[str]:
    for assertion in assertions:
        if isinstance(assertion, dict):
            yield from _checks(to_list(assertion.get("assert")))
            if words := " ".join(
                str(part) for part in [*to_list(assertion.get("type")), *to_list(assertion.get("value"))]
            ):
                yield words.strip()
