"""The measured links that `scan` and `diff` take from the lock, with no key and no run."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from causeval.changes.lock.alignment import Alignment
from causeval.changes.lock.setup import model_name
from causeval.mapper.links import rejected_pairs
from causeval.model.base import Notice
from causeval.model.rules import Link
from causeval.model.snapshot import Snapshot
from causeval.pipeline.project import Project
from causeval.project.lock_file import LOCK_NAME
from causeval.providers.roles import Models
from causeval.reports.overview import some


def with_locked_links(found: Snapshot, project: Project, models: Models | None) -> Snapshot:
    """A locked detector takes the place of a guess. A link that was declared stays as it is."""
    lock, rules = project.lock.content, found.rules
    if lock is None:
        return found
    alignment = Alignment(lock, project, rules)
    configured = model_name(models.settings("provider")) if models else None
    is_same_model = not (configured and lock.setup.model) or configured == lock.setup.model
    rejected = rejected_pairs(rules, project.config)
    declared = {(link.rule_id, link.eval_id) for link in found.links if link.source == "declared"}
    detectors = {rule.id: alignment.detectors(rule.id) for rule in rules if not rule.ignored}
    least_credible = project.config.thresholds.mapping_confidence
    links = [
        Link(rule_id=rule_id, eval_id=eval_id, confidence=1, source="measured")
        if is_fresh and is_same_model
        else Link(rule_id=rule_id, eval_id=eval_id, confidence=least_credible, source="stale")
        for rule_id, own in detectors.items()
        for eval_id, is_fresh in own.items()
        if (rule_id, eval_id) not in rejected and (rule_id, eval_id) not in declared
    ]
    return replace(
        found.with_measured(links),
        detectors={rule_id: list(own) for rule_id, own in detectors.items() if own},
        warnings=[*found.warnings, *_warnings(alignment, detectors, is_same_model)],
    )


def _warnings(
    alignment: Alignment, detectors: Mapping[str, Mapping[str, bool]], is_same_model: bool
) -> Iterator[Notice]:
    if stale := [rule_id for rule_id, own in detectors.items() if own and not (is_same_model and any(own.values()))]:
        cause = "the rule or its eval changed" if is_same_model else f"they ran on {alignment.lock.setup.model}"
        message = (
            f"The links that {LOCK_NAME} measured for {some(stale)} are unproven, because {cause}. "
            "`causeval verify` measures them again."
        )
        yield Notice(code="lock-stale", message=message)
    covered = {rule_id for rule_id, entry in alignment.entries.items() if entry.detected_by}
    if gone := [rule_id for rule_id, own in detectors.items() if rule_id in covered and not own]:
        message = f"No eval that {LOCK_NAME} names as detecting the removal of {some(gone)} is in this suite."
        if not alignment.eval_ids and alignment.lock.setup.suite not in ("native", "runner"):
            message += f" The lock was made with --{alignment.lock.setup.suite}."
        yield Notice(code="lock-detectors-gone", message=message)
