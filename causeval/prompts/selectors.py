"""Follow a selector such as agent.instructions or prompts[0].raw to a value in YAML or JSON."""

import re
from collections.abc import Iterator
from typing import Any

from causeval.errors import UsageError
from causeval.model.prompt import SEPARATOR
from causeval.project.documents import Document, KeyPath


def select_text(document: Document, selector: str) -> tuple[KeyPath, str]:
    path, value = select(document, selector)
    if not isinstance(value, str):
        raise document.error(path, f'"{selector}" is not text. Name the value that holds the prompt.{_choices(value)}')
    return path, value


def split_selectors(document: Document, selector: str) -> list[str]:
    """Split several selectors at `::`, unless the whole string names a key that has two colons in it."""
    try:
        select(document, selector)
    except UsageError:
        return selector.split(SEPARATOR)
    return [selector]


def select(document: Document, selector: str) -> tuple[KeyPath, Any]:
    path: list[str | int] = []
    value = document.data
    rest = re.sub(r"\[(\d+)\]", r".\1", selector).removeprefix(".")
    while rest:
        steps = _steps(value)
        # The longest key first, since a key may have dots of its own.
        key = max((key for key in steps if f"{rest}.".startswith(f"{key}.")), key=len, default=None)
        if key is None:
            raise document.error(path, f'"{selector}" leads nowhere: there is no "{rest}".{_choices(value)}')
        path.append(steps[key])
        value, rest = value[steps[key]], rest[len(key) + 1 :]
    return path, value


def text_selectors(value: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Each text in the data, with its selector."""
    if isinstance(value, str) and keys:
        yield ".".join(keys), value
    for key, step in _steps(value).items():
        yield from text_selectors(value[step], (*keys, str(key)))


def _steps(value: Any) -> dict[str, str | int]:
    if isinstance(value, list):
        return {str(index): index for index in range(len(value))}
    return {key: key for key in value} if isinstance(value, dict) else {}


def _choices(value: Any) -> str:
    keys = list(_steps(value))[:20]
    return f" Here it can go on with: {', '.join(keys)}." if keys else ""
