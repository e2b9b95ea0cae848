"""One rule in the terminal: its links, its diff, and every run with its output."""

from collections.abc import Sequence

from causeval.model.report import CausalResult, EvalTally, Report, RunRecord
from causeval.model.rules import Rule
from causeval.reports.coverage import percent
from causeval.reports.drafts import print_briefly
from causeval.reports.screen import Screen
from causeval.reports.wording import DIAGNOSES, advice, mutation_of, open_confounders, replay_note, verdicts

_DIFF_STYLES = {"-": "red", "+": "green", "@": "cyan"}
_STATUS_STYLES = {"pass": "green", "fail": "red", "no-evidence": "blue"}


def print_rule(screen: Screen, report: Report, rule: Rule, result: CausalResult | None) -> None:
    screen.line((f"{rule.id}  {rule.statement}", "bold"))
    places = ", ".join(f"{source.file}:{source.line_start}" for source in (rule.source, *rule.repeats))
    screen.line((f"{places}  {rule.type}, {rule.severity}  stable key {rule.stable_key}", "dim"))
    if report.run.replayed:
        screen.line((replay_note(report.run.model), "yellow"))
    if rule.accepted_risk:
        screen.line(f"Accepted risk: {rule.accepted_risk}")
    if result:
        _print_verdict(screen, report, result)
    else:
        screen.heading(
            f"Not verified: the last report is of a scan. Run: {report.run.commands.get('verify', 'causeval verify')}"
        )
    _print_links(screen, report, rule)
    for gap in (each for each in report.gaps if each.rule_id == rule.id):
        screen.heading(("Cases it lacks: ", "bold"), ", ".join(gap.missing))
    print_briefly(screen, [draft for draft in report.drafts if draft.rule_id == rule.id])
    if result and result.diff:
        screen.heading(("The mutation", "bold"))
        for line in result.diff.removesuffix("\n").split("\n"):
            screen.line((line, _DIFF_STYLES.get(line[:1], "")), indent=2, hang=1)
    if not result:
        return
    for tally in result.per_eval:
        _print_eval(screen, report, tally, [run for run in result.evidence.runs if run.eval_id == tally.eval_id])


def _print_verdict(screen: Screen, report: Report, result: CausalResult) -> None:
    wording = verdicts(report)[result.classification]
    screen.heading((wording.words, f"bold {wording.colour}"), (f" ({result.classification})", "dim"))
    screen.line(result.interpretation, indent=2)
    for confounder in open_confounders(result):
        screen.line((f"{confounder.kind}: ", "dim"), confounder.detail, indent=2, hang=2)
    if result.diagnosis:
        title = f"{DIAGNOSES[result.diagnosis][0]} ({result.diagnosis}): "
        screen.line((title, "bold"), result.diagnosis_detail or "", indent=2, hang=2)
        _print_output(screen, result.violating_output, indent=4)
    if advice(result):
        screen.line(("Next: ", "bold"), advice(result), indent=2, hang=2)


def _print_links(screen: Screen, report: Report, rule: Rule) -> None:
    credible = report.credible_links().get(rule.id, ())
    links = [link for link in report.mappings if link.rule_id == rule.id]
    if links:
        screen.heading(("Links", "bold"))
    for link in links:
        doubt = "" if link.eval_id in credible else ", too weak to count"
        screen.line(link.eval_id, (f"  {link.source}, {link.confidence:.2f}{doubt}", "dim"), indent=2)


def _print_eval(screen: Screen, report: Report, tally: EvalTally, runs: Sequence[RunRecord]) -> None:
    screen.heading((f"Eval {tally.eval_id}", "bold"))
    case = next(case for case in report.evals if case["id"] == tally.eval_id)
    if asked := case.get("input") or next((turn["content"] for turn in case.get("messages", [])[-1:]), None):
        screen.line(("Input: ", "dim"), asked, indent=2, hang=2)
    mutant_title = f"Mutant, {mutation_of(report).condition('it')}"
    for side, title, passes, total, (low, high) in (
        ("baseline", "Baseline, with the rule", tally.baseline_passes, tally.baseline_runs, tally.baseline_interval),
        ("mutant", mutant_title, tally.mutant_passes, tally.mutant_runs, tally.mutant_interval),
    ):
        if not any(run.side == side for run in runs):
            continue
        interval = f"  (95% interval {percent(low)} to {percent(high)})"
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
        verdict = status, _STATUS_STYLES[status]
        screen.line(f"{'; '.join(names)}: ", verdict, (f"  {detail or ''}", "dim"), indent=4, hang=2)
        _print_output(screen, output, indent=6)


def _print_output(screen: Screen, output: str | None, indent: int) -> None:
    if not output:
        return
    for line in output.split("\n"):
        screen.line(("| ", "dim"), line, indent=indent, hang=2)
