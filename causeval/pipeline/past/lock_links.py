"""The measured links that `scan` and `diff` take from the lock, with no key and no run."""

from collections.abc import Iterator
from dataclasses import replace

from causeval.changes.comparison import Comparison
from causeval.changes.lock.snapshot import snapshot_of_lock
from causeval.model.base import Notice
from causeval.model.lock import Lock
from causeval.model.report import CausalResult
from causeval.model.rules import Link
from causeval.model.snapshot import Snapshot
from causeval.pipeline.past.fingerprints import fingerprints_by
from causeval.pipeline.past.lock_setup import model_name
from causeval.pipeline.project import Project
from causeval.project.lock_file import LOCK_NAME
from causeval.providers.roles import Models
from causeval.text import first_few

_MAX_NAMES = 6


def with_locked_links(snapshot: Snapshot, project: Project, models: Models | None) -> Snapshot:
    """Add the lock's measured links to the snapshot. They replace guessed links, and declared links stay."""
    lock, branch = project.lock.content, project.lock.of_branch
    configured = model_name(models.settings("provider")) if models else None
    if lock:
        snapshot = fingerprints_by(lock, project, snapshot)
        is_same_model = not (configured and lock.setup.model) or configured == lock.setup.model
        comparison = _compared(lock, project, snapshot)
        detectors = {
            rule.id: {eval_id: holds and is_same_model for eval_id, holds in own.items()}
            for rule in snapshot.counted
            if (own := comparison.detectors(rule))
        }
        snapshot = _with_links(snapshot, detectors)
        # A version 1 lock cannot tell whether a test's code has changed, so it proves nothing to a gate.
        proven = detectors if lock.version > 1 else {key: dict.fromkeys(own, False) for key, own in detectors.items()}
        snapshot = replace(snapshot, detectors=proven, has_evidence=True)
    if branch and branch.version > 1:
        snapshot = _with_proofs_of(branch, project, snapshot)
    if not lock:
        return snapshot
    return replace(snapshot, warnings=[*snapshot.warnings, *_warnings(lock, comparison, snapshot, is_same_model)])


def _compared(lock: Lock, project: Project, snapshot: Snapshot) -> Comparison:
    return Comparison(snapshot_of_lock(lock, snapshot, project.loaded.root), snapshot)


def _with_proofs_of(lock: Lock, project: Project, snapshot: Snapshot) -> Snapshot:
    """Add the proofs in a branch's own lock, where its fingerprints match the branch's files.

    A branch could forge a proof, but no more easily than it can declare a link that it does not test.
    """
    comparison = _compared(lock, project, fingerprints_by(lock, project, snapshot))
    proofs = {
        rule.id: proven
        for rule in snapshot.counted
        if (proven := {eval_id: True for eval_id, holds in comparison.detectors(rule).items() if holds})
    }
    is_fresh = len(comparison.evals.unchanged) == len(snapshot.evals)
    verdicts = {entry.key: entry.verdict for entry in lock.rules if entry.basis and not entry.detected_by}
    misses = {
        new.id: CausalResult(
            rule_id=new.id,
            classification=verdicts[old.id],
            interpretation=f"By this branch's {LOCK_NAME}, no eval detects its removal.",
        )
        for old, new in comparison.rules.unchanged
        if is_fresh and old.id in verdicts
    }
    return replace(_with_links(snapshot, proofs), detectors={**snapshot.detectors, **proofs}, results=misses)


def _with_links(snapshot: Snapshot, detectors: dict[str, dict[str, bool]]) -> Snapshot:
    declared = {(link.rule_id, link.eval_id) for link in snapshot.links if link.source == "declared"}
    least_credible = snapshot.thresholds.mapping_confidence
    links = [
        Link(rule_id=rule_id, eval_id=eval_id, confidence=1, source="measured")
        if holds
        else Link(rule_id=rule_id, eval_id=eval_id, confidence=least_credible, source="stale")
        for rule_id, own in detectors.items()
        for eval_id, holds in own.items()
        if (rule_id, eval_id) not in declared
    ]
    return snapshot.with_measured(links)


def _warnings(lock: Lock, comparison: Comparison, snapshot: Snapshot, is_same_model: bool) -> Iterator[Notice]:
    once_covered = [
        rule
        for rule in snapshot.counted
        if comparison.former_detectors(rule) and not any(snapshot.detectors.get(rule.id, {}).values())
    ]
    detectors = {rule.id: comparison.detectors(rule) for rule in once_covered}
    if stale := [rule_id for rule_id, own in detectors.items() if own and not (is_same_model and any(own.values()))]:
        cause = "the rule, its eval, or code or data that the eval uses has changed"
        message = (
            f"The links that {LOCK_NAME} measured for {first_few(stale, _MAX_NAMES)} are unproven, because "
            f"{cause if is_same_model else f'they ran on {lock.setup.model}'}. `causeval verify` measures them again."
        )
        yield Notice(code="lock-stale", message=message)
    if gone := [rule_id for rule_id, own in detectors.items() if not own]:
        names = first_few(gone, _MAX_NAMES)
        message = f"No eval that {LOCK_NAME} names as detecting the removal of {names} runs in this suite."
        if not comparison.evals.successors and lock.setup.suite not in ("native", "runner"):
            message += f" The lock was made with --{lock.setup.suite}."
        yield Notice(code="lock-detectors-gone", message=f"{message} Restore the eval, or verify the rule again.")
