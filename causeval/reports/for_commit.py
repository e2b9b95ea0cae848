"""The form of a report that is safe to commit as a baseline."""

from causeval.model.report import CausalResult, Evidence, Report
from causeval.reports.wording import wordings

# The fields to keep are listed, and not those to drop, so that a new field of a result cannot leak an answer.
_KEPT_FIELDS = set(
    """rule_id classification mapped_eval_ids killed_by reached_by diff undecided reused_from pooled diagnosis effect
    redundant_with per_eval""".split()
)


def without_answers(report: Report) -> Report:
    """The report with its rules, evals, verdicts and counts, but with no model's answer and no tool's message."""
    words = wordings(report)

    def stripped(result: CausalResult) -> CausalResult:
        evidence = Evidence.model_validate(result.evidence.model_dump(exclude={"runs"}))
        sentence = f"{words[result.classification].words}."
        return CausalResult(**result.model_dump(include=_KEPT_FIELDS), interpretation=sentence, evidence=evidence)

    fields = {
        "causal_results": list(map(stripped, report.causal_results)),
        "first_pass": report.first_pass and report.first_pass.model_copy(update={"messages": {}}),
        "changes": None,
        "gaps": [],
        "drafts": [],
        "warnings": [],
    }
    return report.model_copy(update=fields)
