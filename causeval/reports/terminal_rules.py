"""A report's rules in the terminal: all of them by verdict, or only the riskiest gaps."""

from collections.abc import Sequence

from causeval.model.choices import SEVERITY_RANK
from causeval.model.report import CausalResult, Report
from causeval.model.rules import Rule, Source
from causeval.redact import excerpt
from causeval.reports.overview import RuleStatus, Standing, clipped, standings, statuses, work_queue
from causeval.reports.screen import Screen
from causeval.reports.skill_findings import skill_findings
from causeval.reports.wording import Wording, effect_note
from causeval.text import first_few

_LISTED = Wording("Rules", "-", "cyan", "")
_RISKIEST = 10
# However short the space, this many gaps show the line to add.
_WITH_LINES = 3
_LONGEST_LEAD_IN = 40
_MAX_IDLE_EVALS = 20


def print_every_rule(screen: Screen, report: Report) -> None:
    rules = statuses(report)
    for state, wording in _wordings(report).items():
        group = sorted(
            (status for status in rules if status.standing == state),
            key=lambda status: SEVERITY_RANK[status.rule.severity],
        )
        if not group:
            continue
        screen.heading((f"{wording.words} ({len(group)})", f"bold {wording.colour}"), (f"  {wording.meaning}", "dim"))
        if state == "not-run" and report.run.partial:
            continue
        for status in group:
            indent = _print_rule(screen, report, status.rule, wording, None)
            for note in filter(None, _notes(report, status)):
                screen.line((note, "dim"), indent=indent)
            _print_assertion(screen, status.result, indent)
        _print_advice(screen, report, group, wording)
    if report.idle_evals and not report.run.partial:
        screen.heading((f"Evals that detected nothing ({len(report.idle_evals)})", "bold"))
        screen.line(first_few(report.idle_evals, _MAX_IDLE_EVALS), indent=2)


def print_passed_over(screen: Screen, report: Report) -> None:
    if report.non_rules:
        screen.heading((f"Not read as rules ({len(report.non_rules)})", "bold"))
    for source in report.non_rules:
        screen.line(" ".join(source.exact_quote.split()), (f"  ({_place(report, source)})", "dim"), indent=2, hang=2)


def print_riskiest_gaps(screen: Screen, report: Report, says_why: bool) -> None:
    """Each takes one line, and one more for the reason."""
    gaps, wordings = work_queue(statuses(report)), _wordings(report)
    if not gaps:
        return
    # A skill's report gives part of the screen to its statements and sections.
    shown = gaps[: _RISKIEST // 2 if skill_findings(report) else _RISKIEST]
    states = dict.fromkeys(status.standing for status in shown)
    legend = ", ".join(f"{wordings[state].symbol} {wordings[state].words.lower()}" for state in states)
    has_evals = report.evals or report.run.mode == "verify"
    title = f"Riskiest {'gaps' if has_evals else 'rules'} ({len(shown)} of {len(gaps):,})"
    screen.heading((title, "bold"), (f"  {legend}" if has_evals else "", "dim"))
    for status in shown:
        indent = _print_rule(screen, report, status.rule, wordings[status.standing], screen.width)
        if says_why and status.result and (why := _why(status.result)):
            screen.line((clipped(" ".join(why[-1].split()), screen.width - indent), "dim"), indent=indent)
        if status.result and (added := status.result.assertion_to_add) and (says_why or status in shown[:_WITH_LINES]):
            screen.line((f"Add to {added.eval_id}: ", "dim"), (added.line, "cyan"), indent=indent)


def _wordings(report: Report) -> dict[Standing, Wording]:
    has_no_evals = not report.evals and report.run.mode == "scan"
    return standings(report) | ({"uncovered": _LISTED} if has_no_evals else {})


def _print_assertion(screen: Screen, result: CausalResult | None, indent: int) -> None:
    if result and (added := result.assertion_to_add):
        screen.line(f"Add to {added.eval_id}:", indent=indent)
        screen.line((added.line, "cyan"), indent=indent + 2)


def _print_rule(screen: Screen, report: Report, rule: Rule, wording: Wording, width: int | None) -> int:
    """With a width it takes one line. Returns the column where its words start."""
    label, place = f"{wording.symbol} {rule.id:{len(report.rules[-1].id)}} ", _place(report, rule.source)
    start = 2 + len(label) + 9
    # The end of a lead-in is the part that the rule goes on from.
    lead_in = f"{clipped(rule.condition[::-1], _LONGEST_LEAD_IN)[::-1]} " if rule.condition else ""
    quote = rule.quote
    if width:
        place = clipped(place[::-1], width // 4)[::-1]
        room = width - start - len(place) - 4
        lead_in = lead_in if len(lead_in + quote) <= room else ""
        quote = clipped(quote, room)
    screen.line(
        (label, wording.colour),
        (f"{rule.severity:9}", "bold" if rule.is_high_risk else "dim"),
        (lead_in, "dim"),
        quote,
        (f"  ({place})", "dim"),
        indent=2,
        hang=start - 2,
    )
    return start


def _place(report: Report, source: Source) -> str:
    is_one_file = report.rules and all(rule.source.file == source.file for rule in (report.rules[0], report.rules[-1]))
    return (
        f"line {source.line_start}" if is_one_file and len(report.prompts) < 2 else f"{source.file}:{source.line_start}"
    )


def _notes(report: Report, status: RuleStatus) -> list[str | None]:
    rule, result = status.rule, status.result
    notes: list[str | None] = [*_why(result)] if result else []
    if result and result.reused_from:
        notes.append(f"From the lock of {result.reused_from[:10]}.")
    if result and result.violating_output:
        notes.append(f'It passed: "{excerpt(" ".join(result.violating_output.split()))}"')
    if status.state == "linked":
        links = (link for link in report.mappings if link.rule_id == rule.id and link.eval_id in status.eval_ids)
        how = {
            link.eval_id: link.source if link.source == "declared" else f"{link.source}, {link.confidence:.2f}"
            for link in links
        }
        notes.append(first_few([f"{eval_id} ({source})" for eval_id, source in how.items()]))
    return [*notes, rule.accepted_risk and f"Accepted risk: {rule.accepted_risk}"]


def _why(result: CausalResult) -> list[str]:
    """The most telling comes last."""
    if result.classification == "uncovered" and not result.is_never_sent:
        return [note] if (note := effect_note(result)) and result.effect != "unknown" else []
    lines = [result.interpretation]
    lines += [
        f"{confounder.kind}: {confounder.detail}"
        for confounder in result.confounders
        if confounder.kind == "text-coupled"
    ]
    if (note := effect_note(result)) and result.effect != "unknown":
        lines.append(note)
    return lines


def _print_advice(screen: Screen, report: Report, group: Sequence[RuleStatus], wording: Wording) -> None:
    by_advice: dict[str, list[str]] = {}
    for status in group:
        if status.needs_work and report.run.mode == "verify":
            by_advice.setdefault(status.advice, []).append(status.rule.id)
    for text, ids in by_advice.items():
        screen.line((f"{first_few(ids, _RISKIEST)}: ", wording.colour), text, indent=2, hang=2)
