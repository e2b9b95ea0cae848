"""Put every selected rule through the chosen method."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from causeval.model.base import Notice
from causeval.model.choices import SEVERITY_RANK
from causeval.model.config import Causal
from causeval.model.mutant import Mutant, Refusal
from causeval.model.prompt import PromptTexts
from causeval.model.report import CausalResult
from causeval.model.rules import Rule
from causeval.verifier import fixed
from causeval.verifier.findings import Finding, to_result
from causeval.verifier.scheduler import Inquiry, Scheduler


@dataclass(frozen=True)
class Experiment:
    rules: Sequence[Rule]
    selected: Collection[str]
    links: Mapping[str, Sequence[str]]
    """Credible eval ids by rule id, the likeliest first."""
    original: PromptTexts
    mutate: Callable[[Rule], Mutant]
    settings: Causal


def conduct(experiment: Experiment, scheduler: Scheduler) -> tuple[list[CausalResult], list[Notice]]:
    """One result for each rule, in the rules' order."""
    by_risk = sorted(experiment.rules, key=lambda rule: SEVERITY_RANK[rule.severity])
    results = {each.rule_id: each for each in scheduler.run([_examine(rule, experiment) for rule in by_risk])}
    ordered = [results[rule.id] for rule in experiment.rules]
    return ordered, _fault_notices(ordered, scheduler)


def _examine(rule: Rule, experiment: Experiment) -> Inquiry[CausalResult]:
    linked, diff = experiment.links.get(rule.id, ()), ""
    if rule.ignored or rule.id not in experiment.selected:
        finding = Finding("not-run", "It is in overrides.ignoredRules" if rule.ignored else "It was not selected")
    else:
        finding = Finding("uncovered")
        try:
            mutant = experiment.mutate(rule)
            diff = mutant.diff
            if linked:
                finding = yield from fixed.investigate(experiment.original, mutant.texts, linked, experiment.settings)
        except Refusal as refusal:
            if linked:
                finding = Finding("indeterminate", f"The mutation was refused: {refusal}")
    return to_result(rule.id, linked, diff, finding, experiment.settings)


def _fault_notices(results: Sequence[CausalResult], scheduler: Scheduler) -> list[Notice]:
    if scheduler.stopped_by:
        return [Notice(code="run-stopped", message=f"The run stopped early: {scheduler.stopped_by}")]
    lost = Counter(run.detail for each in results for run in each.evidence.runs if run.status == "no-evidence")
    if not lost:
        return []
    message = f"{lost.total()} runs gave no evidence. Most often: {lost.most_common(1)[0][0]}"
    return [Notice(code="runs-lost", message=message)]
