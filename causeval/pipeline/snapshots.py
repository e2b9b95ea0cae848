"""Take the snapshot that every job starts from: find the rules, and link them to the evals."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from causeval.changes.lock.unscanned import unscanned_rules
from causeval.extractor.clauses import find_clauses
from causeval.extractor.extract import extract
from causeval.extractor.heuristics import guess_rules
from causeval.extractor.overrides import apply_overrides
from causeval.mapper.links import link, rejected_pairs
from causeval.model.base import Notice
from causeval.model.lock import Lock
from causeval.model.prompt import PromptFile
from causeval.model.rules import Rule
from causeval.model.snapshot import RuleLabels, Snapshot
from causeval.pipeline.project import Project
from causeval.pipeline.rule_ids import with_known_ids
from causeval.providers.analyst import Analyst

log = logging.getLogger("causeval")

# A user turn often has one line that introduces the input.
_RULES_WORTH_A_WARNING = 2


def take_snapshot(project: Project, analyst: Analyst | None, lock_root: Path | None = None) -> Snapshot:
    """Extract and link the rules. With `lock_root`, also look in that folder for rules that only the lock knows."""
    if analyst:
        log.info("Reading the rules with %s", analyst.asker.client.provider.model)
    extraction = extract(project.files, analyst)
    if not project.is_shard:
        extraction = with_known_ids(extraction, project.files, project.store.rule_ids)
    if lock_root:
        entries = [entry for lock in project.lock.all for entry in lock.rules]
        extraction = replace(extraction, rules=extraction.rules + unscanned_rules(entries, extraction.rules, lock_root))
    labels = _labels(extraction.rules, project.lock.content, bool(analyst and analyst.answered))
    labelled = [
        rule.model_copy(update={"type": labels[rule.id].type, "severity": labels[rule.id].severity})
        for rule in extraction.rules
    ]
    rules, override_notices = apply_overrides(labelled, project.config.overrides)
    links, link_notices = link(rules, project.suite.evals, project.config, analyst)
    warnings = override_notices + link_notices
    if not rules:
        message = (
            "No rule was found. Headings, code fences and examples are not read as rules. "
            "If the instructions stand elsewhere, name that file as the prompt."
        )
        warnings.append(Notice(code="no-rules", message=message))
    warnings += [notice for file in project.files for notice in file.notices]
    warnings += _unread_instructions(project.files)
    return Snapshot(
        files=project.files,
        rules=rules,
        occurrences=extraction.occurrences,
        evals=project.suite.evals,
        links=links,
        non_rules=extraction.non_rules,
        labels=labels,
        thresholds=project.config.thresholds,
        rejected=rejected_pairs(rules, project.config),
        warnings=warnings,
    )


def _labels(rules: Sequence[Rule], lock: Lock | None, by_model: bool) -> dict[str, RuleLabels]:
    """Each rule's type and severity. A model's labels in the lock win, so jobs with and without an API key agree."""
    entries = (entry for entry in (lock.rules if lock else ()) if entry.labelled_by_model)
    locked = {entry.key: RuleLabels(entry.type, entry.severity, True) for entry in entries}
    return {rule.id: locked.get(rule.stable_key) or RuleLabels(rule.type, rule.severity, by_model) for rule in rules}


def _unread_instructions(files: Sequence[PromptFile]) -> Iterator[Notice]:
    for file in files:
        turn = file.passages[-1]
        if turn.role != "user" or turn.instructs:
            continue
        if len(unread := guess_rules(find_clauses(turn.text))) >= _RULES_WORTH_A_WARNING:
            message = (
                f"{file.name}: its user message has {len(unread)} clauses that look like rules. "
                "Only system messages are tested; move them there to cover them."
            )
            yield Notice(code="user-message-not-read", message=message)
