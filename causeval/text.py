"""Text helpers that every layer needs."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

# Chinese, Japanese and Thai put no spaces between words, so there each character counts as a word.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u9fff"
WORD = re.compile(rf"[^\W_{_UNSPACED}]+|[{_UNSPACED}]")


def first_few(names: Iterable[str], limit: int = 3, separator: str = ", ") -> str:
    """A list that is cut short, such as "a, b, c and 4 more"."""
    listed = list(names)
    rest = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return separator.join(listed[:limit]) + rest


def text_or_json(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of a JSON value with every string changed, keys included."""
    if isinstance(value, dict):
        return {map_texts(key, change): map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def escaped(text: str) -> str:
    """A regex for the text that JavaScript, Go and Python read alike. Unlike `re.escape`, it keeps spaces readable."""
    return re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", text)


def words_of(text: str) -> list[str]:
    """The text's words in lower case, without punctuation."""
    return [word.lower() for word in WORD.findall(text)]
