"""Rewrite a promptfoo config, for one run, so that it tests only the chosen prompts and provider."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from causeval.model.base import Unquoted, to_json_value
from causeval.project.documents import Document
from causeval.suites.injected import INJECTED
from causeval.suites.promptfoo.config import FILE, PromptfooConfig, PromptOrProvider, prompt_entries
from causeval.suites.promptfoo.tests import Cases
from causeval.traces.loose_json import to_list

_HOOK = INJECTED / "narrow.cjs"
# The hook knows a stand-in by this ending. To promptfoo, the name "a" also means the label "a:b".
_STAND_IN = ":left out by causeval"


def narrowed(
    config: PromptfooConfig,
    cases: Cases,
    choices: Sequence[PromptOrProvider],
    load: Callable[[Path], Document],
    picks_tests: bool = False,
) -> dict[Path, str]:
    """The files to replace. `load` reads the copy's, since any of them may hold the mutant."""
    if not (choices or cases.comparing or picks_tests):
        return {}
    document = load(config.path)
    data, files = dict(document.data), {}
    if prompts := [choice for choice in choices if choice.key == "prompts"]:
        entries = prompt_entries(data["prompts"])
        data["prompts"] = [_prompt(entries[prompt.index], prompt.match) for prompt in prompts]
    for provider in (choice for choice in choices if choice.key != "prompts"):
        entries = to_list(data[provider.key])
        data[provider.key] = [entries[provider.index]]
        if provider.member:
            path, index = provider.member
            own = load(path)
            files[path] = _dump(to_list(own.data)[index : index + 1], own.is_json)
        for grader in config.providers:
            if grader != provider and cases.graders.intersection(grader.names):
                entry = (
                    to_list(load(grader.member[0]).data)[grader.member[1]] if grader.member else entries[grader.index]
                )
                data[provider.key] += _only_as_grader(entry)
    stand_ins = _stand_ins(config, cases, choices)
    for key, entries in stand_ins.items():
        data[key] += entries
    if stand_ins or cases.comparing or picks_tests:
        data["extensions"] = [*to_list(to_json_value(data.get("extensions"))), f"{FILE}{_HOOK}:narrow"]
    return files | {config.path: _dump(data, document.is_json)}


def _prompt(entry: Any, match: str | None) -> Any:
    """One file of a pattern keeps the entry's settings, and the names that promptfoo would give it."""
    if not match or not isinstance(entry, dict):
        return match or entry
    file, own = match.removeprefix(FILE), {"raw": match}
    if entry.get("id"):
        own["id"] = f"{entry['id']}:{file}"
    if entry.get("label") and not file.endswith(".txt"):
        own["label"] = f"{entry['label']}: {file}"
    return entry | own


def _only_as_grader(entry: Any) -> list[Any]:
    """A provider with no prompts runs no test. One that is a bare name needs no entry to be found."""
    if not isinstance(entry, dict):
        return []
    if "id" in entry:
        return [entry | {"prompts": []}]
    return [{kind: own | {"prompts": []} for kind, own in entry.items() if isinstance(own, dict)}]


def _stand_ins(config: PromptfooConfig, cases: Cases, choices: Sequence[PromptOrProvider]) -> dict[str, list[Any]]:
    """promptfoo refuses a test that names a prompt or provider which is gone, so each name gets one that never runs."""
    found: dict[str, list[Any]] = {}
    for key in dict.fromkeys(choice.key for choice in choices):
        is_prompt = key == "prompts"
        names = set(cases.references["prompts" if is_prompt else "providers"])
        if cases.unlisted:
            names.update(
                name for choice in (config.prompts if is_prompt else config.providers) for name in choice.names
            )
        fields: Mapping[str, Any] = {"raw": "Unused"} if is_prompt else {"id": "echo", "prompts": []}
        if names:
            found[key] = [{**fields, "label": name + _STAND_IN} for name in sorted(names)]
    return found


class _Dumper(yaml.SafeDumper):
    """Writes without quotes just what was typed without them, so that promptfoo gives each value its own type."""

    def resolve(self, kind: type, value: Any, implicit: Any) -> str:
        return str(yaml.resolver.BaseResolver().resolve(kind, value, implicit))  # type: ignore[no-untyped-call]

    def ignore_aliases(self, data: Any) -> bool:
        return not isinstance(data, dict | list)


_TEXT = "tag:yaml.org,2002:str"
_Dumper.add_representer(str, lambda dumper, text: dumper.represent_scalar(_TEXT, text, '"'))
_Dumper.add_representer(Unquoted, lambda dumper, text: dumper.represent_scalar(_TEXT, str(text)))


def _dump(data: Any, is_json: bool) -> str:
    if is_json:
        return json.dumps(to_json_value(data))
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)
