"""Check whether the dates, times and amounts in an answer appear in its sources. No judge is involved."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from causeval.model.rubric_cases import RubricCase
from causeval.rubrics.rubric import ValueKind, ValueSource
from causeval.rubrics.values import StatedValue, ValueReading, durations_in_fields, find_values

_COUNTED: tuple[ValueKind, ...] = ("number", "money", "percent", "duration")


class GroundingSources:
    def __init__(self, case: RubricCase, wanted: Iterable[ValueSource]) -> None:
        self._qualifiers: defaultdict[tuple[ValueKind, str], set[str | None]] = defaultdict(set)
        for text in (text for source in wanted for text in _texts(case, source)):
            for kind, reading in _readings(text):
                self._qualifiers[kind, reading.core].add(reading.qualifier)

    def support(self, value: StatedValue) -> bool:
        return all(any(self._is_stated(value.kind, reading) for reading in fact) for fact in value.facts)

    def _is_stated(self, kind: ValueKind, reading: ValueReading) -> bool:
        """Whether a source states the value. It may omit the year or the currency, if no source gives another."""
        if kind == "number":
            return any(self._qualifiers[counted, reading.core] for counted in _COUNTED)
        seen = self._qualifiers[kind, reading.core]
        if seen:
            return reading.qualifier is None or reading.qualifier in seen or seen == {None}
        return kind in ("money", "percent") and bool(self._qualifiers["number", reading.core])


@lru_cache(maxsize=256)
def _readings(text: str) -> frozenset[tuple[ValueKind, ValueReading]]:
    """Every value in a text, in each way that it can be read. Cached, since cases tend to share their sources."""
    values = (*find_values(text), *(durations_in_fields(text) if ": " in text else ()))
    return frozenset((value.kind, reading) for value in values for fact in value.facts for reading in fact)


def _texts(case: RubricCase, source: ValueSource) -> Iterator[str]:
    if source == "input":
        yield case.input
    elif source == "policy":
        yield case.policy or ""
    elif source == "context":
        yield from (f"{reference.title or ''}\n{reference.content}" for reference in case.context or ())
    elif source == "messages":
        yield from (turn.content for turn in case.messages or () if turn.role != "assistant")
    else:
        yield from ("\n".join(_lines([event.input, event.output, event.error])) for event in case.tool_events or ())


def _lines(data: Any, key: str = "") -> Iterator[str]:
    if isinstance(data, dict):
        for name, item in data.items():
            yield from _lines(item, re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name))
    elif isinstance(data, list):
        for item in data:
            yield from _lines(item, key)
    elif data is not None:
        yield f"{key}: {data}"
