"""The scan, verify and run commands."""

from typing import Annotated

import typer

from causeval.cli.flags import with_options
from causeval.project.options import Options


@with_options
def scan(options: Options) -> None:
    """Find a prompt's rules and link them to evals. Runs no eval."""
    from causeval.cli.choices import for_each_choice
    from causeval.cli.output import Dialogue, JobResult
    from causeval.pipeline.past.defaults import with_defaults
    from causeval.pipeline.scan import scan

    def job(options: Options) -> JobResult:
        dialogue = Dialogue(options)
        project = dialogue.open_project(needs_prompt=False)
        with dialogue.progress():
            return scan(project, options)

    for_each_choice(with_defaults(options), job, runs_tests=False)


@with_options
def verify(
    options: Options,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print what it is likely to cost, and stop.")] = False,
) -> None:
    """Remove each rule, rerun its evals and report which removals were caught."""
    from causeval.cli.choices import for_each_choice
    from causeval.cli.output import Dialogue, JobResult
    from causeval.pipeline import verify as main_job

    def job(options: Options) -> JobResult:
        dialogue = Dialogue(options)
        project = dialogue.open_project(may_run=not dry_run)
        return main_job.dry_run(project, options) if dry_run else dialogue.verify(project)

    for_each_choice(options, job)


@with_options
def run(options: Options) -> None:
    """Run the evals once on the prompt as it is."""
    from causeval.cli.choices import for_each_choice
    from causeval.cli.output import Dialogue, JobResult
    from causeval.pipeline.run import run

    def job(options: Options) -> JobResult:
        dialogue = Dialogue(options)
        project = dialogue.open_project(may_run=True, announces=False)
        with dialogue.progress() as progress:
            return run(project, options, progress)

    for_each_choice(options, job)
