"""A report's rules in the terminal: all of them by verdict, or only the riskiest gaps."""

from collections.abc import Iterable

from causeval.model.choices import SEVERITY_RANK
from causeval.model.report import CausalResult, Report
from causeval.model.rules import Rule
from causeval.redact import excerpt
from causeval.reports.lists import skill_findings
from causeval.reports.overview import RuleStatus, clipped, place, rules_by_advice, statuses, work_queue
from causeval.reports.screen import Screen, Styled
from causeval.reports.wording import Standing, Symbols, Wording, effect_note, link_origin, wordings
from causeval.text import first_few

_LISTED = Wording("Rules", Symbols("-"), "cyan", "")
_RISKIEST = 10
# Even when space is short, this many gaps show the assertion to add.
_FEWEST_ASSERTIONS_SHOWN = 3
_LONGEST_LEAD_IN = 40
_MAX_IDLE_EVALS = 20
_SEVERITY_WIDTH = 9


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
            print_assertion(screen, status.result, indent)
        if report.run.mode == "verify":
            for advice, ids in rules_by_advice(status for status in group if status.needs_work).items():
                screen.line((f"{ids}: ", wording.colour), advice, indent=2, hang=2)
    if report.idle_evals and not report.run.partial:
        screen.heading((f"Evals that detected nothing ({len(report.idle_evals)})", "bold"))
        screen.line(first_few(report.idle_evals, _MAX_IDLE_EVALS), indent=2)


def print_passed_over(screen: Screen, report: Report) -> None:
    if report.non_rules:
        screen.heading((f"Not read as rules ({len(report.non_rules)})", "bold"))
    for source in report.non_rules:
        screen.line(" ".join(source.exact_quote.split()), (f"  ({place(report, source)})", "dim"), indent=2, hang=2)


def print_riskiest_gaps(screen: Screen, report: Report, says_why: bool) -> None:
    """Print the riskiest gaps, each on one line. With `says_why`, a second line gives the reason."""
    gaps, words = work_queue(statuses(report)), _wordings(report)
    if not gaps:
        return
    # A skill's report gives part of the screen to its statements and sections.
    shown = gaps[: _RISKIEST // 2 if skill_findings(report) else _RISKIEST]
    states = dict.fromkeys(status.standing for status in shown)
    legend = ", ".join(f"{words[state].symbols.terminal} {words[state].words.lower()}" for state in states)
    has_evals = report.evals or report.run.mode == "verify"
    title = f"Riskiest {'gaps' if has_evals else 'rules'} ({len(shown)} of {len(gaps):,})"
    screen.heading((title, "bold"), (f"  {legend}" if has_evals else "", "dim"))
    for status in shown:
        indent = _print_rule(screen, report, status.rule, words[status.standing], screen.width)
        if says_why and status.result and (why := _why(status.result)):
            screen.line((clipped(" ".join(why[-1].split()), screen.width - indent), "dim"), indent=indent)
        if (
            status.result
            and (added := status.result.assertion_to_add)
            and (says_why or status in shown[:_FEWEST_ASSERTIONS_SHOWN])
        ):
            screen.line((f"Add to {added.eval_id}: ", "dim"), (added.line, "cyan"), indent=indent)


def _wordings(report: Report) -> dict[Standing, Wording]:
    has_no_evals = not report.evals and report.run.mode == "scan"
    return wordings(report) | ({"uncovered": _LISTED} if has_no_evals else {})


def print_assertion(screen: Screen, result: CausalResult | None, indent: int) -> None:
    if result and (added := result.assertion_to_add):
        screen.line(f"Add to {added.eval_id}:", indent=indent)
        screen.line((added.line, "cyan"), indent=indent + 2)


def _print_rule(screen: Screen, report: Report, rule: Rule, wording: Wording, width: int | None) -> int:
    """Print a rule, cut to one line if `width` is given. Returns the column where its words start."""
    label, where = f"{wording.symbols.terminal} {rule.id:{len(report.rules[-1].id)}} ", place(report, rule.source)
    # Show the end of the rule's lead-in, since the rule continues from there.
    lead_in = f"{_last_words(rule.condition)} " if rule.condition else ""
    quote = rule.quote
    if width:
        where = clipped(where[::-1], width // 4)[::-1]
        room = width - len(label) - _SEVERITY_WIDTH - len(where) - 6
        lead_in = lead_in if len(lead_in + quote) <= room else ""
        quote = clipped(quote, room)
    return print_rule_line(screen, (label, wording.colour), rule, [(lead_in, "dim"), quote], where)


def _last_words(text: str) -> str:
    return text if len(text) <= _LONGEST_LEAD_IN else f"…{text[-_LONGEST_LEAD_IN:].split(' ', 1)[-1]}"


def print_rule_line(screen: Screen, label: tuple[str, str], rule: Rule, words: Iterable[Styled], where: str) -> int:
    """Print a rule's label, severity, words and place. Returns the column where the words start."""
    severity = f"{rule.severity:{_SEVERITY_WIDTH}}", "bold" if rule.is_high_risk else "dim"
    hang = len(label[0]) + _SEVERITY_WIDTH
    screen.line(label, severity, *words, (f"  ({where})", "dim"), indent=2, hang=hang)
    return 2 + hang


def _notes(report: Report, status: RuleStatus) -> list[str | None]:
    rule, result = status.rule, status.result
    notes: list[str | None] = [*_why(result)] if result else []
    if result and result.reused_from:
        notes.append(f"From the lock of {result.reused_from[:10]}.")
    if result and result.violating_output:
        notes.append(f'It passed: "{excerpt(" ".join(result.violating_output.split()))}"')
    if status.state == "linked":
        links = (link for link in report.mappings if link.rule_id == rule.id and link.eval_id in status.eval_ids)
        how = {link.eval_id: link_origin(link) for link in links}
        notes.append(first_few([f"{eval_id} ({source})" for eval_id, source in how.items()]))
    return [*notes, rule.accepted_risk and f"Accepted risk: {rule.accepted_risk}"]


def _why(result: CausalResult) -> list[str]:
    """The lines that explain a verdict, with the most informative one last."""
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
