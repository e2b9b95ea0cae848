"""Mutation testing for LLM system prompts."""

from importlib import import_module
from typing import TYPE_CHECKING

from causeval.errors import CausevalError
from causeval.version import __version__ as __version__

if TYPE_CHECKING:
    from causeval.model.report import Report
    from causeval.pipeline.api import compare, prune, scan, verify
    from causeval.pipeline.past.diff import diff
    from causeval.rubrics.api import evaluate_case, evaluate_dataset

__all__ = ["CausevalError", "Report", "compare", "diff", "evaluate_case", "evaluate_dataset", "prune", "scan", "verify"]

# Loaded on first use, so that `causeval --help` does not pay for them.
_HOMES = {
    "Report": "causeval.model.report",
    "compare": "causeval.pipeline.api",
    "diff": "causeval.pipeline.past.diff",
    "evaluate_case": "causeval.rubrics.api",
    "evaluate_dataset": "causeval.rubrics.api",
    "prune": "causeval.pipeline.api",
    "scan": "causeval.pipeline.api",
    "verify": "causeval.pipeline.api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'causeval' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
