"""Run the evals in causeval's own files, such as accepted drafts, along with a team's test suite."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from causeval.errors import UsageError
from causeval.extractor.extract import extract
from causeval.model.base import Notice
from causeval.model.rules import Rule
from causeval.model.runner import Runner
from causeval.pipeline import execution
from causeval.pipeline.project import Project
from causeval.providers.roles import Models
from causeval.suites.native.runner import check_suite
from causeval.suites.with_accepted import WithAccepted
from causeval.text import first_few

if TYPE_CHECKING:
    from causeval.suites.watching.replaying import Replays


def replays_of(
    project: Project, models: Models, rules: Sequence[Rule], only_for_its_model: bool = False
) -> "Replays | None":
    """The first pass's requests, ready to be sent again. None unless one of them holds a rule."""
    if not (project.watcher and project.watcher.first_pass):
        return None
    from causeval.suites.watching.replaying import Replays

    replays = Replays(project.watcher, project.config, models, project.files, rules, project.suite.evals)
    return replays if (replays.calls if only_for_its_model else replays.openings) else None


def with_accepted(project: Project, models: Models, runner: Runner) -> tuple[Project, Runner]:
    """Extend the runner with the accepted evals.

    They run on the suite's watched requests, or else on the config's model. With neither, they are left out with a
    warning.
    """
    accepted = project.suite.accepted
    if not accepted:
        return project, runner
    try:
        return project, WithAccepted(runner, _runner_for_accepted(project, models))
    except UsageError as error:
        message = f"These evals beside the suite did not run: {first_few([case.id for case in accepted])}. {error}"
        notice = Notice(code="accepted-evals-not-run", message=message)
        return replace(project, suite=project.suite.without_accepted(), warnings=[*project.warnings, notice]), runner


def _runner_for_accepted(project: Project, models: Models) -> Runner:
    accepted = project.suite.accepted
    # A replayed request brings its own tools and variables, and has no rubric grader, so only plain evals can use it.
    are_plain = not any(case.tools or case.expected.rubrics or (case.vars and not case.causeval) for case in accepted)
    if are_plain and (replays := replays_of(project, models, extract(project.files).rules)):
        from causeval.suites.watching.replaying import ReplayRunner

        is_judged = any(case.expected.is_judged for case in accepted)
        return ReplayRunner(accepted, replays, models.rule_judge if is_judged else None)
    if not (models.settings("provider") and project.files):
        raise UsageError("No request of the suite could be sent again, and no model is chosen. Set `provider`.")
    native = replace(project, adapter=None, suite=replace(project.suite, evals=accepted))
    check_suite(native.suite, native.texts)
    return execution.choose_runner(native, models)[0]
