"""What a change did, as Markdown for a pull request or a CI job."""

from collections.abc import Callable, Sequence

from causeval.model.changes import Changes, Words
from causeval.model.report import Report
from causeval.model.rules import Source
from causeval.reports import lists, overview
from causeval.reports.changes import outline
from causeval.reports.markdown import render_markdown
from causeval.reports.markdown_blocks import (
    LONGEST_TEXT,
    ROOM_FOR_A_LIST,
    bullets,
    document,
    fitted,
    inline,
    quoted,
    rule_cells,
    section,
)
from causeval.reports.wording import count

_TAGS = {"removed": "del", "added": "ins"}

LinkTo = Callable[[Source, str | None], str]
"""Gives the address of a rule's lines. The second argument is a commit, or None for the files under review."""


def changes_markdown(changes: Changes, link_to: LinkTo | None = None) -> str:
    return document(
        [
            f"## causeval: {_headline(changes)}",
            quoted(outline.caveats(changes)),
            *_change_blocks(changes, link_to),
            outline.nothing_happened(changes),
            bullets([outline.subject(changes), outline.tally(changes), *outline.figures(changes)]),
            _next_steps(changes),
            section(lists.warnings(changes.warnings)),
        ]
    )


def render_comment(report: Report, link_to: LinkTo | None = None) -> str:
    """A scan or a verification as a comment that leads with the change. With no comparison, it is the full report."""
    changes = report.changes
    if changes is None:
        return render_markdown(report)
    undecided = sum(result.undecided for result in report.causal_results)
    trouble = f", {count(undecided, 'rule')} undecided" if undecided else ""
    return document(
        [
            f"## causeval: {_headline(changes)}{trouble}",
            quoted(overview.caveats(report)),
            *_change_blocks(changes, link_to),
            _old_gaps(report, changes),
            bullets([f"Compared with {changes.before.label}", *overview.figures(report)]),
            _next_steps(changes),
            section(lists.warnings(report.warnings)),
        ]
    )


def _headline(changes: Changes) -> str:
    risky = sum(rule.is_high_risk and rule not in changes.unproven for rule in changes.new_uncovered)
    tallies = (
        (risky, "new high-risk rule", "unprotected"),
        (len(changes.newly_unprotected), "rule", "lost protection"),
        (len(changes.protected_removals), "protected rule", "removed"),
        (len(changes.unproven), "rule", "unproven"),
        (len(changes.loosened), "setting", "loosened"),
    )
    found = [f"{count(number, noun)} {what}" for number, noun, what in tallies if number]
    edits = {"added": len(changes.added), "changed": len(changes.changed), "removed": len(changes.removed)}
    plain = [f"{count(number, 'rule')} {what}" for what, number in edits.items() if number]
    return ", ".join(found or plain) or "no rule changed"


def _change_blocks(changes: Changes, link_to: LinkTo | None) -> list[str]:
    """The blocks that say what the change did, the most serious first."""

    def row(entry: outline.OutlineEntry) -> str:
        place = inline(entry.place)
        commit = (changes.before if entry.is_removed else changes.after).commit
        # A stored report does not record its commit, so a removed rule that is known only from it gets no link.
        if link_to and (commit or not entry.is_removed):
            place = f"[{place}]({link_to(entry.rule.source, commit)})"
        return rule_cells(entry.rule, _marked(entry.words), entry.notes, place)

    blocks = []
    for group in outline.sections(changes):
        rows = fitted(list(map(row, group.entries)), ROOM_FOR_A_LIST * (2 if group.is_gap else 1))
        blocks += [f"### {group.title} ({len(group.entries):,})", f"| Rule | Severity | Where |\n|---|---|---|\n{rows}"]
    return [*blocks, *map(section, outline.weakenings(changes))]


def _next_steps(changes: Changes) -> str:
    steps = "\n".join(f"- {step}" for step in outline.next_steps(changes))
    return steps and f"### What to do next\n\n{steps}"


def _old_gaps(report: Report, changes: Changes) -> str:
    listed = {rule.id for rule in changes.gaps}
    gaps = [
        status.rule
        for status in overview.statuses(report)
        if status.is_gap and status.rule.id not in listed and not (status.result and status.result.undecided)
    ]
    if not gaps:
        return ""
    risky = sum(rule.is_high_risk for rule in gaps)
    return f"Older than this change: {count(len(gaps), 'gap')}, {risky:,} of high risk. `report.html` lists them."


def _marked(stretches: Sequence[Words]) -> str:
    pieces: list[str] = []
    room = 2 * LONGEST_TEXT
    for kind, text, gap in outline.spaced(stretches):
        if room < 0:
            return f"{''.join(pieces)} …"
        pieces += [f"<{tag}>{inline(text)}</{tag}>" if (tag := _TAGS.get(kind)) else inline(text), gap]
        room -= len(pieces[-2])
    return "".join(pieces)
