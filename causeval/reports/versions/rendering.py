"""A view of `compare` or `prune` on one screen of a terminal, and as Markdown. page/view.html.j2 has its HTML."""

from functools import partial

from causeval.redact import excerpt
from causeval.reports.lists import warnings
from causeval.reports.markdown_blocks import document, fitted, inline, section
from causeval.reports.markdown_text import escape, fenced
from causeval.reports.screen import Screen
from causeval.reports.versions.views import Group, View

_COLOURS = {"fail": "red", "pass": "green", "no-evidence": "blue", "weak": "default"}
_LINES_ON_A_SCREEN = 38
_MOST_ITEMS, _LONGEST_LINE = 25, 300
# Bytes. All groups together fit into a comment on a pull request.
_ROOM_FOR_A_GROUP = 10_000


def print_view(screen: Screen, view: View) -> None:
    """The last groups matter least, so they are the first to be shortened."""
    limits = [min(len(group.items), _MOST_ITEMS) for group in view.groups]
    while max(limits, default=0) > 1 and screen.lines_taken(partial(_draw, view, limits)) > _LINES_ON_A_SCREEN:
        limits[max(place for place, limit in enumerate(limits) if limit > 1)] -= 1
    _draw(view, limits, screen)


def _draw(view: View, limits: list[int], screen: Screen) -> None:
    screen.line((view.headline, f"bold {_COLOURS[view.tone]}"))
    for note in view.notes:
        screen.line((note, "dim"))
    for group, limit in zip(view.groups, limits, strict=True):
        screen.heading((f"{group.title} ({len(group.items):,})", f"bold {_COLOURS[group.tone]}"))
        if group.note:
            screen.line(excerpt(group.note, _LONGEST_LINE), indent=2)
        for item in group.items[:limit]:
            screen.line((excerpt(item.name), "bold"), f"  {item.summary}", indent=2, hang=2)
            for line in item.lines:
                screen.line(excerpt(line, _LONGEST_LINE), indent=4, hang=2)
        if more := len(group.items) - limit:
            screen.line((f"and {more:,} more, in the report", "dim"), indent=2)
    for place, (name, old, new, change) in enumerate(view.usage):
        (screen.line if place else screen.heading)(
            (f"{name:<14}{old:>11}{new:>11}{change:>8}", "" if place else "bold")
        )
    screen.warnings(view.warnings)
    if view.next_command:
        screen.heading(("To apply it, in the project's folder", "bold"))
        screen.command(view.next_command)


def render_view(view: View) -> str:
    rows = [f"| {' | '.join(map(escape, row))} |" for row in view.usage]
    blocks = [
        f"## causeval {view.command}: {escape(view.headline)}",
        *map(escape, view.notes),
        *map(_group, view.groups),
        "\n".join([rows[0], "|---|--:|--:|--:|", *rows[1:]]) if rows else "",
        section(warnings(view.warnings)),
        fenced(view.next_command, "sh") if view.next_command else "",
    ]
    return document(blocks)


def _group(group: Group) -> str:
    items = [
        "\n  - ".join([f"- **{inline(item.name)}** {inline(item.summary)}".rstrip(), *map(inline, item.lines)])
        for item in group.items
    ]
    blocks = f"### {group.title} ({len(group.items):,})", inline(group.note), fitted(items, _ROOM_FOR_A_GROUP)
    return "\n\n".join(filter(None, blocks))
