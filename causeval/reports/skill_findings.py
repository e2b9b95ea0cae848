"""What a skill's author wants to know first: which statements and which sections make no difference."""

from typing import NamedTuple

from causeval.model.report import Report
from causeval.reports.sections import by_section
from causeval.reports.wording import count


class SkillFinding(NamedTuple):
    title: str
    meaning: str
    lines: list[str]


def skill_findings(report: Report) -> list[SkillFinding]:
    if report.run.mode != "verify" or not any(rule.skill is not None for rule in report.rules):
        return []
    words = {case["id"]: case.get("description") or case["id"] for case in report.evals}
    statements = SkillFinding(
        f"Statements that pass with no skill at all ({len(report.pass_without_skill):,} of {len(words):,})",
        "The model does this untold, so they cannot show that the skill helps.",
        [f"{words[eval_id]} ({eval_id})" for eval_id in report.pass_without_skill],
    )
    sections = by_section(report)
    unnoticed = [
        f"{section.title} ({count(len(section.rules), 'rule')})"
        for section in sections
        if all(status.state in ("uncovered", "pseudo-covered") for status in section.rules)
    ]
    whole_sections = SkillFinding(
        f"Sections that no statement needs ({len(unnoticed):,} of {len(sections):,})",
        "No statement failed for the loss of any rule in them.",
        unnoticed if len(sections) > 1 else [],
    )
    return [finding for finding in (statements, whole_sections) if finding.lines]
