"""A source file as a list of top-level parts, so that a test need not depend on all of it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from causeval.model.prompt import Span


@dataclass(frozen=True)
class ModulePart:
    """A definition, or a statement that runs when the module is loaded."""

    span: Span
    name: str | None = None
    """The part matters only to code that mentions this name. With None it always matters."""
    is_test: bool = False
    is_constant: bool = False
    """A library may read a module's constants without naming them, so outside a test's own file they always matter."""
    imported: str = ""
    """For one name of an import statement, its origin and its spelling. This is hashed in place of the statement."""


@dataclass(frozen=True)
class ModuleParts:
    parts: Sequence[ModulePart]
    maybe_modules: Mapping[str, str] = field(default_factory=dict)
    """The imported names that may stand for a whole module, each with the name that the module's file would have."""
    cases: Sequence[Span] = ()
    """In JavaScript, the calls that declare a test or a group of tests."""


# The words are checked first, since that is far faster than the patterns.
_LISTS_NAMES = frozenset(("getmembers", "__dict__"))
_MAY_LOOK_UP_NAMES = frozenset(("getattr", "globals", "vars", "dir", "eval", "exec", "modules"))
_LOOKS_UP_NAMES = re.compile(
    r"""\bgetattr\([^,]+,\s*(?!["']\w+["']\s*[,)])\S|(?<![\w.])(?:globals|vars|dir|eval|exec)\(|\bsys\.modules\b"""
)
_LOADERS = frozenset(
    "import_module __import__ spec_from_file_location runpy pkgutil entry_points pytest_plugins importorskip".split()
)
_COMPUTED_IMPORT = re.compile(r"""(?:import|require)\(\s*(?!["'][^"']*["']\s*\))|import\.meta\.glob""")
_BARE_WORD = re.compile(r"""(?<![\w."'/])\w+\b(?![."'/])""")
_IMPORT_OR_COMMENT = re.compile(r"(?m)^\s*(?:import |from \S+ import |#|//).*")


def loads_any_module(code: str, words: frozenset[str]) -> bool:
    """Whether the code may load a module that no import statement names."""
    return bool(words & _LOADERS or (words & {"import", "require"} and _COMPUTED_IMPORT.search(code)))


def may_use_any_name(code: str, words: frozenset[str], module_names: frozenset[str]) -> bool:
    """Whether the code may call a function without spelling out its name, or passes on a whole module."""
    if words & _LISTS_NAMES or (words & _MAY_LOOK_UP_NAMES and _LOOKS_UP_NAMES.search(code)):
        return True
    bare_words = _BARE_WORD.findall(_IMPORT_OR_COMMENT.sub("", code)) if words & module_names else ()
    return not module_names.isdisjoint(bare_words)
