"""Add gaps and drafts to a report."""

from functools import cache
from pathlib import Path

from causeval.authoring.dimensions import EvalTraits, dimensions_of, missing_kinds
from causeval.errors import UsageError
from causeval.model.base import Notice, Usage
from causeval.model.drafts import Draft, Gap
from causeval.model.report import Report
from causeval.model.rules import RuleFinder
from causeval.model.snapshot import Snapshot
from causeval.pipeline.accepted import replays_of
from causeval.pipeline.drafts.draft_files import SHORT_HASH, earlier_reports, staging_path
from causeval.pipeline.project import Project
from causeval.providers.roles import Models


def annotate(project: Project, report: Report) -> Report:
    """Add the gaps and the staged drafts. No metric or verdict changes, and unreadable drafts are only a warning."""
    report = report.model_copy(update={"gaps": _gaps(project, report)})
    try:
        return _with_staged_drafts(project, report)
    except UsageError as error:
        return _warned(
            report, [Notice(code="drafts-unreadable", message=f"No draft is shown until you mend their file: {error}")]
        )


def _warned(report: Report, warnings: list[Notice]) -> Report:
    return report.model_copy(update={"warnings": list(dict.fromkeys(report.warnings + warnings))})


def _gaps(project: Project, report: Report) -> list[Gap]:
    evals, links = {case.id: case for case in project.suite.evals}, report.credible_links()
    traits = cache(lambda eval_id: EvalTraits.of(evals[eval_id]))
    missing = {
        rule.id: missing_kinds(rule, map(traits, links.get(rule.id, ()))) for rule in report.rules if not rule.ignored
    }
    return [Gap(rule_id=rule_id, missing=dimensions_of(kinds)) for rule_id, kinds in missing.items() if kinds]


def _with_staged_drafts(project: Project, report: Report) -> Report:
    drafts = waiting_drafts(staging_path(project.loaded, project.store), report)
    # The config's globs may read the staging file too.
    unreviewed = report.summary.generated_unreviewed + sum(draft.id not in project.suite.origins for draft in drafts)
    summary = report.summary.model_copy(update={"generated_unreviewed": unreviewed})
    return report.model_copy(update={"drafts": drafts, "summary": summary})


def waiting_drafts(path: Path, report: Report) -> list[Draft]:
    """The drafts in the staging file that await review, matched to the report's rules."""
    if not path.is_file():
        return []
    from causeval.authoring.staging import is_waiting, read_staged, to_draft

    finder, current = RuleFinder(report.rules), report.run.prompt_hash[:SHORT_HASH]
    return [to_draft(case, finder, current) for case in read_staged(path) if is_waiting(case)]


def suggest(project: Project, models: Models, report: Report, snapshot: Snapshot) -> Report:
    """`--suggest`: stage new drafts with what the job left of its budget, and add their cost to the report."""
    from causeval.pipeline.drafts.drafting import DraftingJob

    before = report.usage
    spent = Usage(max(before.requests, before.executions), before.input_tokens, before.output_tokens, before.cost_usd)
    try:
        if report.was_stopped:
            raise UsageError("the run stopped early.")
        # Drafts can be proven only on watched requests or by the native runner. A scan runs no eval at all.
        replays = replays_of(project, models, report.rules)
        job = DraftingJob(project, models, bool(replays) or report.run.runner == "native", replays)
        job.left_out = {result.rule_id for result in report.causal_results if result.classification == "not-run"}
        job.carry_out(snapshot, (), [report, *earlier_reports(project)], job.budget(), None)
    except UsageError as error:
        failure = Notice(code="suggest-failed", message=f"--suggest drafted nothing: {error}")
        return _warned(report, [*models.notices, failure])
    total = spent + job.usage
    usage = {
        "executions": before.executions + job.executions,
        "requests": before.requests + job.usage.requests,
        "input_tokens": total.input_tokens,
        "output_tokens": total.output_tokens,
        "cost_usd": total.cost_usd,
        "seconds": round(before.seconds + job.seconds, 3),
    }
    report = report.model_copy(update={"usage": before.model_copy(update=usage)})
    return _warned(report, job.warnings + models.notices)
