"""Give an eval the config's tools."""

from causeval.model.config import Config
from causeval.model.evals import Eval


def with_defaults(case: Eval, config: Config) -> Eval:
    return case.model_copy(update={"tools": config.tools}) if config.tools and not case.tools else case
