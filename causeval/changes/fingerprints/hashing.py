"""Hash the project's code and data that each test uses."""

import posixpath
import re
from collections.abc import Collection, Sequence
from functools import cache, cached_property
from pathlib import PurePosixPath

from causeval.changes.fingerprints.code import ProjectCode
from causeval.changes.fingerprints.tree import ProjectTree
from causeval.files import short_digest
from causeval.model.eval_ids import file_of, function_of
from causeval.model.evals import Eval
from causeval.model.snapshot import EVERY_FILE, SuiteInputs
from causeval.project.parsing import CODE_SUFFIXES

_TEST_FILE = re.compile(r"(?:^|/)test_[^/]*\.py$|_test\.py$|\.(?:test|spec|eval)\.\w+$")
_OTHER_CODE = (".go", ".rs", ".java", ".kt", ".cs", ".rb", ".php", ".sh")
# These files are written for people and for coding agents. They count only if a test is seen to read them.
_FOR_PEOPLE = re.compile(
    r"(?:^|/)(?:readme|changelog|contributing|licen[cs]e|agents|claude|gemini)(?:\.(?:md|rst|txt))?$", re.I
)


class InputHasher:
    def __init__(self, tree: ProjectTree, evals: Sequence[Eval], inputs: SuiteInputs, only_code: bool) -> None:
        """With `only_code`, EVERY_FILE leaves out data, which the suite itself may have written."""
        self._suffixes = (*CODE_SUFFIXES, *_OTHER_CODE) if only_code else ("",)
        self._tree, self._code, self._inputs = tree, ProjectCode(tree), inputs
        self._test_files = {name for case in evals if (name := self._file_of(case))}
        self._own_closure = cache(lambda name: self._code.closure([name, *_conftests(name, tree)]))
        self._closure = cache(self._code.closure)
        self._whole = cache(self._hash_whole)
        self._of_test = cache(self._hash_test)

    def hash(self, case: Eval) -> str:
        test_id = function_of(case.id)
        names = self._inputs.shared | self._inputs.by_test.get(test_id, frozenset())
        if self._file_of(case) is None:
            return self._whole(names)
        return self._of_test(test_id if file_of(test_id).endswith(".py") else case.id, _source(case), names)

    def is_skipped(self, case: Eval) -> bool:
        return self._file_of(case) is not None and self._code.is_skipped(function_of(case.id), _source(case))

    def _file_of(self, case: Eval) -> str | None:
        """The test's file, or None unless the test's source was read from a file of the project."""
        name = file_of(case.id)
        return name if name.endswith(CODE_SUFFIXES) and _source(case) and name in self._tree.names else None

    def _hash_test(self, test_id: str, source: str, names: frozenset[str]) -> str:
        test_file = file_of(test_id)
        files = self._own_closure(test_file)
        loaded = {name for name in names if name.endswith(CODE_SUFFIXES)}
        # No import leads to these files, so the test tool or a plug-in system loaded them, and may call anything in
        # them.
        unexplained = loaded - files - (self._imported_by_tests & self._inputs.shared)
        whole = frozenset(name for name in unexplained if not self._is_test_file(name))
        reached = self._code.reach(test_id, source, files | self._closure(whole), whole)
        data = names - loaded
        if reached.loads_any_module:
            data |= {name for name in loaded if not self._is_test_file(name)}
        # A file that another test read may be in a cache by now, so it counts if this test's code merely names it.
        data |= {name for name, words in self._read_by_single_tests.items() if words <= reached.words}
        return short_digest(reached.hash, self._whole(data))

    def _hash_whole(self, names: frozenset[str]) -> str:
        tree = self._tree
        files = {name for name in names if not name.endswith("/")} - {EVERY_FILE}
        if EVERY_FILE in names:
            every = (name for name in tree.names if name.endswith(self._suffixes))
            files |= {name for name in every if not (self._is_test_file(name) or _FOR_PEOPLE.search(name))}
        elif not self._test_files:
            # A run on a mutant can load a module that the first pass did not need.
            files |= self._code.closure(name for name in files if name.endswith(CODE_SUFFIXES))
        listings = {name: tree.listing(name) for name in names if name.endswith("/")}
        return short_digest({name: found for name in files if (found := tree.hash(name))}, listings)

    def _is_test_file(self, name: str) -> bool:
        return name in self._test_files or bool(self._test_files and _TEST_FILE.search(name))

    @cached_property
    def _imported_by_tests(self) -> set[str]:
        return {name for test_file in self._test_files for name in self._own_closure(test_file)}

    @cached_property
    def _read_by_single_tests(self) -> dict[str, set[str]]:
        """For each file that is listed for single tests and not for the whole suite, the words in the file's name."""
        names = {name for own in self._inputs.by_test.values() for name in own} - {EVERY_FILE}
        return {name: set(re.findall(r"\w+", PurePosixPath(name).stem)) for name in names}


def _source(case: Eval) -> str:
    source = case.vars.get("source")
    return source if isinstance(source, str) else ""


def _conftests(test_file: str, tree: ProjectTree) -> Collection[str]:
    """The conftest.py and __init__.py files that pytest loads before a test's own file."""
    if not test_file.endswith(".py"):
        return ()
    folders = [*map(str, PurePosixPath(test_file).parents), "..", "../.."]
    names = (posixpath.normpath(f"{folder}/{name}") for folder in folders for name in ("conftest.py", "__init__.py"))
    return tree.names.intersection(names)
