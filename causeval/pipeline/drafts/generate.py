"""Draft evals for unprotected rules, prove them, and stage them."""

from contextlib import closing

from causeval.authoring.staging import is_waiting, read_staged, to_draft
from causeval.errors import ExitCode
from causeval.files import shown
from causeval.model.base import Usage
from causeval.model.drafts import Generation
from causeval.model.rules import RuleFinder
from causeval.pipeline import watching
from causeval.pipeline.accepted import replays_of
from causeval.pipeline.drafts.draft_files import earlier_reports, prompt_hash, staging_path
from causeval.pipeline.drafts.drafting import DraftingJob
from causeval.pipeline.execution import choose_runner
from causeval.pipeline.first_pass import with_first_pass
from causeval.pipeline.last_report import refresh_pages
from causeval.pipeline.project import Project, open_models
from causeval.pipeline.snapshots import take_snapshot
from causeval.project.options import Options, as_list
from causeval.providers.roles import Models
from causeval.redact import redact_data
from causeval.verifier.scheduler import Progress


def generate(project: Project, options: Options, prove: bool = True, progress: Progress | None = None) -> Generation:
    models = open_models(project, options)
    # Read it now, so that a damaged staging file is reported before anything is spent.
    read_staged(staging_path(project.loaded, project.store))
    project.store.prepare()
    project = _after_first_pass(project, models, options)
    job = DraftingJob(project, models, prove, replays_of(project, models, take_snapshot(project, None).rules))
    budget = job.budget()
    analyst = models.analyst
    found = take_snapshot(project, analyst)
    if analyst and job.replays:
        # An analysis model numbers the rules in its own way.
        job = DraftingJob(project, models, prove, replays_of(project, models, found.rules))
    finder = RuleFinder(found.rules)
    named = list({rule.id: rule for rule in map(finder.require, as_list(options.rules))}.values())
    project.fencing.follow(found.rules, project.files)
    job.carry_out(found, named, earlier_reports(project), budget, progress)
    refresh_pages(project.loaded, project.store)
    usage = job.usage + watching.usage_of(project) + (analyst.meter.usage if analyst else Usage())
    notices = [notice for notice in project.warnings if notice.code != "no-evals"]
    notices += [
        *models.notices,
        *found.warnings,
        *job.warnings,
        *project.fencing.notices(),
        *(analyst.notices if analyst else []),
    ]
    generation = Generation(
        staging_file=shown(job.path),
        rule_ids=[plan.rule.id for plan in job.plans],
        drafts=[to_draft(case, finder, prompt_hash(project)) for case in job.kept if is_waiting(case)],
        waiting=sum(map(is_waiting, read_staged(job.path))),
        discarded=job.discarded,
        model=job.drafter.client.provider.model,
        replayed=job.drafter.client.settings.type == "fixture",
        executions=job.executions,
        requests=usage.requests,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cost_usd=usage.cost_usd,
        warnings=list(dict.fromkeys(notices)),
        exit_code=ExitCode.INCOMPLETE if job.is_incomplete else ExitCode.OK,
    )
    return Generation.model_validate(redact_data(generation.model_dump()))


def _after_first_pass(project: Project, models: Models, options: Options) -> Project:
    """Run a watched suite once, to learn its inputs and the requests on which drafts will be proven."""
    if not project.watcher:
        return project
    with closing(choose_runner(project, models)[0]) as runner:
        return with_first_pass(project, options, runner)
