"""Decide whether a table's row is a rule. Its header says what the table is for."""

import re

from causeval.extractor import chinese, cues
from causeval.extractor.clauses import Clause

_ACTION = re.compile(
    r"\b(?:actions?|do|don't|respon\w+|rules?|behaviou?r|policy|handling|instead|route|say|reply|if|when|approv\w+"
    r"|escalat\w+|allowed|situation|then|fix(?:es)?|solutions?|remedy|resolution|conventions?|requirement"
    r"|guidance|guidelines?|recommend\w+|correct|avoid|prefer\w*|next steps?)\b"
    r"|处理|操作|动作|规则|要求|做法|对策|解决|策略|行为|场景|情况|方案",
    re.IGNORECASE,
)
# These look like columns of actions, but in a skill they head a list of terms or of tools.
_LOOKUP = re.compile(r"when to (?:use|read|load)|use when|responsibilit|response (?:time|sla)|does$", re.IGNORECASE)
_EXAMPLE = re.compile(
    r"\W*(?:(?:\w+ )?(?:examples?|samples?)(?: \w+)?|before|after"
    r"|good|bad|better|weak|strong|input|output|示例|例子)\W*",
    re.IGNORECASE,
)
# "Filter by tag" under "Description" says what an option does.
_DESCRIBES = re.compile(
    r"description|purpose|meaning|definition|contents?|what it|说明|描述|用途|含义|作用", re.IGNORECASE
)
_BINDS = re.compile(r"\b(?:must|never|always)\b", re.IGNORECASE)
_QUOTED = re.compile(r'`[^`]*`|"[^"]*"|“[^“”]*”')


def is_rule(row: Clause) -> bool:
    titles, cells = _cells(cues.plain(row.block.table_header)), _cells(row.text)
    if len(titles) != len(cells):
        titles = [row.block.table_header] * len(cells)
    columns = [(title, cell) for title, cell in zip(titles, cells, strict=True) if not _EXAMPLE.fullmatch(title)]
    if row.in_skill:
        columns = [(title, cell) for title, cell in columns if not _LOOKUP.search(title) or _BINDS.search(cell)]
    if any(_ACTION.search(title) for title, _ in columns):
        return True
    return any(_instructs(title, _QUOTED.sub("it", cell) if row.in_skill else cell) for title, cell in columns)


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in re.split(r"(?<!\\)\|", row.strip().strip("|"))]


def _instructs(title: str, cell: str) -> bool:
    if _DESCRIBES.search(title):
        return cues.has_modal(cell)
    is_more_than_a_name = len(cues.words(cell)) > 3
    return cues.instructs(cell, strict=True) or (is_more_than_a_name and chinese.instructs(cell))
