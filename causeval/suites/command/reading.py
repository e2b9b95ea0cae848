"""Decide from a command's first run where its results are, and read every later run in the same way."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from causeval.errors import Fault
from causeval.suites.command.cases import ScriptCase, describes_error, numbered
from causeval.suites.command.printed import Printed, line_cases, name_lines, read_output, table_cases
from causeval.suites.command.records import cases_in
from causeval.suites.command.result_files import as_lines, parse_json, without_history
from causeval.suites.command.scores import named_score, scores_in
from causeval.suites.failures import TRACEBACK
from causeval.text import first_few

IN_DOUBT = "results-in-doubt"
# File names tell results from traces and caches, whose records also have a status or a score.
_NAMED_LIKE_RESULTS = re.compile(r"result|eval|report|score|metric|summary|bench|grade|out", re.IGNORECASE)
_NAMED_LIKE_A_LOG = re.compile(r"trace|span|cache|audit|usage|event|call|request", re.IGNORECASE)
# A test tool shows the source around a failed assertion, and that may name any exception.
_SHOWS_SOURCE = re.compile(r"^[\W\d]*(?:except|raise|throw|catch)\b")
_CHAINED = re.compile(r"^(?:During handling of the above|The above exception was the direct)", re.MULTILINE)

CaseSource = Literal["files", "json", "lines", "table", "nothing"]


@dataclass
class RunOutput:
    """All that one run of a command wrote and printed."""

    text: str
    replies: Sequence[str]
    failure_exceptions: Sequence[str]
    files: Mapping[str, Any] = field(default_factory=dict)
    """The data in each file that the run wrote, by the file's name."""
    files_before: Mapping[str, Any] = field(default_factory=dict)
    """The data that those files held before the run."""
    exit_code: int = 0
    ending: str = ""
    """How the command ended, for a report: its exit code and the last lines that it printed."""
    crash: Fault | None = None
    """Set when the command broke. A check that merely failed is no crash."""

    @cached_property
    def printed(self) -> Printed:
        return read_output(self.text, self.replies)

    @cached_property
    def error_lines(self) -> list[str]:
        lines = [*self.printed.other_lines, *(line.text for line in self.printed.verdicts if line.status != "pass")]
        lines = [line for line in lines if line != TRACEBACK and not _SHOWS_SOURCE.search(line)]
        return [line.strip() for line in lines if describes_error(line, self.failure_exceptions)]

    @property
    def tracebacks(self) -> int:
        return self.text.count(TRACEBACK) - len(_CHAINED.findall(self.text))

    @cached_property
    def cases_by_file(self) -> dict[str, list[ScriptCase]]:
        found = {}
        for name, data in sorted(self.files.items()):
            earlier = cases_in(self.files_before.get(name), self.failure_exceptions)
            if cases := without_history(cases_in(data, self.failure_exceptions), earlier):
                found[name] = _named(cases)
        return found


@dataclass(frozen=True)
class OutputReader:
    """Reads every run's results from the place where the first run had them."""

    source: CaseSource
    """Where the cases are."""
    files: frozenset[str] | None = None
    """The names of the files to read, without the parts that change from run to run. None stands for all files."""
    line_names: Sequence[str] = ()
    scores: Literal["printed", "files"] | re.Pattern[str] | None = None

    def cases(self, output: RunOutput) -> list[ScriptCase]:
        """The cases in a run's output. Raises Fault when two files disagree."""
        if self.source == "files":
            return _merged(self.results_files(output))
        if self.source == "json":
            return _named(cases_in(parse_json(output.text), output.failure_exceptions))
        if self.source == "lines":
            return line_cases(output.printed.verdicts, self.line_names, output.failure_exceptions)
        return table_cases(output.printed, output.failure_exceptions) if self.source == "table" else []

    def results_files(self, output: RunOutput) -> dict[str, list[ScriptCase]]:
        by_file = output.cases_by_file
        return {name: by_file[name] for name in by_file if self.files is None or _stable_name(name) in self.files}

    def totals(self, output: RunOutput) -> list[ScriptCase]:
        if isinstance(self.scores, re.Pattern):
            return named_score(self.scores, output.text)
        if self.scores == "files":
            return scores_in(line for name in sorted(output.files) for line in as_lines(output.files[name]))
        return scores_in(output.printed.other_lines) if self.scores else []


def choose_reading(output: RunOutput, has_named_results: bool, score: re.Pattern[str] | None) -> OutputReader:
    if has_named_results:
        return OutputReader("files", scores=score or (None if output.cases_by_file else "files"))
    if score:
        return OutputReader("nothing", scores=score)
    by_file = {name: cases for name, cases in output.cases_by_file.items() if not _is_a_log(name, cases)}
    explicit = [name for name in by_file if any(case.is_explicit for case in by_file[name])]
    readings = [
        OutputReader("files", frozenset(map(_stable_name, explicit or by_file))),
        OutputReader("json"),
        OutputReader("lines", line_names=name_lines(output.printed.verdicts)),
        OutputReader("table"),
    ]
    found = [(reading, cases) for reading in readings if (cases := reading.cases(output))]
    # Prefer a source whose cases say "pass" or "fail" explicitly. A source that shows only errors comes last.
    found.sort(key=lambda pair: (_are_all_errors(pair[1]), not any(case.is_explicit for case in pair[1])))
    reading, cases = found[0] if found else (OutputReader("nothing"), [])
    is_graded = any(case.is_explicit or case.score is not None for case in cases)
    if is_graded and reading.source != "lines":
        return reading
    # Lines can mislead, as a script may tick off set-up steps or print only failures. So any score is read too.
    for scored in (replace(reading, scores="printed"), replace(reading, scores="files")):
        if totals := scored.totals(output):
            return reading if any(_sums_up(total, cases) for total in totals) else scored
    return reading


def _is_a_log(name: str, cases: Sequence[ScriptCase]) -> bool:
    is_named_so = _NAMED_LIKE_A_LOG.search(name.rpartition("/")[2]) and not name.endswith(".eval")
    is_results = name.endswith(".eval") or name.startswith("logs/") or _NAMED_LIKE_RESULTS.search(name)
    return not any(case.is_explicit for case in cases) and bool(is_named_so or not is_results)


def _are_all_errors(cases: Sequence[ScriptCase]) -> bool:
    return all(case.status == "no-evidence" for case in cases)


def _sums_up(total: ScriptCase, cases: Sequence[ScriptCase]) -> bool:
    """Whether the score only counts these cases, and so is no eval of its own."""
    passes = [case for case in cases if case.status == "pass"]
    if total.name.endswith(("pass", "passed")) and total.total is None and total.score == len(passes):
        return bool(passes)
    is_of_these = (
        total.total == len(cases) if total.total else len(cases) > 1 and any(case.is_explicit for case in passes)
    )
    return is_of_these and abs((total.score or 0) - len(passes) / len(cases)) < 0.01


def _stable_name(name: str) -> str:
    """A file's name without times and random ids, which change from run to run."""
    return re.sub(r"[^\W_]*\d[^\W_]*|(?<=_)[A-Za-z]{22}(?=\.)", "", name)


def _named(cases: Sequence[ScriptCase]) -> list[ScriptCase]:
    return numbered(replace(case, name=case.name or f"case {number}") for number, case in enumerate(cases, start=1))


def _merged(by_file: Mapping[str, Sequence[ScriptCase]]) -> list[ScriptCase]:
    """Join the cases of several files. Raises Fault if two files disagree, as only the user knows which counts."""
    merged: dict[str, ScriptCase] = {}
    for case in (case for cases in by_file.values() for case in cases):
        first = merged.setdefault(case.name, case)
        is_other_score = None not in (first.score, case.score) and abs((first.score or 0) - (case.score or 0)) > 0.01
        if {first.status, case.status} == {"pass", "fail"} or is_other_score:
            raise Fault(
                IN_DOUBT,
                f'it wrote files that disagree about "{case.name}": {first_few(by_file)}. '
                "Name the one that counts with --results",
                fatal=True,
            )
        if case.status == "no-evidence":
            merged[case.name] = case
    return list(merged.values())
