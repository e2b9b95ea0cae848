"""A diff in the terminal."""

from collections.abc import Iterator, Sequence

from causeval.model.changes import Changes, Words
from causeval.reports.changes import outline
from causeval.reports.screen import Screen, Styled
from causeval.reports.terminal import print_caveats, print_list
from causeval.reports.terminal_rules import print_rule_line


def print_changes(screen: Screen, changes: Changes) -> None:
    screen.line((outline.subject(changes), "bold"))
    for section in outline.sections(changes):
        screen.heading((f"{section.title} ({len(section.entries)})", f"bold {section.colour}"))
        width = max(len(entry.rule.id) for entry in section.entries)
        for entry in section.entries:
            label = f"{section.symbol} {entry.rule.id:{width}} ", section.colour
            indent = print_rule_line(screen, label, entry.rule, _marked(entry.words), entry.place)
            for note in entry.notes:
                screen.line((note, "dim"), indent=indent)
    for weakening in outline.weakenings(changes):
        print_list(screen, weakening, "bold yellow")
    if all_clear := outline.nothing_happened(changes):
        screen.heading(all_clear)
    screen.warnings(changes.warnings)
    screen.heading((outline.tally(changes), "bold"))
    for line in outline.figures(changes):
        screen.line(line)
    print_caveats(screen, outline.caveats(changes))
    if steps := outline.next_steps(changes):
        screen.heading(("What to do next", "bold"))
        screen.listing(steps)


def _marked(stretches: Sequence[Words]) -> Iterator[Styled]:
    """Mark removed and added words as `git diff --word-diff` does, so that they show in a log without colour."""
    for kind, text, gap in outline.spaced(stretches):
        yield {"kept": (text, ""), "removed": (f"[-{text}-]", "red"), "added": (f"{{+{text}+}}", "green")}[kind]
        yield gap
