"""The blocks that every Markdown summary is made of. Each has a size limit, so that a summary fits a GitHub comment."""

from collections.abc import Iterable, Sequence

from causeval.model.rules import Rule
from causeval.redact import excerpt
from causeval.reports.lists import TitledList
from causeval.reports.markdown_text import escape
from causeval.reports.overview import Caveat

LONGEST_TEXT = 600
# Bytes for one list. A summary's lists together stay under the 65,536 that a comment may hold.
ROOM_FOR_A_LIST = 3_500
_MOST_ROWS = 30


def document(blocks: Iterable[str | None]) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def inline(text: str) -> str:
    return escape(excerpt(text, LONGEST_TEXT))


def fitted(rows: Sequence[str], room: int = ROOM_FOR_A_LIST) -> str:
    kept = []
    for row in rows[:_MOST_ROWS]:
        room -= len(row.encode()) + 1
        if room < 0:
            break
        kept.append(row)
    if left_out := len(rows) - len(kept):
        kept += ["", f"And {left_out:,} more. The JSON report has them all."]
    return "\n".join(kept)


def bullets(lines: Iterable[object]) -> str:
    return fitted([f"- {inline(str(line))}" for line in lines])


def section(listed: TitledList) -> str:
    blocks = (f"### {listed.title}", listed.meaning, bullets(listed.lines))
    return "\n\n".join(filter(None, blocks)) if listed.lines else ""


def folded(title: str, body: str) -> str:
    return body and f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def quoted(caveats: Iterable[Caveat]) -> str:
    return "\n>\n".join(f"> **{caveat.title}:** {inline(caveat.text)}" for caveat in caveats)


def rule_cells(rule: Rule, words: str, notes: Iterable[str], place: str) -> str:
    """A table's cells under Rule, Severity and Where. `words` and `place` are Markdown already."""
    about = "<br>".join([f"**{inline(rule.id)}** {words}", *(f"<sub>{inline(note)}</sub>" for note in notes)])
    return f"| {about} | {f'**{rule.severity}**' if rule.is_high_risk else rule.severity} | {place} |"
