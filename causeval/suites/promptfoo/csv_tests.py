"""Read a CSV file of promptfoo tests, and notice columns that promptfoo would not understand."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from causeval.errors import UsageError
from causeval.files import BOM, read_text, shown

DELIMITER_VARIABLE = "PROMPTFOO_CSV_DELIMITER"
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SPECIAL = "prefix|suffix|description|providerOutput|metric|threshold"
_UNDERSTOOD = re.compile(rf"__(?:expected.*|metadata:.+|config:.+|{_SPECIAL})")
_HAS_SPECIAL_NAME = re.compile(rf"(?:^|[;|,\t])\s*__(?:expected\d*|{_SPECIAL})\b")
_MOST_TITLE_ROWS = 10
_MEANT_AS_SPECIAL = re.compile(rf"__.*|_(?:expected\d*|{_SPECIAL})", re.IGNORECASE)


def read_csv(path: Path, delimiter: str) -> tuple[list[dict[str, Any]], list[str]]:
    """The tests, and the columns that look special but that promptfoo takes for variables."""
    if len(delimiter) != 1:
        raise UsageError(f"{shown(path)}: it can be read only if {DELIMITER_VARIABLE} is one character.")
    reader = csv.reader(io.StringIO(read_text(path).removeprefix(BOM), newline=""), delimiter=delimiter)
    try:
        # To promptfoo a blank line is a row of one empty cell.
        (_, header), *rows = [(reader.line_num, cells or [""]) for cells in reader] or [(1, [])]
    except csv.Error as error:
        raise UsageError(f"{shown(path)}: not valid CSV: {error}.") from None
    columns = [name.strip() for name in header]
    _check_header(path, columns, rows, delimiter)
    for line, cells in rows:
        if len(cells) != len(columns):
            problem = "the row is blank" if cells == [""] else f"the row has {len(cells)} cells"
            raise UsageError(
                f"{shown(path)}:{line}: {problem}, and the first line names {len(columns)} columns. "
                "promptfoo refuses such a file. Mend or delete the row."
            )
    tests = [_from_row(dict(zip(columns, cells, strict=True))) for _, cells in rows]
    return tests, [name for name in columns if _MEANT_AS_SPECIAL.fullmatch(name) and not _UNDERSTOOD.fullmatch(name)]


def _check_header(path: Path, columns: Sequence[str], rows: Sequence[tuple[int, list[str]]], delimiter: str) -> None:
    """promptfoo takes the first line for the names of the columns, whatever it holds."""
    named_below = (line for line, cells in rows[:_MOST_TITLE_ROWS] if any(map(_HAS_SPECIAL_NAME.search, cells)))
    line = None if any(map(_HAS_SPECIAL_NAME.search, columns)) else next(named_below, None)
    is_separator_line = bool(columns) and columns[0].lower().startswith("sep=")
    if line or is_separator_line:
        what = "a sep= line" if is_separator_line else "a title" if any(columns) else "blank"
        raise UsageError(
            f"{shown(path)}:1: this line is {what}, and promptfoo takes it for the names of the columns, so it loses "
            f"the tests' variables and assertions. Delete what stands above the names, which are on line {line or 2}."
        )
    for separator in _SEPARATORS:
        if len(columns) == 1 and separator != delimiter and separator in columns[0]:
            expected = _SEPARATORS.get(delimiter, repr(delimiter))
            raise UsageError(
                f"{shown(path)}: its columns are separated by {_SEPARATORS[separator]} ({separator!r}), and promptfoo "
                f"expects {expected}, so it sees one column and no assertion. "
                f"Save the file with {expected}, or set {DELIMITER_VARIABLE} to its separator."
            )


def _from_row(cells: Mapping[str, str]) -> dict[str, Any]:
    return {
        "description": cells.get("__description"),
        "vars": {name: value for name, value in cells.items() if name and not name.startswith("__")},
        "assert": [{"value": value} for name, value in cells.items() if name.startswith("__expected") and value],
    }
