"""Turn the first pass's record of files into the inputs that the lock lists."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePosixPath

from causeval.changes.fingerprints.tree import ProjectTree
from causeval.model.eval_ids import function_of
from causeval.model.evals import Eval
from causeval.model.lock import Lock
from causeval.model.snapshot import EVERY_FILE, SuiteInputs
from causeval.relay.project_use import ProjectUse
from causeval.suites.watching.activity import RunActivity

_COMPILED = re.compile(r"__pycache__/(\w+)\.[^/]*\.pyc$")
# A test tool reads its config in a helper program that causeval does not watch, so these files are added by name.
_TOOL_CONFIG = re.compile(r"(?:vite|vitest|jest|evalite)\.(?:config|workspace)\.\w+")


def recorded_inputs(seen: RunActivity, evals: Sequence[Eval], tree: ProjectTree) -> SuiteInputs | None:
    """The files that a watched run used, or None if the run has no record of them.

    A file counts as shared by all tests, unless each test that read it also names it. This is because a file that one
    test reads can stay in a cache, where the next test finds it without reading anything.
    """
    if not any(use.kind == "hook" for use in seen.uses):
        return None
    shared = _names(seen.unowned.uses, tree)
    if any(use.name == "node" for use in seen.uses):
        shared |= {name for name in tree.names if _TOOL_CONFIG.fullmatch(PurePosixPath(name).name)}
    own = {function_of(case.id): set[str]() for case in evals}
    for case in evals:
        for name in _names(seen.of(case.id).uses, tree):
            is_own = len(evals) > 1 and (name == EVERY_FILE or _is_named_by(case, name))
            (own[function_of(case.id)] if is_own else shared).add(name)
    return SuiteInputs(frozenset(shared), {test: frozenset(names - shared) for test, names in own.items()})


def inputs_in_lock(lock: Lock) -> SuiteInputs:
    """The inputs that the lock lists.

    Version 1 has none, so any file may count unless causeval ran the evals itself.
    """
    if lock.version == 1:
        return SuiteInputs(frozenset(() if lock.setup.suite == "native" else {EVERY_FILE}))
    return SuiteInputs(frozenset(lock.inputs), {function_of(case.id): frozenset(case.reads) for case in lock.evals})


def with_earlier_inputs(recorded: SuiteInputs, earlier: SuiteInputs, tree: ProjectTree) -> SuiteInputs:
    """Add the earlier inputs that still exist, since the files that a test reads can depend on the model's answers."""

    def joined(names: frozenset[str], older: frozenset[str]) -> frozenset[str]:
        return names | {name for name in older if name != EVERY_FILE and tree.has(name)}

    shared, none = joined(recorded.shared, earlier.shared), frozenset[str]()
    tests = recorded.by_test.keys()
    return SuiteInputs(
        shared, {test: joined(recorded.by_test[test], earlier.by_test.get(test, none)) - shared for test in tests}
    )


def untracked_reads(uses: Collection[ProjectUse], tree: ProjectTree) -> Mapping[str, str]:
    """The hashes of the git-ignored data files that were read. No commit has them, so only runs can compare them."""
    names = {tree.name_of(Path(use.name)) for use in uses if use.kind == "file"} - tree.names
    # A .env file holds keys, which differ between machines. Any model that it names shows in the requests anyway.
    data = (name for name in names if not re.search(r"(?:^|/)\.(?:env|git)|__pycache__", name))
    return {name: found for name in sorted(data) if not tree.is_left_out(name) and (found := tree.hash(name))}


def _names(uses: Collection[ProjectUse], tree: ProjectTree) -> set[str]:
    if any(use.hides_work for use in uses):
        return {EVERY_FILE}
    files = {_COMPILED.sub(r"\1.py", tree.name_of(Path(use.name))) for use in uses if use.kind in ("code", "file")}
    folders = {tree.name_of(Path(use.name)) for use in uses if use.kind == "folder"}
    return (files & tree.names) | {f"{folder}/" for folder in folders if tree.listing(folder)}


def _is_named_by(case: Eval, name: str) -> bool:
    path = PurePosixPath(name)
    in_its_id = re.search(rf"\b{re.escape(path.stem)}\b", case.id.partition("[")[2])
    return not name.endswith("/") and (path.name in str(case.vars) or bool(in_its_id))
