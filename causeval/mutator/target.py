"""What a mutation is given, and what it gives back."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from causeval.model.edits import Edit
from causeval.model.rules import Occurrence
from causeval.mutator.variables import Variables


class Target(NamedTuple):
    """One message's text, and the places in it of the rules to change."""

    text: str
    places: Sequence[Occurrence]
    variables: Variables


Editor = Callable[[Target], list[Edit]]
"""Gives the edits to the message's text, or raises Refusal."""
