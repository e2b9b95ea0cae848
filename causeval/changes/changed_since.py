"""Choose the rules that `verify --changed-since REF` verifies."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from causeval.changes.evals import edited, function_of, unexpanded
from causeval.changes.history import History, as_revision
from causeval.changes.lock.alignment import Alignment
from causeval.changes.loosening import TRANSPORT
from causeval.changes.matching import match_rules
from causeval.changes.revision import Revision
from causeval.errors import UsageError
from causeval.model.base import Notice
from causeval.model.config import Config
from causeval.model.rules import Rule
from causeval.model.snapshot import Snapshot
from causeval.pipeline.project import Project
from causeval.pipeline.snapshots import take_snapshot
from causeval.pipeline.store import read_report
from causeval.project.lock_file import LOCK_NAME
from causeval.providers.analyst import Analyst
from causeval.reports.overview import some

# The effect of these settings shows in single rules. Any other, a future one included, can change every verdict.
_HARMLESS = set(
    """version prompt evals overrides analysis mapping generate output redundancy max_prompt_chars
    runner_timeout_ms""".split()
)


def changed_since(
    history: History, ref: str, project: Project, found: Snapshot, analyst: Analyst | None
) -> tuple[set[str], list[Notice]]:
    """The ids of the rules to verify, and the warnings."""
    commit = history.repository.commit(ref)
    # The working tree's lock may already have forgotten a detector that was deleted since.
    history.use_lock_of(commit)
    old = history.old_side(commit)
    then = as_revision(old.project, take_snapshot(old.project, analyst), commit)
    now = as_revision(project, found, None)
    lock = history.lock.content or project.lock.content
    alignment = Alignment(lock, project, now.rules) if lock else None
    changed_evals = _changed_evals(then, project, alignment) if alignment else edited(then.evals, now.evals)
    unlinked = sorted(changed_evals.difference(*(_linked(side, rule) for side in (then, now) for rule in side.rules)))
    # A new eval cannot take protection away. An old one may have protected any rule that the lock does not know.
    doubtful = [name for name in unlinked if name in then.evals]

    if not old.is_complete:
        reason = "the old config, prompt or evals are missing or cannot be read"
    elif project.adapter and not project.adapter.reads_source:
        reason = "any test may have changed, as this suite cannot be read at a commit"
    elif doubtful and not alignment:
        reason = f"the eval {doubtful[0]} changed, and without {LOCK_NAME} no rule is known to depend on it"
    else:
        settings = _changed_settings(old.project.loaded.config, project.loaded.config)
        reason = next(settings, "") or next(_changed_tools(then, now, changed_evals), "")
    if reason:
        notice = Notice(code="all-rules-selected", message=f"Every rule is verified. Since {commit.label}: {reason}.")
        return {rule.id for rule in now.rules}, [*old.notices, notice]

    measured = _measured_links(project)
    settled = {
        new.id
        for earlier, new in match_rules(then.rules, now.rules).unchanged
        if _verdict_inputs(then, earlier) == _verdict_inputs(now, new)
        and changed_evals.isdisjoint(_linked(then, earlier) | _linked(now, new) | measured.get(new.stable_key, set()))
        and (alignment is None or _is_vouched_for(new, alignment, changed_evals, bool(doubtful)))
    }
    selected = {rule.id for rule in now.counted} - settled
    notices = list(old.notices)
    if newcomers := [name for name in unlinked if name not in then.evals]:
        message = (
            f"No rule is linked to {some(newcomers)}, new since {commit.label}. "
            "A run without --changed-since finds out what a new eval protects."
        )
        notices.append(Notice(code="new-evals-unlinked", message=message))
    if selected:
        return selected, notices
    message = f"No rule is new or changed since {commit.label}, nor any eval of one."
    return set(), [*notices, Notice(code="nothing-changed", message=message)]


def _changed_settings(old: Config, new: Config) -> Iterator[str]:
    left_out: dict[str, Any] = dict.fromkeys(_HARMLESS, True) | {"provider": TRANSPORT, "judge": TRANSPORT}
    before, after = old.model_dump(exclude=left_out), new.model_dump(exclude=left_out)
    yield from (f"`{key}` changed in the config" for key in after if before[key] != after[key])


def _changed_tools(then: Revision, now: Revision, changed_evals: set[str]) -> Iterator[str]:
    for name in sorted(changed_evals & then.evals.keys() & now.evals.keys()):
        if then.evals[name].get("tools") != now.evals[name].get("tools"):
            yield f"the tools of the eval {name} changed"


def _changed_evals(then: Revision, project: Project, alignment: Alignment) -> set[str]:
    """A commit shows only the function of a parametrised test, so its cases are compared with the lock's."""
    functions = {case.id: unexpanded(case) for case in project.suite.evals}
    now = {each.id: each.model_dump(mode="json", exclude_defaults=True) for each in functions.values()}
    changed, unedited = edited(then.evals, now), alignment.unedited
    cases = (name for name, function in functions.items() if name != function.id)
    return changed | {name for name in cases if functions[name].id in changed or name not in unedited}


def _is_vouched_for(rule: Rule, alignment: Alignment, changed_evals: set[str], any_doubtful: bool) -> bool:
    """Whether the lock shows that no change to an eval can have cost the rule its protection."""
    if rule.id not in alignment.entries:
        return not any_doubtful
    detectors = alignment.detectors(rule.id)
    is_whole = len(detectors) == len(alignment.entries[rule.id].detected_by)
    return is_whole and all(detectors.values()) and changed_evals.isdisjoint(detectors)


def _linked(side: Revision, rule: Rule) -> set[str]:
    return {link.eval_id for link in side.credible_links(rule)}


def _verdict_inputs(side: Revision, rule: Rule) -> tuple[object, ...]:
    """All that a rule's verdict and its place in the gate depend on, but for the evals' content.

    Guessed links are left out, since every new rule or eval shifts the weights of words.
    """
    declared = {function_of(link.eval_id) for link in side.credible_links(rule) if link.source == "declared"}
    return rule.stable_key, rule.is_high_risk, rule.ignored, bool(rule.accepted_risk), declared


def _measured_links(project: Project) -> dict[str, set[str]]:
    """By stable key, the evals that the last full verification saw protect a rule. A scan cannot find them all."""
    with suppress(UsageError):
        last = Revision.of_report(read_report(project.store.last_verify), "")
        return {rule.stable_key: set(result.killed_by) for rule in last.rules if (result := last.verdict(rule))}
    return {}
