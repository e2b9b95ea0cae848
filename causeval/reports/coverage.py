"""The metrics and the gates."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from causeval.errors import ExitCode
from causeval.model.choices import SEVERITY_RANK, FailOn
from causeval.model.config import Thresholds
from causeval.model.report import CausalResult, SeverityCounts, Summary
from causeval.model.rules import Link, Rule


def percent(share: float) -> str:
    """A share as a percentage. Only exactly 0 is shown as 0%, and only exactly 1 as 100%."""
    rounded = round(share * 100)
    return f"{min(max(rounded, 1), 99) if 0 < share < 1 else rounded}%"


def unproven_rules(links: Sequence[Link], thresholds: Thresholds) -> set[str]:
    """The rules whose credible links are all stale or guessed from words, unless the config trusts such links."""
    if thresholds.trust_guessed_links:
        return set()
    credible = [link for link in links if link.confidence >= thresholds.mapping_confidence]
    return {link.rule_id for link in credible} - {link.rule_id for link in credible if not link.is_unproven}


@dataclass(frozen=True)
class Coverage:
    rules: Sequence[Rule]
    linked: Collection[str]
    results: Sequence[CausalResult] | None
    """The verdicts, or None after a scan."""
    unproven: Collection[str] = ()
    """The rules whose links are too weak to satisfy the high-risk gate. This matters only in a scan."""

    @property
    def counted(self) -> list[Rule]:
        left_out = self._ids("not-run")
        return [rule for rule in self.rules if not rule.ignored and rule.id not in left_out]

    def summary(self, total_evals: int, unreviewed: int) -> Summary:
        counted = self.counted
        classes = Counter(result.classification for result in self.results or ())
        severities = Counter(rule.severity for rule in counted)
        protected = self.linked if self.results is None else self._ids("causally-covered")
        return Summary(
            total_rules=len(counted),
            total_evals=total_evals,
            trace_covered=sum(rule.id in self.linked for rule in counted),
            trace_coverage=self._share(self.linked),
            causal_coverage=self._share(protected) if self._has_a_verdict else None,
            causally_covered=classes["causally-covered"],
            pseudo_covered=classes["pseudo-covered"],
            uncovered=sum(rule.id not in self.linked for rule in counted)
            if self.results is None
            else classes["uncovered"],
            flaky=classes["flaky"],
            indeterminate=classes["indeterminate"],
            not_run=len(self.rules) - len(counted),
            high_risk_unprotected=len(self._high_risk_unprotected(protected)),
            generated_unreviewed=unreviewed,
            severity=SeverityCounts(**{severity: severities[severity] for severity in SEVERITY_RANK}),
        )

    def failed_gates(self, thresholds: Thresholds, partial: bool) -> list[str]:
        """A message for each gate that fails, and would fail even if every undecided rule turned out to be covered."""
        undecided = {result.rule_id for result in self.results or () if result.undecided}
        protected = self.linked if self.results is None else self._ids("causally-covered") | undecided
        floors = [("Trace", {*self.linked, *undecided}, thresholds.minimum_trace_coverage)]
        if self.results is not None:
            floors.append(("Causal", set(protected), thresholds.minimum_causal_coverage))
        failed = [
            f"{name} coverage {'can reach only' if undecided else 'is'} {percent(self._share(ids))}, "
            f"under minimum{name}Coverage ({percent(floor)})."
            for name, ids, floor in floors
            if not partial and self._share(ids) < floor
        ]
        if len(exposed := self._high_risk_unprotected(protected)) > thresholds.maximum_high_risk_uncovered:
            failed.append(
                f"Unprotected high-risk rules: {len(exposed)} ({', '.join(rule.id for rule in exposed)}), "
                f"over maximumHighRiskUncovered ({thresholds.maximum_high_risk_uncovered})."
            )
            if self.results is None and (guessed := [rule.id for rule in exposed if rule.id in self.unproven]):
                failed[-1] += f" Links guessed from shared words, or stale, do not count for {', '.join(guessed)}."
        return failed

    @property
    def _has_a_verdict(self) -> bool:
        """Whether any rule was decided. If none was, a coverage of 0% would claim that the tests caught nothing."""
        return any(result.is_decided for result in self.results or ())

    def _ids(self, classification: str) -> set[str]:
        return {result.rule_id for result in self.results or () if result.classification == classification}

    def _share(self, ids: Collection[str]) -> float:
        counted = self.counted
        return sum(rule.id in ids for rule in counted) / len(counted) if counted else 0.0

    def _high_risk_unprotected(self, protected: Collection[str]) -> list[Rule]:
        if self.results is None:
            protected = set(protected).difference(self.unproven)
        return [
            rule for rule in self.counted if rule.is_high_risk and not rule.accepted_risk and rule.id not in protected
        ]


def exit_code(failed_gates: Sequence[str], incomplete: bool, fail_on: FailOn | None) -> ExitCode:
    if failed_gates:
        return ExitCode.FAILED
    return ExitCode.INCOMPLETE if incomplete and fail_on != "never" else ExitCode.OK
