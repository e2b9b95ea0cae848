"""The command `simulate record`."""

from typing import Annotated

import typer

from causeval.cli.printing import print_data
from causeval.errors import ExitCode, UsageError
from causeval.reports.screen import harmless

app = typer.Typer(help="Make simulated tools from a real run.", rich_markup_mode=None)


@app.command()
def record(
    source: Annotated[
        str,
        typer.Argument(
            metavar="INPUT",
            help="A Vally trajectory, a results.jsonl or its folder, an ATIF file, an OpenAI chat log, or - for stdin.",
        ),
    ],
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Write the YAML here. Default: stdout.")
    ] = None,
    mcp_server: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Keep successful calls to tools named NAME-*. Repeatable."),
    ] = None,
    all_tools: Annotated[bool, typer.Option("--all-tools", help="Keep successful calls to any tool.")] = False,
    sequences: Annotated[
        bool, typer.Option("--sequences", help="Keep each result of a repeated call, not only the first.")
    ] = False,
) -> None:
    """Turn the tool calls of a recorded run into a `simulation` block. Exits 1 on bad input."""
    from causeval.simulation import record as job
    from causeval.simulation.recorder import ToolRecorder

    recorder = ToolRecorder(mcp_server or (), all_tools, sequences)
    try:
        block = job.record(source, output, recorder)
    except UsageError as error:
        typer.echo(f"Error: {harmless(str(error))}", err=True)
        raise typer.Exit(ExitCode.FAILED) from None
    for warning in recorder.warnings:
        typer.echo(f"Warning: {harmless(warning)}", err=True)
    if output:
        typer.echo(f"Wrote {harmless(output)}. Check it for private data before you commit it.", err=True)
    else:
        print_data(block)
