"""Sum a report up by section or by skill."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from causeval.model.report import Report
from causeval.model.rules import Rule
from causeval.reports.overview import RuleStatus, State, statuses

_NO_SECTION = "(no heading)"


@dataclass(frozen=True)
class RuleGroup:
    """Some rules that belong together. Those that were not run count in no figure."""

    title: str
    rules: Sequence[RuleStatus]

    @property
    def states(self) -> Counter[State]:
        return Counter(status.state for status in self.rules)

    @property
    def counted(self) -> int:
        return len(self.rules) - self.states["not-run"]

    @property
    def protected(self) -> int:
        """Those that are covered or, after a scan, linked."""
        return self.states["causally-covered"] + self.states["linked"]

    @property
    def high_risk_unprotected(self) -> int:
        return sum(
            status.is_gap and status.rule.is_high_risk and not status.rule.accepted_risk for status in self.rules
        )


@dataclass(frozen=True)
class Breakdown:
    """A table that every rendering can show."""

    title: str
    columns: tuple[str, ...]
    rows: list[tuple[str, int, int, int]]
    rule_ids: dict[str, list[str]]
    """By the title of each row."""

    def riskiest(self, most: int) -> list[tuple[str, int, int, int]]:
        """At most this many rows, in their order. The last one sums up those that are left out."""
        if len(self.rows) <= most:
            return self.rows
        kept = sorted(self.rows, key=lambda row: (-row[3], row[2] - row[1]))[: most - 1]
        rest = [row for row in self.rows if row not in kept]
        rules, protected, exposed = (sum(column) for column in zip(*(row[1:] for row in rest), strict=True))
        return [*(row for row in self.rows if row in kept), (f"and {len(rest)} more", rules, protected, exposed)]


def by_section(report: Report) -> list[RuleGroup]:
    """In the order of the prompt. A section is the outermost heading that tells a file's rules apart."""
    in_file: dict[str, list[Rule]] = {}
    for rule in report.rules:
        in_file.setdefault(rule.source.file, []).append(rule)
    depths = {file: _depth_of_sections(rules) for file, rules in in_file.items()}

    def title(rule: Rule) -> str:
        above = rule.section[: depths[rule.source.file] + 1]
        section = above[-1] if above else _NO_SECTION
        return section if len(in_file) == 1 else f"{rule.source.file}: {section}"

    return _grouped(report, title)


def by_skill(report: Report) -> list[RuleGroup]:
    return _grouped(report, lambda rule: rule.skill or rule.source.file)


def breakdown(report: Report) -> Breakdown | None:
    """A row for each of several skills, or else for each section. None if there would be only one."""
    is_many = len({rule.skill for rule in report.rules} - {None}) > 1
    name, groups = ("Skill", by_skill(report)) if is_many else ("Section", by_section(report))
    rows = [
        (group.title, group.counted, group.protected, group.high_risk_unprotected) for group in groups if group.counted
    ]
    columns = (name, "Rules", "Protected" if report.run.mode == "verify" else "Linked", "High-risk gaps")
    rule_ids = {group.title: [status.rule.id for status in group.rules] for group in groups}
    return Breakdown(f"By {name.lower()}", columns, rows, rule_ids) if len(rows) > 1 else None


def _depth_of_sections(rules: Sequence[Rule]) -> int:
    """How many headings, such as the document's title, stand above all the sections."""
    depth = 0
    while len({rule.section[depth] for rule in rules if len(rule.section) > depth}) == 1:
        depth += 1
    return depth


def _grouped(report: Report, title: Callable[[Rule], str]) -> list[RuleGroup]:
    groups: dict[str, list[RuleStatus]] = {}
    for status in statuses(report):
        groups.setdefault(title(status.rule), []).append(status)
    return [RuleGroup(name, rules) for name, rules in groups.items()]
