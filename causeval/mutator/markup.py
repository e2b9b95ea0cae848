"""Refuse edits that would break a prompt's XML tags or template tags."""

import re
from collections import Counter
from collections.abc import Sequence

from causeval.model.edits import Edit, apply
from causeval.model.mutant import Refusal
from causeval.project import templates

_XML_TAG = re.compile(r"<(/?)([^\W\d][\w.:-]*)(?:[ \t][^<>\n]*)?(?<!/)>")
_TEMPLATE_BLOCK = re.compile(r"\{%[-+]?\s*(end)?(if|for|block|macro|call|filter|raw|with)\b|\{\{\s*(?:#|(/))")
_PLACEHOLDER = re.compile(r"\{\{ *[^\W\d]\w*(?:\.\w+)* *\}\}|\{\w+\}")
_TAG_OPENING = re.compile(r"</?[^\W\d]")


def check_markup(before: str, edits: Sequence[Edit]) -> None:
    """Raise Refusal if the edits would break a tag.

    To save time, the whole passage is checked only when an edit holds more than whole tag pairs and plain placeholders.
    """
    pieces = [piece for span, new in edits for piece in (span.of(before), new)]
    if any(any(_tag_balance(piece).values()) or _TAG_OPENING.search(_XML_TAG.sub("", piece)) for piece in pieces):
        was, now = _tag_balance(before), _tag_balance(apply(before, edits))
        # A tag that the prompt only mentions was never balanced, and may be removed.
        if broken := [name for name in now if now[name] and not was[name] and f"</{name}>" in before]:
            raise Refusal(f"the change would break the tag pair <{broken[0]}>")
    if re.search("[{}]", _PLACEHOLDER.sub("", "\n".join(pieces))):
        after = apply(before, edits)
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
