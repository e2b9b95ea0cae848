"""Wording that every layer needs."""

from collections.abc import Iterable


def first_few(names: Iterable[str], limit: int = 3, separator: str = ", ") -> str:
    """A list that is cut short, such as "a, b, c and 4 more"."""
    listed = list(names)
    rest = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return separator.join(listed[:limit]) + rest
