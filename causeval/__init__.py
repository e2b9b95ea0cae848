"""Mutation testing for LLM system prompts."""

from importlib import import_module
from typing import TYPE_CHECKING

from causeval.errors import CausevalError
from causeval.version import __version__ as __version__

if TYPE_CHECKING:
    from causeval.model.report import Report
    from causeval.pipeline.api import compare, diff, prune, scan, verify
    from causeval.rubrics.api import evaluate_case, evaluate_dataset

__all__ = ["CausevalError", "Report", "compare", "diff", "evaluate_case", "evaluate_dataset", "prune", "scan", "verify"]


def __getattr__(name: str) -> object:
    """Load a public name on first use, so that `causeval --help` starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'causeval' has no attribute {name!r}")
    home = "model.report" if name == "Report" else "rubrics.api" if name.startswith("evaluate_") else "pipeline.api"
    return getattr(import_module(f"causeval.{home}"), name)
