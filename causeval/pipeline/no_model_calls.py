"""Tell a suite that calls no model from one whose calls a cache answers."""

from collections.abc import Sequence

from causeval.errors import UsageError
from causeval.model.prompt import PromptFile
from causeval.model.report import CausalResult
from causeval.pipeline.project import Project
from causeval.relay.calls import NOT_LIVE
from causeval.relay.project_use import loaded_files
from causeval.suites.adapters import TOOLS
from causeval.suites.detecting.suites import find_suites
from causeval.suites.watching.activity import FirstPass


def check_first_pass(project: Project, seen: FirstPass, prompts: Sequence[PromptFile]) -> None:
    """Raise an error if the first pass shows that no test calls a model.

    A cache of answers could hide the calls, but it needs the prompt for its key. So a suite that loads no prompt has no
    such cache.
    """
    loaded = {path.resolve() for path in loaded_files(seen.uses)}
    loads_a_prompt = any((project.loaded.root / file.path).resolve() in loaded for file in prompts)
    has_run = any(outcome.status == "pass" for outcome in seen.outcomes.values())
    if (
        has_run
        and seen.shows_all_work
        and not loads_a_prompt
        and all(call.cause in NOT_LIVE for call in seen.unwatched)
    ):
        raise _error(project, "No test calls a model, so none can notice a lost rule.")


def check_results(project: Project, results: Sequence[CausalResult]) -> None:
    """Raise an error if no run called a model and no test detected anything.

    That rules out a cache, which would have missed on a mutant, and an in-process model, which would have led to a
    detection.
    """
    watcher = project.watcher
    if not (watcher and watcher.first_pass and project.has_found_prompts) or watcher.spending.usage.requests:
        return
    is_all_seen = watcher.first_pass.shows_all_work and all(
        call.cause in NOT_LIVE for calls in watcher.unwatched.values() for call in calls
    )
    if is_all_seen and not any(result.killed_by or result.undecided for result in results):
        raise _error(
            project,
            "No test calls a model, with the rules or without them, so none can notice a lost rule. They may use a "
            "mock or recorded answers. If the model runs inside the tests' own process, name the prompt's file.",
        )


def _error(project: Project, problem: str) -> UsageError:
    own = [f"--{tool.option}" for tool in TOOLS if project.adapter and getattr(project.adapter.options, tool.option)]
    others = [suite for suite in find_suites(project.loaded.root) if suite.flags.partition(" ")[0] not in own]
    if not others:
        return UsageError(f"{problem} To have evals drafted, run `causeval generate .`.")
    command = f"{others[0].variables} causeval verify {others[0].flags}".lstrip()
    return UsageError(f"{problem} This project's evals may be run by:\n  {command}")
