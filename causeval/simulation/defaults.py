"""Give an eval the config's tools and simulation."""

from causeval.model.config import Config
from causeval.model.evals import Eval
from causeval.model.simulation import SHELLS, Simulation


def with_defaults(case: Eval, config: Config) -> Eval:
    """An eval's own `tools` replace the config's, even when empty. Its overrides replace the config's tool by tool."""
    if config.tools and "tools" not in case.model_fields_set:
        case = case.model_copy(update={"tools": config.tools})
    if config.simulation and case.tools:
        case = case.model_copy(update={"simulation": _merged(config.simulation, case.simulation or Simulation())})
    return case


def _merged(shared: Simulation, own: Simulation) -> Simulation:
    replaced = SHELLS if own.tool_overrides.keys() & SHELLS else ()
    kept = {name: override for name, override in shared.tool_overrides.items() if name not in replaced}
    merged = shared.model_copy(update={"tool_overrides": kept | own.tool_overrides})
    return merged.model_copy(update={"max_iterations": own.max_iterations}) if own.max_iterations else merged
