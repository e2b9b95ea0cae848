"""Rubric runs, estimates, benchmarks and comparisons in a terminal."""

from collections import Counter
from collections.abc import Sequence

from causeval.reports.screen import Screen
from causeval.reports.wording import count
from causeval.rubrics.benchmark import MIN_SAMPLES, Agreement, Benchmark, CurvePoint, Disagreement
from causeval.rubrics.compare import RubricComparison, StatusChange
from causeval.rubrics.results import STATUSES, CaseResult, RubricCheck, RubricEstimate, RubricRun
from causeval.rubrics.state import JudgedState
from causeval.rubrics.wording import SIMULATED, listed, setting, share, spending, urgency
from causeval.text import compact_json

_COLOURS = {"pass": "green", "fail": "red", "review": "yellow", "skipped": "bright_black", "error": "blue"}
_MOST_LISTED = 20


def print_run(screen: Screen, run: RubricRun) -> None:
    summary = run.summary
    screen.line((", ".join(setting(run)), "bold"))
    if run.simulated:
        screen.line((SIMULATED, "yellow"))
    rows = [*summary.by_rubric.items(), ("all", summary)]
    _table(
        screen, ["Rubric", *STATUSES], [[name, *(rates.counts[status] for status in STATUSES)] for name, rates in rows]
    )
    failures = sorted((check for check in run.checks if check.status == "fail"), key=urgency)
    _list(screen, "Failed", [f"{_name(check)} ({check.severity}): {check.reason}" for check in failures], "red")
    print_errors(screen, run)
    decided, passed = share(summary.decided_coverage), share(summary.pass_rate_decided)
    screen.heading(f"Decided: {decided}. Passed, of those: {passed}. For review: {share(summary.review_rate)}.")
    if spent := spending(run, summary):
        screen.line((", ".join(spent), "dim"))


def print_errors(screen: Screen, run: RubricRun) -> None:
    errors = Counter(case.error.message for case in run.cases if case.error)
    _list(screen, "Errors", [f"{count(times, 'case')}: {message}" for message, times in errors.most_common()], "blue")


def print_case(screen: Screen, result: CaseResult, state: JudgedState) -> None:
    screen.line((result.case_id, "bold"))
    print_state(screen, state)
    for check in result.checks:
        print_check(screen, check)
    screen.line()


def print_state(screen: Screen, state: JudgedState) -> None:
    for key, value in state.items():
        screen.line((f"{key}: ", "dim"), value if isinstance(value, str) else compact_json(value), indent=2, hang=2)


def print_check(screen: Screen, check: RubricCheck) -> None:
    screen.line((f"{check.status:<8}", _COLOURS[check.status]), f"{check.rubric_id}: {check.reason}", indent=2, hang=8)
    for key, answer in (check.answers or {}).items():
        screen.line((f"{key}: {listed(answer)}", "dim"), indent=10)


def print_estimate(screen: Screen, estimate: RubricEstimate) -> None:
    sizes = [count(estimate.cases, "case"), count(estimate.requests, "judge request")]
    screen.line(
        ", ".join([*sizes, count(estimate.questions, "question"), f"about {estimate.input_tokens:,} input tokens"])
    )
    repeats = estimate.most_requests > estimate.requests
    if repeats:
        screen.line(f"Samples or separate questions can make that {count(estimate.most_requests, 'request')}.")
    if estimate.cost_usd is None:
        screen.line("Cost: unknown. Add `pricing` to jeval.config.json.")
    else:
        price = estimate.pricing
        rate = f", at ${price.input_per_million_tokens_usd:g} a million input tokens" if price else ""
        dated = f" as of {price.as_of}" if price and price.as_of else ""
        screen.line(f"Estimated cost: {'up to ' if repeats else ''}${estimate.cost_usd:.6f}{rate}{dated}.")
    screen.line(("Nothing was sent.", "dim"))


def print_benchmark(screen: Screen, found: Benchmark) -> None:
    overall, sources = found.overall, ", ".join(f"{number} {name}" for name, number in found.label_sources.items())
    screen.line(
        (f"{found.model} agrees with {overall.agreed} of {count(overall.labelled, 'label')} ({sources})", "bold")
    )
    if found.simulated:
        screen.line((SIMULATED, "yellow"))
    if found.unmatched_labels:
        screen.line((f"Labels that match no check in this run: {found.unmatched_labels}.", "yellow"))
    rows = [[name, *_scores(agreement)] for name, agreement in (*found.by_rubric.items(), ("all", overall))]
    _table(
        screen, ["Rubric", "agreed", "TP", "FP", "FN", "TN", "precision", "recall", "F1", "abstained", "errors"], rows
    )
    screen.line(("Fail is the positive class. Abstained: labelled pass or fail, and left undecided.", "dim"))
    misses = [f"{_name(miss)}: labelled {miss.expected}, judged {miss.predicted}" for miss in found.disagreements]
    _list(screen, "Disagreements", misses, "yellow")
    if found.automation_curve:
        curve = [_curve_row(point) for point in found.automation_curve]
        _table(screen, ["Threshold", "decided", "coverage", "accuracy", "precision", "recall"], curve)
    if found.calibration:
        screen.heading(
            f"Calibration error (ECE): {found.calibration.ece:.3f} over {found.calibration.samples} answers."
        )
    else:
        screen.heading((f"Calibration needs {MIN_SAMPLES} labelled answers to single questions.", "dim"))
    if found.target_accuracy is not None:
        target = f"{share(found.target_accuracy)} accuracy with {MIN_SAMPLES} or more decided"
        if found.suggested_threshold is None:
            screen.line(f"No threshold reaches {target}.")
        else:
            screen.line(f"Suggested threshold: {found.suggested_threshold:.2f}, the lowest that reaches {target}.")


def print_comparison(screen: Screen, found: RubricComparison) -> None:
    screen.line((f"{count(found.compared, 'check')} compared, {found.unchanged:,} unchanged", "bold"))
    _list(screen, "Not comparable", found.incompatibilities, "red")
    _list(screen, "Warnings", found.warnings, "yellow")
    for title, changes, colour in (
        ("New failures", found.new_failures, "red"),
        ("New errors", found.new_errors, "blue"),
        ("New reviews", found.new_reviews, "yellow"),
        ("Resolved failures", found.resolved_failures, "green"),
        ("Other changes", found.other_changes, ""),
    ):
        lines = [f"{_name(change)}: {change.before} -> {change.after}. {change.reason}" for change in changes]
        _list(screen, title, lines, colour)


def _name(check: RubricCheck | Disagreement | StatusChange) -> str:
    return f"{check.case_id} / {check.rubric_id}"


def _curve_row(point: CurvePoint) -> list[object]:
    shares = (point.coverage, point.accuracy, point.precision, point.recall)
    return [f"{point.threshold:.2f}", point.decided, *map(share, shares)]


def _scores(agreement: Agreement) -> list[object]:
    return [
        f"{agreement.agreed}/{agreement.labelled}",
        *(agreement.tp, agreement.fp, agreement.fn, agreement.tn),
        *map(share, (agreement.precision, agreement.recall, agreement.f1)),
        f"{agreement.abstained} ({share(agreement.abstention_rate)})" if agreement.abstained else 0,
        agreement.errors,
    ]


def _list(screen: Screen, title: str, lines: Sequence[str], colour: str) -> None:
    if lines:
        screen.heading((title, f"bold {colour}"))
    screen.listing(lines, _MOST_LISTED)


def _table(screen: Screen, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    screen.line()
    for number, (name, *figures) in enumerate(cells):
        text = "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
        screen.line((text, "" if number else "bold"))
