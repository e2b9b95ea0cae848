"""Turn an export into cases. A bad record is skipped with a message, and the others are still read."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from causeval.errors import UsageError
from causeval.files import read_text, shown
from causeval.model.rubric_cases import ID_CHARACTERS, MAX_ID_LENGTH, RubricCase
from causeval.project.recorded_cases import eval_data
from causeval.project.yaml_output import dump_yaml
from causeval.redact import redact_data
from causeval.traces.conversation import Conversation, TraceToolCall
from causeval.traces.entries import TraceEntry, read_entries
from causeval.traces.exports import GENERIC_FIELDS, read_generic
from causeval.traces.formats import FORMATS, KNOWN_FORMATS, format_of
from causeval.traces.loose_json import ABSENT, at_path, text_of

# The file's format is the commonest among this many first entries, so that one odd entry cannot decide it.
_ENTRIES_SAMPLED = 25


@dataclass(frozen=True)
class CaptureOptions:
    form: str = "auto"
    paths: Sequence[str] = ()
    policy: str | None = None
    metadata_fields: Sequence[str] = ()
    id_prefix: str = "imported"
    guesses_status: bool = True


@dataclass
class Captured:
    form: str = "auto"
    records: int = 0
    cases: list[RubricCase] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def capture_file(path: Path, options: CaptureOptions) -> Captured:
    paths, used = _paths(options), Counter[str]()
    entries, errors = read_entries(shown(path), read_text(path))
    if not entries:
        raise errors[0] if errors else UsageError(f"{shown(path)}: holds no records.")
    form = "generic" if paths else _format_name(path, entries, options.form)
    conversations = list(_read(form, entries, paths, errors))
    captured = Captured(form, len(conversations) + len(errors), problems=[f"{error} Skipped." for error in errors])
    for number, (entry, found) in enumerate(conversations, start=1):
        place, source = entry.place, found.root_span or entry.data
        kept = {name: value for name in options.metadata_fields if (value := at_path(source, name)) is not ABSENT}
        origin = {"importedFrom": form} | ({} if found.source_id is None else {"sourceId": found.source_id})
        data, notes = _case_data(found, options)
        if not (data["input"] and data["output"]):
            captured.problems.append(
                f"{place}: skipped, since it has no {'answer' if data['input'] else 'user message'}."
            )
            continue
        data["id"] = _unique(_as_id(found.source_id) or _as_id(f"{options.id_prefix}-{number}"), used)
        data["metadata"] = found.stated.get("metadata", {}) | origin | kept
        try:
            captured.cases.append(RubricCase.model_validate(data))
        except ValidationError as error:
            problem = error.errors()[0]
            notes = [f"skipped. {'.'.join(map(str, problem['loc']))}: {problem['msg']}."]
        captured.problems += [f"{place}: {note}" for note in notes]
    return captured


def evals_text(cases: Sequence[RubricCase], suffix: str) -> str:
    evals = [redact_data(eval_data(case)) for case in cases]
    if suffix == ".jsonl":
        return "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in evals)
    if suffix == ".json":
        return json.dumps({"version": 1, "evals": evals}, ensure_ascii=False, indent=2) + "\n"
    return dump_yaml({"version": 1, "evals": evals}, uses_blocks=True)


def _paths(options: CaptureOptions) -> dict[str, str]:
    paths = dict(pair.partition("=")[::2] for pair in options.paths)
    if paths.keys() - GENERIC_FIELDS or not all(paths.values()):
        raise UsageError(f"--map takes FIELD=PATH, where FIELD is one of {', '.join(GENERIC_FIELDS)}.")
    if paths and options.form not in ("auto", "generic"):
        raise UsageError("--map goes with --format generic.")
    return paths


def _format_name(path: Path, entries: Sequence[TraceEntry], asked: str) -> str:
    if asked in FORMATS:
        return asked
    if asked != "auto":
        raise UsageError(f"--format {asked} is unknown. {KNOWN_FORMATS}")
    if seen := Counter(filter(None, map(format_of, entries[:_ENTRIES_SAMPLED]))):
        return seen.most_common(1)[0][0]
    fix = "Name it with --format, or map its fields: --map input=PATH --map output=PATH."
    raise UsageError(f"{shown(path)}: not a known kind of export. {fix}")


def _read(
    form: str, entries: list[TraceEntry], paths: dict[str, str], errors: list[UsageError]
) -> Iterator[tuple[TraceEntry, Conversation]]:
    read = partial(read_generic, paths=paths) if paths else FORMATS[form].read
    for entry in FORMATS[form].join(entries):
        try:
            yield from ((entry, conversation) for conversation in read(entry))
        except UsageError as error:
            errors.append(error)


def _case_data(found: Conversation, options: CaptureOptions) -> tuple[dict[str, Any], list[str]]:
    events, notes = [], []
    event_ids: dict[TraceToolCall | None, str] = {}
    for call in found.calls:
        if call not in found.waiting and (call.failed is not None or options.guesses_status):
            event_ids[call] = f"t{len(event_ids) + 1}"
            events.append({"id": event_ids[call]} | _event(call))
        else:
            notes.append(f"the call of {call.name} is left out, since the export does not say how it ended.")
    system = next((turn.content for turn in found.turns if turn.role == "system"), None)
    messages = [
        {"id": f"m{n}", "role": turn.role, "content": turn.content, "name": turn.name}
        | {"toolEventId": event_ids.get(turn.call)}
        for n, turn in enumerate(found.turns, start=1)
    ]
    return {
        "input": found.stated.get("input") or found.last("user"),
        "output": found.stated.get("output") or found.last("assistant"),
        "messages": messages,
        "policy": options.policy or found.stated.get("policy") or system,
        "context": found.stated.get("context") or None,
        "toolEvents": events or found.stated.get("toolEvents"),
    }, notes


def _event(call: TraceToolCall) -> dict[str, Any]:
    event = {"name": call.name, "status": "success", "input": call.input, "output": call.output}
    if not call.is_failure:
        return event
    return event | {"status": "failure", "error": call.error or text_of(call.error_in_output or call.output) or None}


def _as_id(source_id: Any) -> str:
    text = re.sub(f"[^{ID_CHARACTERS}]+", "-", "" if source_id is None else str(source_id))
    return text.lstrip("._:-")[:MAX_ID_LENGTH]


def _unique(name: str, used: Counter[str]) -> str:
    candidate = name
    while candidate in used:
        used[name] += 1
        suffix = f"-{used[name]}"
        candidate = name[: MAX_ID_LENGTH - len(suffix)] + suffix
    used[candidate] = 1
    return candidate
