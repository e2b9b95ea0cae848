"""Turn what a job found into its records, and store them."""

from collections.abc import Sequence
from typing import TypeVar

from causeval.files import write_text
from causeval.model.evals import Outcome
from causeval.model.report import Report
from causeval.model.rules import Rule
from causeval.model.versions import ChangedResult, CompareReport, NamedRule, PruneReport, SideResult
from causeval.pipeline.store import Store
from causeval.redact import excerpt, redact, redact_data
from causeval.reports.versions.rendering import render_view
from causeval.reports.versions.views import view_of
from causeval.verifier.counts import Counts
from causeval.verifier.lab import Lab
from causeval.verifier.versions.differences import Difference

_Report = TypeVar("_Report", CompareReport, PruneReport)

_LONGEST_TEXT = 600
_TOUCHY = "It fails on this exact wording, but unrelated edits make it pass or fail too."


def named(rule: Rule) -> NamedRule:
    return NamedRule(rule_id=rule.id, file=rule.source.file, line=rule.source.line_start, text=rule.quote)


def changed_result(difference: Difference, lab: Lab) -> ChangedResult:
    criterion, is_better = difference.criterion, difference.kind == "better"
    status = "no-evidence" if difference.kind == "errors" else "fail"
    runs = [
        *difference.after,
        *difference.before,
        *(run.outcome for run in (difference.trial.runs if difference.trial else ())),
    ]
    detail = next((outcome.detail for outcome in runs if outcome.status == status), None)
    if criterion.holds and difference.kind != "errors":
        detail = f"The answer {criterion.breach}."
    return ChangedResult(
        eval_id=criterion.eval_id,
        before=_side(difference.before, "fail" if is_better else "pass"),
        after=_side(difference.after, "pass" if is_better else "fail"),
        detail=_TOUCHY if difference.now_always_fails else _shortened(detail),
        rule=named(lab.rule(criterion.rule_id)) if criterion.rule_id else None,
        now_always_fails=difference.now_always_fails,
    )


def _side(outcomes: Sequence[Outcome], telling_status: str) -> SideResult:
    counts, shown = Counts.of(outcomes), min(outcomes, key=lambda outcome: outcome.status != telling_status)
    return SideResult(passes=counts.passes, runs=counts.runs, answer=_shortened(shown.output))


def _shortened(text: str | None) -> str | None:
    return text and excerpt(redact(text), _LONGEST_TEXT)


def publish_result(result: _Report, store: Store, report: Report) -> _Report:
    """It gets a JSON and a Markdown file of its own, and a place in `report`, which is of the present prompts."""
    result = result.model_validate(redact_data(result.model_dump()))
    view = view_of(result)
    write_text(store.folder / f"{view.command}.json", result.model_dump_json(indent=2) + "\n")
    write_text(store.folder / f"{view.command}.md", render_view(view))
    store.amend(report.model_copy(update={view.command: result}))
    return result
