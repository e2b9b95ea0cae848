"""The merge command."""

from pathlib import Path
from typing import Annotated

import typer

from causeval.cli import flags
from causeval.cli.printing import find_store, print_data
from causeval.project.options import Options


def merge(
    reports: Annotated[list[str], typer.Argument(metavar="REPORT...", help="The report.json of every shard.")],
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Also write the joined report.json here.")
    ] = None,
    config: flags.ConfigFile = None,
    fail_on: flags.Gate = None,
    out: flags.Out = None,
    no_lock: Annotated[bool, typer.Option("--no-lock", help="Do not write causeval.lock.")] = False,
    lists_all: flags.All = False,
    quiet: flags.Quiet = False,
    as_json: flags.AsJson = False,
) -> None:
    """Join the reports of `verify --shard` into one, and apply the gates to the whole."""
    from causeval.cli.output import print_outcome
    from causeval.pipeline import merge as job
    from causeval.project.config import project_root
    from causeval.project.lock_file import LOCK_NAME

    options, store = Options(config=config, all=lists_all, quiet=quiet, json=as_json), find_store(config, out)
    lock = None if no_lock else project_root(options.config_path) / LOCK_NAME
    report = job.merge([Path(name) for name in reports], Path(output) if output else None, store, fail_on, lock)
    if as_json:
        print_data(report.to_json())
    print_outcome(report, options, Path(output) if output else store.html, None)
    raise typer.Exit(report.exit_code)
