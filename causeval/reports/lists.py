"""The lists that a report shows beside its rules. Every rendering gives them the same titles and lines."""

from collections.abc import Sequence
from typing import NamedTuple

from causeval.model.base import Notice
from causeval.model.report import Report
from causeval.reports.sections import by_section
from causeval.reports.wording import count


class TitledList(NamedTuple):
    """A list with a title. It is not shown if it has no lines."""

    title: str
    lines: Sequence[str]
    meaning: str = ""


def counted(title: str, lines: Sequence[str]) -> TitledList:
    return TitledList(f"{title} ({len(lines):,})", lines)


def warnings(notices: Sequence[Notice]) -> TitledList:
    return counted("Warnings", [f"{notice.code}: {notice.message}" for notice in notices])


def sent_texts(report: Report) -> TitledList:
    lines = [f"{text.role}: {text.name}, line {text.line}: {text.opening}" for text in report.sent_texts]
    return counted("Texts that the suite sent", lines)


def tests_not_passing(report: Report) -> TitledList:
    """The tests that did not pass in the first pass, failures first, each with its own message."""
    seen = report.first_pass
    if seen is None:
        return TitledList("", [])
    groups = {"failed": seen.failed, "ended in an error": seen.errored, "skipped": seen.skipped}
    lines = [
        ": ".join(filter(None, (f"{eval_id} {result}", " ".join(seen.messages.get(eval_id, "").split()))))
        for result, eval_ids in groups.items()
        for eval_id in eval_ids
    ]
    counts = ", ".join(f"{len(eval_ids):,} {result}" for result, eval_ids in groups.items() if eval_ids)
    title = f"On the prompt as it is: of {count(seen.passed + len(lines), 'test')}, {counts}"
    return TitledList(title, lines, "A test can protect a rule only if it passes with the rule in place.")


def skill_findings(report: Report) -> list[TitledList]:
    """What a skill's author wants to know first: which statements and which sections make no difference."""
    if report.run.mode != "verify" or not any(rule.skill is not None for rule in report.rules):
        return []
    words = {case["id"]: case.get("description") or case["id"] for case in report.evals}
    statements = TitledList(
        f"Statements that pass with no skill at all ({len(report.pass_without_skill):,} of {len(words):,})",
        [f"{words[eval_id]} ({eval_id})" for eval_id in report.pass_without_skill],
        "The model does this untold, so they cannot show that the skill helps.",
    )
    sections = by_section(report)
    unnoticed = [
        f"{title} ({count(len(rules), 'rule')})"
        for title, rules in sections.items()
        if all(status.state in ("uncovered", "pseudo-covered") for status in rules)
    ]
    whole_sections = TitledList(
        f"Sections that no statement needs ({len(unnoticed):,} of {len(sections):,})",
        unnoticed if len(sections) > 1 else [],
        "No statement failed for the loss of any rule in them.",
    )
    return [finding for finding in (statements, whole_sections) if finding.lines]
