"""Extract and map: the two stages that every job starts with."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from causeval.extractor.clauses import find_clauses
from causeval.extractor.extract import Extraction, extract
from causeval.extractor.heuristics import guess_rules
from causeval.extractor.overrides import apply_overrides
from causeval.mapper.links import link
from causeval.model.base import Notice
from causeval.model.choices import RuleType, Severity
from causeval.model.lock import Lock
from causeval.model.prompt import PromptFile
from causeval.model.rules import Link, Rule
from causeval.pipeline.project import Project
from causeval.providers.analyst import Analyst

log = logging.getLogger("causeval")

# A user turn often has one line that introduces the input.
_RULES_WORTH_A_WARNING = 2


class Labels(NamedTuple):
    """A rule's labels before any override."""

    type: RuleType
    severity: Severity
    by_model: bool


@dataclass(frozen=True)
class Survey:
    extraction: Extraction
    links: list[Link]
    analyst: Analyst | None
    warnings: Sequence[Notice] = ()
    labels: Mapping[str, Labels] = field(default_factory=dict)
    detectors: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By rule id, the evals that the lock names as detecting its removal, once its links have been added."""

    def with_measured(self, measured: list[Link]) -> Self:
        """A link that a verification measured replaces the one between the same rule and eval."""
        pairs = {(link.rule_id, link.eval_id) for link in measured}
        kept = [link for link in self.links if (link.rule_id, link.eval_id) not in pairs]
        return replace(self, links=kept + measured)


def survey(project: Project, analyst: Analyst | None) -> Survey:
    if analyst:
        log.info("Reading the rules with %s", analyst.asker.client.provider.model)
    extraction = extract(project.files, analyst)
    labels = _labels(extraction.rules, project.lock.content, bool(analyst and analyst.answered))
    labelled = [
        rule.model_copy(update={"type": labels[rule.id].type, "severity": labels[rule.id].severity})
        for rule in extraction.rules
    ]
    rules, override_notices = apply_overrides(labelled, project.config.overrides)
    links, link_notices = link(rules, project.suite.evals, project.config, analyst)
    warnings = override_notices + link_notices
    if not rules:
        message = "No rule was found. Headings, code fences and examples are not read as rules."
        warnings.append(Notice(code="no-rules", message=message))
    warnings += [notice for file in project.files for notice in file.notices]
    warnings += _unread_instructions(project.files)
    return Survey(replace(extraction, rules=rules), links, analyst, warnings, labels)


def _labels(rules: Sequence[Rule], lock: Lock | None, by_model: bool) -> dict[str, Labels]:
    """The labels that a model gave a locked rule stand, so that a job with no key agrees with one that has a key."""
    entries = (entry for entry in (lock.rules if lock else ()) if entry.labelled_by_model)
    locked = {entry.key: Labels(entry.type, entry.severity, True) for entry in entries}
    return {rule.id: locked.get(rule.stable_key) or Labels(rule.type, rule.severity, by_model) for rule in rules}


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
