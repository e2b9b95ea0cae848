"""The demo and init commands."""

import os
import shlex
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from causeval.files import shown
from causeval.project.options import Options
from causeval.reports.screen import Screen


def demo(
    folder: Annotated[
        str | None, typer.Option("--dir", metavar="DIR", help="Keep an editable copy and its report here.")
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Run the embedded model instead of its recordings.")] = False,
) -> None:
    """Verify a bundled application with a pytest suite, from a real model's recorded answers."""
    from causeval.cli.output import Dialogue, show
    from causeval.pipeline.demo import model_of, with_its_model
    from causeval.project.starter import ensure_demo
    from causeval.reports.terminal import print_report

    # These name the user's own model and pytest options, which the demo must not take up.
    for name in ("CAUSEVAL_PROVIDER", "CAUSEVAL_MODEL", "CAUSEVAL_BASE_URL", "PYTEST_ADDOPTS"):
        os.environ.pop(name, None)
    provider = "local" if live else None
    with tempfile.TemporaryDirectory(prefix="causeval-") as scratch:
        config = ensure_demo(Path(folder or scratch))
        options = Options(config=config, pytest="tests", provider=provider, jobs=1 if live else None)
        with model_of(config.parent, provider) as model:
            dialogue = Dialogue(options)
            project = dialogue.open_project(may_run=True, announces=False)
            report = with_its_model(dialogue.verify(project, announces=False), model)
        project.store.save(report)
    if folder:
        raise typer.Exit(show(report, options))
    screen = Screen()
    print_report(screen, report, None)
    screen.line("Keep a copy to read and edit: ", ("causeval demo --dir demo", "cyan"))
    screen.line("Find the prompts in your own project: ", ("causeval scan .", "cyan"))
    raise typer.Exit(report.exit_code)


def init(
    folder: Annotated[str, typer.Option("--dir", metavar="DIR", help="Where to write the project.")] = ".",
    prompt_only: Annotated[bool, typer.Option("--prompt-only", help="Write no evals.")] = False,
) -> None:
    """Write a config for the prompts in a project, or else a starter on which scan and verify work at once."""
    from causeval.project import starter
    from causeval.prompts.gathering import Gatherer
    from causeval.reports.wording import count
    from causeval.suites.detecting.suites import find_suites

    screen = Screen()
    flag = "" if Path(folder) == Path() else f" -c {shlex.quote(str(Path(folder, starter.CONFIG)))}"
    gatherer = Gatherer(Path(folder))
    if prompts := list(gatherer.search(Path(folder))):
        config = starter.write_config(Path(folder), prompts)
        screen.line(f"Wrote {shown(config)}, which names the {count(len(prompts), 'file')} with prompts.")
        screen.warnings(gatherer.notices)
        screen.heading("List the rules: ", (f"causeval scan{flag}", "cyan"))
        for suite in find_suites(Path(folder)):
            screen.line(f"Test them with {suite.tool}: ", (f"causeval verify{flag} {suite.flags}", "cyan"))
        screen.line("For the starter project instead: ", ("causeval init --dir NEW_FOLDER", "cyan"))
        return
    for path in starter.init(Path(folder), prompt_only):
        screen.line(f"Wrote {shown(path)}")
    screen.heading("List the rules: ", (f"causeval scan{flag}", "cyan"))
    if prompt_only:
        screen.line("Draft evals and prove them: ", (f"causeval generate{flag}", "cyan"))
    else:
        screen.line("Test the evals: ", (f"causeval verify{flag}", "cyan"))
    screen.heading(
        "The starter replays answers recorded from the embedded model, so it needs no key. "
        "For your own prompt or evals, choose a model in causeval.yaml."
    )
