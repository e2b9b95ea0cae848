"""Serialise arguments exactly as JavaScript does, so that patterns written for Vally match here too."""

import json
import math
import re
from decimal import Decimal
from typing import Any

_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
_INDEX_LIMIT = 2**32 - 1
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
# JavaScript writes a number without an exponent when its decimal point is at one of these positions.
_PLAIN_POINTS = range(-5, 22)


def stringify(value: Any) -> str:
    """JSON.stringify."""
    if isinstance(value, dict):
        keys = sorted(value, key=_key_order)
        return "{" + ",".join(f"{stringify(key)}:{stringify(value[key])}" for key in keys) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(stringify, value)) + "]"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _number(float(Decimal(value)))
    return _LONE_SURROGATE.sub(lambda half: f"\\u{ord(half[0]):x}", json.dumps(value, ensure_ascii=False))


def _key_order(key: str) -> int:
    """A key's sort order. JavaScript puts keys that could index an array first, in ascending order."""
    return min(int(key), _INDEX_LIMIT) if _INDEX.fullmatch(key) else _INDEX_LIMIT


def _number(number: float) -> str:
    if not math.isfinite(number):
        return "null"
    shortest = Decimal(repr(number + 0)).normalize()
    return format(shortest, "f" if shortest.adjusted() + 1 in _PLAIN_POINTS else "e")
