"""Keep users' and models' text inert in GitHub's Markdown."""

import re

from causeval.reports.screen import harmless

_SYNTAX = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=#]|^\d+[.)]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# GitHub finds mentions, references, addresses and emoji after it has undone escapes, so a backslash does not stop them.
# An invisible word joiner inside them does.
_LINKABLE = re.compile(r"@(?=\S)|#(?=\w)|\bGH-(?=\d)|:(?=//|[\w+-]+:)|www(?=\.)", re.IGNORECASE)
_WORD_JOINER = "\u2060"


def escape(text: str) -> str:
    """One line of plain inline text, safe in a table cell and at the start of a line."""
    line = harmless(" ".join(text.split()))
    line = _LINKABLE.sub(rf"\g<0>{_WORD_JOINER}", line)
    return _SYNTAX.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", line).translate(_ENTITIES)


def fenced(text: str, language: str = "") -> str:
    """A code block that nothing in the text can close. Put it at the start of a line, outside any list or quote."""
    text = harmless(text).removesuffix("\n")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
