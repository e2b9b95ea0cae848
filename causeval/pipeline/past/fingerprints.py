"""Give a snapshot the fingerprints of its tests."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from causeval.changes.evals import definition_hash
from causeval.changes.fingerprints.hashing import InputHasher
from causeval.changes.fingerprints.inputs import inputs_in_lock, recorded_inputs, untracked_reads, with_earlier_inputs
from causeval.changes.fingerprints.requests import RequestHasher
from causeval.changes.fingerprints.tree import ProjectTree
from causeval.errors import UsageError
from causeval.files import short_digest
from causeval.model.eval_ids import name_of
from causeval.model.evals import Eval
from causeval.model.lock import Lock
from causeval.model.prompt import PromptFile, split_name
from causeval.model.snapshot import EVERY_FILE, Fingerprint, Snapshot, SuiteInputs
from causeval.pipeline.project import Project
from causeval.project.parsing import CODE_SUFFIXES
from causeval.project.tree import checkout_of
from causeval.prompts.gathering import load_prompts
from causeval.suites.base import Definitions

# The commands whose file reads our hooks see. Any other command, such as make or a shell script, reads files unseen.
_HOOKED_COMMAND = re.compile(r"(?:\w+=\S*\s+)*(?:\S*/)?(?:python[\d.]*|pytest|node)\s[^;&|<`$]*")


def fingerprints_by(lock: Lock | None, project: Project, snapshot: Snapshot) -> Snapshot:
    """Hash the inputs that the lock lists, as they are in this project. Nothing is run."""
    prompts = loadable(list(lock.prompts), project.loaded.root) if lock else project.files
    inputs = inputs_in_lock(lock) if lock else _unknown_inputs(project)
    snapshot = _fingerprinted(project, snapshot, _tree(project, prompts), inputs)
    if not (lock and project.adapter and not project.adapter.reads_source):
        return snapshot
    # Without a run, only the names of this tool's evals are known. The hash of their inputs covers their definitions.
    hashes = {case.id: case.hash for case in lock.evals}
    fingerprints = {
        eval_id: replace(found, definition=hashes.get(eval_id, found.definition))
        for eval_id, found in snapshot.fingerprints.items()
    }
    return replace(snapshot, fingerprints=fingerprints)


def fingerprints_of_run(
    lock: Lock | None, project: Project, snapshot: Snapshot, other_prompts: Sequence[str] = (), only_code: bool = False
) -> Snapshot:
    """Fingerprint the tests by the files that the first pass used, and those that the lock lists from earlier runs.

    With no record of the files, every file counts, or with `only_code` every file of code.
    """
    root = project.loaded.root
    # `diff` must get the same hashes without a run, so only the prompts that it can load are left out of them.
    own = loadable([file.name for file in project.files], root) if project.has_found_prompts else project.files
    tree = _tree(project, [*own, *loadable(other_prompts, root)])
    seen = project.watcher.first_pass if project.watcher else None
    recorded = recorded_inputs(seen, snapshot.evals, tree) if seen and _is_all_hooked(project) else None
    known = inputs_in_lock(lock) if lock and lock.evals else None
    if recorded:
        inputs = with_earlier_inputs(recorded, known, tree) if known else recorded
    else:
        # Before this run's first pass, the files that the lock lists from the last one are used.
        inputs = known if known and project.watcher and not seen else _unknown_inputs(project)
    snapshot = _fingerprinted(project, snapshot, tree, inputs, only_code)
    if not seen:
        return snapshot
    hasher = RequestHasher(snapshot.rules, seen.shared.calls, untracked_reads(seen.uses, tree))
    fingerprints = {
        eval_id: replace(found, requests=hasher.hash(seen.of(eval_id).calls)) if eval_id in seen.outcomes else found
        for eval_id, found in snapshot.fingerprints.items()
    }
    return replace(snapshot, fingerprints=fingerprints)


def loadable(names: Sequence[str], root: Path) -> list[PromptFile]:
    """Load the lock's prompts that can be read without a run.

    The names may come from a branch under review, so hidden files and files outside the checkout are skipped.
    """
    files = []
    for name in names:
        path = (root / split_name(name)[0]).resolve()
        if path.is_relative_to(checkout_of(root.resolve())) and not path.name.startswith("."):
            with suppress(UsageError):
                files += load_prompts([root / name], root)
    return files


def _fingerprinted(
    project: Project, snapshot: Snapshot, tree: ProjectTree, inputs: SuiteInputs, only_code: bool = False
) -> Snapshot:
    hasher, definitions = InputHasher(tree, snapshot.evals, inputs, only_code), _definitions(project)
    rubrics = project.config.rubrics
    grading = [rubrics.model_dump(exclude_defaults=True), tree.hash(rubrics.file) if rubrics.file else None]
    deleted = [PurePosixPath(name).name for name in inputs.files if not tree.has(name)]

    def fingerprint(case: Eval) -> Fingerprint:
        settings = grading if case.expected.rubrics else None
        # A test that is generated from a data file is known only from the lock, and goes with its file.
        is_gone = any(name in name_of(case.id) for name in deleted)
        return Fingerprint(
            definition_hash(case),
            short_digest(hasher.hash(case), definitions.by_eval.get(case.id), settings),
            runs=not (is_gone or hasher.is_skipped(case)),
        )

    return replace(snapshot, fingerprints={case.id: fingerprint(case) for case in snapshot.evals}, inputs=inputs)


def _tree(project: Project, prompts: Sequence[PromptFile]) -> ProjectTree:
    """The files that hold nothing but evals are left out, since each eval has a hash of its own."""
    eval_files = [path for path in project.suite.files if path.suffix not in CODE_SUFFIXES]
    return ProjectTree(project.loaded.root, prompts, [*eval_files, *_definitions(project).files])


def _definitions(project: Project) -> Definitions:
    return project.adapter.definitions(project.for_adapter) if project.adapter else Definitions()


def _unknown_inputs(project: Project) -> SuiteInputs:
    """The inputs to assume with no record: every file, or no file if causeval itself sends the evals to the model."""
    return SuiteInputs(frozenset() if project.calls_model else frozenset({EVERY_FILE}))


def _is_all_hooked(project: Project) -> bool:
    options = project.adapter.options if project.adapter else None
    if options is None or options.scenarios:
        return False
    command = options.command or options.junit_command
    return not command or bool(_HOOKED_COMMAND.fullmatch(command.strip() + " "))
