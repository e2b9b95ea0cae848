"""Run a watched suite once on the prompts as they are. That shows its results, its model calls and its prompts."""

from collections.abc import Mapping
from dataclasses import replace

from causeval.model.budget import unknown_price
from causeval.model.evals import Outcome
from causeval.model.report import FirstPassResults, credible
from causeval.model.runner import Runner
from causeval.pipeline import watching
from causeval.pipeline.plan import Plan
from causeval.pipeline.project import Project
from causeval.pipeline.running_server import check_for_running_server
from causeval.pipeline.sent_prompts import with_sent_prompts, with_variables
from causeval.project.options import Options, as_list
from causeval.redact import excerpt, redact
from causeval.verifier.runs import Variant
from causeval.verifier.scheduler import Scheduler

_LONGEST_MESSAGE = 600


def with_first_pass(project: Project, options: Options, runner: Runner, plan: Plan | None = None) -> Project:
    """Take the first pass, and return the project with any prompts that it found. A plan can narrow the pass."""
    if not project.watcher:
        return project
    if not project.files:
        return with_sent_prompts(project, runner, list(map(int, as_list(options.sent))))
    eval_ids = [case.id for case in runner.evals]
    is_template = bool(options.promptfoo and not (options.prompt or project.config.prompt))
    if plan:
        prices = [replace(calls, count=1).cost_usd() for calls in plan.own_calls]
        if options.max_usd is not None and None in prices:
            raise unknown_price()
        project.watcher.budget.expect_price(max(filter(None, prices), default=0))
        links = credible(plan.snapshot.links, project.config.thresholds.mapping_confidence)
        linked = watching.evals_to_watch(project, runner, plan.selection.rules, links)
        eval_ids = eval_ids if is_template and not plan.snapshot.rules else linked
    watching.take_first_pass(project, runner, eval_ids)
    check_for_running_server(project)
    return with_variables(project, runner) if is_template else project


def first_pass_results(project: Project, watched: Mapping[str, Outcome], scheduler: Scheduler) -> FirstPassResults:
    """Sum up the first pass. An unwatched suite has none, so each test's first run on the original is used."""
    first, original = dict(watched), Variant(project.texts, "the original").key
    for (variant, eval_id, _), outcome in scheduler.outcomes.items():
        if variant == original:
            first.setdefault(eval_id, outcome)
    # A run that the budget refused says nothing about the test.
    ran = [first[case.id] for case in scheduler.runner.evals if case.id in first]
    ran = [outcome for outcome in ran if outcome.fault not in ("budget-spent", "stopped")]
    unfinished = [outcome for outcome in ran if outcome.status == "no-evidence"]
    return FirstPassResults(
        passed=sum(outcome.status == "pass" for outcome in ran),
        failed=[outcome.eval_id for outcome in ran if outcome.status == "fail"],
        skipped=[outcome.eval_id for outcome in unfinished if outcome.fault == "test-skipped"],
        errored=[outcome.eval_id for outcome in unfinished if outcome.fault != "test-skipped"],
        messages={
            outcome.eval_id: excerpt(redact(outcome.detail), _LONGEST_MESSAGE)
            for outcome in ran
            if outcome.status != "pass" and outcome.detail
        },
    )
