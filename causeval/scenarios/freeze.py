"""Turn what an agent did into a scenario that repeats it without a model."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from causeval.project.yaml_output import dump_yaml
from causeval.redact import redact_data
from causeval.scenarios.json_path import as_text
from causeval.scenarios.names import PLACES, Names
from causeval.scenarios.results import StepResult
from causeval.scenarios.schema import Scenario, Step

_AGENT_KEYS = {"mode", "goal", "docs", "max_steps"}
# A shorter value could turn up in a later step by chance.
_DISTINCTIVE_LENGTH = 6
_ID_KEY = re.compile(r"(?:^id|_id|Id|ID)$")


def freeze(scenario: Scenario, asked: Sequence[Step], results: Sequence[StepResult], names: Names) -> str:
    """The scenario as YAML. An id or token that a later step reuses becomes a capture, since it changes."""
    steps: list[dict[str, Any]] = []
    reusable_ids: dict[str, tuple[dict[str, Any], str, str]] = {}
    taken = {name for step in asked for name in step.capture}
    referred: dict[str, str] = {}
    supplied = json.dumps(scenario.model_dump(include={"goal", "docs", "env", "files", "setup"}), ensure_ascii=False)

    def refer(found: re.Match[str]) -> str:
        if found[0] not in referred:
            source, key, path = reusable_ids[found[0]]
            name = next(
                candidate
                for candidate in (key, *(f"{key}{n}" for n in range(2, len(taken) + 3)))
                if candidate not in taken
            )
            taken.add(name)
            source.setdefault("capture", {})[name] = f"json:{path}"
            referred[found[0]] = f"${{captures.{name}}}"
        return referred[found[0]]

    def with_placeholders(text: str) -> str:
        for place in sorted(set(PLACES) & names.places.keys(), key=lambda value: -len(names.places[value])):
            text = re.sub(rf"(?<![\w/]){re.escape(names.places[place])}(?![\w.-])", f"${{{place}}}", text)
        return (
            re.sub("|".join(map(_pattern, sorted(reusable_ids, key=len, reverse=True))), refer, text)
            if reusable_ids
            else text
        )

    for step, result in zip(asked, results, strict=True):
        if result.fault:
            continue
        frozen = _each_text(step.model_dump(include={"run", "http"}, exclude_defaults=True), with_placeholders)
        frozen["expect"] = [{"status": result.status} if step.http else {"exitCode": result.exit_code}]
        if result.captures:
            frozen["capture"] = {name: step.capture[name] for name in result.captures}
        steps.append(frozen)
        supplied += step.model_dump_json(include={"run", "http"})
        for key, path, value in _possible_ids(result.stdout):
            if not re.search(_pattern(value), supplied):
                reusable_ids.setdefault(value, (frozen, key, path))

    kept = scenario.model_dump(exclude_unset=True, exclude=_AGENT_KEYS) | {"id": f"{scenario.id}-frozen"}
    return dump_yaml(redact_data(kept | {"steps": steps}), uses_blocks=True)


def _pattern(value: str) -> str:
    """A regex for a reuse of the value. A short id matches only in a URL's path or after `id=`."""
    before = r"(?<![\w-])" if len(value) >= _DISTINCTIVE_LENGTH else r"(?:(?<=[^/]/)|(?<=[Ii]d=))"
    return rf"{before}{re.escape(value)}(?![\w-]|\.\d)"


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _possible_ids(stdout: str) -> Iterator[tuple[str, str, str]]:
    """The key, the JSON path and the text of each value that could be an id or a token."""

    def walk(value: Any, key: str, path: str) -> Iterator[tuple[str, str, str]]:
        if isinstance(value, dict):
            for name, item in value.items():
                is_plain = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
                yield from walk(
                    item, name if is_plain else key, path + (f".{name}" if is_plain else f"[{json.dumps(name)}]")
                )
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from walk(item, key, f"{path}[{index}]")
        elif isinstance(value, str | int) and not isinstance(value, bool):
            text = as_text(value)
            is_distinctive = len(text) >= _DISTINCTIVE_LENGTH and not text.isalpha()
            if text.split() == [text] and (is_distinctive or _ID_KEY.search(key)):
                yield key, path, text

    with suppress(ValueError, RecursionError):
        yield from walk(json.loads(stdout), "value", "$")
