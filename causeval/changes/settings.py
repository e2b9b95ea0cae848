"""Decide which settings judge a branch: its base's settings, apart from the few that the branch may choose."""

from dataclasses import replace

from causeval.model.config import Config, Overrides, ProviderConfig
from causeval.project.config import MODEL_SECTIONS, LoadedConfig

# These are parts of the prompt and the evals, which the branch writes anyway.
# Every other key, a future one included, comes from the base.
_FROM_THE_BRANCH = ("prompt", "evals", "tools", "simulation", "max_prompt_chars")


def governing(base: LoadedConfig | None, branch: LoadedConfig) -> LoadedConfig:
    """The config that judges the branch. With no `base`, it is the branch's own without the models that it names."""
    own = branch.config
    if base is None:
        changes: dict[str, object] = dict.fromkeys(models_only_in(branch, None))
        changes["rubrics"] = own.rubrics.model_copy(update={"judge": "model"})
        return replace(branch, config=own.model_copy(update=changes))
    changes = {key: getattr(own, key) for key in _FROM_THE_BRANCH}
    changes["overrides"] = _overrides(base.config.overrides, own.overrides)
    changes["rubrics"] = base.config.rubrics.model_copy(update={"file": own.rubrics.file})
    return replace(branch, config=base.config.model_copy(update=changes), unset=base.unset)


def models_only_in(config: LoadedConfig, other: LoadedConfig | None) -> list[str]:
    """The sections of `config` with an address, a key or a variable that `other` names for no model."""
    known = [_destination(other.config, section) for section in MODEL_SECTIONS] if other else []
    found = [
        section
        for section in MODEL_SECTIONS
        if (destination := _destination(config.config, section))
        and (destination not in known or not config.variables_of(section) <= _model_variables(other))
    ]
    if config.config.rubrics.judge == "typesafe" and not (other and other.config.rubrics.judge == "typesafe"):
        found.append("rubrics")
    return found


def _model_variables(config: LoadedConfig | None) -> set[str]:
    return {name for section in MODEL_SECTIONS for name in config.variables_of(section)} if config else set()


def _destination(config: Config, section: str) -> tuple[object, ...] | None:
    model = getattr(config, section)
    if not isinstance(model, ProviderConfig) or model.type == "fixture":
        return None
    # The embedded model's name says what to download.
    address = model.model if model.type == "local" else model.base_url
    # A header can tell a gateway where to send the request and its key.
    return model.type, address, model.api_key_env, model.api_key, model.headers


def _overrides(base: Overrides, branch: Overrides) -> Overrides:
    """Combine the overrides.

    A branch may declare links, accept risks and be stricter, but may not ignore more rules.
    """
    raised = {
        rule: severity
        for rule, severity in branch.severities.items()
        if severity in ("high", "critical") and base.severities.get(rule) != "critical"
    }
    rejected = {
        rule: list(dict.fromkeys([*base.rejected_mappings.get(rule, ()), *branch.rejected_mappings.get(rule, ())]))
        for rule in base.rejected_mappings | branch.rejected_mappings
    }
    return branch.model_copy(
        update={
            "ignored_rules": base.ignored_rules,
            "severities": base.severities | raised,
            "rejected_mappings": rejected,
        }
    )
