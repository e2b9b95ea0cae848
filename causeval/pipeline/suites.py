"""Find the evals of a team's own suite, and the runner for it."""

from causeval.errors import UsageError
from causeval.model.base import Notice
from causeval.model.prompt import PromptFile
from causeval.pipeline.options import Options
from causeval.project.evals import Suite
from causeval.runners.suite import Site, SuiteRunner


def open_suite(
    options: Options, site: Site, prompts: list[PromptFile], notices: list[Notice], may_run: bool
) -> tuple[Suite, SuiteRunner | None]:
    """A runner comes back only if it was needed to list the evals, which takes `may_run`."""
    if options.promptfoo is not None:
        from causeval.pipeline import promptfoo

        return promptfoo.load_evals(options, site.root, prompts, notices), None
    raise UsageError(f"This version lacks {options.runner_flag}.")
