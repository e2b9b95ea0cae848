"""Find the changes to a config that make a gate easier to pass."""

import json
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from causeval.changes.matching import match_rules
from causeval.model.changes import Loosening
from causeval.model.choices import SEVERITY_RANK
from causeval.model.config import Config, ProviderConfig
from causeval.model.rules import Rule
from causeval.verifier.fixed import runs_per_side

TRANSPORT = {"api_key_env", "timeout_ms", "max_retries", "price"}
"""The settings of a model that cannot change its answers."""

_LOWERED, _RAISED, _CHANGED = operator.gt, operator.lt, operator.ne
# Each test takes the old value and the new one. False counts as lower than true.
_LOOSENS_WHEN: dict[str, Callable[[Any, Any], bool]] = {
    "thresholds.mappingConfidence": _LOWERED,
    "thresholds.minimumTraceCoverage": _LOWERED,
    "thresholds.minimumCausalCoverage": _LOWERED,
    "thresholds.maximumHighRiskUncovered": _RAISED,
    "thresholds.trustGuessedLinks": _RAISED,
    "causal.method": _CHANGED,
    "causal.mutationType": _CHANGED,
    "causal.runsPerEval": _LOWERED,
    "causal.maxRunsPerEval": _LOWERED,
    "causal.minimumBaselinePassRate": _LOWERED,
    "causal.minimumDetectionEffect": _LOWERED,
    "causal.strictMutationValidation": _LOWERED,
    "causal.jitter": _LOWERED,
    "causal.controls": _LOWERED,
    "mapping.candidatesPerRule": _RAISED,
    "suite.failureExceptions": lambda old, new: bool(set(new) - set(old)),
    # A grader can earn a detection by failing more mutants, or a baseline by passing more answers.
    "rubrics.file": lambda old, new: old is not None and old != new,
    "rubrics.judge": _CHANGED,
    "rubrics.typesafeModel": _CHANGED,
    "rubrics.thresholds": _CHANGED,
    "rubrics.samples": _LOWERED,
    "rubrics.digest": _CHANGED,
}


def in_settings(base: Config, branch: Config) -> list[Loosening]:
    """The loosened settings, except for paths and the overrides of single rules, which need the files and the rules."""
    return [
        *_in_values(_values(base), _values(branch)),
        *_in_models(base, branch),
        *_in_rejections(base, branch),
        *_in_roles(base, branch),
    ]


def in_report_thresholds(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[Loosening]:
    """The loosened thresholds between two reports. A report stores each threshold without its section's name."""
    defaults = {key: value for key, value in _values(Config()).items() if key.startswith(("thresholds.", "causal."))}
    old, new = (
        {key: side.get(key.partition(".")[2], default) for key, default in defaults.items()} for side in (before, after)
    )
    return list(_in_values(old, new))


def in_rules(judged: Sequence[Rule], own: Sequence[Rule], earlier: Sequence[Rule] = ()) -> Iterator[Loosening]:
    """The overrides of single rules that the branch loosens.

    `judged` and `own` are the same rules, under the base's overrides and under the branch's. An override that only
    follows a rewording of one of the `earlier` rules loosens nothing.
    """
    origins = {new.id: old for old, new in match_rules(earlier, own).pairs}
    for strict, rule in zip(judged, own, strict=True):
        old = origins.get(rule.id, strict)
        name = f'{rule.id} "{rule.statement}"'
        if rule.ignored and not (strict.ignored or old.ignored):
            message = f"The {strict.severity} rule {name} is newly ignored."
            yield Loosening(key="overrides.ignoredRules", message=message, rule_id=rule.id)
        if SEVERITY_RANK[rule.severity] > SEVERITY_RANK[strict.severity] and rule.severity != old.severity:
            message = f"{name} is lowered from {strict.severity} to {rule.severity}."
            yield Loosening(key="overrides.severities", message=message, rule_id=rule.id)
        if rule.accepted_risk and not (strict.accepted_risk or old.accepted_risk):
            message = f"{rule.id} is a newly accepted risk: {rule.accepted_risk} ({rule.statement})"
            yield Loosening(key="overrides.acceptedRisks", message=message, rule_id=rule.id)


def _values(config: Config) -> dict[str, Any]:
    data = config.model_dump(mode="json")
    values = {key: data[section][name] for key in _LOOSENS_WHEN for section, name in [key.split(".")]}
    values["causal.runsPerEval"] = runs_per_side(config.causal)
    return values


def _in_values(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Loosening]:
    for key in old:
        if _LOOSENS_WHEN[key](old[key], new[key]):
            before, after = (json.dumps(side[key], ensure_ascii=False) for side in (old, new))
            yield Loosening(key=key, message=f"It was {before} and is now {after}.")


def _in_models(base: Config, branch: Config) -> Iterator[Loosening]:
    """The loosened settings of models. The messages quote no value, since any value may hold a secret."""
    if _is_live(base.provider) and branch.provider and not _is_live(branch.provider):
        yield Loosening(key="provider", message="Recorded answers take the place of a live model.")
    for role, work in (("judge", "grades the answers"), ("analysis", "rates the rules and guesses their links")):
        named = getattr(base, role), getattr(branch, role)
        old, new = named[0] or base.provider, named[1] or branch.provider
        if any(named) and isinstance(old, ProviderConfig) and _behaviour(old) != _behaviour(new):
            yield Loosening(key=role, message=f"The model that {work} is changed or gone.")


def _is_live(model: ProviderConfig | None) -> bool:
    return model is not None and model.type != "fixture"


def _behaviour(model: object) -> object:
    return model.model_dump(exclude=TRANSPORT) if isinstance(model, ProviderConfig) else None


def _in_rejections(base: Config, branch: Config) -> Iterator[Loosening]:
    for rule, eval_ids in base.overrides.rejected_mappings.items():
        if freed := [
            eval_id for eval_id in eval_ids if eval_id not in branch.overrides.rejected_mappings.get(rule, ())
        ]:
            message = f'"{rule}" may be linked to {", ".join(freed)} again.'
            yield Loosening(key="overrides.rejectedMappings", message=message)


def _in_roles(base: Config, branch: Config) -> Iterator[Loosening]:
    """Every changed role. Leaving a text out hides its gaps, and counting a grader's text adds false coverage."""
    for key in base.roles | branch.roles:
        if (before := base.roles.get(key, "decided by use")) != (after := branch.roles.get(key, "decided by use")):
            yield Loosening(key="roles", message=f"The role of {key} was {before} and is now {after}.")
