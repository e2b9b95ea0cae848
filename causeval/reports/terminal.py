"""A whole report in the terminal: the headline, the sections, the gaps, and one next step."""

from collections.abc import Callable
from dataclasses import dataclass

from causeval.errors import ExitCode
from causeval.model.base import Notice
from causeval.model.report import Report, SuiteRun
from causeval.reports.coverage import percent
from causeval.reports.drafts import print_briefly
from causeval.reports.first_pass import summarise_first_pass
from causeval.reports.found import print_prompts, print_sent_texts
from causeval.reports.next_step import next_step
from causeval.reports.overview import LOCK_NOTE, clipped, drafts_note, trace_note, why_no_verdict
from causeval.reports.screen import Screen
from causeval.reports.sections import Breakdown, breakdown
from causeval.reports.skill_findings import skill_findings
from causeval.reports.terminal_rules import print_every_rule, print_passed_over, print_riskiest_gaps
from causeval.reports.wording import count, mutation_of, replay_note, spending

Command = Callable[[str], str]
"""Turns "show R03" into the command to type for this project."""

_STATUS = {"pass": ("pass ", "green"), "fail": ("FAIL ", "bold red"), "no-evidence": ("ERROR", "blue")}
_REASONS_TO_STOP = ("analysis-failed", "run-stopped", "no-rules")
_MAX_FILES_NAMED = 4
_FEWEST_SKILL_LINES = 3
# A screen has 50 lines. The others are for the estimate before the report and for its path after it.
_MOST_LINES = 45


@dataclass(frozen=True)
class _Detail:
    """How much is shown. None stands for all."""

    rows: int | None = None
    warnings: int | None = None
    says_why: bool = True


_EVERYTHING = _Detail()
_FULLEST_FIRST = (
    _EVERYTHING,
    _Detail(12, 3),
    _Detail(8, 2),
    _Detail(12, 3, False),
    _Detail(6, 2, False),
    _Detail(3, 1, False),
)


def print_report(screen: Screen, report: Report, command: Command | None, lists_all: bool = False) -> None:
    def fits(detail: _Detail) -> bool:
        if detail is _EVERYTHING and len(report.rules) - report.summary.not_run > _MOST_LINES:
            return False
        return screen.lines_taken(lambda trial: _print(trial, report, command, detail, False)) <= _MOST_LINES

    detail = _EVERYTHING if lists_all else next(filter(fits, _FULLEST_FIRST), _FULLEST_FIRST[-1])
    _print(screen, report, command, detail, lists_all)


def _print(screen: Screen, report: Report, command: Command | None, detail: _Detail, lists_all: bool) -> None:
    _print_first_pass(screen, report, detail.warnings)
    _print_header(screen, report)
    _print_skill_findings(screen, report, detail.warnings)
    _print_headline(screen, report)
    if not print_prompts(screen, report, detail.rows) and (table := breakdown(report)):
        _print_breakdown(screen, table, detail.rows, has_evals=bool(report.evals))
    if detail is _EVERYTHING:
        print_every_rule(screen, report)
        print_briefly(screen, report.drafts)
    else:
        print_riskiest_gaps(screen, report, detail.says_why)
    if lists_all:
        print_passed_over(screen, report)
    print_sent_texts(screen, report, None if lists_all else 3)
    _print_warnings(screen, report, detail.warnings)
    screen.line()
    if detail is not _EVERYTHING:
        screen.line((" ".join(filter(None, (drafts_note(report), "--all lists every rule and warning."))), "dim"))
    print_problems(screen, report, None if detail is _EVERYTHING else 2 * screen.width)
    if command and (step := next_step(report, command)):
        screen.line(("Next: ", "bold"), step.words)
        screen.command(step.command)


def _print_first_pass(screen: Screen, report: Report, most_tests: int | None) -> None:
    if not (summary := summarise_first_pass(report)):
        return
    screen.line(("On the prompt as it is: ", "bold red"), summary.headline)
    for line in summary.tests[:most_tests]:
        screen.line(clipped(line, 2 * screen.width) if most_tests else line, indent=2, hang=2)
    if most_tests and len(summary.tests) > most_tests:
        screen.line((f"and {len(summary.tests) - most_tests:,} more", "dim"), indent=2)
    screen.line()


def _print_header(screen: Screen, report: Report) -> None:
    run = report.run
    names = dict.fromkeys(rule.source.file for rule in report.rules)
    files = count(len(names), "file") if len(names) > _MAX_FILES_NAMED else ", ".join(names) or "The prompt"
    passed_over = f" ({count(len(report.non_rules), 'other clause')} passed over)" if report.non_rules else ""
    screen.line(
        (files, "bold"),
        f": {count(len(report.rules), 'rule')}, {count(len(report.evals), 'eval')}",
        (passed_over, "dim"),
    )
    if run.replayed:
        screen.line((replay_note(run.model), "yellow"))
    elif run.mode == "verify":
        screen.line(f"Model: {run.model} ({run.provider})" if run.model else f"Runner: {run.runner}")
    if run.used_lock:
        screen.line((LOCK_NOTE, "dim"))
    if run.analysis == "offline":
        screen.line(("Heuristics labelled the rules and guessed undeclared links (no analysis model).", "dim"))


def _print_skill_findings(screen: Screen, report: Report, most_lines: int | None) -> None:
    for finding in skill_findings(report):
        screen.heading((finding.title, "bold"), (f"  {finding.meaning}", "dim"))
        for line in finding.lines[: most_lines and max(most_lines, _FEWEST_SKILL_LINES)]:
            screen.line(clipped(line, screen.width - 2) if most_lines else line, indent=2, hang=2)


def _print_headline(screen: Screen, report: Report) -> None:
    summary, usage = report.summary, report.usage
    of_all, noun = f"of {count(summary.total_rules, 'rule')}", mutation_of(report).noun
    screen.line()
    if report.run.partial:
        checked = f"{summary.total_rules:,} of {count(len(report.rules), 'rule')} checked"
        screen.line(
            ("Partial run: ", "bold"),
            f"{checked}, {noun} detected for {summary.causally_covered:,}. It says nothing of the rest.",
        )
        screen.line(f"Unprotected high-risk rules among them: {summary.high_risk_unprotected}")
    elif report.run.mode == "verify" and summary.causal_coverage is None:
        screen.line(("Causal coverage is unknown: ", "bold"), f"{why_no_verdict(report)}.")
    elif report.evals or report.run.mode == "verify":
        if summary.causal_coverage is not None:
            share = percent(summary.causal_coverage)
            screen.line(
                (f"Causal coverage {share:>4}", "bold"), f"  {noun} detected for {summary.causally_covered} {of_all}"
            )
        if note := trace_note(report):
            screen.line((note, "dim"))
        else:
            trace = f"Trace coverage  {percent(summary.trace_coverage):>4}"
            screen.line((trace, "bold"), f"  a test is linked to {summary.trace_covered} {of_all}")
        screen.line(f"Unprotected high-risk rules: {summary.high_risk_unprotected}")
    else:
        screen.line("Severity: " + ", ".join(f"{number} {name}" for name, number in summary.severity))
    if summary.generated_unreviewed:
        screen.line(f"Not counted: {count(summary.generated_unreviewed, 'generated eval')} awaiting review")
    reused = sum(bool(result.reused_from) for result in report.causal_results)
    if usage.executions or usage.requests or usage.reused or reused:
        spent = [count(usage.executions, "eval run")] * bool(usage.executions)
        spent += [f"{count(usage.reused, 'outcome')} from the journal"] * bool(usage.reused)
        spent += [f"{count(reused, 'verdict')} from the lock"] * bool(reused)
        if usage.requests and not report.run.replayed:
            spent += spending(usage.requests, usage.input_tokens + usage.output_tokens, usage.cost_usd)
        screen.line((", ".join([*spent, f"{usage.seconds:.1f} s"]), "dim"))


def _print_breakdown(screen: Screen, table: Breakdown, most_rows: int | None, has_evals: bool) -> None:
    """The name comes last, where a long or wide one moves no column."""
    name, *titles = table.columns if has_evals else (table.columns[0], "Rules", "High-risk")
    rows = table.rows if most_rows is None else table.riskiest(most_rows)
    screen.heading(("  ".join([*titles, name]), "bold"), indent=2)
    for title, rules, protected, exposed in rows:
        numbers = (rules, protected, exposed) if has_evals else (rules, exposed)
        cells = "  ".join(f"{number:>{len(title)},}" for number, title in zip(numbers, titles, strict=True))
        screen.line(f"{cells}  {clipped(title, max(screen.width - len(cells) - 4, 10))}", indent=2)


def _print_warnings(screen: Screen, report: Report, most: int | None) -> None:
    if most is None:
        screen.warnings(report.warnings)
        return
    screen.warnings(
        [
            Notice(code=warning.code, message=clipped(warning.message, 3 * screen.width))
            for warning in report.warnings[:most]
        ]
    )
    if rest := report.warnings[most:]:
        screen.line(
            (
                clipped(
                    f"and {len(rest)} more: {', '.join(dict.fromkeys(warning.code for warning in rest))}",
                    screen.width - 2,
                ),
                "dim",
            ),
            indent=2,
        )


def print_problems(screen: Screen, report: Report, most_characters: int | None = None) -> None:
    """Why the exit code is not 0."""
    for reason in report.failed_gates:
        screen.line(("Gate failed: ", "bold red"), clipped(reason, most_characters or len(reason)))
    if undecided := [result for result in report.causal_results if result.undecided]:
        screen.line(("Incomplete: ", "bold blue"), f"{count(len(undecided), 'rule')} undecided. {undecided[0].reason}")
    elif report.exit_code == ExitCode.INCOMPLETE:
        reasons = [notice.message for notice in report.warnings if notice.code in _REASONS_TO_STOP]
        screen.line(("Incomplete: ", "bold blue"), *reasons[:1])


def print_suite_run(screen: Screen, suite_run: SuiteRun) -> None:
    if suite_run.replayed:
        screen.line((replay_note(suite_run.model), "yellow"))
    for result in suite_run.results:
        score = "" if result.score is None else f"  score {result.score:g}"
        screen.line(_STATUS[result.status], f" {result.eval_id}", (f"{score}  {result.detail or ''}", "dim"), hang=6)
        if result.status != "pass" and result.output:
            screen.line(result.output, indent=6)
    screen.warnings(suite_run.warnings)
    passed, failed, lost = (sum(result.status == status for result in suite_run.results) for status in _STATUS)
    screen.heading((f"{passed} passed, {failed} failed, {lost} gave no evidence", "bold"))
