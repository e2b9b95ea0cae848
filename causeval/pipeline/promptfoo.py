"""What --promptfoo adds to a workspace. Only the runner runs any code."""

from pathlib import Path

from causeval.errors import UsageError
from causeval.model.base import Notice
from causeval.model.prompt import PromptFile
from causeval.pipeline.options import Options
from causeval.project.evals import Suite
from causeval.runners.suite import Site, SuiteRunner

_UNAVAILABLE = "This version cannot read a promptfoo config. Use --junit-command or --runner."


def find_prompts(options: Options) -> list[Path]:
    """The prompt that the config tests. Asked only when no PROMPT is given; a path may end in ::selector."""
    raise UsageError(_UNAVAILABLE)


def load_evals(options: Options, root: Path, prompts: list[PromptFile], notices: list[Notice]) -> Suite:
    """The config's tests. The prompts' names start from `root`, and warnings are added to `notices`."""
    raise UsageError(_UNAVAILABLE)


def make_runner(options: Options, site: Site, suite: Suite) -> SuiteRunner:
    """Called by verify and run, after every other check and never in a dry run."""
    raise UsageError(_UNAVAILABLE)
