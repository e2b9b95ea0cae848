"""Find the files that a run of a command wrote, and read the results in them."""

import csv
import io
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from causeval.files import MAX_INPUT_BYTES
from causeval.project.tree import walk
from causeval.suites.command.cases import ScriptCase
from causeval.suites.command.records import cases_in, fields_of

SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".eval")
_SKIPPED_FOLDERS = re.compile(r"node_modules|\.git|.*cache.*")
# A title or a `sep=` line may stand above a table's header.
_MOST_TITLE_ROWS = 8

Stamps = dict[Path, tuple[int, int]]


def result_files(folder: Path) -> Iterator[Path]:
    found = walk(folder, lambda entry, _: not _SKIPPED_FOLDERS.fullmatch(entry.name), finds_ignored=False)
    return (Path(entry) for entry, _ in found if entry.name.lower().endswith(SUFFIXES) and not entry.is_dir())


def stamps_of(paths: Iterable[Path]) -> Stamps:
    """Each file's modification time and size, to tell the files that a run wrote from those of earlier runs."""
    stamps = {}
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            if path.is_file() and status.st_size <= MAX_INPUT_BYTES:
                stamps[path] = (status.st_mtime_ns, status.st_size)
    return stamps


def read_data(path: Path, with_user_paths: Callable[[str], str] = str) -> Any:
    """The file's content as JSON values, or None. Paths into the copy, which vary by job, become the user's."""
    try:
        content = _inspect_summaries(path) if path.suffix == ".eval" else path.read_bytes()
    except OSError:
        return None
    text = with_user_paths(content.decode("utf-8-sig", errors="replace"))
    return parse_json(text) or _table(text)


def parse_json(text: str) -> Any:
    """One JSON value, or a list of those that start a line, as in JSON Lines or in the middle of a log."""
    decoder, values, end = json.JSONDecoder(), [], 0
    for start in re.finditer(r'^[ \t]*(?=[{\[]|"\{)', text, re.MULTILINE):
        if start.end() >= end:
            with suppress(ValueError, RecursionError):
                value, stop = decoder.raw_decode(text, start.end())
                if not text[stop : stop + 200].partition("\n")[0].strip():
                    # Older versions of ADK encode their results twice.
                    values.append(json.loads(value) if isinstance(value, str) else value)
                    end = stop
    return values[0] if len(values) == 1 else values


def _table(text: str) -> list[dict[str, str]] | None:
    for separator in ",;\t|":
        with suppress(csv.Error):
            rows = [
                row for row in csv.reader(io.StringIO(text, newline=None), delimiter=separator) if "".join(row).strip()
            ]
            for place, header in enumerate(rows[:_MOST_TITLE_ROWS]):
                records = [dict(zip(header, row, strict=False)) for row in rows[place + 1 :]]
                if sum(map(bool, header)) > 1 and cases_in(records[:50], failure_exceptions=()):
                    return records
    return None


def _inspect_summaries(path: Path) -> bytes:
    """The summaries in an Inspect log, which is a zip archive that is compressed with Zstandard."""
    if sys.version_info >= (3, 14):
        import zipfile
    else:
        from backports.zstd import zipfile

    with suppress(zipfile.BadZipFile, KeyError, ValueError), zipfile.ZipFile(path) as log:
        if log.getinfo("summaries.json").file_size <= MAX_INPUT_BYTES:
            return log.read("summaries.json")
    return b""


def without_history(cases: list[ScriptCase], earlier: list[ScriptCase]) -> list[ScriptCase]:
    """The cases that this run added, where a script appends each run to one file. Otherwise all the cases."""
    added = cases[len(earlier) :]
    is_appended = cases[: len(earlier)] == earlier and {case.name for case in added} & {case.name for case in earlier}
    return added if is_appended else cases


def as_lines(data: Any, prefix: str = "") -> Iterator[str]:
    """The numbers in a summary, as a script would print them. Of a list of runs, the last one counts."""
    if isinstance(data, list) and data and not prefix:
        data = data[-1]
    fields = fields_of(data) if isinstance(data, dict) else {}
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from as_lines(value, f"{prefix}{key} ")
        elif isinstance(value, int | float | str) and not isinstance(value, bool) and len(str(value)) < 30:
            is_count = key in ("passed", "correct") and isinstance(fields.get("total"), int)
            yield f"{prefix}{key}: {value}" + (f"/{fields['total']}" if is_count else "")
