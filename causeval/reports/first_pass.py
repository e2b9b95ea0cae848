"""What the suite did on the prompts as they are. Every rendering of a report opens with it."""

from typing import NamedTuple

from causeval.model.report import Report
from causeval.reports.wording import count


class FirstPassSummary(NamedTuple):
    headline: str
    tests: list[str]
    """One line for each test that did not pass, with its own message. Failures come first."""


def summarise_first_pass(report: Report) -> FirstPassSummary | None:
    """None when every test passed, or none ran."""
    seen = report.first_pass
    if seen is None:
        return None
    groups = {"failed": seen.failed, "ended in an error": seen.errored, "skipped": seen.skipped}
    tests = [
        ": ".join(filter(None, (f"{eval_id} {result}", " ".join(seen.messages.get(eval_id, "").split()))))
        for result, eval_ids in groups.items()
        for eval_id in eval_ids
    ]
    if not tests:
        return None
    counts = ", ".join(f"{len(eval_ids):,} {result}" for result, eval_ids in groups.items() if eval_ids)
    meaning = "A test can protect a rule only if it passes with the rule in place."
    return FirstPassSummary(f"of {count(seen.passed + len(tests), 'test')}, {counts}. {meaning}", tests)
