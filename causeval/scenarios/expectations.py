"""Check what a step did, and capture values from it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import regex

from causeval.checks import patterns
from causeval.errors import Fault
from causeval.files import MAX_INPUT_BYTES, MEGABYTE
from causeval.redact import excerpt
from causeval.scenarios.actions import Observation
from causeval.scenarios.json_path import ValueNotFound, as_text, value_at
from causeval.scenarios.names import PLACEHOLDER, Names
from causeval.scenarios.schema import Expectation
from causeval.text import map_texts
from causeval.traces.loose_json import is_same

_Finding = tuple[bool, str]
"""Whether the check holds, and a description of what was found that also suits the negated check."""


def inside(workdir: Path, name: str) -> Path:
    """The path of a file in the work folder. Raises Fault if the name, or a link in it, leads outside."""
    try:
        path = (workdir / name).resolve()
    except (OSError, ValueError, RuntimeError):
        raise Fault("bad-path", f"{_quoted(name)} is not a usable path") from None
    if not path.is_relative_to(workdir):
        raise Fault("bad-path", f"{_quoted(name)} is outside the work folder")
    return path


@dataclass(frozen=True)
class Inspector:
    """Checks one step's outcome. A check that cannot be made raises Fault, so that `not` cannot make it a pass."""

    seen: Observation
    duration_ms: int
    workdir: Path
    names: Names

    def check(self, expectation: Expectation) -> _Finding:
        findings = list(self._findings(expectation))
        holds = all(passed for passed, _ in findings)
        return holds, "; ".join(detail for passed, detail in findings if passed == holds)

    def capture(self, expression: str) -> str:
        """The value that a capture expression selects. Raises ValueNotFound if there is none."""
        kind, _, argument = expression.partition(":")
        if kind == "json":
            return as_text(value_at(self.names.fill(argument), self.seen.stdout))
        if kind == "stdout":
            return self.seen.stdout.strip()
        found = self._search(argument, self.seen.stdout) or self._search(argument, self.seen.stderr)
        if not found:
            raise ValueNotFound(f"nothing matches {argument}")
        return found[1] if found.re.groups and found[1] is not None else found[0]

    def _findings(self, wanted: Expectation) -> Iterator[_Finding]:
        seen = self.seen
        for what, actual, number in (
            ("exit code", seen.exit_code, wanted.exit_code),
            ("status", seen.status, wanted.status),
        ):
            if number is not None:
                yield actual == number, f"the {what} is {actual}" + ("" if actual == number else f", not {number}")
        for what, text, needle in (
            ("stdout", seen.stdout, wanted.stdout_contains),
            ("stderr", seen.stderr, wanted.stderr_contains),
            ("the output", seen.output, wanted.output_contains),
        ):
            if needle is not None:
                yield self._contains(what, text, needle)
        if wanted.output_matches is not None:
            matches = bool(self._search(wanted.output_matches, seen.output))
            yield matches, f"the output {'matches' if matches else 'does not match'} {wanted.output_matches}"
        if wanted.json_path is not None:
            yield from self._json(self.names.fill(wanted.json_path), wanted)
        if (limit := wanted.max_duration_ms) is not None:
            in_time = self.duration_ms <= limit
            yield in_time, f"it took {self.duration_ms}ms, {'within' if in_time else 'more than'} {limit}ms"
        if wanted.file_exists is not None:
            yield self._file(wanted.file_exists, None)
        if wanted.file_contains is not None:
            yield self._file(wanted.file_contains.path, wanted.file_contains.contains)
        if wanted.not_ is not None:
            holds, detail = self.check(wanted.not_)
            yield not holds, detail

    def _contains(self, what: str, text: str, needle: str) -> _Finding:
        found = self.names.fill(needle) in text
        return found, f"{what} {'contains' if found else 'lacks'} {_quoted(self.names.shown(needle))}"

    def _search(self, pattern: str, text: str) -> "regex.Match[str] | None":
        try:
            return patterns.search(self.names.fill(pattern, regex.escape), text)
        except regex.error as error:
            raise Fault("bad-regex", f"the regex {pattern} is not valid once filled in: {error}") from None

    def _json(self, path: str, wanted: Expectation) -> Iterator[_Finding]:
        compares = wanted.model_fields_set & {"equals", "gte", "lte"}
        try:
            value = value_at(path, self.seen.stdout)
        except ValueNotFound as absence:
            yield wanted.exists is False and not compares and absence.is_json, str(absence)
            return
        found = f"{path} is {_quoted(value)}"
        if wanted.exists is False or not compares:
            yield wanted.exists is not False, found
        if "equals" in compares:
            other = map_texts(wanted.equals, self.names.fill)
            # A capture is text, even when it came from a number.
            is_capture = isinstance(wanted.equals, str) and PLACEHOLDER.fullmatch(wanted.equals)
            same = is_same(as_text(value) if is_capture else value, other)
            yield same, found if same else f"{found}, not {_quoted(other)}"
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if wanted.gte is not None:
            holds = is_number and value >= wanted.gte
            yield holds, f"{found}, {'' if holds else 'not '}at least {wanted.gte:g}"
        if wanted.lte is not None:
            holds = is_number and value <= wanted.lte
            yield holds, f"{found}, {'' if holds else 'not '}at most {wanted.lte:g}"

    def _file(self, name: str, needle: str | None) -> _Finding:
        path, what = inside(self.workdir, self.names.fill(name)), _quoted(self.names.shown(name))
        try:
            if not path.exists():
                return False, f"{what} does not exist"
            if needle is None:
                return True, f"{what} exists"
            if not path.is_file():
                return False, f"{what} exists, but is not a file"
            if path.stat().st_size > MAX_INPUT_BYTES:
                raise Fault("output-too-large", f"{what} passes the limit of {MAX_INPUT_BYTES // MEGABYTE} MB")
            return self._contains(what, path.read_bytes().decode(errors="replace"), needle)
        except OSError as error:
            raise Fault("bad-path", f"{what} cannot be read: {error.strerror}") from None


def _quoted(value: Any) -> str:
    return excerpt(json.dumps(value, ensure_ascii=False))
