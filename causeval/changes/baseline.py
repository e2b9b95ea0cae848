"""The gate of `verify --baseline`: gaps that a stored report already had do not fail it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from causeval.changes.export import exported
from causeval.changes.matching import match_rules
from causeval.changes.revision import Revision, became_high_risk, gate_failure, is_covered, is_decided, is_gated
from causeval.model.base import Notice
from causeval.model.knowledge import Prior
from causeval.model.report import CausalResult, Report
from causeval.model.rules import Rule
from causeval.pipeline.store import read_report
from causeval.project.options import PathName
from causeval.verifier.experiment import conduct
from causeval.verifier.lab import Lab
from causeval.verifier.scheduler import Scheduler


@dataclass(frozen=True)
class BaselineCheck:
    """The outcome of `verify --baseline`, which takes the place of the usual gates."""

    failed_gates: list[str]
    undecided: bool
    warnings: list[Notice]


@dataclass(frozen=True)
class BaselineComparison:
    """The present results against the baseline's."""

    new_gaps: list[Rule]
    """Unprotected high-risk rules that are new, or that a rewording made high-risk."""
    suspects: list[Rule]
    """Protected in the baseline and not now. Noise can do that, so fresh runs must confirm it."""
    notices: list[Notice]

    @property
    def suspect_ids(self) -> set[str]:
        return {rule.id for rule in self.suspects}

    def confirmed_by(self, fresh: Sequence[CausalResult]) -> set[str]:
        return self.suspect_ids & _gaps(fresh).keys()

    def failed_gates(self, confirmed: Collection[str]) -> list[str]:
        regressions = [rule for rule in self.suspects if rule.id in confirmed]
        return [
            *gate_failure("Unprotected high-risk rules that are new since the baseline", self.new_gaps),
            *gate_failure("Rules that lost protection since the baseline, confirmed by fresh runs", regressions),
        ]


def read_baseline(given: PathName | None, config: Path | None, settings_from: str | None) -> Report | None:
    """With --settings-from it is that ref's copy, so that a branch cannot write its own gaps into it."""
    if not given:
        return None
    path = Path(given)
    if not settings_from:
        return read_report(path)
    with exported(config, settings_from) as export:
        return read_report(export.file(path) or path)


def with_detectors_of(baseline: Report | None, lab: Lab, prior: Prior) -> Prior:
    """Have the evals that protected a rule in the baseline tried first, so that no search has to find them again."""
    known = {}
    for rule_id, eval_ids in _detectors(baseline, lab.rules).items():
        usable = [each for each in eval_ids if each in lab.eval_ids and (rule_id, each) not in lab.rejected]
        if usable and rule_id not in prior.detectors:
            known[rule_id] = usable
    return replace(
        prior,
        detectors={**prior.detectors, **known},
        # A report does not say whether its evals were edited since, or ran on another model.
        touched=prior.touched.union(known),
        settled=prior.settled.difference(known),
    )


def _detectors(baseline: Report | None, rules: Sequence[Rule]) -> dict[str, list[str]]:
    if baseline is None:
        return {}
    stored = Revision.of_report(baseline, "the baseline")
    verdicts = ((new.id, stored.verdict(old)) for old, new in match_rules(stored.rules, rules).pairs)
    return {rule_id: verdict.killed_by for rule_id, verdict in verdicts if verdict and verdict.killed_by}


def check_against(
    baseline: Report, results: Sequence[CausalResult], lab: Lab, scheduler: Scheduler, is_gate: bool
) -> BaselineCheck:
    """Fresh runs decide only the gate. The report keeps the first verdicts, since the better of two credits luck."""
    comparison = compare_with_baseline(baseline, lab.rules, results)
    warnings = list(comparison.notices)
    fresh: list[CausalResult] = []
    if comparison.suspects:
        suspects = frozenset(comparison.suspect_ids)
        # What the first look cleared is forgotten, so that every eval gets a chance to take the old detector's place.
        prior = Prior(lab.prior.detectors, held=lab.prior.held, most_removed=lab.prior.most_removed, touched=suspects)
        fresh = conduct(replace(lab, selected=suspects, prior=prior, diagnose=False, series="again"), scheduler).results
    confirmed = comparison.confirmed_by(fresh)
    if unconfirmed := [rule.id for rule in comparison.suspects if rule.id not in confirmed]:
        message = f"{', '.join(unconfirmed)} seemed to have lost protection, but fresh runs did not confirm it."
        warnings.append(Notice(code="regression-not-confirmed", message=message))
    failed = comparison.failed_gates(confirmed)
    if not is_gate:
        warnings += [Notice(code="worse-than-baseline", message=message) for message in failed]
        failed = []
    return BaselineCheck(failed, any(result.undecided for result in fresh), warnings)


def compare_with_baseline(
    baseline: Report, rules: Sequence[Rule], results: Sequence[CausalResult]
) -> BaselineComparison:
    stored = Revision.of_report(baseline, "the baseline")
    matching = match_rules(stored.rules, rules)
    earlier = {new.id: old for old, new in matching.pairs}
    promoted = {new.id for old, new in matching.changed if became_high_risk(old, new)}
    gaps = _gaps(results)
    new_gaps, suspects, known, unknown = [], [], [], []
    for rule in (rule for rule in rules if rule.id in gaps and is_gated(rule)):
        old = earlier.get(rule.id)
        if old and _was_protected(stored, old, gaps[rule.id]):
            suspects.append(rule)
        elif not rule.is_high_risk:
            continue
        elif old is None or rule.id in promoted:
            new_gaps.append(rule)
        elif stored.verdict(old) or not stored.credible_links(old):
            known.append(rule)
        else:
            unknown.append(rule)
    return BaselineComparison(new_gaps, suspects, list(_notices(known, unknown)))


def _gaps(results: Sequence[CausalResult]) -> dict[str, CausalResult]:
    return {result.rule_id: result for result in results if is_decided(result) and not is_covered(result)}


def _was_protected(stored: Revision, old: Rule, now: CausalResult) -> bool:
    if verdict := stored.verdict(old):
        return is_covered(verdict)
    # With no verdict to go by, the only loss that can be shown is that of the last link.
    return bool(stored.credible_links(old)) and now.classification == "uncovered"


def _notices(known: Sequence[Rule], unknown: Sequence[Rule]) -> Iterator[Notice]:
    for message in gate_failure("Unprotected high-risk rules that pass because the baseline had them too", known):
        yield Notice(code="baseline-gaps", message=message)
    for message in gate_failure("Unprotected high-risk rules that pass because the baseline has no verdict", unknown):
        yield Notice(code="baseline-incomplete", message=f"{message} Store a full `causeval verify` as the baseline.")
