"""A scan or a verification as Markdown, for a pull request or a CI job."""

from collections import Counter
from collections.abc import Sequence

from causeval.model.drafts import HEADING
from causeval.model.report import Report
from causeval.redact import excerpt
from causeval.reports import lists, overview
from causeval.reports.lists import TitledList
from causeval.reports.markdown_blocks import (
    LONGEST_TEXT,
    ROOM_FOR_A_LIST,
    bullets,
    document,
    fitted,
    folded,
    inline,
    quoted,
    rule_cells,
    section,
)
from causeval.reports.markdown_text import fenced
from causeval.reports.overview import RuleStatus
from causeval.reports.sections import breakdown
from causeval.reports.wording import PROOFS, mutation_of, wordings

_ROOM_FOR_GAPS = 20_000


def render_markdown(report: Report) -> str:
    rules, figures = overview.statuses(report), overview.figures(report)
    gaps, standings = overview.work_queue(rules), Counter(status.standing for status in rules)
    blocks = [
        f"## causeval: {figures[0].value} {figures[0].name.lower()}",
        " · ".join([f"**{inline(overview.subject(report))}**", *map(inline, overview.setting(report))]),
        section(lists.tests_not_passing(report)),
        quoted(overview.caveats(report)),
        "\n".join(f"- **{figure.name}: {figure.value}** ({figure.meaning})" for figure in figures),
        " · ".join(
            f"{wording.symbols.markdown} {wording.words}: {standings[standing]:,}"
            for standing, wording in wordings(report).items()
            if standings[standing]
        ),
        overview.trace_note(report),
        *map(section, lists.skill_findings(report)),
    ]
    if table := breakdown(report):
        rows = [f"| {inline(title)} | {' | '.join(map(str, numbers))} |" for title, _, *numbers in table.rows]
        blocks += [f"### {table.title}", f"| {' | '.join(table.columns)} |\n|---|--:|--:|--:|\n{fitted(rows)}"]
    if gaps:
        steps = [f"- **{inline(ids)}:** {advice}" for advice, ids in overview.rules_by_advice(gaps).items()]
        blocks += [f"### Gaps ({len(gaps):,})", _table(report, gaps, _ROOM_FOR_GAPS)]
        blocks += ["### What to do next", "\n".join(steps)]
    drafts = [f"{draft.rule_id or draft.rule} {PROOFS[draft.proof].words}: {draft.input}" for draft in report.drafts]
    blocks.append(section(TitledList(HEADING, drafts, overview.drafts_note(report))))
    blocks.append(section(lists.warnings(report.warnings)))
    outputs = _violating_outputs(gaps)
    blocks.append(folded(f"Outputs that break a rule and still passed ({len(outputs):,})", fitted(outputs)))
    for standing in ("causally-covered", "linked"):
        if fine := [status for status in rules if status.standing == standing]:
            blocks.append(folded(f"{fine[0].wording.words} ({len(fine):,})", _table(report, fine, ROOM_FOR_A_LIST)))
    idle = lists.counted(f"Evals that detected no {mutation_of(report).noun}", report.idle_evals)
    blocks += [folded(listed.title, bullets(listed.lines)) for listed in (lists.sent_texts(report), idle)]
    return document(blocks)


def _table(report: Report, rules: Sequence[RuleStatus], room: int) -> str:
    def row(status: RuleStatus) -> str:
        rule, wording = status.rule, status.wording
        is_plain_gap = status.state == "uncovered" and not (status.result and status.result.is_never_sent)
        notes = status.notes if is_plain_gap else [status.why, *status.notes]
        cells = rule_cells(rule, inline(rule.statement), notes, inline(overview.place(report, rule.source)))
        return f"| {wording.symbols.markdown} {wording.words} {cells}"

    return f"| Verdict | Rule | Severity | Where |\n|---|---|---|---|\n{fitted(list(map(row, rules)), room)}"


def _violating_outputs(gaps: Sequence[RuleStatus]) -> list[str]:
    outputs = ((status.rule, status.result.violating_output) for status in gaps if status.result)
    return [
        f"**{inline(rule.id)}** {inline(rule.statement)}\n\n{fenced(excerpt(output, LONGEST_TEXT), 'text')}\n"
        for rule, output in outputs
        if output
    ]
