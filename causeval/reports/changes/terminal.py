"""A diff in the terminal."""

from collections.abc import Iterator, Sequence

from causeval.errors import ExitCode
from causeval.model.changes import Changes, Words
from causeval.reports.changes import outline
from causeval.reports.screen import Piece, Screen


def print_changes(screen: Screen, changes: Changes) -> None:
    screen.line((outline.subject(changes), "bold"))
    if caveat := outline.replay_caveat(changes):
        screen.line((caveat, "yellow"))
    sections = outline.sections(changes)
    for section in sections:
        _print_section(screen, section)
    if changes.loosened:
        screen.heading((f"{outline.LOOSENED} ({len(changes.loosened)})", "bold yellow"))
    for change in changes.loosened:
        screen.line((f"! {change.key}", "yellow"), f": {change.message}", indent=2, hang=2)
    if changes.weakened_evals:
        screen.heading((f"Evals that lost assertions ({len(changes.weakened_evals)})", "bold yellow"))
    for case in changes.weakened_evals:
        screen.line((f"! {case.id}", "yellow"), f": {outline.weakening(case)}", indent=2, hang=2)
    if not sections:
        screen.heading(outline.nothing_happened(changes))
    screen.warnings(changes.warnings)
    screen.heading((outline.tally(changes), "bold"))
    for line in outline.figures(changes):
        screen.line(line)
    print_failures(screen, changes)
    if steps := outline.next_steps(changes):
        screen.heading(("What to do next", "bold"))
    for step in steps:
        screen.line(step, indent=2, hang=2)


def print_failures(screen: Screen, changes: Changes) -> None:
    """Why the exit code is not 0."""
    for reason in changes.failed_gates:
        screen.line(("Gate failed: ", "bold red"), reason)
    if changes.exit_code == ExitCode.INCOMPLETE:
        reasons = [
            notice.message for notice in changes.warnings if notice.code in ("analysis-failed", "report-incomplete")
        ]
        screen.line(("Incomplete: ", "bold blue"), " ".join(reasons))


def _print_section(screen: Screen, section: outline.Section) -> None:
    screen.heading((f"{section.title} ({len(section.entries)})", f"bold {section.colour}"))
    width = max(len(entry.rule.id) for entry in section.entries)
    for entry in section.entries:
        rule = entry.rule
        screen.line(
            (f"{section.symbol} {rule.id:{width}} ", section.colour),
            (f"{rule.severity:9}", "bold" if rule.is_high_risk else "dim"),
            *_marked(entry.words),
            (f"  ({entry.place})", "dim"),
            indent=2,
            hang=width + 12,
        )
        for note in entry.notes:
            screen.line((note, "dim"), indent=width + 14)


def _marked(stretches: Sequence[Words]) -> Iterator[Piece]:
    """As `git diff --word-diff` does, so that a log without colour reads as well."""
    for kind, text, gap in outline.spaced(stretches):
        yield {"kept": (text, ""), "removed": (f"[-{text}-]", "red"), "added": (f"{{+{text}+}}", "green")}[kind]
        yield gap
