"""What a language's parser gives: the little of a program's syntax that says how its texts are built and named."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from causeval.model.prompt import Span
from causeval.project.parsing import Character

Locate = Callable[[], Span]


@dataclass(slots=True)
class Expression:
    locate: Locate
    """Places are worked out late, since few of a file's expressions turn out to be prompts."""


class Field(NamedTuple):
    """A computed part of a literal, as in an f-string."""

    text: str
    """The field as it is written, if it can stand in the text like that."""
    span: Span
    value: Expression


@dataclass(slots=True)
class Quoted(Expression):
    """A string literal, or several that the language joins by itself."""

    rough_text: str
    """It may keep some escapes, and has {} for each field. That is enough to tell whether it is a prompt."""
    values: Sequence[Expression]
    """What its fields compute."""
    decode: Callable[[], list[Character | Field]]


@dataclass(slots=True)
class Items(Expression):
    """A list, or texts that are joined."""

    items: Sequence[Expression]
    separator: str | None = None
    """What they are joined with, if that happens right here. For a sum, it is empty."""


@dataclass(slots=True)
class Trimmed(Expression):
    inner: Expression
    how: Literal["strip", "lstrip", "rstrip", "dedent", "cleandoc"]


@dataclass(slots=True)
class NameReference(Expression):
    name: str
    """With dots, and with * for a key that is computed."""


@dataclass(slots=True)
class CallExpression(Expression):
    """A call, or with no callee a dictionary or an object."""

    callee: str
    arguments: Sequence[Expression]
    keywords: Sequence[tuple[str, Expression]]
    receiver: Expression | None = None
    """The value whose method is called, as in "...".format(x)."""


@dataclass(slots=True)
class Alternatives(Expression):
    """Its value is one of its options."""

    options: Sequence[Expression]


@dataclass(slots=True)
class Block(Expression):
    """Statements, or any expression whose value is not that of its parts."""

    parts: Sequence[Expression]


@dataclass(slots=True)
class Definition(Expression):
    name: str
    """It is empty for a function that has none. An attribute of the enclosing class starts with `self.`."""
    kind: Literal["variable", "function", "class"]
    value: Expression
    decorators: Sequence[str] = ()


@dataclass(slots=True)
class Return(Expression):
    value: Expression


class Import(NamedTuple):
    module: str
    """As a path, the way that `project.imports` writes it."""
    name: str
    """It is empty when the module itself is what is imported."""


@dataclass
class Module:
    body: Sequence[Expression] = ()
    imports: dict[str, Import] = field(default_factory=dict)
    """By the name that each has in this file."""
    starred: list[str] = field(default_factory=list)
    """The modules all of whose names are imported."""
    errors: int = 0
    """How many places the parser had to skip."""


def nowhere() -> Span:
    return Span(0, 0)


NOTHING = Block(nowhere, ())
