"""Compare two reports, two commits, or a commit and the working tree. Runs no eval."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from causeval import redact
from causeval.changes import loosening
from causeval.changes.base_settings import BaseCommit, refusal
from causeval.changes.comparison import Comparison
from causeval.changes.matching import match_rules
from causeval.changes.protection import failed_gates, find_changes, rejudge
from causeval.changes.settings import models_only_in
from causeval.changes.stored import snapshot_of_report
from causeval.errors import UsageError
from causeval.files import shown, write_text
from causeval.model.base import Notice
from causeval.model.changes import Changes
from causeval.model.report import Report
from causeval.model.rules import Rule, RuleFinder
from causeval.model.snapshot import Snapshot
from causeval.pipeline.past.defaults import with_default_suite
from causeval.pipeline.past.history import History, with_risks_accepted
from causeval.pipeline.project import open_models
from causeval.pipeline.store import Store, read_report
from causeval.project.config import project_root
from causeval.project.dot_env import remember_secrets
from causeval.project.lock_file import LOCK_NAME, open_lock
from causeval.project.options import Options, PathName
from causeval.reports.changes.markdown import changes_markdown
from causeval.reports.coverage import exit_code
from causeval.scratch import ScratchFolder

RefOrReport = Report | PathName


def compare_sides(before: RefOrReport, after: RefOrReport | None, options: Options) -> Changes:
    remember_secrets()
    if options.format not in (None, "text", "markdown", "json"):
        raise UsageError('format takes "text", "markdown" or "json".')
    if after is not None and _is_report(before) and _is_report(after):
        changes, incomplete = _between_reports(before, after, options)
    elif _is_report(before) or (after is not None and _is_report(after)):
        raise UsageError("A report can only be compared with another report. Name two reports, or one or two git refs.")
    else:
        old_ref, new_ref = _refs(str(before), None if after is None else str(after))
        options = with_default_suite(options, options.settings_from or old_ref, is_diff=True)
        changes, incomplete = _between_refs(old_ref, new_ref, options)
    failed = failed_gates(changes) if options.fail_on == "threshold" else []
    outcome = {"failedGates": failed, "exitCode": exit_code(failed, incomplete, options.fail_on)}
    changes = Changes.model_validate(redact.redact_data(changes.model_dump() | outcome))
    if options.out:
        store = Store(Path(options.out))
        store.prepare()
        write_text(store.folder / "diff.json", changes.to_json())
        write_text(store.folder / "diff.md", changes_markdown(changes))
    return changes


def _is_report(side: RefOrReport) -> bool:
    # A file that shares its name with a branch does not make the branch a report.
    return not isinstance(side, str) or side.lower().endswith(".json") or _starts_like_json(Path(side))


def _starts_like_json(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
    except (OSError, ValueError):
        return False


def _refs(before: str, after: str | None) -> tuple[str, str | None]:
    """The old ref and the new ref. `before` may also be a git range, `A..B` or `A...B`."""
    if after is not None or ".." not in before:
        return before, after
    left, _, right = before.partition("..." if "..." in before else "..")
    return before if "..." in before else left or "HEAD", right or None


def _between_reports(before: RefOrReport, after: RefOrReport, options: Options) -> tuple[Changes, bool]:
    (first, old), (second, own) = _stored(before, "before"), _stored(after, "after")
    judged = _with_overrides_of(old, own.rules)
    loosened = [
        *loosening.in_rules(judged, own.rules),
        *loosening.in_report_thresholds(first.run.thresholds, second.run.thresholds),
    ]
    new = replace(
        own,
        rules=[
            rule.model_copy(update={"accepted_risk": strict.accepted_risk})
            for rule, strict in zip(judged, own.rules, strict=True)
        ],
        thresholds=own.thresholds.model_copy(
            update={
                "mapping_confidence": max(old.thresholds.mapping_confidence, own.thresholds.mapping_confidence),
                "trust_guessed_links": old.thresholds.trust_guessed_links and own.thresholds.trust_guessed_links,
            }
        ),
    )
    notices = [
        Notice(
            code="report-incomplete",
            message=f"Some rules have no verdict in {side.label}, so they are compared by their links alone. "
            "Use the report of a full `causeval verify`.",
        )
        for side in (old, new)
        if side.results and not side.is_fully_verified
    ]
    # A gate must not pass just because an outage left rules undecided.
    incomplete = options.fail_on == "threshold" and any(result.undecided for result in new.results.values())
    return find_changes(Comparison(old, new)).model_copy(update={"warnings": notices, "loosened": loosened}), incomplete


def _stored(side: RefOrReport, role: str) -> tuple[Report, Snapshot]:
    report, label = (side, role) if isinstance(side, Report) else (read_report(Path(side)), shown(Path(side)))
    return report, snapshot_of_report(report, label)


def _with_overrides_of(old: Snapshot, rules: Sequence[Rule]) -> list[Rule]:
    """Apply the old report's overrides to the new rules. A report has no config, so they are read off its rules."""
    matching = match_rules(old.rules, rules)
    origins = {new.id: earlier for earlier, new in matching.pairs}
    unchanged = {new.id for _, new in matching.unchanged}
    judged = []
    for rule in rules:
        origin = origins.get(rule.id)
        was_high_risk = origin is not None and origin.is_high_risk and rule.id in unchanged
        overrides = {
            "ignored": bool(origin and origin.ignored and rule.ignored),
            "accepted_risk": origin.accepted_risk if origin else None,
            "severity": origin.severity if origin and was_high_risk and not rule.is_high_risk else rule.severity,
        }
        judged.append(rule.model_copy(update=overrides))
    return judged


def _between_refs(before: str, after: str | None, options: Options) -> tuple[Changes, bool]:
    with ScratchFolder() as scratch:
        history = History(options, scratch)
        old_export, new_export = history.export(before), None if after is None else history.export(after)
        base_export = history.export(options.settings_from or before)
        base = BaseCommit(base_export, new_export)
        history.use_lock_of(base_export, new_export)
        is_gate = options.fail_on == "threshold" or options.settings_from
        if not (history.lock.content or is_gate or options.lock is False):
            # With no gate to pass, the working tree's lock may stand in when the base has none.
            history.lock = open_lock(project_root(options.config_path) / LOCK_NAME)
        # The current evals are the checkout's, unless the new side is a branch that the checkout lacks.
        evals_export = new_export if new_export and not new_export.commit.is_checked_out else None
        settings = present = base.settings_for()
        checkout = new = history.checkout(present.judged_by, new_export is None, needs_evals=evals_export is None)
        if new_export:
            new, settings = history.new_side(new_export, base, with_evals=evals_export is not None)
            new = new if evals_export else replace(checkout, files=new.files)
        old = history.old_side(old_export, new_export)

        has_prompt = history.lock.all or any(file.text for file in (*new.files, *old.project.files))
        if not has_prompt and history.searches(settings.judged_by):
            raise UsageError("No prompt was found at either ref. Pass --prompt FILE, or set `prompt` in causeval.yaml.")

        refusals = [*present.notices, *settings.notices]
        # A ref outside the checkout's history may be a stranger's, whose config could send a key elsewhere.
        is_known = bool(options.settings_from) or base_export.commit.is_checked_out
        unknown = models_only_in(present.base, present.own) if present.base and not is_known else []
        if unknown:
            refusals.append(refusal(unknown, base_export.commit.label, "the working tree"))
        models = None if unknown or settings.refused_models else open_models(checkout, options)
        analyst = models.analyst if models else None
        if analyst and not options.no_cache:
            checkout.store.prepare()

        now = history.snapshot(new, analyst, models, new_export)
        then = with_risks_accepted(history.snapshot(old.project, analyst, models, old_export), new.config)
        # The store gives the rules their ids, which must be those of the old side.
        mixed = replace(new, files=old.project.files, store=old.project.store, lock=replace(new.lock, of_branch=None))
        rejudged = history.snapshot(mixed, analyst, models, old_export)
        loosened = settings.loosened(new.files, analyst, then.rules)

    finder = RuleFinder(now.rules)
    declared = {case.id for case in new.suite.evals if case.covers and all(map(finder.find, case.covers))}
    notices = [
        *refusals,
        *old.notices,
        *history.lock.warnings,
        *new.warnings,
        *(models.notices if models else []),
        *now.warnings,
    ]
    notices += analyst.notices if analyst else []
    details = {
        "evals_from": evals_export.commit.label if evals_export else "working tree",
        "loosened": loosened,
        "warnings": list(dict.fromkeys(notices)),
    }
    changes = find_changes(Comparison(then, now), rejudge(rejudged, now, declared))
    return changes.model_copy(update=details), bool(analyst and analyst.fatal)
