"""Which rules need drafts, and of what kind."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, cycle, islice

from causeval.authoring.dimensions import CaseKind, EvalTraits, missing_kinds
from causeval.authoring.draft_loop import DraftPlan
from causeval.authoring.staging import is_waiting, provenance_of, rule_of, why_outdated
from causeval.model.choices import SEVERITY_RANK
from causeval.model.evals import Eval, Expected
from causeval.model.report import CausalResult, Report
from causeval.model.rules import Rule, RuleFinder

_AS_FILLER = (CaseKind("pressure"), CaseKind("positive"))


def verdicts(reports: Sequence[Report]) -> dict[str, CausalResult]:
    """The latest verdicts, by stable key. A report that comes earlier in the list takes precedence."""
    found: dict[str, CausalResult] = {}
    for report in reversed(reports):
        keys = {rule.id: rule.stable_key for rule in report.rules}
        found |= {keys[result.rule_id]: result for result in report.causal_results if result.is_decided}
    return found


def is_protected(linked: Sequence[Eval], result: CausalResult | None, evals: Mapping[str, Eval]) -> bool:
    """Whether a rule is protected, by its last verdict.

    A linked eval that no verdict has tested is assumed to protect.
    """
    if result and any(eval_id in evals for eval_id in result.killed_by):
        return True
    unweighed = [case for case in linked if not (result and case.id in result.mapped_eval_ids)]
    # A generated eval that is known to miss the removal protects nothing.
    return any(not (origin := case.causeval) or not origin.model or origin.proof == "proven" for case in unweighed)


def plan_drafts(
    rules: Sequence[Rule],
    named: Sequence[Rule],
    links: Mapping[str, Sequence[str]],
    evals: Sequence[Eval],
    results: Mapping[str, CausalResult],
    staged: Sequence[Eval],
    prompt_hash: str,
    cases_per_rule: int | None,
) -> list[DraftPlan]:
    """A plan for each rule that needs drafts, high risk first. A `named` rule gets drafts even if it is protected."""
    by_id, finder = {case.id: case for case in evals}, RuleFinder(rules)
    drafted: defaultdict[str, list[Eval]] = defaultdict(list)
    for case in staged:
        if rule := rule_of(case, finder):
            drafted[rule.id].append(case)
    plans = []
    for rule in sorted(named or rules, key=lambda rule: SEVERITY_RANK[rule.severity]):
        linked, result = [by_id[eval_id] for eval_id in links.get(rule.id, ())], results.get(rule.stable_key)
        waiting = list(filter(is_waiting, drafted[rule.id]))
        kept = [case for case in drafted[rule.id] if provenance_of(case).review != "rejected"]
        untried = [case for case in kept if not provenance_of(case).model or why_outdated(case, prompt_hash)]
        # Rubrics need a grader that only a verification sets up.
        untried = [case for case in untried if not case.expected.rubrics]
        plan = DraftPlan(rule, linked=linked, earlier=drafted[rule.id], untried=untried)
        plan.is_proven = any(provenance_of(case).proof == "proven" for case in waiting if case not in untried)
        if named or not (rule.ignored or rule.accepted_risk or is_protected(linked, result, by_id)):
            strengthened = {provenance_of(case).strengthens for case in (*waiting, *linked)}
            blind_spot = _blind_spot(result)
            plan.blind_spot = blind_spot if blind_spot and blind_spot[0] not in strengthened else None
            plan.needs_new_input = bool(result and result.effect in ("not-exercised", "obeyed-anyway"))
            plan.kinds = _kinds(plan, waiting, cases_per_rule)
        if plan.kinds or plan.untried:
            plans.append(plan)
    return plans


def _kinds(plan: DraftPlan, waiting: Sequence[Eval], cases_per_rule: int | None) -> list[CaseKind]:
    kinds = missing_kinds(plan.rule, map(EvalTraits.of, (*plan.linked, *waiting)))
    if cases_per_rule is None:
        # A rule can have evals of every kind that all miss its removal, so it gets a draft anyway unless one is
        # waiting.
        return kinds or ([] if waiting else [_AS_FILLER[0]])
    room = max(cases_per_rule - len(waiting), 0)
    return list(islice(chain(kinds, cycle(_AS_FILLER)), room))


def _blind_spot(result: CausalResult | None) -> tuple[str, Expected] | None:
    evidence = result.effect_evidence if result and result.is_blind_spot else None
    if not (evidence and evidence.eval_id and evidence.check):
        return None
    return evidence.eval_id, Expected.model_validate(evidence.check)
