"""Choose the rules that `verify --changed-since REF` verifies."""

from collections.abc import Iterator
from typing import Any

from causeval.changes.comparison import Comparison
from causeval.changes.loosening import TRANSPORT
from causeval.model.base import Notice
from causeval.model.config import Config
from causeval.model.eval_ids import function_of
from causeval.model.rules import Rule
from causeval.model.snapshot import Snapshot
from causeval.pipeline.past.history import SinceCommit
from causeval.pipeline.project import Project
from causeval.project.lock_file import LOCK_NAME
from causeval.text import first_few

# A change to these settings affects at most single rules. Any other setting, even a future one, can change every
# verdict.
_HARMLESS = set(
    """version prompt evals overrides analysis mapping generate output redundancy max_prompt_chars
    runner_timeout_ms""".split()
)


def changed_since(since: SinceCommit, project: Project) -> tuple[set[str], list[Notice]]:
    """The ids of the rules to verify, and the warnings."""
    comparison, notices = since.comparison, list(since.old.notices)
    then, now = comparison.before, comparison.after
    linked = {link.eval_id for side in (then, now) for rule in side.rules for link in side.credible_links(rule)}
    # A new eval cannot take protection away. An edited or deleted eval may have protected any rule that the lock lacks.
    edited = sorted(then.fingerprints.keys() - comparison.evals.unchanged.values())
    doubtful = [eval_id for eval_id in edited if eval_id not in linked]
    if reason := next(_reasons_for_all(since, project, doubtful), None):
        message = f"Every rule is verified, so allow for the cost of a full run. Since {then.label}: {reason}."
        notice = Notice(code="all-rules-selected", message=message)
        return {rule.id for rule in now.rules}, [*notices, notice]

    # Code that a test shares with others can change what it detects in any way.
    has_new_inputs = not all(map(comparison.evals.has_same_inputs, _same_definitions(comparison)))
    selected = {
        rule.id
        for rule in now.counted
        if not _is_untouched(comparison, rule)
        or (has_new_inputs and not comparison.former_detectors(rule))
        or (doubtful and rule.stable_key not in since.locked_keys)
    }
    known = {new_id for new_ids in comparison.evals.successors.values() for new_id in new_ids}
    if newcomers := sorted(now.fingerprints.keys() - known - linked):
        message = (
            f"No rule is linked to {first_few(newcomers)}, new since {then.label}. "
            "A run without --changed-since finds out what a new eval protects."
        )
        notices.append(Notice(code="new-evals-unlinked", message=message))
    if not (selected or comparison.rules.removed):
        message = (
            f"No rule is new or changed since {then.label}, nor any eval of one, nor code or data that one uses. "
            "To verify all the same, leave out --changed-since."
        )
        notices.append(Notice(code="nothing-changed", message=message))
    return selected, notices


def _reasons_for_all(since: SinceCommit, project: Project, doubtful: list[str]) -> Iterator[str]:
    if not since.old.is_complete:
        yield "the old config, prompt or evals are missing or cannot be read"
    if since.has_other_model:
        yield "the suite calls another model"
    if doubtful and not since.comparison.before.has_evidence:
        yield f"the eval {doubtful[0]} changed, and without {LOCK_NAME} no rule is known to depend on it"
    yield from _changed_settings(since.old.project.loaded.config, project.loaded.config)
    tools = {case.id: case.tools for case in since.comparison.before.evals}
    for case in since.comparison.after.evals:
        if tools.get(case.id, case.tools) != case.tools:
            yield f"the tools of the eval {case.id} changed"


def _changed_settings(old: Config, new: Config) -> Iterator[str]:
    left_out: dict[str, Any] = dict.fromkeys(_HARMLESS, True) | {"provider": TRANSPORT, "judge": TRANSPORT}
    before, after = old.model_dump(exclude=left_out), new.model_dump(exclude=left_out)
    yield from (f"`{key}` changed in the config" for key in after if before[key] != after[key])


def _same_definitions(comparison: Comparison) -> Iterator[str]:
    """The old ids of the evals that were not edited themselves."""
    then, now = comparison.before.fingerprints, comparison.after.fingerprints
    for old_id, new_ids in comparison.evals.successors.items():
        if now[new_ids[0]].definition.startswith(then[old_id].definition):
            yield old_id


def _is_untouched(comparison: Comparison, rule: Rule) -> bool:
    """Whether nothing that the rule's verdict is known to rest on has changed."""
    then, now, unchanged = comparison.before, comparison.after, comparison.evals.unchanged
    old = comparison.earlier.get(rule.id)
    if old is None or rule.id in comparison.reworded or _gate_facts(then, old) != _gate_facts(now, rule):
        return False
    old_ids = {link.eval_id for link in then.credible_links(old)}.union(comparison.former_detectors(rule))
    new_ids = {link.eval_id for link in now.credible_links(rule)}
    successors = [comparison.evals.successors.get(old_id) for old_id in old_ids]
    is_stale = any(link.source == "stale" for link in then.credible_links(old))
    new_ids.update(new_id for ids in successors for new_id in ids or ())
    return all(successors) and new_ids <= unchanged.keys() and not is_stale


def _gate_facts(side: Snapshot, rule: Rule) -> tuple[object, ...]:
    """What the gate knows of a rule. Guessed links are left out, since every new rule or eval shifts their weights."""
    declared = {function_of(link.eval_id) for link in side.credible_links(rule) if link.source == "declared"}
    return rule.is_high_risk, rule.ignored, bool(rule.accepted_risk), declared
