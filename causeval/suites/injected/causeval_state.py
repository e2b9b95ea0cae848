"""Find the state that a project's tests could share, and tell which of it has changed.

Such state is the project's globals and class attributes, fixtures of a wide scope and the environment. Looking at an
object runs none of its own code, since that could raise an error or change it.
"""

from __future__ import annotations

import gc
import os
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import islice
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    Key = tuple[str, str, str]
    """The kind of a piece of state, what holds it, and its name."""

_COPY = os.environ["CAUSEVAL_COPY"] + os.sep
_MOST_OBJECTS = 1000
_CONTAINERS = (list, deque, dict, set, tuple)
_SCALARS = (str, bytes, int, float)
# Their objects change with every request, and decide no test's result.
_PLUMBING = ("_pytest", "pluggy", "logging", "threading", "asyncio", "concurrent", "http", "urllib3", "aiohttp")
_MISSING = object()


@lru_cache(maxsize=None)  # noqa: UP033 (the project's Python may be older than ours)
def is_own(path: str) -> bool:
    return path.startswith(_COPY) and "site-packages" not in path


def _attributes(value: Any) -> Any:
    with suppress(BaseException):
        return (type if issubclass(type(value), type) else object).__getattribute__(value, "__dict__")
    return {}


def _own_file(module: Any) -> str | None:
    file = _attributes(module).get("__file__") if issubclass(type(module), ModuleType) else None
    return file if type(file) is str and is_own(file) else None


def fingerprint(value: Any) -> tuple[int, set[int]]:
    """A hash of the value, and the ids of the objects in it that can change.

    In a library's object only the lengths of lists count: a chat's history matters, its bookkeeping does not.
    """
    parts: list[object] = []
    seen: set[int] = set()
    changeable: set[int] = set()
    waiting = deque([(value, True)])
    while waiting and len(seen) < _MOST_OBJECTS:
        value, is_the_projects = waiting.popleft()
        # Another thread may change a container meanwhile, and an object may refuse to be looked into.
        with suppress(BaseException):
            base: Any = next((base for base in (*_SCALARS, *_CONTAINERS) if issubclass(type(value), base)), None)
            if value is None or base in _SCALARS:
                if is_the_projects:
                    # The hash of NaN is not stable.
                    parts.append(None if base is None else base.__hash__(value) * base.__eq__(value, value))
            elif id(value) not in seen and not issubclass(type(value), (type, ModuleType)):
                seen.add(id(value))
                if base in ((list, deque, dict, set) if is_the_projects else (list, deque)):
                    changeable.add(id(value))
                    parts += filter(None, [base.__len__(value)])
                members = _inside(value, base, is_the_projects)
                waiting += members
                if members and base is None:
                    changeable.add(id(value))
    return hash(tuple(parts)), changeable


def _inside(value: Any, base: Any, is_the_projects: bool) -> list[tuple[Any, bool]]:
    kind = type(value)
    if base:
        members = dict.values(value) if base is dict else base.__iter__(value)
        newest = reversed(members) if base is dict else base.__reversed__(value) if base in (list, deque) else members
        return [(member, is_the_projects) for member in islice(newest, _MOST_OBJECTS)]
    if kind is MethodType or kind is BuiltinMethodType:
        return [(value.__self__, is_the_projects)]
    if kind.__name__ == "_lru_cache_wrapper":
        return [(member, False) for member in gc.get_referents(value)]
    if kind is FunctionType:
        cells = value.__closure__ if is_own(value.__code__.co_filename) else None
        return [(cell.cell_contents, True) for cell in cells or ()]
    module = str(kind.__module__)
    if module.startswith(_PLUMBING):
        return []
    is_the_projects = bool(_own_file(sys.modules.get(module))) or (
        is_the_projects and kind.__name__ == "SimpleNamespace"
    )
    return [
        (member, is_the_projects)
        for name, member in list(_attributes(value).items())
        if is_the_projects or not _is_cached_property(kind, name)
    ]


def _is_cached_property(kind: type, name: str) -> bool:
    """Any test that needs one works it out again. LangChain's models fill one at their first call."""
    return any(type(_attributes(base).get(name)) is cached_property for base in kind.__mro__)


class State:
    """Only the pieces that a test names are looked at again, so the work for a test does not grow with the suite."""

    def __init__(self, holders: Iterable[Any]) -> None:
        """`holders` are pytest's own objects, on which a project may keep lists and the like."""
        self.fixtures: dict[Key, Any] = {}
        self.fingerprints: dict[Key, int] = {}
        self._owners = [("attribute", "pytest") for _ in holders]
        self._namespaces: list[Mapping[str, Any]] = [_attributes(holder) for holder in holders]
        self._sizes = [0] * len(self._namespaces)
        self._homes: dict[Key, Mapping[str, Any]] = {}
        self._named: defaultdict[tuple[str, str], list[Key]] = defaultdict(list)
        """By kind and name."""
        self._holding: defaultdict[int, set[Key]] = defaultdict(set)
        """By the id of an object, the pieces that hold it. A change to one of them may be a change to all."""
        self._modules: set[str] = set()
        self._module_count = 0
        self._environment = _variables()

    def load_new_modules(self) -> list[str]:
        """Returns their files. What a module holds when it is first seen is no change."""
        files = []
        if self._module_count != len(sys.modules):
            self._module_count = len(sys.modules)
            for module in list(sys.modules.values()):
                if (file := _own_file(module)) and file not in self._modules:
                    self._modules.add(file)
                    files.append(file)
                    self._add_module(file, _attributes(module))
        return files

    def _add_module(self, file: str, namespace: Mapping[str, Any]) -> None:
        self._add_namespace(("global", file), namespace)
        for name, value in list(namespace.items()):
            if issubclass(type(value), type) and _attributes(value).get("__module__") == namespace.get("__name__"):
                self._add_namespace(("attribute", f"{file}::{name}"), _attributes(value))

    def _add_namespace(self, owner: tuple[str, str], namespace: Mapping[str, Any]) -> None:
        self._owners.append(owner)
        self._namespaces.append(namespace)
        self._sizes.append(len(namespace))
        self._refresh(self._new_keys(owner, namespace))

    def _new_keys(self, owner: tuple[str, str], namespace: Mapping[str, Any]) -> list[Key]:
        keys = []
        for name, value in list(namespace.items()):
            if type(name) is not str or name.startswith(("__", "@")) or (key := (*owner, name)) in self._homes:
                continue
            if owner[1] != "pytest" or (name[0] != "_" and type(value) in (list, dict, set, str, defaultdict)):
                self._homes[key] = namespace
                self._named[key[0], name].append(key)
                keys.append(key)
        return keys

    def add_fixture(self, key: Key, value: Any) -> None:
        self.fixtures[key] = value
        self._refresh([key])

    def named(self, name: str, namespace: Mapping[str, Any]) -> list[Key]:
        """What code with these globals can mean by a name that is not local."""
        own = ("global", namespace.get("__file__", ""), name)
        globals_ = [own] * (own in self._homes) if name in namespace else self._named.get(("global", name), [])
        variables = [("attribute", "environment", name)] * (name in self._environment)
        return [*globals_, *self._named.get(("attribute", name), []), *variables]

    def changes(self, suspects: Iterable[Key]) -> dict[Key, int | None]:
        """What has changed, among the suspects and the new names, with its former fingerprint."""
        keys = [*suspects, *self.fixtures]
        if (sizes := list(map(len, self._namespaces))) != self._sizes:
            for number, size in enumerate(sizes):
                if size != self._sizes[number]:
                    keys += self._new_keys(self._owners[number], self._namespaces[number])
            self._sizes = sizes
        changed, objects = self._refresh(keys)
        changed.update(self._refresh({key for held in objects for key in self._holding[held]}.difference(keys))[0])
        before, self._environment = self._environment, _variables()
        variables = dict(self._environment.items() - before.items())
        return {**changed, **{("attribute", "environment", name): None for name in variables}}

    def _refresh(self, keys: Iterable[Key]) -> tuple[dict[Key, int | None], set[int]]:
        """Returns the pieces that changed, and the objects that they hold."""
        changed: dict[Key, int | None] = {}
        objects: set[int] = set()
        by_object: dict[int, tuple[int, set[int]]] = {}
        for key in keys:
            value = self._homes[key].get(key[2], _MISSING) if key in self._homes else self.fixtures.get(key, _MISSING)
            if value is _MISSING:
                continue
            new, inside = by_object[id(value)] = by_object.get(id(value)) or fingerprint(value)
            if new != self.fingerprints.get(key):
                changed[key], self.fingerprints[key] = self.fingerprints.get(key), new
                objects |= inside
                for held in inside:
                    self._holding[held].add(key)
        return changed, objects


def _variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_CURRENT", "CAUSEVAL_"))}
