"""Find the cases in what a command printed: lines that say pass or fail, and tables."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from causeval.model.choices import Status
from causeval.suites.command.cases import (
    FAIL_MARKS,
    PASS_MARKS,
    STATUS_OF_WORD,
    ScriptCase,
    describes_error,
    is_summary,
    numbered,
    tidy_name,
)
from causeval.suites.command.records import cases_in

_WORD = r"pass(?:ed)?|fail(?:ed)?|not ok|ok|(?:in)?correct|wrong|hit|miss|mismatch|error|skip(?:ped)?"
# A lower-case word is a verdict only where punctuation or spacing sets it apart from the rest of the line.
_MARK = re.compile(
    rf"""(?P<symbol>[{PASS_MARKS}{FAIL_MARKS}])\ufe0f?
    | (?<![\w./-])(?<!\d\d\d\ )(?P<capitals>{_WORD.upper()})(?![\w/-]|\.\w|:\s+\d+[/%\s]|:\s+\d+$)
    | (?i: \b(?:pass(?:ed)?|correct|ok)[=:]\ ?(?P<flag>true|false)\b
      | (?:^\W*? | [\[(] | (?:[:=>|→—–-]|\.\.|\s)\s | =) (?P<word>{_WORD.replace(" ", r"[ ]")})
        (?=\s*(?:$|[\]):(|—–-]) | \s\s)
      | ^\s*(?P<leading>pass|fail|not\ ok|ok)\ (?!rate|@) )""".replace("NOT OK", r"NOT\ OK"),
    re.VERBOSE,
)
_IS_A_VALUE = re.compile(r"(?:expect\w*|got|actual|pred\w*|want\w*|label)\W{0,3}$", re.IGNORECASE)
_QUOTES_A_TEXT = re.compile(r"\W*(?:answer|response|reply|output|got|expected|actual|query|question|input)\s*:", re.I)
# A traceback quotes the script's source, which may hold words such as "PASS" that were never printed as verdicts.
_SOURCE_CODE = re.compile(r"\b(?:print|log|info|write)\(|[\"'] (?:if \w.* else|:) [\"']")
_LOG_PREFIX = re.compile(
    r"^\W*(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.,Z]*\]?(?:[\s|:-]+\[?(?:INFO|WARNING)\]?)?|^(?:INFO|WARNING):\S*:"
)
_LOGGED_ERROR = re.compile(r"^ERROR:\S+:|\d\d:\d\d:\d\d.{0,40}\bERROR\b|^npm (?:ERR|error)|^\S+\.py: error: ")
_PROGRESS = re.compile(
    r"\W*(?:\w+ ){0,3}(?:load|sav|writ|connect|initiali[sz]|index|export|complet|finish|start|creat)(?:ed|ten|e)"
    r"(?: (?:to|in|from|\d|successfully).*)?\W*|\W*(?:loaded|saved|wrote|found|using|connected|done|ready)\b.*",
    re.IGNORECASE,
)
# Times, scores and counts change from run to run, so they are left out of a case's name.
_CHANGING = re.compile(
    r"[(\[]?\b\d+(?:\.\d+)? ?(?:[mµ]?s|sec|seconds)\b[)\]]?|[(\[]? *\b\d+(?:/\d+|(?:\.\d+)?%)[)\]]?|\$?\b\d+\.\d+\b"
    r"|\b(?:score|latency|time|cost|tokens)[=:] ?[\d.$]+\w*|^\s*\d+ - |# (?:SKIP|TODO).*",
    re.IGNORECASE,
)
_SEPARATOR = re.compile(r"\s+[-–—|→]+>?\s|:\s|\s\s+|\t|\s\(|\]\s|\s?\.\.\.|,\s|\s(?=\w+=)")
_OWN_SCORE = re.compile(r"\bscore[=: ]\s*(\d+(?:\.\d+)?)", re.IGNORECASE)
_RECAP = re.compile(r"\W*(?:failing tests|failures|failed (?:cases|tests|evals)|short test summary info)\W*", re.I)
# node:test announces a group of tests, and prints the group's verdict after those of its tests.
_GROUP = re.compile(r"\s*(?:▶|# Subtest:) (.*)")
_BOOKKEEPING = re.compile(r"\s+(?:---|\.\.\.|(?:duration_ms|type|location|failureType):|at )")
_BARS = "|│┃║"
_RULE = re.compile(rf"[\s{_BARS}:+=\-─-╿]*")
_SHORTEST_QUOTE = 12


@dataclass
class VerdictLine:
    text: str
    status: Status
    label: str
    """The line without its verdict and without what changes from run to run."""
    heading: str
    """The line that introduced the case, where a script prints the case first and its verdict later."""
    is_explicit: bool
    details: list[str] = field(default_factory=list)
    """The lines that are indented below this one."""
    nearby: list[str] = field(default_factory=list)
    """Other lines that may be about this case, such as an error that was printed just before or after."""


@dataclass
class Printed:
    """A command's output, sorted by kind of line."""

    verdicts: list[VerdictLine] = field(default_factory=list)
    rows: list[dict[str, str]] = field(default_factory=list)
    other_lines: list[str] = field(default_factory=list)


def read_output(text: str, replies: Sequence[str]) -> Printed:
    """Sort the output's lines by kind. A script may print the model's `replies`, in which a tick is no verdict."""
    printed, replied = Printed(), "\n".join(replies)
    lines = [_LOG_PREFIX.sub("", line[:1000]).rstrip() for line in text.splitlines()]
    lines = [line for line in lines if len(line.strip()) < _SHORTEST_QUOTE or line.strip() not in replied]
    summaries: list[VerdictLine] = []
    groups: set[str] = set()
    above: list[str] = []
    current: VerdictLine | None = None
    is_recap = False
    for line in _without_tables(lines, printed.rows):
        is_recap = is_recap or bool(printed.verdicts and _RECAP.fullmatch(line))
        if group := _GROUP.match(line):
            groups.add(_label(group[1]))
        verdict = None if _RECAP.fullmatch(line) else _verdict_line(line, above, replied)
        if current and verdict and verdict.status == "no-evidence" and _indent(line) > _indent(current.text):
            verdict = None
        if verdict is None or is_summary(verdict.label):
            summaries += filter(None, [verdict])
            printed.other_lines.append(line)
            if current and _indent(line) > _indent(current.text):
                current.details.append(line)
                continue
            if current and line:
                current.nearby.append(line)
                current = None
            above.append(line)
            continue
        last = printed.verdicts[-1] if printed.verdicts else None
        verdict.nearby, current, above = above, verdict, []
        if is_recap and verdict.status != "pass":
            _add_recap(verdict, printed.verdicts)
        elif not (verdict.label in groups and last and _indent(last.text) > _indent(line)):
            printed.verdicts.append(verdict)
    # A lone "RESULT: PASS" is the only verdict that some scripts give.
    alone = [line for line in summaries if not re.search(r"\d", line.text) and line.is_explicit]
    printed.verdicts = printed.verdicts or alone[-1:]
    return printed


def _add_recap(repeated: VerdictLine, verdicts: Sequence[VerdictLine]) -> None:
    """Add a line from the closing list of failures to its case, since only that list may show the message."""
    for verdict in verdicts:
        if verdict.status != "pass" and verdict.label and repeated.label.startswith(verdict.label):
            verdict.nearby.append(repeated.text)
            verdict.details = repeated.details


def _verdict_line(line: str, above: Sequence[str], replied: str) -> VerdictLine | None:
    if _QUOTES_A_TEXT.match(line) or _SOURCE_CODE.search(line) or _LOGGED_ERROR.search(line):
        return None
    marks = [mark for mark in _MARK.finditer(line) if not _is_quoted(mark, replied)]
    if not marks:
        return None
    before = _label(line[: marks[0].start()])
    adjacent = [marks[0], *(mark for mark in marks[1:2] if not re.search(r"\w", line[marks[0].end() : mark.start()]))]
    deciding = marks if before else adjacent
    statuses = {_status_of(mark) for mark in deciding} | ({"no-evidence"} if "# SKIP" in line else set())
    status: Status = "no-evidence" if "no-evidence" in statuses else "fail" if "fail" in statuses else "pass"
    is_explicit = any(not mark["symbol"] for mark in deciding)
    label = before if re.search(r"[^\W\d]", before) else _label(f"{before} {line[adjacent[-1].end() :]}")
    if (status == "pass" and not is_explicit and _PROGRESS.fullmatch(label)) or (
        status == "no-evidence" and marks[0]["word"] and not before
    ):
        return None
    return VerdictLine(line, status, label, _heading(line, above), is_explicit)


def _is_quoted(mark: re.Match[str], replied: str) -> bool:
    if not mark["symbol"]:
        return bool(_IS_A_VALUE.search(mark.string[: mark.start(mark.lastgroup or 0)]))
    around = (mark.string[mark.start() :][:_SHORTEST_QUOTE], mark.string[: mark.end()][-_SHORTEST_QUOTE:])
    return any(len(text) == _SHORTEST_QUOTE and text in replied for text in around)


def _status_of(mark: re.Match[str]) -> Status:
    if mark["symbol"]:
        return "pass" if mark["symbol"] in PASS_MARKS else "fail"
    return STATUS_OF_WORD[mark[mark.lastgroup or 0].lower()]


def _label(text: str) -> str:
    return re.sub(r"^\W+|[^\w?)]+$", "", re.sub(r"[(\[]\W*[)\]]", "", _CHANGING.sub(" ", text)))


def _heading(line: str, above: Sequence[str]) -> str:
    """The first line of the paragraph that the verdict ends, or else the nearest line that is indented less."""
    paragraph: list[str] = []
    for earlier in reversed(above):
        if _RULE.fullmatch(earlier) and paragraph:
            break
        paragraph += [] if _RULE.fullmatch(earlier) else [earlier]
    outer = [earlier for earlier in paragraph if _indent(earlier) < _indent(line)]
    titles = [
        earlier for earlier in outer or paragraph if re.match(r"\W*\d|\s*[\[→▶•#]|\W*(?:test|case)", earlier, re.I)
    ]
    return _label((titles or outer[:1] or paragraph or [""])[-1])


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _without_tables(lines: Sequence[str], rows: list[dict[str, str]]) -> Iterator[str]:
    """Moves the rows of boxed and Markdown tables into `rows`."""
    header: list[str] = []
    first_row = 0
    for line in lines:
        stripped = line.strip()
        if stripped and stripped[0] in _BARS and stripped[-1] in _BARS and not _RULE.fullmatch(stripped):
            cells = [cell.strip() for cell in re.split(f"[{_BARS}]", stripped)[1:-1]]
            is_header = not _MARK.search(line) or re.search(r"(?i)\b(?:id|name|case)\b", line)
            if len(cells) == 1 or not (header or is_header):
                yield " ".join(cells)
            elif not header:
                header, first_row = cells, len(rows)
            elif cells[0] or len(rows) == first_row:
                rows.append(dict(zip(header, cells, strict=False)))
            else:
                rows[-1] = {name: f"{old}\n{new}" for (name, old), new in zip(rows[-1].items(), cells, strict=False)}
        elif not (header and stripped and _RULE.fullmatch(stripped) and stripped[0] not in "┏┌╔╭"):
            header = []
            yield line


def table_cases(printed: Printed, failure_exceptions: Sequence[str]) -> list[ScriptCase]:
    return numbered(replace(case, name=case.name or "case") for case in cases_in(printed.rows, failure_exceptions))


def name_lines(lines: Sequence[VerdictLine]) -> list[str]:
    """A name for each line: the shortest start of its label or heading that tells all the lines apart.

    If there is no such start, each name is the first part of the label, and may be repeated or empty.
    """
    has_own_headings = len(lines) > 1 and all(line.heading and _indent(line.text) for line in lines)
    has_own_headings = has_own_headings and not any(line.label and line.label in line.heading for line in lines)
    labels, headings = [line.label for line in lines], [line.heading for line in lines]
    for texts in (headings, labels) if has_own_headings else (labels, headings):
        for parts in (1, 2, 3):
            names = [_start_of(text, parts) for text in texts]
            if all(names) and len(set(names)) == len(names):
                return names
    return [_start_of(label, 1) for label in labels]


def _start_of(text: str, parts: int) -> str:
    ends = [separator.start() for separator in _SEPARATOR.finditer(text)]
    return " ".join(text[: ends[parts - 1] if len(ends) >= parts else None].split())


def line_cases(
    lines: Sequence[VerdictLine], names: Sequence[str], failure_exceptions: Sequence[str]
) -> list[ScriptCase]:
    """Find the first run's cases, whose names are `names`, among the verdict lines of a run."""
    places: dict[int, int] = {}
    for name in sorted(set(filter(None, names)), key=len, reverse=True):
        starts = re.compile(rf"{re.escape(name)}(?![\w.-]?\w)")
        wanted = [number for number, known in enumerate(names) if known == name]
        for texts in ([line.label for line in lines], [line.heading for line in lines]):
            found = [place for place, text in enumerate(texts) if starts.match(" ".join(text.split()))]
            found = [place for place in found if place not in places.values()]
            if len(found) == len(wanted):
                places.update(zip(wanted, found, strict=True))
                break
    if len(lines) == len(names) and all(number == place for number, place in places.items()):
        # A failing line may be worded differently from a passing one, so match the remaining lines by position.
        places = {number: number for number in range(len(names))}
    ids = numbered(
        ScriptCase(tidy_name(name) or f"case {number}", "pass", "") for number, name in enumerate(names, start=1)
    )
    return [
        _case(ids[number].name, names[number], lines[place], failure_exceptions)
        for number, place in sorted(places.items())
    ]


def _case(eval_id: str, name: str, line: VerdictLine, failure_exceptions: Sequence[str]) -> ScriptCase:
    status, own_score = line.status, _OWN_SCORE.search(line.text)
    shown = [line.text, *line.details]
    for texts in ([_MARK.sub(":", line.text, 1), *line.details], line.nearby):
        message = "\n".join(text.replace(name, "", 1).strip() for text in texts)
        if status == "fail" and describes_error(message, failure_exceptions):
            status, shown = "no-evidence", shown + line.nearby * (texts is line.nearby)
    score = float(own_score[1]) if own_score and status != "no-evidence" else None
    detail = None if status == "pass" else " ".join(text for text in shown if not _BOOKKEEPING.match(text))
    return ScriptCase(eval_id, status, line.text.strip(), score, detail=detail, is_explicit=line.is_explicit)
