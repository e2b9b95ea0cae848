"""Look up values in JSON output, by RFC 9535."""

import json
from typing import Any

from causeval.errors import Fault
from causeval.text import compact_json


class ValueNotFound(LookupError):
    def __init__(self, why: str, is_json: bool = True) -> None:
        super().__init__(why)
        self.is_json = is_json


def check_syntax(path: str) -> None:
    import jsonpath

    try:
        jsonpath.compile(path)
    except jsonpath.JSONPathError as error:
        raise ValueError(f"not a valid JSON path: {error.message}") from None


def value_at(path: str, text: str) -> Any:
    """The value at a JSON path in the text. If the path matches several values, the list of them."""
    import jsonpath

    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        raise ValueNotFound("stdout is not JSON", is_json=False) from None
    try:
        # The library parses any string that it is given, so a JSON string goes to it still encoded.
        found = jsonpath.findall(path, text if isinstance(data, str) else data)
    except jsonpath.JSONPathError as error:
        raise Fault("bad-json-path", f"the JSON path {path} cannot be followed: {error.message}") from None
    if not found:
        raise ValueNotFound(f"nothing is at {path}")
    return found[0] if len(found) == 1 else found


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else compact_json(value)
