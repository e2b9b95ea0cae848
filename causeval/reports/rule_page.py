"""One rule in the terminal: its links, its diff, and every run with its output."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from causeval.model.effects import SideBySide
from causeval.model.report import CausalResult, EvalTally, Report, RunRecord
from causeval.model.rules import Rule
from causeval.reports.coverage import percent
from causeval.reports.drafts import print_briefly
from causeval.reports.overview import RuleStatus, statuses
from causeval.reports.screen import Screen, Styled
from causeval.reports.terminal_rules import print_assertion
from causeval.reports.wording import (
    STATUSES,
    count,
    effect_note,
    link_origin,
    mutation_of,
    open_confounders,
    replay_note,
)

_DIFF_STYLES = {"-": "red", "+": "green", "@": "cyan"}


def print_rule(screen: Screen, report: Report, rule: Rule) -> None:
    status = next(status for status in statuses(report) if status.rule.id == rule.id)
    result = status.result
    screen.line((f"{rule.id}  {rule.statement}", "bold"))
    places = ", ".join(f"{source.file}:{source.line_start}" for source in (rule.source, *rule.repeats))
    screen.line((f"{places}  {rule.type}, {rule.severity}  stable key {rule.stable_key}", "dim"))
    if report.run.replayed:
        screen.line(("Replayed: ", "yellow"), replay_note(report.run.model))
    if rule.accepted_risk:
        screen.line(f"Accepted risk: {rule.accepted_risk}")
    if result:
        _print_verdict(screen, status, result)
        if result.side_by_side:
            _print_side_by_side(screen, report, result.side_by_side)
    else:
        screen.heading(
            f"Not verified: the last report is of a scan. Run: {report.run.commands.get('verify', 'causeval verify')}"
        )
    _print_links(screen, report, rule)
    for gap in (gap for gap in report.gaps if gap.rule_id == rule.id):
        screen.heading(("Kinds of test input that it lacks: ", "bold"), ", ".join(gap.missing))
    print_briefly(screen, [draft for draft in report.drafts if draft.rule_id == rule.id])
    if result and result.diff:
        screen.heading(("The mutation", "bold"))
        for line in result.diff.removesuffix("\n").split("\n"):
            screen.line((line, _DIFF_STYLES.get(line[:1], "")), indent=2, hang=1)
    if not result:
        return
    for tally in result.per_eval:
        _print_eval(screen, report, tally, [run for run in result.evidence.runs if run.eval_id == tally.eval_id])


def _print_verdict(screen: Screen, status: RuleStatus, result: CausalResult) -> None:
    wording = status.wording
    names = ", ".join(name for name in (result.classification, result.effect) if name and name != "unknown")
    screen.heading((wording.words, f"bold {wording.colour}"), (f" ({names})  {wording.meaning}", "dim"))
    screen.line(result.interpretation, indent=2)
    for confounder in open_confounders(result):
        screen.line((f"{confounder.kind}: ", "dim"), confounder.detail, indent=2, hang=2)
    if note := effect_note(result):
        screen.line(note, indent=2, hang=2)
    if not result.side_by_side:
        _print_output(screen, result.violating_output, indent=4)
    if result.redundant_with:
        screen.line(f"Redundant with {', '.join(result.redundant_with)}.", indent=2)
    print_assertion(screen, result, indent=2)
    if status.advice:
        screen.line(("Next: ", "bold"), status.advice, indent=2, hang=2)


def _print_side_by_side(screen: Screen, report: Report, pair: SideBySide) -> None:
    screen.heading((f"Side by side: {pair.eval_id}", "bold"))
    changed = mutation_of(report).condition().capitalize()
    if pair.also_removed_count:
        changed += f" and {count(pair.also_removed_count, 'other')}"
    rows: dict[str, Sequence[Styled]] = {
        "Input": [pair.input or ""],
        "With the rule": [pair.with_rule],
        changed: _with_differences(screen, pair.without_rule or "", pair.with_rule),
        "The test checks": [pair.assertion or ""],
    }
    width = max(map(len, rows)) + 2
    for title, pieces in rows.items():
        if any(pieces):
            screen.line((f"{title:{width}}", "dim"), *pieces, indent=2, hang=width)


def _with_differences(screen: Screen, text: str, other: str) -> list[Styled]:
    """The text with the words that `other` lacks marked: in colour, or else as `git diff --word-diff` does."""
    own, theirs = (re.findall(r"\S+\s*", answer) for answer in (text, other))
    matcher = SequenceMatcher(None, [word.strip() for word in theirs], [word.strip() for word in own], autojunk=False)
    pieces: list[Styled] = []
    for change, _, _, start, end in matcher.get_opcodes():
        words = "".join(own[start:end])
        if change == "equal" or not words:
            pieces.append(words)
        else:
            marked = words.rstrip()
            pieces += [(marked, "bold yellow") if screen.has_colour else f"{{+{marked}+}}", words[len(marked) :]]
    return pieces


def _print_links(screen: Screen, report: Report, rule: Rule) -> None:
    credible = report.credible_links().get(rule.id, ())
    links = [link for link in report.mappings if link.rule_id == rule.id]
    if links:
        screen.heading(("Links", "bold"))
    for link in links:
        doubt = "" if link.eval_id in credible else ", too weak to count"
        screen.line(link.eval_id, (f"  {link_origin(link)}{doubt}", "dim"), indent=2)


def _print_eval(screen: Screen, report: Report, tally: EvalTally, runs: Sequence[RunRecord]) -> None:
    screen.heading((f"Eval {tally.eval_id}", "bold"))
    case = next(case for case in report.evals if case["id"] == tally.eval_id)
    if asked := case.get("input") or next((turn.get("content") for turn in case.get("messages", [])[-1:]), None):
        screen.line(("Input: ", "dim"), asked, indent=2, hang=2)
    mutant_title = f"Mutant, {mutation_of(report).condition('it')}"
    for side, title, passes, total, (low, high) in (
        ("baseline", "Baseline, with the rule", tally.baseline_passes, tally.baseline_runs, tally.baseline_interval),
        ("mutant", mutant_title, tally.mutant_passes, tally.mutant_runs, tally.mutant_interval),
    ):
        if not any(run.side == side for run in runs):
            continue
        interval = f"  (95% interval {percent(low)} to {percent(high)})" if total else ""
        screen.line(f"{title}: {passes} of {total} passed", (interval, "dim"), indent=2)
        _print_runs(screen, [run for run in runs if run.side == side])
    for side, title in (
        ("pooled", "Pooled, without this rule and others"),
        ("control", "Trial, with the rule and unrelated edits"),
        ("trial", "Trial, with the rule changed and unrelated edits"),
        ("recheck", "Recheck, to rule out a brief outage"),
        ("diagnosis", "Diagnosis"),
    ):
        if others := [run for run in runs if run.side == side]:
            screen.line(f"{title}: {sum(run.status == 'pass' for run in others)} of {len(others)} passed", indent=2)
            _print_runs(screen, others)


def _print_runs(screen: Screen, runs: Sequence[RunRecord]) -> None:
    alike: dict[tuple[str, str | None, str | None], dict[str, None]] = {}
    for run in runs:
        alike.setdefault((run.status, run.detail, run.output), {})[run.variant or f"run {run.repetition}"] = None
    for (status, detail, output), names in alike.items():
        verdict = status, STATUSES[status][1]
        screen.line(f"{'; '.join(names)}: ", verdict, (f"  {detail or ''}", "dim"), indent=4, hang=2)
        _print_output(screen, output, indent=6)


def _print_output(screen: Screen, output: str | None, indent: int) -> None:
    if not output:
        return
    for line in output.split("\n"):
        screen.line(("| ", "dim"), line, indent=indent, hang=2)
