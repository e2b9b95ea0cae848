"""The compare and prune commands."""

from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from causeval.cli.flags import with_options
from causeval.cli.printing import find_store, print_data
from causeval.files import shown
from causeval.project.options import Options
from causeval.reports.screen import Screen

if TYPE_CHECKING:
    from causeval.model.versions import CompareReport, PruneReport


@with_options
def compare(
    options: Options,
    ref: Annotated[
        str | None,
        typer.Argument(metavar="[REF]", help="A git ref. REF... is the merge base. Default: the working tree."),
    ] = None,
) -> None:
    """Run the suite at a git ref and in the working tree, and tell regressions from noise."""
    from causeval.cli.output import Dialogue
    from causeval.pipeline.versions import compare as job

    dialogue = Dialogue(options)
    with dialogue.progress() as progress:
        result = job.compare(ref, options, dialogue.user(progress))
    _show(result, options)


@with_options
def prune(options: Options) -> None:
    """Propose the rules that can be cut, as a patch. Edits no file of yours."""
    from causeval.cli.output import Dialogue
    from causeval.pipeline.versions import prune as job

    dialogue = Dialogue(job.for_verification(options))
    project = dialogue.open_project(may_run=True)
    report = dialogue.verify(project)
    with dialogue.progress() as progress:
        result = job.prune(project, report, options, dialogue.user(progress))
    _show(result, options)


def _show(result: "CompareReport | PruneReport", options: Options) -> NoReturn:
    from causeval.reports.versions.rendering import print_view
    from causeval.reports.versions.views import view_of

    if options.json:
        print_data(result.to_json())
    is_terse = options.json or options.quiet
    if result.exit_code or not is_terse:
        screen = Screen(stderr=is_terse)
        print_view(screen, view_of(result))
        screen.heading((f"Report: {shown(find_store(options.config, options.out).html)}", "dim"))
    raise typer.Exit(result.exit_code)
