"""The diff command."""

from typing import Annotated

import typer

from causeval.cli.flags import with_options
from causeval.cli.printing import print_data
from causeval.errors import UsageError
from causeval.project.options import Options
from causeval.reports.screen import Screen


@with_options
def diff(
    options: Options,
    before: Annotated[str, typer.Argument(metavar="A", help="A git ref or a report file. A... is the merge base.")],
    after: Annotated[
        str | None, typer.Argument(metavar="[B]", help="Another of the same kind. Default: the working tree.")
    ] = None,
) -> None:
    """Show which rules a change adds, rewords or leaves unprotected. Runs no eval."""
    from causeval.cli.progress import showing_progress
    from causeval.pipeline.past import diff as job
    from causeval.reports.changes.markdown import changes_markdown
    from causeval.reports.changes.outline import caveats
    from causeval.reports.changes.terminal import print_changes
    from causeval.reports.terminal import print_caveats

    if options.json and options.format not in (None, "json"):
        raise UsageError(f"--json and --format {options.format} ask for different output. Keep one.")
    with showing_progress(options.quiet):
        changes = job.compare_sides(before, after, options)
    if options.json or options.format == "json":
        print_data(changes.to_json())
    elif options.format == "markdown":
        print_data(changes_markdown(changes))
    elif not options.quiet:
        print_changes(Screen(), changes)
        raise typer.Exit(changes.exit_code)
    print_caveats(Screen(stderr=True), [caveat for caveat in caveats(changes) if caveat.is_problem])
    raise typer.Exit(changes.exit_code)
