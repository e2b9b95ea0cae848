"""A diff for a pull request or a CI job. It always fits in one GitHub comment."""

from collections.abc import Callable, Sequence

from causeval.model.base import Notice
from causeval.model.changes import Changes, Words
from causeval.model.rules import Source
from causeval.reports.changes import outline
from causeval.reports.markdown_text import escape
from causeval.reports.overview import clipped
from causeval.reports.wording import count

_MAX_TEXT = 600
# Bytes for each list. Together they stay under the 65,536 that a comment may hold.
_ROOM_FOR_GAPS, _ROOM_FOR_OTHERS = 7_000, 3_500
_TAGS = {"removed": "del", "added": "ins"}

LinkTo = Callable[[Source, str | None], str]
"""Gives the address of a rule's lines. The second argument is a commit, or None for the files under review."""


def changes_markdown(changes: Changes, link_to: LinkTo | None = None) -> str:
    caveats = [*(f"Gate failed: {reason}" for reason in changes.failed_gates), outline.replay_caveat(changes)]
    facts = (outline.subject(changes), outline.tally(changes), *outline.figures(changes))
    blocks = [
        f"## causeval: {headline(changes)}",
        "\n>\n".join(f"> {inline(caveat)}" for caveat in caveats if caveat),
        *news(changes, link_to),
        "\n".join(f"- {inline(line)}" for line in facts),
        *closing(changes, changes.warnings),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def headline(changes: Changes) -> str:
    risky = sum(rule.is_high_risk and rule not in changes.unproven for rule in changes.new_uncovered)
    tallies = (
        (risky, "new high-risk rule", "unprotected"),
        (len(changes.newly_unprotected), "rule", "lost protection"),
        (len(changes.protected_removals), "protected rule", "removed"),
        (len(changes.unproven), "rule", "unproven"),
        (len(changes.loosened), "setting", "loosened"),
    )
    found = [f"{count(number, noun)} {what}" for number, noun, what in tallies if number]
    edits = len(changes.added) + len(changes.changed) + len(changes.removed)
    return ", ".join(found) or (f"{count(edits, 'rule')} added, changed or removed" if edits else "no rule changed")


def news(changes: Changes, link_to: LinkTo | None) -> list[str]:
    """The blocks that say what the change did, the worst first."""

    def place(entry: outline.OutlineEntry) -> str:
        # A stored report does not say which commit it is of.
        if link_to is None or (entry.is_removed and changes.before.commit is None):
            return inline(entry.place)
        side = changes.before if entry.is_removed else changes.after
        return f"[{inline(entry.place)}]({link_to(entry.rule.source, side.commit)})"

    blocks = [_table(section, place) for section in outline.sections(changes)]
    if loosened := [f"- **{inline(change.key)}**: {inline(change.message)}" for change in changes.loosened]:
        blocks += [f"### {outline.LOOSENED} ({len(loosened):,})", _fitted(loosened, _ROOM_FOR_OTHERS)]
    if evals := [f"- **{inline(case.id)}**: {inline(outline.weakening(case))}" for case in changes.weakened_evals]:
        blocks += [f"### Evals that lost assertions ({len(evals):,})", _fitted(evals, _ROOM_FOR_OTHERS)]
    return blocks


def closing(changes: Changes, notices: Sequence[Notice]) -> list[str]:
    blocks = []
    if steps := outline.next_steps(changes):
        blocks += ["### What to do next", "\n".join(f"- {step}" for step in steps)]
    if warnings := [f"- {inline(notice.code)}: {inline(notice.message)}" for notice in notices]:
        blocks += ["### Warnings", _fitted(warnings, _ROOM_FOR_OTHERS)]
    return blocks


def inline(text: str) -> str:
    return escape(clipped(text, _MAX_TEXT))


def _table(section: outline.Section, place: Callable[[outline.OutlineEntry], str]) -> str:
    def row(entry: outline.OutlineEntry) -> str:
        rule = entry.rule
        about = [
            f"**{inline(rule.id)}** {_marked(entry.words)}",
            *(f"<sub>{inline(note)}</sub>" for note in entry.notes),
        ]
        severity = f"**{rule.severity}**" if rule.is_high_risk else rule.severity
        return f"| {'<br>'.join(about)} | {severity} | {place(entry)} |"

    rows = _fitted(list(map(row, section.entries)), _ROOM_FOR_GAPS if section.is_gap else _ROOM_FOR_OTHERS)
    return f"### {section.title} ({len(section.entries):,})\n\n| Rule | Severity | Where |\n|---|---|---|\n{rows}"


def _marked(stretches: Sequence[Words]) -> str:
    pieces: list[str] = []
    room = 2 * _MAX_TEXT
    for kind, text, gap in outline.spaced(stretches):
        if room < 0:
            return f"{''.join(pieces)} …"
        pieces += [f"<{tag}>{inline(text)}</{tag}>" if (tag := _TAGS.get(kind)) else inline(text), gap]
        room -= len(pieces[-2])
    return "".join(pieces)


def _fitted(lines: Sequence[str], room: int) -> str:
    for number, line in enumerate(lines):
        room -= len(line.encode()) + 1
        if room < 0:
            return "\n".join([*lines[:number], "", f"And {len(lines) - number:,} more: run `causeval diff`."])
    return "\n".join(lines)
