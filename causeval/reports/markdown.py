"""The summary for a pull request or a CI job. It always fits in one GitHub comment."""

from collections import Counter
from collections.abc import Sequence

from causeval.model.drafts import HEADING
from causeval.model.report import Report
from causeval.reports import overview
from causeval.reports.first_pass import summarise_first_pass
from causeval.reports.markdown_text import escape, fenced
from causeval.reports.overview import RuleStatus, Standing, clipped
from causeval.reports.sections import breakdown
from causeval.reports.skill_findings import skill_findings
from causeval.reports.wording import PROOFS, mutation_of
from causeval.text import first_few

_SYMBOLS: dict[Standing, str] = {
    "already-broken": "🔥",
    "harmful": "🔥",
    "blind-spot": "⚠️",
    "not-exercised": "❌",
    "obeyed-anyway": "🟰",
    "uncovered": "❌",
    "pseudo-covered": "⚠️",
    "flaky": "🎲",
    "indeterminate": "❔",
    "causally-covered": "✅",
    "linked": "🔗",
    "not-run": "➖",
}
_MOST_IDS = 6
_MAX_TEXT = 240
_MAX_OUTPUT = 600
_MAX_ROWS = 30
# Bytes for each list. Together they stay under the 65,536 that a comment may hold.
_ROOM_FOR_GAPS, _ROOM_FOR_OTHERS = 20_000, 5_000


def render_markdown(report: Report) -> str:
    rules = overview.statuses(report)
    gaps = overview.work_queue(rules)
    figures = overview.figures(report)
    states, titles = Counter(status.standing for status in rules), overview.standings(report)
    caveats = (f"> **{caveat.title}:** {_text(caveat.text)}" for caveat in overview.caveats(report))
    blocks = [
        f"## causeval: {figures[0].value} {figures[0].name.lower()}",
        " · ".join([f"**{_text(overview.subject(report))}**", *map(_text, overview.setting(report))]),
        _first_pass(report),
        "\n>\n".join(caveats),
        "\n".join(f"- **{figure.name}: {figure.value}** ({figure.meaning})" for figure in figures),
        " · ".join(f"{_SYMBOLS[state]} {titles[state].words}: {states[state]:,}" for state in titles if states[state]),
        overview.trace_note(report) or "",
        _skill_findings(report),
    ]
    if table := breakdown(report):
        rows = [f"| {_text(title)} | {' | '.join(map(str, numbers))} |" for title, *numbers in table.rows]
        blocks += [f"### {table.title}", f"| {' | '.join(table.columns)} |\n|---|--:|--:|--:|\n{_fitted(rows)}"]
    if gaps:
        blocks += [f"### Gaps ({len(gaps):,})", _table(report, gaps, _ROOM_FOR_GAPS)]
        blocks += ["### What to do next", _next_steps(gaps)]
    if note := overview.drafts_note(report):
        drafts = [
            f"- **{_text(draft.rule_id or draft.rule)}** {PROOFS[draft.proof].words}: {_text(draft.input)}"
            for draft in report.drafts
        ]
        blocks += [f"### {HEADING}", note, _fitted(drafts)]
    if report.warnings:
        warnings = [f"- {_text(notice.code)}: {_text(notice.message)}" for notice in report.warnings]
        blocks += ["### Warnings", _fitted(warnings)]
    if outputs := _violating_outputs(gaps):
        blocks.append(_folded("Outputs that break a rule and still passed", len(outputs), _fitted(outputs)))
    for state in ("causally-covered", "linked"):
        if fine := [status for status in rules if status.standing == state]:
            blocks.append(_folded(fine[0].title, len(fine), _table(report, fine, _ROOM_FOR_OTHERS)))
    if sent := [f"- {text.role}: {_text(f'{text.file}:{text.line} {text.opening}')}" for text in report.sent_texts]:
        blocks.append(_folded("Texts that the suite sent", len(sent), _fitted(sent)))
    if idle := [f"- {_text(eval_id)}" for eval_id in report.idle_evals]:
        blocks.append(_folded(f"Evals that detected no {mutation_of(report).noun}", len(idle), _fitted(idle)))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _first_pass(report: Report) -> str:
    if not (summary := summarise_first_pass(report)):
        return ""
    tests = _fitted([f"- {_text(line)}" for line in summary.tests])
    return f"**On the prompt as it is:** {summary.headline}\n\n{tests}"


def _skill_findings(report: Report) -> str:
    return "\n\n".join(
        f"### {finding.title}\n\n{finding.meaning}\n\n{_fitted([f'- {_text(line)}' for line in finding.lines])}"
        for finding in skill_findings(report)
    )


def _text(text: str) -> str:
    return escape(clipped(text, _MAX_TEXT))


def _table(report: Report, rules: Sequence[RuleStatus], room: int) -> str:
    one_file = report.rules[0].source.file == report.rules[-1].source.file

    def row(status: RuleStatus) -> str:
        rule = status.rule
        place = str(rule.source.line_start) if one_file else _text(f"{rule.source.file}:{rule.source.line_start}")
        severity = f"**{rule.severity}**" if rule.is_high_risk else rule.severity
        is_plain_gap = status.state == "uncovered" and not (status.result and status.result.is_never_sent)
        evidence = status.notes if is_plain_gap else [status.why, *status.notes]
        about = [f"**{_text(rule.id)}** {_text(rule.statement)}", *(f"<sub>{_text(note)}</sub>" for note in evidence)]
        return f"| {_SYMBOLS[status.standing]} {status.title} | {'<br>'.join(about)} | {severity} | {place} |"

    rows = _fitted([row(status) for status in rules[:_MAX_ROWS]], room, len(rules))
    return f"| Verdict | Rule | Severity | Line |\n|---|---|---|---|\n{rows}"


def _next_steps(gaps: Sequence[RuleStatus]) -> str:
    by_advice: dict[str, list[str]] = {}
    for status in gaps:
        by_advice.setdefault(status.advice, []).append(status.rule.id)
    return "\n".join(f"- **{_text(first_few(ids, _MOST_IDS))}:** {advice}" for advice, ids in by_advice.items())


def _violating_outputs(gaps: Sequence[RuleStatus]) -> list[str]:
    outputs = ((status.rule, status.result.violating_output) for status in gaps if status.result)
    return [
        f"**{_text(rule.id)}** {_text(rule.statement)}\n\n{fenced(clipped(output, _MAX_OUTPUT), 'text')}\n"
        for rule, output in outputs
        if output
    ]


def _fitted(lines: Sequence[str], room: int = _ROOM_FOR_OTHERS, total: int = 0) -> str:
    kept = []
    for line in lines[:_MAX_ROWS]:
        room -= len(line.encode()) + 1
        if room < 0:
            break
        kept.append(line)
    if left_out := (total or len(lines)) - len(kept):
        kept += ["", f"And {left_out:,} more: see `report.html`."]
    return "\n".join(kept)


def _folded(title: str, number: int, body: str) -> str:
    return f"<details><summary>{title} ({number:,})</summary>\n\n{body}\n\n</details>"
