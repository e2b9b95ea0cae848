"""The compare and prune commands."""

from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from causeval.cli.flags import with_options
from causeval.project.options import Options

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
    from causeval.cli.output import CommandOutput
    from causeval.pipeline.versions import prune as job

    output = CommandOutput(job.for_verification(options), may_run=True, announces_first_pass=True)
    report = output.verify()
    with output.progress() as progress:
        result = job.prune(output.project, report, options, output.user(progress))
    _show(result, options)


def _show(result: "CompareReport | PruneReport", options: Options) -> NoReturn:
    from causeval.cli.output import print_json
    from causeval.files import shown
    from causeval.pipeline.store import Store
    from causeval.project.config import project_root
    from causeval.reports.screen import Screen
    from causeval.reports.versions.rendering import print_view
    from causeval.reports.versions.views import view_of

    if options.json:
        print_json(result.model_dump_json(indent=2) + "\n")
    is_terse = options.json or options.quiet
    if result.exit_code or not is_terse:
        screen = Screen(stderr=is_terse)
        print_view(screen, view_of(result))
        store = Store.at(options.out, project_root(options.config_path))
        screen.heading((f"Report: {shown(store.html)}", "dim"))
    raise typer.Exit(result.exit_code)
