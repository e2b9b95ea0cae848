"""The form of a report that is safe to commit as a baseline."""

from causeval.model.report import CausalResult, Evidence, Report
from causeval.reports.wording import wordings

# Only what is named here is kept, so that a new field of a result cannot bring an answer with it.
_WITHOUT_TEXT = set(
    """rule_id classification mapped_eval_ids killed_by reached_by diff undecided reused_from pooled diagnosis effect
    redundant_with per_eval""".split()
)


def without_answers(report: Report) -> Report:
    """It keeps the rules, the evals, the verdicts and the counts. No model's answer and no tool's message stays."""
    words = wordings(report)

    def stripped(result: CausalResult) -> CausalResult:
        evidence = Evidence.model_validate(result.evidence.model_dump(exclude={"runs"}))
        sentence = f"{words[result.classification].words}."
        return CausalResult(**result.model_dump(include=_WITHOUT_TEXT), interpretation=sentence, evidence=evidence)

    fields = {
        "causal_results": list(map(stripped, report.causal_results)),
        "first_pass": report.first_pass and report.first_pass.model_copy(update={"messages": {}}),
        "changes": None,
        "gaps": [],
        "drafts": [],
        "warnings": [],
    }
    return report.model_copy(update=fields)
