"""Blank out everything that is not prose, keeping every offset and line."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import starmap

from causeval.model.edits import apply
from causeval.model.prompt import Span

# What masked characters become. None of them is white space to `re` or `str`.
DATA, TAG, STATEMENT = "\x01", "\x02", "\x03"
MASKS = DATA + TAG + STATEMENT

_FRONT_MATTER = re.compile(
    r"\A\s*(---|\+\+\+)[ \t]*\n(?:[ \t]*(?:#.*)?\n)*[ \t]*[\w\"'-]+[ \t]*[:=](?s:.*?)\n\1[ \t]*$", re.MULTILINE
)
# YAML and TOML have no such line, so a block that holds one is prose between two rulers and not front matter.
_BARE_SENTENCE = re.compile(r"^[^\W\d][^:=\n\"']*$", re.MULTILINE)
_FENCE = re.compile(r"^[ \t>]*(?:(?:[-*+]|\d+[.)])[ \t]+)?(`{3,}|~{3,})([^`\n]*)$", re.MULTILINE)
_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->|\{#(?:(?!\{#).)*?#\}|\{\{!(?:(?!\{\{).)*?\}\}", re.DOTALL)
_CHAT_TOKEN = re.compile(r"<\|im_start\|>\w*|<\|\w+\|>|\[/?INST\]|<</?SYS>>|<!\[CDATA\[|\]\]>")
_CODE_SPAN = re.compile(r"`[^`\n]+`")
_XML_TAG = re.compile(r"<(/?)([^\W\d][\w.:-]*)(?:(?:[ \t]+[\w/-]+){0,2}[ \t]*|[ \t](?=[^<>\n]*=)[^<>\n]*)/?>")
_STATEMENT = re.compile(
    r"\{%[-+]?\s*(?P<jinja>\w+)(?:(?!\{%).)*?%\}"
    r"|\{\{[-~]?\s*(?P<other>[#/^]\s*\w+|(?:if|else|end|range|with)\b)[^{}\n]*\}\}",
    re.DOTALL,
)
_OPENERS = {"if", "for", "block", "macro", "call", "filter", "raw", "with", "range", "trans", "autoescape"}
_DATA_OPENING = re.compile(r"""^[ \t]*(?:[{\[]+[ \t]*$|[{\[][ \t{\[]*["'][^"'\n]*["'][ \t]*[:,])""", re.MULTILINE)
_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"?')
_PROSE_LINE = re.compile(r"(?!\w+\??:|true|false|null)[^\W\d]|(?:[-*•]|#+|\d+[.)]) ")
_BEFORE_A_SENTENCE = re.compile(rf"(?:\n[ \t]*(?:[-*+•]|\d+[.)])?|[.!?。！？{MASKS}]|[>}}](?<=%\}}))[ \t]*\Z")
_LINE_END = re.compile(rf"[ \t{MASKS}]*(?:(?:</[^<>\n]+>|\{{%[^%\n]*%\}})[ \t]*)*(?:\n|\Z|<[^\W\d])")
_LOOKBEHIND = 40
_LOOKAHEAD = 400


@dataclass(frozen=True)
class Element:
    """An XML tag pair that gives the prompt structure, unlike a tag that a sentence mentions."""

    name: str
    label: str
    span: Span


@dataclass(frozen=True)
class Masked:
    text: str
    elements: list[Element]
    """In order of their start."""
    unsplittable: list[Span]
    """Template blocks and tag pairs inside a sentence. No clause may end within one."""


class _Masker:
    """The text, with more of it masked at each step."""

    def __init__(self, text: str) -> None:
        self.text = re.sub(f"[{MASKS}]", " ", text)

    def hide(self, spans: Iterable[tuple[int, int]], mask: str) -> None:
        edits = [(span, re.sub(r"[^\n]", mask, span.of(self.text))) for span in starmap(Span, set(spans))]
        self.text = apply(self.text, edits)

    def starts_sentence(self, offset: int) -> bool:
        before = self.text[max(0, offset - _LOOKBEHIND) : offset]
        return bool(_BEFORE_A_SENTENCE.search(before if offset > _LOOKBEHIND else "\n" + before))

    def ends_line(self, offset: int) -> bool:
        return bool(_LINE_END.match(self.text[offset : offset + _LOOKAHEAD]))


def mask(text: str) -> Masked:
    masker = _Masker(text)
    if (front_matter := _FRONT_MATTER.match(masker.text)) and not _is_prose(front_matter[0]):
        masker.hide([front_matter.span()], TAG)
    masker.hide(_fences(masker.text), DATA)
    masker.hide([found.span() for found in _outside_code(_COMMENT, masker.text)], STATEMENT)
    masker.hide([found.span() for found in _outside_code(_CHAT_TOKEN, masker.text)], TAG)
    masker.hide(_unfenced_data(masker.text), DATA)
    elements, tag_unsplittable = _mask_tags(masker)
    template_unsplittable = _mask_statements(masker)
    return Masked(
        masker.text, sorted(elements, key=lambda region: region.span), tag_unsplittable + template_unsplittable
    )


def has_skill_front_matter(text: str) -> bool:
    found = _FRONT_MATTER.match(text)
    keys = re.findall(r"^(\w+):", found[0], re.MULTILINE) if found else []
    return "name" in keys and "description" in keys


def _is_prose(front_matter: str) -> bool:
    return bool(_BARE_SENTENCE.search(front_matter)) and not re.search("^(?:name|description):", front_matter, re.M)


def _outside_code(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    return pattern.finditer(_CODE_SPAN.sub(lambda found: "`" * len(found[0]), text))


def _fences(text: str) -> Iterator[tuple[int, int]]:
    marks = list(_FENCE.finditer(text))
    index = 0
    while index < len(marks):
        # A fence that never closes hides only its own line: hiding the rest would hide rules.
        closing = _closing_fence(marks, index) or index
        yield marks[index].start(), marks[closing].end()
        index = closing + 1


def _closing_fence(marks: list[re.Match[str]], opening: int) -> int | None:
    """The index of the fence that closes a block.

    Authors nest fences of the same length, which Markdown forbids, so a fence that names a language always opens a
    block.
    """
    depth, first = 1, None
    for index in range(opening + 1, min(len(marks), opening + 100)):
        fence, language = marks[index].groups()
        if fence.startswith(marks[opening][1]):
            depth += 1 if language.strip() else -1
            first = first or (None if language.strip() else index)
            if depth == 0:
                return index
    return first


def _unfenced_data(text: str) -> Iterator[tuple[int, int]]:
    end = 0
    while opening := _DATA_OPENING.search(text, end):
        depth, end, indent = 0, opening.start(), len(opening[0]) - len(opening[0].lstrip())
        while end < len(text):
            line = text[end : text.find("\n", end) + 1 or len(text)]
            # Brackets that never close must not hide the rules after them.
            if _PROSE_LINE.match(line[:indent].lstrip() + line[indent:]):
                break
            code = _STRING.sub("", line)
            depth += code.count("{") + code.count("[") - code.count("}") - code.count("]")
            end += len(line)
            if depth <= 0:
                break
        yield opening.start(), end


def _mask_tags(masker: _Masker) -> tuple[list[Element], list[Span]]:
    elements, unsplittable, structural = [], [], []
    unclosed: defaultdict[str, list[re.Match[str]]] = defaultdict(list)
    leading: set[int] = set()
    last_leading_end = -1

    def is_alone(tag: re.Match[str]) -> bool:
        return tag.start() in leading and masker.ends_line(tag.end())

    for tag in _outside_code(_XML_TAG, masker.text):
        follows_tag = 0 <= tag.start() - last_leading_end <= 1
        if follows_tag or masker.starts_sentence(tag.start()):
            leading.add(tag.start())
            last_leading_end = tag.end()
        if is_alone(tag):
            structural.append(tag.span())
        opened = unclosed[tag[2].lower()]
        if not tag[1]:
            opened.append(tag)
            continue
        # Skip mere mentions of the tag, as in "follow the <rules> below".
        while len(opened) > 1 and opened[-1].start() not in leading and tag.start() in leading:
            opened.pop()
        if not opened:
            continue
        opening = opened.pop()
        span = Span(opening.start(), tag.end())
        closes_sentence = tag.start() in leading or masker.ends_line(tag.end())
        if is_alone(opening) or (closes_sentence and (opening.start() in leading or is_alone(tag))):
            elements.append(Element(tag[2].lower(), opening[0].strip("<>")[:200], span))
            structural += [opening.span(), tag.span()]
            last_leading_end = tag.end()
        elif masker.text.find("\n\n", *span) < 0 and not re.match(
            r"[ \t]+(?:tags?|and)\b", masker.text[opening.end() : opening.end() + 8]
        ):
            unsplittable.append(span)
    masker.hide(structural, TAG)
    return elements, unsplittable


def _mask_statements(masker: _Masker) -> list[Span]:
    """Mask template statements so that they end clauses, and return the blocks that are inside a sentence instead.

    "Reply in {% if fr %}French{% endif %}." is one clause, so its block must not be split.
    """
    groups: list[list[re.Match[str]]] = []
    open_groups: list[list[re.Match[str]]] = []
    for tag in _STATEMENT.finditer(masker.text):
        word = tag["jinja"] or tag["other"]
        if word in _OPENERS or word[0] in "#^":
            open_groups.append([tag])
            groups.append(open_groups[-1])
        elif open_groups and word.startswith(("end", "/", "el")):
            (open_groups[-1] if word.startswith("el") else open_groups.pop()).append(tag)
        else:
            groups.append([tag])
    unsplittable, statements = [], []
    for group in groups:
        span = Span(group[0].start(), group[-1].end())
        whole_sentences = masker.starts_sentence(span.start) and (
            masker.starts_sentence(group[-1].start()) or masker.ends_line(span.end)
        )
        if whole_sentences or masker.text.find("\n", *span) >= 0:
            statements += [tag.span() for tag in group]
        else:
            unsplittable.append(span)
    masker.hide(statements, STATEMENT)
    return unsplittable
