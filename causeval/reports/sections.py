"""Sum a report up by section or by skill."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from causeval.model.report import Report
from causeval.model.rules import Rule
from causeval.reports.overview import RuleStatus, statuses

_NO_SECTION = "(no heading)"


class SectionRow(NamedTuple):
    title: str
    rule_ids: list[str]
    counted: int
    """How many of the rules count in the figures. Rules that were not run do not."""
    protected: int
    """How many of the rules are covered or, after a scan, linked."""
    high_risk_gaps: int


class Breakdown(NamedTuple):
    """A table that every rendering can show."""

    title: str
    columns: tuple[str, ...]
    rows: list[SectionRow]

    def riskiest(self, most: int) -> list[SectionRow]:
        """At most this many rows, in their order. The last one sums up those that are left out."""
        if len(self.rows) <= most:
            return self.rows
        kept = sorted(self.rows, key=lambda row: (-row.high_risk_gaps, row.protected - row.counted))[: most - 1]
        rest = [(row.counted, row.protected, row.high_risk_gaps) for row in self.rows if row not in kept]
        others = SectionRow(f"and {len(rest)} more", [], *map(sum, zip(*rest, strict=True)))
        return [*(row for row in self.rows if row in kept), others]


def by_section(report: Report) -> dict[str, list[RuleStatus]]:
    """The rules by section, in the prompt's order. Sections are the outermost headings that differ within a file."""
    in_file: dict[str, list[Rule]] = {}
    for rule in report.rules:
        in_file.setdefault(rule.source.file, []).append(rule)
    depths = {file: _depth_of_sections(rules) for file, rules in in_file.items()}

    def title(rule: Rule) -> str:
        above = rule.section[: depths[rule.source.file] + 1]
        if len(in_file) == 1:
            return above[-1] if above else _NO_SECTION
        return ": ".join([rule.source.file, *above[-1:]])

    return _grouped(report, title)


def breakdown(report: Report) -> Breakdown | None:
    """A row for each of several skills, or else for each section. None if there would be only one."""
    if len({rule.skill for rule in report.rules} - {None}) > 1:
        name, groups = "Skill", _grouped(report, lambda rule: rule.skill or rule.source.file)
    else:
        name, groups = "Section", by_section(report)
    rows = [row for title, rules in groups.items() if (row := _row(title, rules)).counted]
    columns = (name, "Rules", "Protected" if report.run.mode == "verify" else "Linked", "High-risk gaps")
    return Breakdown(f"By {name.lower()}", columns, rows) if len(rows) > 1 else None


def _row(title: str, rules: Sequence[RuleStatus]) -> SectionRow:
    return SectionRow(
        title,
        [status.rule.id for status in rules],
        sum(status.state != "not-run" for status in rules),
        sum(status.state in ("causally-covered", "linked") for status in rules),
        sum(status.is_gap and status.rule.is_high_risk and not status.rule.accepted_risk for status in rules),
    )


def _depth_of_sections(rules: Sequence[Rule]) -> int:
    """How many headings, such as the document's title, stand above all the sections."""
    depth = 0
    while len({rule.section[depth] for rule in rules if len(rule.section) > depth}) == 1:
        depth += 1
    return depth


def _grouped(report: Report, title: Callable[[Rule], str]) -> dict[str, list[RuleStatus]]:
    groups: dict[str, list[RuleStatus]] = {}
    for status in statuses(report):
        groups.setdefault(title(status.rule), []).append(status)
    return groups
