"""Check the keywords of the Python functions, as the command line checks flags."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, TypeVar, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from causeval.errors import UsageError

T = TypeVar("T")

# The Python functions print nothing and never ask, so they ignore these keywords. `yes` is kept where it is an option.
_ABOUT_OUTPUT = ("quiet", "json", "yes")


def from_keywords(shape: type[T], keywords: Mapping[str, Any]) -> T:
    """Build a dataclass of options. A keyword that is None has its default."""
    hints = get_type_hints(shape)
    checked = {}
    for name, value in keywords.items():
        if name in _ABOUT_OUTPUT and not (name == "yes" and name in hints):
            continue
        if name not in hints:
            hint = "".join(f" Did you mean {match}?" for match in get_close_matches(name, hints, 1))
            raise UsageError(f'This function has no keyword "{name}".{hint}')
        if value is not None:
            checked[name] = _checked(name, hints[name], value)
    return shape(**checked)


@contextmanager
def explaining_file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError.of_file(error) from error


def _checked(name: str, hint: Any, value: Any) -> Any:
    if name in ("provider", "mode") and isinstance(value, str):
        return value.lower()
    try:
        return TypeAdapter(hint, config=ConfigDict(arbitrary_types_allowed=True)).validate_python(
            _as_text_and_lists(value)
        )
    except ValidationError as error:
        # The value stays out of the message, as it may be a command with a key in it.
        raise UsageError(f"{name}: {error.errors()[0]['msg']}.") from None


def _as_text_and_lists(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    is_collection = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    return [_as_text_and_lists(item) for item in value] if is_collection else value
