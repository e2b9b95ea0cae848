"""Run the suite once on the prompt as it is."""

from causeval.errors import UsageError
from causeval.model.evals import Outcome
from causeval.model.report import SuiteRun
from causeval.pipeline import watching
from causeval.pipeline.accepted import with_accepted
from causeval.pipeline.execution import check_runner, choose_runner, scheduling, warnings_from_runs
from causeval.pipeline.project import Project, open_models
from causeval.pipeline.run_gate import check_outcomes
from causeval.project.options import Options
from causeval.redact import redact_data
from causeval.verifier.findings import to_record
from causeval.verifier.runs import Inquiry, Run, Variant
from causeval.verifier.scheduler import Progress


def run(project: Project, options: Options, progress: Progress | None = None) -> SuiteRun:
    if not project.suite.evals:
        raise UsageError("There are no evals to run. Check `evals` in the config, or --evals.")
    models = open_models(project, options)
    suite_warnings = check_runner(project, models)
    runner, runner_warnings = choose_runner(project, models)
    project.store.prepare()
    original = Variant(project.texts, "the original")

    def once() -> Inquiry[list[Outcome]]:
        return (yield [Run(original, case.id, 1) for case in runner.evals])

    watching.take_first_pass(project, runner, [case.id for case in runner.evals])
    project, runner = with_accepted(project, models, runner)
    with scheduling(project, models, runner, progress, cluster=options.dask) as scheduler:
        [outcomes] = scheduler.run([once()])
    gate = check_outcomes(outcomes, runner, project.store, options.min_score)
    model = models.under_test if project.calls_model else None
    result = SuiteRun(
        model=model.provider.model if model else None,
        replayed=bool(model and model.settings.type == "fixture"),
        results=[to_record(outcome, "baseline", 1) for outcome in gate.outcomes],
        warnings=[
            *project.warnings,
            *suite_warnings,
            *runner_warnings,
            *models.notices,
            *watching.warnings_of(project),
            *warnings_from_runs(scheduler),
            *gate.warnings,
        ],
        exit_code=gate.exit_code,
    )
    return SuiteRun.model_validate(redact_data(result.model_dump()))
