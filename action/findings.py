"""Put each finding on its line of the prompt."""

import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from urllib.parse import quote

from base import checked_out_commit
from workflow import annotate

from causeval.model.changes import Changes
from causeval.model.report import Report
from causeval.model.rules import Rule, Source
from causeval.reports import overview
from causeval.reports.changes.markdown import LinkTo

# GitHub shows no more than this for a job, and fewer for a step, so the worst go first.
_MOST = 50
_MAX_QUOTE = 300

Finding = tuple[Rule, str, str, bool]
"""A rule, a title, an explanation, and whether a gate would count it."""


def link_to(root: Path) -> LinkTo | None:
    """Links to GitHub's view of a file. Those of the files under review lead to the commit that is checked out."""
    repository, checked_out = os.environ.get("GITHUB_REPOSITORY"), checked_out_commit()
    server = os.environ.get("GITHUB_SERVER_URL", "https://github.com")

    def link(source: Source, commit: str | None) -> str:
        # Without `plain`, a Markdown file is rendered and has no line numbers.
        place = f"{quote(_path_in_checkout(source, root))}?plain=1#L{source.line_start}"
        return f"{server}/{repository}/blob/{commit or checked_out}/{place}"

    return link if repository and checked_out else None


def annotate_report(report: Report, root: Path) -> None:
    """Gaps that are older than the change get no annotation."""
    if report.changes:
        annotate_changes(report.changes.model_copy(update={"failed_gates": report.failed_gates}), root)
        return
    gaps = overview.work_queue(status for status in overview.statuses(report) if status.is_gap)
    findings = (
        (gap.rule, gap.wording.words, " ".join([gap.why, *gap.notes, gap.advice]), gap.rule.is_high_risk)
        for gap in gaps
    )
    _annotate_all(findings, report.failed_gates, root)


def annotate_changes(changes: Changes, root: Path) -> None:
    uncovered = [rule for rule in changes.new_uncovered if rule not in changes.unproven]
    new = [(rule, "New rule with no eval", rule.is_high_risk) for rule in uncovered]
    new += [(rule, "Rule that is unproven", rule in changes.new_uncovered) for rule in changes.unproven]
    lost = [(rule, "Lost protection", True) for rule in changes.newly_unprotected]
    ordered = sorted(new + lost, key=lambda finding: not finding[2])
    findings = ((rule, title, changes.notes.get(rule.id, ""), is_gated) for rule, title, is_gated in ordered)
    _annotate_all(findings, changes.failed_gates, root)
    for change in islice(changes.loosened, _MOST):
        annotate("warning", overview.clipped(change.message, _MAX_QUOTE), title=f"causeval: {change.key} is loosened")


def _annotate_all(findings: Iterable[Finding], failed_gates: list[str], root: Path) -> None:
    for reason in failed_gates:
        annotate("error", reason, title="causeval: gate failed")
    for rule, title, explanation, is_gated in islice(findings, _MOST):
        is_serious = is_gated and not rule.accepted_risk
        annotate(
            ("error" if failed_gates else "warning") if is_serious else "notice",
            f"{overview.clipped(rule.statement, _MAX_QUOTE)}\n{explanation}".strip(),
            file=_path_in_checkout(rule.source, root),
            line=rule.source.line_start,
            endLine=rule.source.line_end,
            title=f"{title} ({rule.id}, {rule.severity})",
        )


def _path_in_checkout(source: Source, root: Path) -> str:
    checkout = Path(os.environ.get("GITHUB_WORKSPACE", ".")).resolve()
    return Path(os.path.relpath((root / source.file.partition("::")[0]).resolve(), checkout)).as_posix()
