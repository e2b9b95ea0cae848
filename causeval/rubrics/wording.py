"""Words and figures that the terminal and the page of a rubric run share."""

from collections import Counter

from causeval.reports.wording import count
from causeval.rubrics.results import CheckStatus, ChosenOption, RubricCheck, RubricRun, RubricSummary

SIMULATED = "SIMULATED: fixtures gave these answers. No judge ran, so they say nothing about quality."
WORST_FIRST: tuple[CheckStatus, ...] = ("fail", "error", "review", "pass", "skipped")


def share(value: float | None) -> str:
    """A percentage that is never rounded to 0% or 100%."""
    if value is None:
        return "n/a"
    return f"{min(max(value, 0.001), 0.999):.1%}" if 0 < value < 1 else f"{value:.0%}"


def urgency(check: RubricCheck) -> tuple[int, bool]:
    return WORST_FIRST.index(check.status), check.severity != "critical"


def listed(answer: ChosenOption) -> str:
    return ", ".join(f"{label} {probability:.2f}" for label, probability in answer.probabilities.items())


def setting(run: RubricRun) -> list[str]:
    sources = Counter(case.request.probabilities_from for case in run.cases if case.request)
    named = [source for source in ("logprobs", "samples") if sources[source]]
    judge = "no judge" if run.provider.id == "none" else f"judge: {run.provider.model} ({run.provider.id})"
    return [
        count(len(run.cases), "case"),
        count(len(run.rubrics), "rubric"),
        judge + (f", by {' and '.join(named)}" if named else ""),
    ]


def spending(run: RubricRun, summary: RubricSummary) -> list[str]:
    if run.simulated or not summary.usage.requests:
        return []
    cost = (run.cost or {}).get("estimatedUsd")
    price = f"about ${cost:.{4 if cost >= 0.001 else 6}f}" if isinstance(cost, float | int) else "cost unknown"
    return [
        count(summary.usage.requests, "request"),
        count(summary.usage.input_tokens, "input token"),
        "no cost" if cost == 0 else price,
        f"median {summary.latency_ms['p50']:,.0f} ms a case",
    ]
