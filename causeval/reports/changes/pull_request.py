"""A scan or a verification as the comment on a pull request. It leads with what the change did."""

from causeval.model.report import Report
from causeval.reports import overview
from causeval.reports.changes import markdown, outline
from causeval.reports.changes.markdown import LinkTo, inline
from causeval.reports.markdown import render_markdown
from causeval.reports.wording import count


def render_comment(report: Report, link_to: LinkTo | None = None) -> str:
    """A report that was compared with nothing has no news, so it is shown whole."""
    changes = report.changes
    if changes is None:
        return render_markdown(report)
    caveats = overview.caveats(report)
    figures = [f"{figure.name}: {figure.value} ({figure.meaning})" for figure in overview.figures(report)]
    undecided = sum(result.undecided for result in report.causal_results)
    trouble = f", {count(undecided, 'rule')} undecided" if undecided else ""
    blocks = [
        f"## causeval: {markdown.headline(changes)}{trouble}",
        "\n>\n".join(f"> **{caveat.title}:** {inline(caveat.text)}" for caveat in caveats),
        *markdown.news(changes, link_to),
        _old_gaps(report),
        "\n".join(f"- {inline(line)}" for line in (f"Compared with {changes.before.label}", *figures)),
        *markdown.closing(changes, report.warnings),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _old_gaps(report: Report) -> str:
    assert report.changes
    listed = {
        entry.rule.id for section in outline.sections(report.changes) if section.is_gap for entry in section.entries
    }
    gaps = [
        status.rule
        for status in overview.statuses(report)
        if status.is_gap and status.rule.id not in listed and not (status.result and status.result.undecided)
    ]
    if not gaps:
        return ""
    risky = sum(rule.is_high_risk for rule in gaps)
    return f"Older than this change: {count(len(gaps), 'gap')}, {risky:,} of high risk. `report.html` lists them."
