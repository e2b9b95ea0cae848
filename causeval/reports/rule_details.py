"""All that is known of one rule, as `show --json` prints it for a script or a coding agent."""

from collections.abc import Sequence
from typing import Any, Literal

from causeval.model.base import Record
from causeval.model.drafts import Draft
from causeval.model.report import CausalResult, Report, RunRecord
from causeval.model.rules import Rule
from causeval.reports.overview import statuses

_MOST_ANSWERS = 10


class NearTest(Record):
    id: str
    why: str
    eval: dict[str, Any]
    """As in report.json. A test's code is under `vars.source`."""


class RuleDetails(Record):
    schema_version: Literal[1] = 1
    rule: Rule
    state: str
    """The rule's verdict. After a scan, `linked` or `uncovered`."""
    why: str
    advice: str
    notes: list[str]
    nearest_tests: list[NearTest]
    answers_with_rule: list[RunRecord]
    answers_without_rule: list[RunRecord]
    result: CausalResult | None
    drafts: list[Draft]
    verify_command: str


def details_of(report: Report, rule: Rule, nearest: Sequence[tuple[str, str]]) -> RuleDetails:
    """Gather a rule's details. `nearest` holds the id of each related test, and why it is related."""
    status = next(status for status in statuses(report) if status.rule.id == rule.id)
    runs, evals = status.result.evidence.runs if status.result else [], {case["id"]: case for case in report.evals}

    def answers(*sides: str) -> list[RunRecord]:
        distinct = {(run.eval_id, run.status, run.output): run for run in runs if run.side in sides}
        return list(distinct.values())[:_MOST_ANSWERS]

    return RuleDetails(
        rule=rule,
        state=status.state,
        why=status.why,
        advice=status.advice,
        notes=status.notes,
        nearest_tests=[NearTest(id=eval_id, why=why, eval=evals[eval_id]) for eval_id, why in nearest],
        answers_with_rule=answers("baseline"),
        answers_without_rule=answers("mutant", "pooled"),
        result=status.result,
        drafts=[draft for draft in report.drafts if draft.rule_id == rule.id],
        verify_command=f"{report.run.commands.get('verify', 'causeval verify')} --rule {rule.stable_key}",
    )
