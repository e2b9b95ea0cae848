"""The table of formats that `simulate record` and `rubric capture` both read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from causeval.traces import atif_rows, chat, exports, otel, trajectories
from causeval.traces.conversation import Conversation
from causeval.traces.entries import TraceEntry
from causeval.traces.loose_json import mapping


@dataclass(frozen=True)
class TraceFormat:
    recognises: Callable[[Any], bool]
    read: Callable[[TraceEntry], Iterator[Conversation]]
    join: Callable[[list[TraceEntry]], list[TraceEntry]] = list
    """Puts together the entries of one conversation, where the format spreads it over several."""


def _is_trial(data: Any) -> bool:
    return "trajectory" in mapping(data) or mapping(data).get("type") in ("trial-result", "run-summary")


def _read_trial(entry: TraceEntry) -> Iterator[Conversation]:
    """A line of Vally's results.jsonl holds a trajectory in another format, or none."""
    if mapping(entry.raw).get("trajectory") is not None:
        yield from conversations_in([entry.inner("trajectory")])


# An entry is read by the first of these formats that recognises it.
FORMATS = {
    "otel": TraceFormat(otel.is_otel, otel.read_otel, otel.join_spans),
    "langwatch": TraceFormat(exports.is_langwatch, exports.read_langwatch),
    "langfuse": TraceFormat(exports.is_langfuse, exports.read_langfuse),
    "atif": TraceFormat(trajectories.is_atif, trajectories.read_atif),
    "atif-2": TraceFormat(atif_rows.is_atif_row, atif_rows.read_rows, atif_rows.join_rows),
    "generic": TraceFormat(exports.is_generic, exports.read_generic),
    "chat": TraceFormat(chat.is_chat, chat.read_chat, chat.join_messages),
    "vally": TraceFormat(trajectories.is_vally, trajectories.read_vally),
    "vally-results": TraceFormat(_is_trial, _read_trial),
}
KNOWN_FORMATS = f"The formats are {', '.join(sorted(FORMATS))}."


def format_of(entry: TraceEntry) -> str | None:
    return next((name for name, candidate in FORMATS.items() if candidate.recognises(entry.raw)), None)


def conversations_in(entries: list[TraceEntry]) -> Iterator[Conversation]:
    """Read each entry in its own format. An entry of no known format is an error."""
    for name, group in groupby(entries, format_of):
        alike = list(group)
        if name is None:
            raise alike[0].document.error(alike[0].at, f"not a recorded run. {KNOWN_FORMATS}")
        for entry in FORMATS[name].join(alike):
            yield from FORMATS[name].read(entry)
