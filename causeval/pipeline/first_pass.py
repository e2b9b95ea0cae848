"""Run a watched suite once on the prompts as they are. That shows its results, its model calls and its prompts."""

from dataclasses import replace

from causeval.model.budget import unknown_price
from causeval.model.report import credible
from causeval.model.runner import Runner
from causeval.pipeline import watching
from causeval.pipeline.plan import Plan
from causeval.pipeline.project import Project
from causeval.project.options import Options, as_list


def with_first_pass(project: Project, options: Options, runner: Runner, plan: Plan | None = None) -> Project:
    """The project with its prompts, which the pass finds if none is named. A plan can narrow the pass."""
    if not project.watcher:
        return project
    if not project.files:
        from causeval.pipeline.sent_prompts import with_sent_prompts

        return with_sent_prompts(project, runner, list(map(int, as_list(options.sent))))
    eval_ids = [case.id for case in runner.evals]
    if plan:
        prices = [replace(calls, count=1).cost_usd() for calls in plan.own_calls]
        if options.max_usd is not None and None in prices:
            raise unknown_price()
        project.watcher.budget.expect_price(max(filter(None, prices), default=0))
        links = credible(plan.snapshot.links, project.config.thresholds.mapping_confidence)
        eval_ids = watching.evals_to_watch(project, runner, plan.selection.rules, links)
    watching.take_first_pass(project, runner, eval_ids)
    return project
