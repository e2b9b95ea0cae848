"""Find the code that a test can reach, by reading imports and names. Nothing is run."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property

from causeval.changes.fingerprints import javascript, python
from causeval.changes.fingerprints.modules import Module, Part, loads_any_module, may_use_any_name
from causeval.changes.fingerprints.tree import CODE_SUFFIXES, ProjectTree, blanked, tidied
from causeval.files import BOM, digest
from causeval.model.eval_ids import file_of, name_of
from causeval.model.prompt import Span

_WORD = re.compile(r"\w+")


@dataclass(frozen=True, eq=False)
class HashedPart:
    file: str
    part: Part
    hash: str
    words: frozenset[str]
    may_use_any_name: bool
    loads_any_module: bool


@dataclass
class ReachedCode:
    """What a test can reach. A word in a comment or a string counts too, which errs on the safe side."""

    hashes: list[str] = field(default_factory=list)
    """Of the parts, in the order of their files and lines, since one statement can undo another."""
    words: set[str] = field(default_factory=set)
    may_use_any_name: bool = False
    loads_any_module: bool = False


class ProjectCode:
    def __init__(self, tree: ProjectTree) -> None:
        self._tree = tree
        # A form feed in place of a BOM keeps the offsets, and both languages ignore it.
        self._source = cache(lambda name: tree.source(name).replace(BOM, "\f", 1))
        self._without_prompts = cache(tree.without_prompts)
        self._module = cache(self._read_module)
        self._parts = cache(self._hashed_parts)
        self._imported = cache(self._imported_files)
        self._module_names = cache(self._names_of_modules)

    def closure(self, names: Iterable[str]) -> set[str]:
        """These files, and every file that their imports may lead to."""
        found, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self._imported(name)
        return found

    def reach(self, test_id: str, test_source: str, files: Collection[str], whole: Collection[str]) -> ReachedCode:
        """Any code of the `whole` files may run. Of the other `files`, a function runs only if something names it."""
        test_file, test_name = file_of(test_id), name_of(test_id)
        pending: list[HashedPart] = []
        by_name: defaultdict[str, list[HashedPart]] = defaultdict(list)
        for name in files:
            is_own = name == test_file
            for hashed in self._own_parts(name, test_name, test_source) if is_own else self._parts(name):
                part = hashed.part
                if part.name is None or name in whole or (part.is_constant and not is_own):
                    pending.append(hashed)
                else:
                    by_name[part.name].append(hashed)
        own_names = _WORD.findall(test_name) if test_file.endswith(".py") else []
        pending += [hashed for word in own_names for hashed in by_name.pop(word, ())]
        reached, live = ReachedCode(), set[HashedPart]()
        while pending:
            hashed = pending.pop()
            live.add(hashed)
            reached.loads_any_module |= hashed.loads_any_module
            pending += [named for word in hashed.words - reached.words for named in by_name.pop(word, ())]
            reached.words |= hashed.words
            if hashed.may_use_any_name and not reached.may_use_any_name:
                reached.may_use_any_name = True
                pending += [named for parts in by_name.values() for named in parts if not named.part.is_test]
        # Imports are sorted by their text, so that reordering them changes nothing.
        order = sorted(live, key=lambda one: (one.file, one.part.imported, one.part.span))
        reached.hashes = [hashed.hash for hashed in order if hashed.hash]
        return reached

    def is_skipped(self, test_id: str, test_source: str) -> bool:
        name, test_name = file_of(test_id), name_of(test_id)
        if name.endswith(".py"):
            return python.is_skipped(self._source(name), test_name.split("::"))
        return javascript.is_skipped(self._module(name), self._source(name), test_source)

    def _read_module(self, name: str) -> Module:
        source = self._source(name)
        if not name.endswith(".py"):
            return javascript.read_module(name, source)
        if module := python.read_module(source):
            return module
        import_lines = re.findall(r"(?m)^\s*(?:from|import)\s.*", source)
        return Module([Part(Span(0, len(source)))], _WORD.findall(" ".join(import_lines)))

    def _hashed_parts(self, name: str) -> list[HashedPart]:
        text = self._without_prompts(name)
        return [self._hashed(name, part, part.span.of(text)) for part in self._module(name).parts]

    def _own_parts(self, name: str, test_name: str, test_source: str) -> Iterator[HashedPart]:
        """The parts of the test's own file, without the other tests and without the test's name."""
        module, own_name = self._module(name), test_name.rpartition("::")[2]
        others = javascript.other_cases(module, self._source(name), test_source) if module.cases else []
        for hashed in self._parts(name):
            span = hashed.part.span
            if span in others:
                continue
            inside = [
                Span(max(start - span.start, 0), end - span.start)
                for start, end in others
                if span.start < end <= span.end
            ]
            if inside or hashed.part.name == own_name:
                text = blanked(span.of(self._without_prompts(name)), inside)
                yield self._hashed(name, hashed.part, text.replace(f"def {own_name}", "def ", 1))
            else:
                yield hashed

    def _hashed(self, name: str, part: Part, text: str) -> HashedPart:
        code = part.imported or tidied(text)
        modules = frozenset() if part.imported else self._module_names(name)
        return HashedPart(
            name,
            part,
            digest(code) if code else "",
            frozenset(_WORD.findall(code)),
            may_use_any_name(code, modules),
            not part.imported and loads_any_module(code),
        )

    def _names_of_modules(self, name: str) -> frozenset[str]:
        """The names in a file that stand for a whole module of the project."""
        imported = {_module_path(file).rpartition("/")[2] for file in self._imported(name)}
        return frozenset(bound for bound, stem in self._module(name).maybe_modules.items() if stem in imported)

    @cached_property
    def _by_path_end(self) -> dict[str, list[str]]:
        """The search path is unknown, so `a/b` may be any file whose path ends so."""
        found = defaultdict(list)
        for name in self._tree.names:
            if name.endswith(CODE_SUFFIXES):
                steps = _module_path(name).split("/")
                for depth in range(len(steps)):
                    found["/".join(steps[depth:])].append(name)
                found["./" + posixpath.splitext(name)[0]].append(name)
                found["./" + _module_path(name)].append(name)
                # A package of a JavaScript workspace is imported by the name of its folder.
                for folder in steps[:-1] if not name.endswith(".py") else ():
                    found[f"@{folder}"].append(name)
        return found

    def _imported_files(self, name: str) -> list[str]:
        keys = []
        for path in self._module(name).imports:
            if path.startswith("."):
                keys.append("./" + posixpath.normpath(posixpath.join(posixpath.dirname(name), path)))
            elif name.endswith(".py"):
                keys.append(path)
            else:
                # An alias such as @/ or $lib/ stands for some folder of the project.
                inner = re.sub(r"^[@~#$][^/]*/", "", path)
                keys += [inner] if self._by_path_end.get(inner) else [f"@{inner.partition('/')[0]}"]
        found = {file for key in keys for file in self._by_path_end.get(key, ())}
        return [file for file in found if file.endswith(".py") == name.endswith(".py")]


def _module_path(name: str) -> str:
    """The path by which a file is imported. A package goes by its folder."""
    return re.sub(r"(?:^|/)(?:__init__|index)$", "", posixpath.splitext(name)[0]) or "."
