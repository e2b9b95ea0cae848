"""What every written rendering says: where each rule stands, and what qualifies the run."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from causeval.errors import ExitCode
from causeval.model.choices import SEVERITY_RANK, Classification
from causeval.model.report import CausalResult, Report
from causeval.model.rules import Rule, Source
from causeval.reports.coverage import percent
from causeval.reports.wording import (
    RuleState,
    Standing,
    Wording,
    count,
    effect_heading,
    effect_note,
    mutation_of,
    replay_note,
    spending,
    tally_of,
    wordings,
)
from causeval.text import first_few

_MOST_IDS = 10
_REASONS_TO_STOP = ("analysis-failed", "run-stopped", "no-rules")
_LOCK_NOTE = (
    "What causeval.lock had settled was not run again. So a rule may have more detectors than are named, and answers, "
    "effects and warnings about single tests come only from the runs that were made. --no-lock measures everything."
)

GAPS: tuple[Classification, ...] = ("uncovered", "pseudo-covered", "flaky", "indeterminate")


@dataclass(frozen=True)
class RuleStatus:
    rule: Rule
    state: RuleState
    standing: Standing
    wording: Wording
    result: CausalResult | None
    eval_ids: list[str]
    """The evals that have a credible link to the rule."""

    @property
    def is_gap(self) -> bool:
        return self.state in GAPS

    @property
    def needs_work(self) -> bool:
        """Whether the rule is a gap, or is broken or harmful, which even a protected rule can be."""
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
        result = self.result
        if result is None:
            return self.wording.advice
        if result.is_never_sent:
            return (
                "Add a test that makes the application send the rule to a live model, with no mock or cassette between."
            )
        if any(confounder.kind == "text-coupled" for confounder in result.confounders):
            return "Add a test of the model's answer. This one guards only the prompt's words."
        if result.redundant_with:
            return "Another rule stands in for it. Keep at least one of them."
        if result.is_blind_spot and result.assertion_to_add:
            return "Add the assertion that is shown."
        return self.wording.advice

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

    @property
    def is_problem(self) -> bool:
        """Whether the caveat explains an exit code other than 0."""
        return self.kind in ("failed", "incomplete")


class Figure(NamedTuple):
    name: str
    value: str
    meaning: str

    def __str__(self) -> str:
        return f"{self.name}: {self.value} ({self.meaning})"


def statuses(report: Report) -> list[RuleStatus]:
    """Each rule's status, in the order of the prompt."""
    results = {result.rule_id: result for result in report.causal_results}
    links, words = report.credible_links(), wordings(report)

    def status(rule: Rule) -> RuleStatus:
        result = results.get(rule.id)
        unverified: RuleState = "not-run" if rule.ignored else "linked" if rule.id in links else "uncovered"
        state = result.classification if result else unverified
        standing = (result and effect_heading(result)) or state
        return RuleStatus(rule, state, standing, words[standing], result, links.get(rule.id, []))

    return [status(rule) for rule in report.rules]


def work_queue(rules: Iterable[RuleStatus]) -> list[RuleStatus]:
    """Rules that are broken now, then blind spots, then risky rules that nothing exercises, then the other gaps."""

    def urgency(status: RuleStatus) -> int:
        if status.standing == "not-exercised" and status.rule.is_high_risk:
            return 2
        return {"already-broken": 0, "harmful": 0, "blind-spot": 1, "obeyed-anyway": 4}.get(status.standing, 3)

    def position(status: RuleStatus) -> tuple[bool, int, int, int, str]:
        rule, verdict = status.rule, GAPS.index(status.state) if status.state in GAPS else len(GAPS)
        return bool(rule.accepted_risk), urgency(status), SEVERITY_RANK[rule.severity], verdict, status.standing

    return sorted((status for status in rules if status.needs_work), key=position)


def rules_by_advice(rules: Iterable[RuleStatus]) -> dict[str, str]:
    """For each piece of advice, the ids of the first few rules that get it."""
    ids: dict[str, list[str]] = {}
    for status in rules:
        ids.setdefault(status.advice, []).append(status.rule.id)
    return {advice: first_few(own, _MOST_IDS) for advice, own in ids.items()}


def qualifiers(report: Report) -> list[str]:
    """The words that must stand beside a figure that is shown alone, as in a badge."""
    return [caveat.kind for caveat in caveats(report) if caveat.kind in ("incomplete", "partial", "replayed")]


def caveats(report: Report) -> list[Caveat]:
    found = [Caveat("failed", "Gate failed", reason) for reason in report.failed_gates]
    if undecided := [result for result in report.causal_results if result.undecided]:
        text = f"{count(len(undecided), 'rule')} undecided. {undecided[0].reason or undecided[0].interpretation}"
        found.append(Caveat("incomplete", "Incomplete", text))
    elif report.exit_code == ExitCode.INCOMPLETE:
        reasons = (notice.message for notice in report.warnings if notice.code in _REASONS_TO_STOP)
        found.append(Caveat("incomplete", "Incomplete", next(reasons, "Errors cut this run short. See its warnings.")))
    if report.run.partial:
        text = f"The figures cover only {report.summary.total_rules:,} of {count(len(report.rules), 'rule')}."
        found.append(Caveat("partial", "Partial run", text))
    if report.run.used_lock:
        found.append(Caveat("locked", "From the lock", _LOCK_NOTE))
    if report.run.replayed:
        found.append(Caveat("replayed", "Replayed", replay_note(report.run.model)))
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
        why = "no rule got a verdict" if summary.total_rules else "there is no rule to verify"
        return [Figure("Causal coverage", "Unknown", why)]
    if any(result.effect for result in report.causal_results):
        blind_spots = sum(result.is_blind_spot for result in report.causal_results)
        found.append(Figure("Blind spots", f"{blind_spots:,}", "answers change, and no test fails"))
    if report.run.mode == "scan":
        meaning = f"a test is linked to {summary.trace_covered:,} {of_all}"
        found.append(Figure("Trace coverage", percent(summary.trace_coverage), meaning))
    meaning = f"of {summary.severity.high + summary.severity.critical:,} rated high or critical"
    found.append(Figure("Unprotected high-risk rules", f"{summary.high_risk_unprotected:,}", meaning))
    return found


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
    """A line on trace coverage after a verification. It is no headline figure, as it says nothing of protection."""
    summary = report.summary
    if report.run.mode == "scan" or report.run.partial or summary.causal_coverage is None:
        return None
    linked = f"a test is linked to {summary.trace_covered:,} of {count(summary.total_rules, 'rule')}"
    return f"Trace coverage {percent(summary.trace_coverage)}: {linked}, but a link protects nothing by itself."


def drafts_note(report: Report) -> str:
    note = f"{count(len(report.drafts), 'draft')} ({tally_of(report.drafts)}), in no metric until accepted."
    return note if report.drafts else ""


def what_it_took(report: Report) -> list[str]:
    usage, locked = report.usage, sum(bool(result.reused_from) for result in report.causal_results)
    spent = [count(usage.executions, "eval run")] if usage.executions else []
    spent += [f"{count(usage.reused, 'outcome')} from the journal"] if usage.reused else []
    spent += [f"{count(locked, 'verdict')} from the lock"] if locked else []
    if usage.requests and not report.run.replayed:
        spent += spending(usage.requests, usage.input_tokens + usage.output_tokens, usage.cost_usd)
    return [*spent, f"{usage.seconds:.1f} s"]


def place(report: Report, source: Source) -> str:
    """Where a text stands. Its file is named only if the report is about several."""
    is_one_file = report.rules and all(rule.source.file == source.file for rule in (report.rules[0], report.rules[-1]))
    is_plain = is_one_file and len(report.prompts) < 2
    return f"line {source.line_start}" if is_plain else f"{source.file}:{source.line_start}"


def subject(report: Report) -> str:
    """The prompt's files."""
    return first_few(dict.fromkeys(found.file for found in report.prompts or report.listings)) or "The prompt"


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
