"""Find the code that a test can reach, by reading imports and names. Nothing is run."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache

from causeval.changes.fingerprints import javascript, python
from causeval.changes.fingerprints.modules import ModulePart, ModuleParts, loads_any_module, may_use_any_name
from causeval.changes.fingerprints.tree import BLANK, ProjectTree, tidied
from causeval.files import BOM, digest
from causeval.model.edits import blanked
from causeval.model.eval_ids import file_of, name_of
from causeval.model.prompt import Span
from causeval.project.imports import ModuleIndex, imported_modules, module_of

_WORD = re.compile(r"\w+")
# One command fingerprints the same files several times, and `diff` does so at two commits.
_CACHED_FILES = 4096


@dataclass(frozen=True, eq=False)
class HashedPart:
    file: str
    part: ModulePart
    hash: str
    words: frozenset[str]
    may_use_any_name: bool
    loads_any_module: bool


@dataclass(frozen=True)
class ReachedCode:
    """The code that a test can reach. A name in a comment or a string counts as a use, which errs on the safe side."""

    hash: str = ""
    words: frozenset[str] = frozenset()
    may_use_any_name: bool = False
    loads_any_module: bool = False
    unnamed: Mapping[str, list[HashedPart]] = field(default_factory=dict)
    """By name, the definitions that nothing has mentioned so far."""

    def extended(self, running: Iterable[HashedPart], named: Iterable[HashedPart]) -> "ReachedCode":
        """Add more parts. The `running` parts always count, and a `named` part counts once reached code mentions it."""
        pending, unnamed, words = list(running), dict(self.unnamed), set(self.words)
        for hashed in named:
            name = hashed.part.name or ""
            if name in words or (self.may_use_any_name and not hashed.part.is_test):
                pending.append(hashed)
            else:
                unnamed[name] = [*unnamed.get(name, ()), hashed]
        live, uses_any_name = set[HashedPart](), self.may_use_any_name
        while pending:
            live.add(hashed := pending.pop())
            pending += [found for word in hashed.words - words for found in unnamed.pop(word, ())]
            words |= hashed.words
            if hashed.may_use_any_name and not uses_any_name:
                uses_any_name = True
                pending += [found for parts in unnamed.values() for found in parts if not found.part.is_test]
        # One statement can undo another, so the order of statements is hashed. The order of imports is not.
        ordered = sorted(live, key=lambda hashed: (hashed.file, hashed.part.imported, hashed.part.span))
        return ReachedCode(
            digest(self.hash, [hashed.hash for hashed in ordered if hashed.hash]),
            frozenset(words),
            uses_any_name,
            self.loads_any_module or any(hashed.loads_any_module for hashed in live),
            unnamed,
        )


class ProjectCode:
    def __init__(self, tree: ProjectTree) -> None:
        self._tree = tree
        # A form feed in place of a BOM keeps the offsets, and both languages ignore it.
        self._source = cache(lambda name: tree.source(name).replace(BOM, "\f", 1))
        self._without_prompts = cache(tree.without_prompts)
        self._imported = cache(self._imported_files)
        self._module_names = cache(self._names_of_modules)
        self._common = lru_cache(maxsize=8)(self._reached_by_loading)

    def closure(self, names: Iterable[str]) -> frozenset[str]:
        """These files, and every file that their imports may lead to."""
        found, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self._imported(name)
        return frozenset(found)

    def reach(self, test_id: str, test_source: str, files: frozenset[str], whole: frozenset[str]) -> ReachedCode:
        """The code that a test can reach.

        Any code in the `whole` files may run. In the other `files`, a function runs only if reached code names it.
        """
        test_file, test_name = file_of(test_id), name_of(test_id)
        own = list(self._own_parts(test_file, test_name, test_source))
        common = self._common(files - {test_file}, whole)
        own_names = _WORD.findall(test_name) if test_file.endswith(".py") else []
        # A test class may inherit the test from another file.
        inherited = [hashed for name in own_names for hashed in common.unnamed.get(name, ())]
        running = [hashed for hashed in own if hashed.part.name in (None, *own_names)]
        return common.extended([*running, *inherited], set(own).difference(running))

    def is_skipped(self, test_id: str, test_source: str) -> bool:
        name, test_name = file_of(test_id), name_of(test_id)
        if name.endswith(".py"):
            return python.is_skipped(self._source(name), test_name.split("::"))
        return javascript.is_skipped(self._module(name), self._source(name), test_source)

    def _reached_by_loading(self, files: frozenset[str], whole: frozenset[str]) -> ReachedCode:
        running, named = list[HashedPart](), list[HashedPart]()
        for name in files:
            for hashed in self._parts(name):
                runs = hashed.part.name is None or hashed.part.is_constant or name in whole
                (running if runs else named).append(hashed)
        return ReachedCode().extended(running, named)

    def _module(self, name: str) -> ModuleParts:
        return _read_module(name, self._source(name))

    def _parts(self, name: str) -> list[HashedPart]:
        return _hashed_parts(name, self._source(name), self._without_prompts(name), self._module_names(name))

    def _own_parts(self, name: str, test_name: str, test_source: str) -> Iterator[HashedPart]:
        """The parts of the test's own file, without the other tests and without the test's name."""
        module, own_name = self._module(name), test_name.rpartition("::")[2]
        others = javascript.other_cases(module, self._source(name), test_source) if module.cases else []
        for hashed in self._parts(name):
            first, last = hashed.part.span
            inside = [Span(max(start - first, 0), end - first) for start, end in others if first < end <= last]
            if inside or hashed.part.name == own_name:
                text = blanked(self._without_prompts(name)[first:last], inside, BLANK)
                text = text.replace(f"def {own_name}", "def ", 1)
                yield _hashed(name, hashed.part, text, self._module_names(name))
            else:
                yield hashed

    def _names_of_modules(self, name: str) -> frozenset[str]:
        """The names in a file that stand for a whole module of the project."""
        imported = {module_of(file).rpartition("/")[2] for file in self._imported(name)}
        return frozenset(bound for bound, stem in self._module(name).maybe_modules.items() if stem in imported)

    @cached_property
    def _index(self) -> ModuleIndex:
        return ModuleIndex(self._tree.names)

    def _imported_files(self, name: str) -> set[str]:
        modules = imported_modules(name, self._source(name))
        if name.endswith(".py"):
            # Importing a module loads the packages above it too.
            modules += [module[: slash.start()] for module in modules for slash in re.finditer(r"/(?!\.\.)", module)]
        return {file for module in modules for file in self._index.files(module, name)}


@lru_cache(maxsize=_CACHED_FILES)
def _read_module(name: str, source: str) -> ModuleParts:
    return python.read_module(source) if name.endswith(".py") else javascript.read_module(name, source)


@lru_cache(maxsize=_CACHED_FILES)
def _hashed_parts(name: str, source: str, without_prompts: str, module_names: frozenset[str]) -> list[HashedPart]:
    parts = _read_module(name, source).parts
    return [_hashed(name, part, part.span.of(without_prompts), module_names) for part in parts]


def _hashed(name: str, part: ModulePart, text: str, module_names: frozenset[str]) -> HashedPart:
    code = part.imported or tidied(text)
    words = frozenset(_WORD.findall(code))
    loads_modules = not part.imported and loads_any_module(code, words)
    uses_any_name = loads_modules or (not part.imported and may_use_any_name(code, words, module_names))
    return HashedPart(
        name, part, code and hashlib.sha256(code.encode()).hexdigest(), words, uses_any_name, loads_modules
    )
