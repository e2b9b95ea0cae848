"""Look into JSON of unknown shape. A part that is missing, or of the wrong type, reads as empty."""

import json
from typing import Any

ABSENT = object()
_TEXT_PARTS = ("text", "input_text", "output_text")


def json_or_text(text: Any) -> Any:
    try:
        return json.loads(text, parse_constant=str) if isinstance(text, str) else text
    except (ValueError, RecursionError):
        return text


def at_path(data: Any, path: str) -> Any:
    """The value at a dotted path such as `a.0.b`, or ABSENT. Keys may have dots of their own."""
    if isinstance(data, list):
        data = {str(index): item for index, item in enumerate(data)}
    if not isinstance(data, dict):
        return ABSENT
    if path in data:
        return data[path]
    found = (at_path(item, path[len(key) + 1 :]) for key, item in data.items() if path.startswith(f"{key}."))
    return next((value for value in found if value is not ABSENT), ABSENT)


def to_list(value: Any) -> list[Any]:
    """A single value stands for a list of one."""
    return value if isinstance(value, list) else [value] if value else []


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def mappings(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def first(data: dict[str, Any], *keys: str) -> Any:
    return next((data[key] for key in keys if data.get(key) is not None), None)


def text_of(content: Any) -> str:
    """A message's content as text. Text parts are joined, media is dropped, and other data is written as JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(part, str) or "type" in mapping(part) for part in content):
        texts = (part for part in content if isinstance(part, str) or part["type"] in _TEXT_PARTS)
        return "\n".join(part if isinstance(part, str) else text_of(first(part, "text", "content")) for part in texts)
    return json.dumps(content, ensure_ascii=False)


def is_same(left: Any, right: Any) -> bool:
    """Whether two values are equal as JSON, where true is not 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(is_same(value, right[key]) for key, value in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(is_same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)
