"""The syntax tree that all languages are translated into. It keeps only how texts are built and named."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from causeval.model.prompt import Span
from causeval.project.parsing import Character

Locate = Callable[[], Span]


@dataclass(slots=True)
class Expression:
    locate: Locate
    """Gives the span in the source. It is computed on demand, since few expressions turn out to be prompts."""


class Field(NamedTuple):
    """A computed part of a literal, as in an f-string."""

    text: str
    """The field as it is written, or an empty string if it is too complex to appear in the text that way."""
    span: Span
    value: Expression


@dataclass(slots=True)
class Quoted(Expression):
    """A string literal, or several that the language joins by itself."""

    rough_text: str
    """The value with {} for each field and perhaps undecoded escapes, which is enough to recognise a prompt."""
    values: Sequence[Expression]
    """The expressions in its fields."""
    decode: Callable[[], list[Character | Field]]


@dataclass(slots=True)
class Items(Expression):
    """A list, or texts that are joined."""

    items: Sequence[Expression]
    separator: str | None = None
    """The text between the items, if the code joins them in this expression. It is empty for `a + b`."""


@dataclass(slots=True)
class Trimmed(Expression):
    inner: Expression
    how: Literal["strip", "lstrip", "rstrip", "dedent", "cleandoc"]


@dataclass(slots=True)
class NameReference(Expression):
    name: str
    """A dotted name, with * for a key that is computed."""


@dataclass(slots=True)
class CallExpression(Expression):
    """A call. A dictionary or an object literal is stored as a call with an empty callee."""

    callee: str
    arguments: Sequence[Expression]
    keywords: Sequence[tuple[str, Expression]]
    receiver: Expression | None = None
    """The value whose method is called, as in "...".format(x)."""


@dataclass(slots=True)
class Alternatives(Expression):
    """An expression whose value is one of several options, such as a conditional."""

    options: Sequence[Expression]


@dataclass(slots=True)
class Block(Expression):
    """Statements, or any expression whose value is not that of its parts."""

    parts: Sequence[Expression]


@dataclass(slots=True)
class Definition(Expression):
    name: str
    """Empty for an anonymous function. An attribute of the enclosing class starts with `self.`."""
    kind: Literal["variable", "function", "class"]
    value: Expression
    decorators: Sequence[str] = ()


@dataclass(slots=True)
class Return(Expression):
    value: Expression


class Import(NamedTuple):
    module: str
    """The module as a path without a suffix, as in `project.imports`."""
    name: str
    """The imported name, or an empty string when the module itself is imported."""


@dataclass
class Module:
    body: Sequence[Expression] = ()
    imports: dict[str, Import] = field(default_factory=dict)
    """The imports, by the name that each has in this file."""
    starred: list[str] = field(default_factory=list)
    """The modules that are imported with *."""
    errors: int = 0
    """How many places the parser had to skip."""


def nowhere() -> Span:
    return Span(0, 0)


NOTHING = Block(nowhere, ())
