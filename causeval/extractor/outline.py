"""Read masked text as blocks under headings, tags and lead-ins.

This is looser than CommonMark on purpose. Prompts indent prose inside tags, nest lists by
changing the bullet, and use bold or capitals for headings; a strict parser reads those as code
or as one paragraph.
"""

import re
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal

from causeval.extractor import cues, sentences
from causeval.extractor.markup import DATA, MASKS, STATEMENT, TAG, Element, Masked
from causeval.model.prompt import Span

_LINE = re.compile(r"^.*$", re.MULTILINE)
_PREFIX = re.compile(
    rf"""(?P<indent>[ \t\xa0\u3000{MASKS}]*)
    (?P<marker>(?:>[ \t]*)*
      (?:(?P<bullet>[-*+–—](?=[ \t\xa0])|-(?=[^\W\d])|[•●○▪■◦‣·・→✓✔✗✘✅❌]\ufe0f?
          |(?:\d{{1,3}}(?:\.\d{{1,2}})*[.)]|\d{{1,2}}(?:\.\d{{1,2}})+(?=\ [A-Z])|\(?(?:[a-zA-Z]|[ivx]{{2,4}}|\d+)\)
             |[a-h]\.|[ivx]{{1,4}}\.)(?=[ \t])
          |\d{{1,3}}[、．）]|\d{{1,2}}\.(?=[^\W\d])|[一二三四五六七八九十]+、|（\d+）)
        [ \t\xa0]*(?:\[[ xX]\][ \t]+)?)?)""",
    re.VERBOSE,
)
# CommonMark's name for a heading that starts with #.
_ATX = re.compile(r"(#{1,6})(?:[ \t]+|(?=[^\W\d]))(.*)")
_BANNER = re.compile(r"[-=*#~_]{3,}[ \t]*(\w[^.!?]*?)[ \t]*[-=*#~_]{3,}|\[([A-Z][\w &/-]{2,40})\]|【(.{1,30})】")
_BOLD_LINE = re.compile(r"[^\w*]{0,3}(\*\*|__)(?:(?!\1).)+\1")
_RULER = re.compile(r"[-=*_~#─━ \t]{3,}")
_TABLE_RULER = re.compile(r"(?=.*\|)(?=.*-)[-|: \t]+")
# A heading in bold or in capitals ranks below all six of Markdown's levels.
_INFORMAL_LEVEL = 7
_MAX_TITLE_WORDS = 6
_MAX_TITLE_LENGTH = 150
_MAX_ELEMENTS = 12
_LINES_AHEAD = 4


@dataclass(frozen=True)
class Heading:
    level: int
    title: str
    start: int
    opens_prompt: bool


@dataclass(eq=False)
class TextBlock:
    """A paragraph's line with its wrapped continuations, a list item, or a table row."""

    kind: Literal["text", "item", "row", "data"]
    span: Span
    marker: Span
    """The bullet, quote mark or heading mark before its words."""
    indent: int
    bullet: str
    """The form of its bullet, with 1 for any number and a for any letters, so that the items of a list share it."""
    headings: tuple[Heading, ...]
    elements: tuple[Element, ...]
    """The XML-like tags that enclose it."""
    opens_paragraph: bool
    table_header: str = ""
    parent: "TextBlock | None" = None
    children: list["TextBlock"] = field(default_factory=list)

    @property
    def end(self) -> int:
        """Where its last descendant ends."""
        block = self
        while block.children:
            block = block.children[-1]
        return block.span.end

    def ancestors(self) -> list["TextBlock"]:
        """The blocks that this block is nested in, nearest first."""
        found, block = [], self.parent
        while block:
            found.append(block)
            block = block.parent
        return found


def read_blocks(masked: Masked, is_foreign: bool) -> list[TextBlock]:
    lines = masked.text.split("\n")
    reader = _BlockReader(masked, sentences.wrap_width(lines), is_foreign)
    for index, line in enumerate(_LINE.finditer(masked.text)):
        reader.read(Span(*line.span()), lines[index + 1 : index + 1 + _LINES_AHEAD] or [""])
    return reader.blocks


class _BlockReader:
    def __init__(self, masked: Masked, wrap_width: int, is_foreign: bool) -> None:
        self.blocks: list[TextBlock] = []
        self._wrap_width = wrap_width
        self._is_foreign = is_foreign
        self._text = masked.text
        self._coming_elements = masked.elements[::-1]
        self._elements: list[Element] = []
        self._headings: list[Heading] = []
        self._possible_parents: list[TextBlock] = []
        """The blocks that the next block could be nested in, outermost first."""
        self._previous_line = ""
        """The prose on the line above; empty at the start of a paragraph."""
        self._table_header = ""

    def read(self, line: Span, below: list[str]) -> None:
        following = below[0]
        prefix = _PREFIX.match(self._text, *line)
        assert prefix
        content = self._text[prefix.end() : line.end].rstrip(f" \t\xa0\u3000{MASKS}")
        span = Span(prefix.end(), prefix.end() + len(content))
        whole = line.of(self._text).strip()
        self._enter_elements(span.start)
        if not content or _RULER.fullmatch(whole) or _TABLE_RULER.fullmatch(whole):
            self._read_gap(line, whole, prefix)
            return
        if _TABLE_RULER.fullmatch(following.strip()) and "|" in content:
            self._table_header = content[:_MAX_TITLE_LENGTH]
        elif content.startswith("|") or (self._table_header and "|" in content):
            self._add("row", span, prefix)
        elif prefix["bullet"]:
            self._add("item", span, prefix)
        elif self._continues_last_block(content, prefix, below):
            self.blocks[-1].span = Span(self.blocks[-1].span.start, span.end)
        elif heading := _heading(content, following, not self._previous_line, self._is_foreign):
            level, title = heading
            self._headings = [heading for heading in self._headings if heading.level < level]
            self._possible_parents = []
            if (atx := _ATX.match(content)) and _is_sentence_in_heading(title, atx[1], following):
                self._add("text", Span(span.start + atx.start(2), span.end), prefix)
                self.blocks[-1].marker = Span(span.start, span.start + atx.start(2))
            else:
                self._headings.append(Heading(level, title, span.start, not (self.blocks or self._headings)))
            self._possible_parents, content = [], ""
        else:
            self._add("text", span, prefix)
        self._previous_line = "" if whole.endswith(TAG) or self._table_header else content

    def _read_gap(self, line: Span, whole: str, prefix: re.Match[str]) -> None:
        """Read a line with no prose: a blank line, a ruler, or masked data."""
        if DATA in whole and not (self.blocks and self.blocks[-1].kind == "data"):
            self._add("data", line, prefix)
        elif _RULER.fullmatch(whole):
            self._possible_parents = []
        if not _TABLE_RULER.fullmatch(whole):
            self._previous_line = self._table_header = ""

    def _enter_elements(self, offset: int) -> None:
        while self._elements and self._elements[-1].span.end <= offset:
            ended = self._elements.pop()
            self._headings = [heading for heading in self._headings if heading.start < ended.span.start]
            self._possible_parents = [block for block in self._possible_parents if block.span.start < ended.span.start]
        while self._coming_elements and self._coming_elements[-1].span.start < offset:
            element = self._coming_elements.pop()
            if element.span.end > offset:
                self._elements.append(element)

    def _continues_last_block(self, content: str, prefix: re.Match[str], below: list[str]) -> bool:
        if not self._previous_line or self.blocks[-1].kind == "row" or _ATX.match(content):
            return False
        if TAG in prefix["indent"] or STATEMENT in prefix["indent"]:
            return False
        last = self.blocks[-1]
        is_indented_under_item = last.kind == "item" and _indent_width(prefix) > last.indent
        if (
            is_indented_under_item
            and not sentences.ENDS_IN_COLON.search(self._previous_line)
            and not cues.LABEL.match(content)
        ):
            is_next_rule = sentences.opens_sentence(content) and not sentences.FINISHED.search(self._previous_line)
            if not is_next_rule:
                return True
        paragraph = [content, *takewhile(_is_plain_line, below)]
        return sentences.continues(self._text[last.span.start], self._previous_line, paragraph, self._wrap_width)

    def _add(self, kind: Literal["text", "item", "row", "data"], span: Span, prefix: re.Match[str]) -> None:
        block = TextBlock(
            kind,
            span,
            Span(*prefix.span("marker")),
            _indent_width(prefix),
            re.sub(r"\d+", "1", re.sub(r"[^\W\d]+", "a", prefix["bullet"] or "")),
            tuple(self._headings),
            tuple(element for element in self._elements[-_MAX_ELEMENTS:] if element.span.end > span.start),
            opens_paragraph=not self._previous_line,
            table_header=self._table_header,
        )
        self._drop_parents_that_end_at(block)
        if self._possible_parents:
            block.parent = self._possible_parents[-1]
            block.parent.children.append(block)
        if kind in ("text", "item"):
            self._possible_parents.append(block)
        self.blocks.append(block)

    def _drop_parents_that_end_at(self, block: TextBlock) -> None:
        for depth, other in enumerate(self._possible_parents):
            if block.kind == "item" and (other.indent, other.bullet) == (block.indent, block.bullet):
                del self._possible_parents[depth:]
                break
        while self._possible_parents and not self._is_parent_of(self._possible_parents[-1], block):
            self._possible_parents.pop()

    def _is_parent_of(self, parent: TextBlock, block: TextBlock) -> bool:
        ending = self._text[max(parent.span.start, parent.span.end - 9) : parent.span.end]
        introduces = bool(sentences.ENDS_IN_COLON.search(ending))
        if block.indent < parent.indent and parent.kind == "item":
            return False
        if block.indent > parent.indent and (introduces or parent.kind == "item"):
            return True
        if block.kind == "item":
            unfinished = parent.kind == "text" and not sentences.FINISHED.search(ending)
            return introduces or (unfinished and (bool(parent.children) or not block.opens_paragraph))
        if block.kind != "text":
            return introduces and (not parent.children or block.kind == parent.children[-1].kind)
        is_next_lead_in = sentences.ENDS_IN_COLON.search(block.span.of(self._text)[-9:])
        in_same_run = all(child.kind == "text" and child.indent == block.indent for child in parent.children[-1:])
        return introduces and in_same_run and not block.opens_paragraph and not is_next_lead_in


def _indent_width(prefix: re.Match[str]) -> int:
    return len(re.split(f"[{MASKS}]", prefix["indent"])[0].expandtabs(4))


def _is_plain_line(line: str) -> bool:
    prefix = _PREFIX.match(line)
    return bool(prefix and not prefix["bullet"] and line[prefix.end() :].strip())


def _is_sentence_in_heading(title: str, marks: str, following: str) -> bool:
    """Whether a `#` line is really an instruction. Some authors use `#` for emphasis or as a bullet."""
    if len(title) > _MAX_TITLE_LENGTH:
        return True
    is_one_of_a_list = following.startswith(f"{marks} ") and cues.instructs(title, strict=True)
    return len(cues.words(title)) > 3 and (title.endswith((".", "!", "。", "！")) or is_one_of_a_list)


def _heading(line: str, following: str, opens_paragraph: bool, is_foreign: bool) -> tuple[int, str] | None:
    """The level and the title, if the line is a heading in any of the styles that prompts use."""
    if atx := _ATX.match(line):
        return len(atx[1]), cues.plain(atx[2].strip("# "))
    if len(line) > 100:
        return None
    title = cues.plain(line)
    if _BOLD_LINE.fullmatch(line) and cues.NEGATIVE_TITLE.fullmatch(title):
        return _INFORMAL_LEVEL, title
    if sentences.FINISHED.search(title) or title.endswith((":", "：", ",", ";")) or _states_something(title):
        return None
    if banner := _BANNER.fullmatch(line):
        return 2, banner[banner.lastindex or 0]
    if _BOLD_LINE.fullmatch(line) and (not cues.LABEL.match(title) or opens_paragraph) and not cues.instructs(title):
        return _INFORMAL_LEVEL, title
    parts = re.findall(r"[^\W\d_][\w'-]*", title)
    if not 0 < len(parts) <= _MAX_TITLE_WORDS or re.search(r"[:：{<]", title):
        return None
    if re.fullmatch(r"={3,}|-{3,}", following.strip()):
        return (1 if "=" in following else 2), title
    if not (opens_paragraph and parts[0][0].isupper()) or parts[-1] in cues.FUNCTION_WORDS:
        return None
    is_title_case = all(part[0].isupper() or part in cues.FUNCTION_WORDS for part in parts)
    stands_above_prose = len(parts) <= 3 and following[:1].isupper() and sentences.FINISHED.search(following)
    is_title = is_title_case or (stands_above_prose and not is_foreign and not cues.instructs(title))
    return (_INFORMAL_LEVEL, title) if is_title else None


def _states_something(title: str) -> bool:
    if re.match(r"(?:what|how|who|when|why)\b[^,]*$", title, re.IGNORECASE):
        return False
    return cues.instructs(title, strict=True) or cues.sets_limit(title) or cues.has_verb(title)
