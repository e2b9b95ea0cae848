"""What every written rendering says: where each rule stands, and what qualifies the run."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from causeval.errors import ExitCode
from causeval.model.choices import SEVERITY_RANK, Classification
from causeval.model.report import CausalResult, Report
from causeval.model.rules import Rule
from causeval.reports.coverage import percent
from causeval.reports.wording import (
    ADVICE,
    EffectHeading,
    Wording,
    advice,
    count,
    effect_heading,
    effect_note,
    mutation_of,
    replay_note,
    tally_of,
    wordings,
)
from causeval.text import first_few

State = Classification | Literal["linked"]
"""A verdict; or, after a scan, `linked`, which must never look like one."""
Standing = State | EffectHeading
"""The heading under which a rule is listed."""

_LINKED = Wording("Linked, not verified", "o", "cyan", "", "A test seems to be about the rule. Nothing has been run.")

LOCK_NOTE = (
    "What causeval.lock had settled was not run again. So a rule may have more detectors than are named, and answers, "
    "effects and warnings about single tests come only from the runs that were made. --no-lock measures everything."
)

GAPS: tuple[Classification, ...] = ("uncovered", "pseudo-covered", "flaky", "indeterminate")


@dataclass(frozen=True)
class RuleStatus:
    rule: Rule
    state: State
    standing: Standing
    title: str
    """The standing in words."""
    result: CausalResult | None
    eval_ids: list[str]
    """Its credible links."""

    @property
    def is_gap(self) -> bool:
        return self.state in GAPS

    @property
    def needs_work(self) -> bool:
        """A rule can be protected and still be broken."""
        return self.is_gap or self.standing in ("already-broken", "harmful")

    @property
    def why(self) -> str:
        if self.result:
            return self.result.interpretation
        if self.state == "linked":
            return f"Linked to {first_few(self.eval_ids)}."
        return "It is in overrides.ignoredRules." if self.rule.ignored else "No eval is linked to this rule."

    @property
    def advice(self) -> str:
        if self.state == "linked":
            return "A link is not proof. Verify it."
        return advice(self.result) if self.result else ADVICE[self.state]

    @property
    def notes(self) -> list[str]:
        """What the verdict alone does not say, in sentences."""
        notes = []
        if result := self.result:
            if note := effect_note(result):
                notes.append(note)
            if added := result.assertion_to_add:
                notes.append(f"Add to {added.eval_id}: {added.line}")
            if result.reused_from:
                notes.append(
                    f"From the lock of {result.reused_from[:10]}: its runs were not repeated and are not shown."
                )
            if result.redundant_with:
                notes.append(f"Redundant with {first_few(result.redundant_with)}.")
            notes += [
                f"Brittle: {confounder.detail}" for confounder in result.confounders if confounder.kind == "brittle"
            ]
        if self.rule.accepted_risk:
            notes.append(f"Accepted risk: {self.rule.accepted_risk}")
        return notes


class Caveat(NamedTuple):
    kind: Literal["failed", "incomplete", "partial", "locked", "replayed", "scan"]
    title: str
    text: str

    def __str__(self) -> str:
        return f"{self.title}: {self.text}"


class Figure(NamedTuple):
    name: str
    value: str
    meaning: str


def standings(report: Report) -> dict[Standing, Wording]:
    """Worst first."""
    found: dict[Standing, Wording] = dict(wordings(report).items())
    not_run = found.pop("not-run")
    return found | {"linked": _LINKED, "not-run": not_run}


def statuses(report: Report) -> list[RuleStatus]:
    """In the order of the prompt."""
    results = {result.rule_id: result for result in report.causal_results}
    links, titles = report.credible_links(), standings(report)

    def status(rule: Rule) -> RuleStatus:
        result = results.get(rule.id)
        unverified: State = "not-run" if rule.ignored else "linked" if rule.id in links else "uncovered"
        state = result.classification if result else unverified
        standing = (result and effect_heading(result)) or state
        return RuleStatus(rule, state, standing, titles[standing].words, result, links.get(rule.id, []))

    return [status(rule) for rule in report.rules]


def work_queue(rules: Iterable[RuleStatus]) -> list[RuleStatus]:
    """Rules that are broken now, then blind spots, then risky rules that nothing exercises, then the other gaps."""

    def urgency(status: RuleStatus) -> int:
        if status.standing == "not-exercised" and status.rule.is_high_risk:
            return 2
        return {"already-broken": 0, "harmful": 0, "blind-spot": 1, "obeyed-anyway": 4}.get(status.standing, 3)

    def place(status: RuleStatus) -> tuple[bool, int, int, int, str]:
        rule, verdict = status.rule, GAPS.index(status.state) if status.state in GAPS else len(GAPS)
        return bool(rule.accepted_risk), urgency(status), SEVERITY_RANK[rule.severity], verdict, status.standing

    return sorted((status for status in rules if status.needs_work), key=place)


def caveats(report: Report) -> list[Caveat]:
    found = [Caveat("failed", "Gate failed", reason) for reason in report.failed_gates]
    if undecided := [result for result in report.causal_results if result.undecided]:
        text = f"{count(len(undecided), 'rule')} undecided. {undecided[0].interpretation}"
        found.append(Caveat("incomplete", "Incomplete", text))
    elif report.exit_code == ExitCode.INCOMPLETE:
        found.append(Caveat("incomplete", "Incomplete", "Errors cut this run short. See its warnings."))
    if report.run.partial:
        text = f"The figures cover only {report.summary.total_rules:,} of {count(len(report.rules), 'rule')}."
        found.append(Caveat("partial", "Partial run", text))
    if report.run.used_lock:
        found.append(Caveat("locked", "From the lock", LOCK_NOTE))
    if report.run.replayed:
        found.append(Caveat("replayed", "Replayed", replay_note(report.run.model).removeprefix("Replayed: ")))
    if report.run.mode == "scan":
        found.append(Caveat("scan", "Scan only", "No eval ran, so no link has been tested."))
    return found


def figures(report: Report) -> list[Figure]:
    summary = report.summary
    of_all = f"of {count(summary.total_rules, 'rule')}"
    found = []
    if report.run.partial:
        checked = f"{summary.total_rules:,} of {len(report.rules):,}"
        detected = f"a test protects {summary.causally_covered:,} of them"
        exposed = Figure("Unprotected high-risk rules", f"{summary.high_risk_unprotected:,}", "among those checked")
        return [Figure("Rules checked", checked, detected), exposed]
    if summary.causal_coverage is not None:
        meaning = f"a test protects {summary.causally_covered:,} {of_all}"
        found.append(Figure("Causal coverage", percent(summary.causal_coverage), meaning))
    elif report.run.mode == "verify":
        return [Figure("Causal coverage", "Unknown", why_no_verdict(report))]
    if any(result.effect for result in report.causal_results):
        blind_spots = sum(result.is_blind_spot for result in report.causal_results)
        found.append(Figure("Blind spots", f"{blind_spots:,}", "answers change, and no test fails"))
    if report.run.mode == "scan":
        meaning = f"a test is linked to {summary.trace_covered:,} {of_all}"
        found.append(Figure("Trace coverage", percent(summary.trace_coverage), meaning))
    meaning = f"of {summary.severity.high + summary.severity.critical:,} rated high or critical"
    found.append(Figure("Unprotected high-risk rules", f"{summary.high_risk_unprotected:,}", meaning))
    return found


def why_no_verdict(report: Report) -> str:
    return "no rule got a verdict" if report.summary.total_rules else "there is no rule to verify"


def headline(report: Report) -> str:
    """What was done and what came of it, for a reader who knows none of our words."""
    summary, rules = report.summary, count(report.summary.total_rules, "rule")
    if report.run.mode == "scan":
        return f"causeval found {rules} and ran nothing: a test seems to be about {summary.trace_covered:,} of them."
    done = f"causeval {mutation_of(report).participle} {rules} of the prompt and ran the tests again"
    if summary.causal_coverage is None:
        return f"causeval tried to test {rules}, but none got a verdict."
    return f"{done}: a test failed for {summary.causally_covered:,} of them, and only those are known to be protected."


def trace_note(report: Report) -> str | None:
    """After a verification, a high trace coverage says nothing about protection, so it is not a headline figure."""
    summary = report.summary
    if report.run.mode == "scan" or report.run.partial or summary.causal_coverage is None:
        return None
    linked = f"a test is linked to {summary.trace_covered:,} of {count(summary.total_rules, 'rule')}"
    return f"Trace coverage {percent(summary.trace_coverage)}: {linked}, but a link protects nothing by itself."


def drafts_note(report: Report) -> str | None:
    if not report.drafts:
        return None
    return f"{count(len(report.drafts), 'draft')} ({tally_of(report.drafts)}), in no metric until accepted."


def subject(report: Report) -> str:
    """The prompt's files."""
    files = (
        [prompt.file for prompt in report.prompts]
        or [listing.file for listing in report.listings]
        or [rule.source.file for rule in report.rules]
    )
    return first_few(list(dict.fromkeys(files))) or "The prompt"


def setting(report: Report) -> list[str]:
    """What was tested, and on which model. The verdicts hold only for these."""
    run = report.run
    facts = [count(len(report.rules), "rule"), count(len(report.evals), "eval")]
    if run.mode == "verify":
        facts += [run.model or f"runner {(run.runner or '')[:20]}", f"{run.method} method, {run.mutation}"]
    if unreviewed := report.summary.generated_unreviewed:
        facts.append(f"not counted: {count(unreviewed, 'generated eval')} awaiting review")
    return facts


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
