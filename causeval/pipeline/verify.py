"""Remove each rule, rerun its evals and report which removals were caught."""

from collections.abc import Callable, Sequence

from causeval.extractor.extract import extract
from causeval.model.mutant import Mutant
from causeval.model.report import Report, credible
from causeval.model.rules import Rule, RuleFinder
from causeval.mutator.mutants import Mutator
from causeval.mutator.strict import check_only_target_changed
from causeval.pipeline.assemble import Verification, finish
from causeval.pipeline.execution import choose_runner, scheduling
from causeval.pipeline.models import Models
from causeval.pipeline.options import as_list
from causeval.pipeline.survey import Survey, survey
from causeval.pipeline.workspace import Workspace
from causeval.project.prompts import parse_prompt
from causeval.verifier.experiment import Experiment, conduct
from causeval.verifier.scheduler import Progress


def verify(workspace: Workspace, progress: Progress | None = None) -> Report:
    models = Models(workspace)
    runner = choose_runner(workspace, models)
    workspace.store.prepare()
    found = survey(workspace, models.analyst)
    rules = found.extraction.rules
    experiment = Experiment(
        rules=rules,
        selected=_select(rules, as_list(workspace.options.rules)),
        links=credible(found.links, workspace.config.thresholds.mapping_confidence),
        original=workspace.texts,
        mutate=_mutation(workspace, found),
        settings=workspace.config.causal,
    )
    with scheduling(workspace, models, runner, progress) as scheduler:
        scheduler.stopped_by = found.analyst.fatal if found.analyst else None
        results, notices = conduct(experiment, scheduler)
    workspace.notices += notices
    model = None if workspace.options.runner else models.under_test
    stopped = scheduler.stopped_by is not None
    return finish(
        workspace, found, Verification(results, runner.name, model, scheduler.usage, scheduler.executions, stopped)
    )


def _select(rules: Sequence[Rule], references: Sequence[str]) -> set[str]:
    finder = RuleFinder(rules)
    return {finder.require(reference).id for reference in references} or {rule.id for rule in rules}


def _mutation(workspace: Workspace, found: Survey) -> Callable[[Rule], Mutant]:
    settings = workspace.config.causal
    mutator = Mutator(workspace.files, found.extraction.occurrences)

    def mutate(rule: Rule) -> Mutant:
        mutant = mutator.remove(rule.id) if settings.mutation_type == "removal" else mutator.shift_boundary(rule.id)
        if settings.strict_mutation_validation:
            files = [parse_prompt(name, text) for name, text in mutant.texts.items()]
            check_only_target_changed(rule, found.extraction.rules, extract(files, found.analyst).rules)
        return mutant

    return mutate
