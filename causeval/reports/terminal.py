"""A whole report in the terminal: the headline, the sections, the gaps, and one next step."""

from collections.abc import Iterable
from dataclasses import dataclass

from causeval.model.base import Notice
from causeval.model.report import Report, SuiteRun
from causeval.reports import lists, overview
from causeval.reports.drafts import print_briefly
from causeval.reports.found import print_prompts, print_sent_texts
from causeval.reports.lists import TitledList
from causeval.reports.next_step import CommandFor, next_step
from causeval.reports.overview import Caveat, clipped
from causeval.reports.screen import Screen
from causeval.reports.sections import Breakdown, breakdown
from causeval.reports.terminal_rules import print_every_rule, print_passed_over, print_riskiest_gaps
from causeval.reports.wording import STATUSES, count, replay_note
from causeval.text import first_few

_CAVEAT_STYLES = {"failed": "bold red", "incomplete": "bold blue", "replayed": "yellow", "partial": "bold"}
_MAX_FILES_NAMED = 4
_MOST_PROTECTED_NAMED = 10
_FEWEST_SKILL_LINES = 3
# The report's share of a 50-line screen. The rest is for the estimate before it and its path after it.
_MOST_LINES = 45


@dataclass(frozen=True)
class _Detail:
    """How many rows and warnings a report shows. None stands for all."""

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


def print_report(screen: Screen, report: Report, command: CommandFor | None, lists_all: bool = False) -> None:
    def fits(detail: _Detail) -> bool:
        if detail is _EVERYTHING and len(report.rules) - report.summary.not_run > _MOST_LINES:
            return False
        return screen.lines_taken(lambda trial: _print(trial, report, command, detail, False)) <= _MOST_LINES

    detail = _EVERYTHING if lists_all else next(filter(fits, _FULLEST_FIRST), _FULLEST_FIRST[-1])
    _print(screen, report, command, detail, lists_all)


def _print(screen: Screen, report: Report, command: CommandFor | None, detail: _Detail, lists_all: bool) -> None:
    caveats = [caveat for caveat in overview.caveats(report) if caveat.kind != "scan"]
    if (failing := lists.tests_not_passing(report)).lines:
        screen.line((f"{failing.title}. ", "bold red"), failing.meaning)
        screen.listing(
            [clipped(line, 2 * screen.width) if detail.warnings else line for line in failing.lines], detail.warnings
        )
        screen.line()
    _print_header(screen, report)
    print_caveats(screen, [caveat for caveat in caveats if not caveat.is_problem])
    for finding in lists.skill_findings(report):
        print_list(screen, finding, "bold", detail.warnings and max(detail.warnings, _FEWEST_SKILL_LINES))
    _print_figures(screen, report)
    if not print_prompts(screen, report, detail.rows) and (table := breakdown(report)):
        _print_breakdown(screen, table, detail.rows, has_evals=bool(report.evals))
    if detail is _EVERYTHING:
        print_every_rule(screen, report)
        print_briefly(screen, report.drafts)
    else:
        print_riskiest_gaps(screen, report, detail.says_why)
        if protected := [result.rule_id for result in report.causal_results if result.is_covered]:
            screen.line((f"Protected ({len(protected)}): ", "bold green"), first_few(protected, _MOST_PROTECTED_NAMED))
    if lists_all:
        print_passed_over(screen, report)
    print_sent_texts(screen, report, None if lists_all else 3)
    _print_warnings(screen, report, detail.warnings)
    screen.line()
    if detail is not _EVERYTHING:
        screen.line((f"{overview.drafts_note(report)} --all lists every rule and warning.".lstrip(), "dim"))
    longest = None if detail is _EVERYTHING else 2 * screen.width
    print_caveats(screen, [caveat for caveat in caveats if caveat.is_problem], longest)
    if command and (step := next_step(report, command)):
        screen.line(("Next: ", "bold"), step.words)
        screen.command(step.command)


def print_caveats(screen: Screen, caveats: Iterable[Caveat], longest: int | None = None) -> None:
    for kind, title, text in caveats:
        shown = clipped(text, longest) if longest and kind == "failed" else text
        screen.line((f"{title}: ", _CAVEAT_STYLES.get(kind, "dim")), shown)


def print_list(screen: Screen, listed: TitledList, style: str, most: int | None = None) -> None:
    """Print a titled list. If `most` limits the number of lines, each is also cut to the screen's width."""
    if listed.lines:
        screen.heading((listed.title, style), (f"  {listed.meaning}", "dim"))
        screen.listing([clipped(line, screen.width - 4) if most else line for line in listed.lines], most)


def _print_header(screen: Screen, report: Report) -> None:
    run = report.run
    names = dict.fromkeys(rule.source.file for rule in report.rules)
    files = count(len(names), "file") if len(names) > _MAX_FILES_NAMED else ", ".join(names) or "The prompt"
    passed_over = f" ({count(len(report.non_rules), 'other passage')} not read as rules)" if report.non_rules else ""
    screen.line(
        (files, "bold"),
        f": {count(len(report.rules), 'rule')}, {count(len(report.evals), 'eval')}",
        (passed_over, "dim"),
    )
    if run.mode == "verify" and not run.replayed:
        # A command is stored as "command" and its hash, which tells a reader nothing.
        suite = (run.runner or "").partition(" ")[0]
        screen.line(f"Model: {run.model} ({run.provider})" if run.model else f"Suite: {suite}")
    if run.analysis == "offline":
        screen.line(("The rules and their severity were guessed from the prompt's words, with no model.", "dim"))


def _print_figures(screen: Screen, report: Report) -> None:
    summary = report.summary
    screen.line()
    if report.evals or report.run.mode == "verify":
        for figure in overview.figures(report):
            screen.line((f"{figure.name}: {figure.value}", "bold"), f" ({figure.meaning})")
    else:
        screen.line("Severity: " + ", ".join(f"{number} {name}" for name, number in summary.severity))
    if note := overview.trace_note(report):
        screen.line((note, "dim"))
    if summary.generated_unreviewed:
        screen.line(f"Not counted: {count(summary.generated_unreviewed, 'generated eval')} awaiting review")
    # The time alone is not worth a line.
    if len(spent := overview.what_it_took(report)) > 1:
        screen.line((", ".join(spent), "dim"))


def _print_breakdown(screen: Screen, table: Breakdown, most_rows: int | None, has_evals: bool) -> None:
    """Print the table of sections. Names are in the last column, so that a long one cannot shift the numbers."""
    name, *titles = table.columns if has_evals else (table.columns[0], "Rules", "High-risk")
    rows = table.rows if most_rows is None else table.riskiest(most_rows)
    screen.heading(("  ".join([*titles, name]), "bold"), indent=2)
    for title, _, rules, protected, exposed in rows:
        numbers = (rules, protected, exposed) if has_evals else (rules, exposed)
        cells = "  ".join(f"{number:>{len(title)},}" for number, title in zip(numbers, titles, strict=True))
        screen.line(f"{cells}  {clipped(title, max(screen.width - len(cells) - 4, 10))}", indent=2)


def _print_warnings(screen: Screen, report: Report, most: int | None) -> None:
    if most is None:
        screen.warnings(report.warnings)
        return
    shown, rest = report.warnings[:most], report.warnings[most:]
    screen.warnings([Notice(code=notice.code, message=clipped(notice.message, 3 * screen.width)) for notice in shown])
    if rest:
        codes = ", ".join(dict.fromkeys(notice.code for notice in rest))
        screen.line((clipped(f"and {len(rest)} more: {codes}", screen.width - 2), "dim"), indent=2)


def print_suite_run(screen: Screen, suite_run: SuiteRun) -> None:
    if suite_run.replayed:
        screen.line(("Replayed: ", "yellow"), replay_note(suite_run.model))
    for result in suite_run.results:
        score = "" if result.score is None else f"  score {result.score:g}"
        screen.line(STATUSES[result.status], f" {result.eval_id}", (f"{score}  {result.detail or ''}", "dim"), hang=6)
        if result.status != "pass" and result.output:
            screen.line(result.output, indent=6)
    screen.warnings(suite_run.warnings)
    passed, failed, lost = (sum(result.status == status for result in suite_run.results) for status in STATUSES)
    screen.heading((f"{passed} passed, {failed} failed, {lost} gave no evidence", "bold"))
