"""Carry edits to a message's text into its file, and refuse any that would break the file."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import product

from causeval.errors import UsageError
from causeval.model.mutant import Refusal
from causeval.model.prompt import Passage, PromptFile, Span
from causeval.project import templates
from causeval.project.prompts import parse_prompt

Edit = tuple[Span, str]

_XML_TAG = re.compile(r"<(/?)([^\W\d][\w.:-]*)(?:[ \t][^<>\n]*)?(?<!/)>")
_TEMPLATE_BLOCK = re.compile(r"\{%[-+]?\s*(end)?(if|for|block|macro|call|filter|raw|with)\b|\{\{\s*(?:#|(/))")


def _whole_lines(source: str, passage: Passage, span: Span) -> list[Span]:
    """A line of a YAML block takes its indentation with it, which the decoded text does not show."""
    start, end = passage.in_file(span)
    line_start = source.rfind("\n", 0, start) + 1
    return [Span(line_start if source[end - 1] == "\n" and source[line_start:start].isspace() else start, end)]


def _up_to_next(source: str, passage: Passage, span: Span) -> list[Span]:
    return [Span(passage.starts[span.start], passage.starts[min(span.end, len(passage.text) - 1)])]


def _from_previous(source: str, passage: Passage, span: Span) -> list[Span]:
    return [Span(passage.ends[max(span.start - 1, 0)], passage.ends[span.end - 1])]


def _each_character(source: str, passage: Passage, span: Span) -> list[Span]:
    """Leaves what lies between them, such as the quotes of Python literals of different kinds."""
    return [Span(passage.starts[index], passage.ends[index]) for index in range(*span)]


# YAML folds lines in several ways, so the layout around a span can belong to either side.
_PLACEMENTS = (_whole_lines, _up_to_next, _from_previous, _each_character)
# New text stands as it is, or inside double or single quotes.
_ENCODINGS: tuple[Callable[[str], str], ...] = (
    str,
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    lambda text: text.replace("'", "''"),
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1].replace("'", "\\'"),
)


def apply(text: str, edits: Sequence[Edit]) -> str:
    pieces, position = [], 0
    for span, replacement in sorted(edits):
        pieces += [text[position : span.start], replacement]
        position = max(position, span.end)
    return "".join([*pieces, text[position:]])


def rewrite(file: PromptFile, edits: Mapping[int, Sequence[Edit]]) -> str:
    """The file's new text. `edits` are by passage."""
    wanted = [apply(passage.text, edits.get(index, ())) for index, passage in enumerate(file.passages)]
    for index in edits:
        _check_markup(file.passages[index].text, wanted[index], edits[index])
    # Exact first. A folded YAML scalar may need other white space around the gap.
    for same in (str.rstrip, str.split):
        for place, encode in product(_PLACEMENTS, _ENCODINGS):
            placed = [
                (piece, "" if number else encode(new))
                for index in edits
                for span, new in edits[index]
                for number, piece in enumerate(place(file.text, file.passages[index], span))
            ]
            text = apply(file.text, placed)
            if _reads_as(file, text, wanted, same):
                return text
    raise Refusal(f"the change cannot be made without breaking the structure of {file.name}")


def _reads_as(file: PromptFile, text: str, wanted: Sequence[str], same: Callable[[str], object]) -> bool:
    if text == file.text:
        return False
    try:
        changed = parse_prompt(file.name, text)
    except UsageError:
        return False
    return changed.code <= file.code and [same(each.text) for each in changed.passages if each.text.strip()] == [
        same(each) for each in wanted if each.strip()
    ]


def _check_markup(before: str, after: str, edits: Sequence[Edit]) -> None:
    changed = "\n".join(span.of(before) + new for span, new in edits)
    if "<" in changed:
        was, now = _tag_balance(before), _tag_balance(after)
        # A tag that the prompt only mentions was never balanced, and may go.
        if broken := [name for name in now if now[name] and not was[name] and f"</{name}>" in before]:
            raise Refusal(f"the change would break the tag pair <{broken[0]}>")
    if "{" in changed or "}" in changed:
        unbalanced = _block_balance(before) != _block_balance(after)
        if unbalanced or (templates.is_valid(before) and not templates.is_valid(after)):
            raise Refusal("the change would break a template tag")


def _tag_balance(text: str) -> Counter[str]:
    balance: Counter[str] = Counter()
    for closing, name in _XML_TAG.findall(text):
        balance[name] += -1 if closing else 1
    return balance


def _block_balance(text: str) -> int:
    return sum(-1 if end or slash else 1 for end, _, slash in _TEMPLATE_BLOCK.findall(text))
