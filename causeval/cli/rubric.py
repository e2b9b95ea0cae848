"""causeval rubric: grade recorded answers, and read the results."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from causeval.cli import flags, rubric_data
from causeval.cli import rubric_flags as own
from causeval.cli.printing import deliver, print_data
from causeval.errors import ExitCode, UsageError
from causeval.files import shown, write_text
from causeval.reports.screen import Screen

app = typer.Typer(help="Grade recorded answers by rubric, with jeval's files.", rich_markup_mode=None)
app.command()(rubric_data.init)
app.command()(rubric_data.capture)


@app.command()
def estimate(
    config: own.RubricConfigFile = None,
    dataset: own.Dataset = None,
    rubrics: own.Rubrics = None,
    limit: own.Limit = None,
    provider: own.JudgeType = None,
    model: own.Model = None,
    base_url: flags.BaseUrl = None,
    samples: own.Samples = None,
    as_json: flags.AsJson = False,
) -> None:
    """Count the requests, tokens and cost of a live run. Sends nothing."""
    arguments = {name: value for name, value in locals().items() if name != "as_json"}
    from causeval.rubrics.run import RubricJob, RubricRunOptions
    from causeval.rubrics.terminal import print_estimate

    found = RubricJob.open(RubricRunOptions(**arguments)).estimate()
    return print_data(found.to_json()) if as_json else print_estimate(Screen(), found)


@app.command()
def run(
    mode: own.Mode = None,
    config: own.RubricConfigFile = None,
    dataset: own.Dataset = None,
    rubrics: own.Rubrics = None,
    limit: own.Limit = None,
    provider: own.JudgeType = None,
    model: own.Model = None,
    base_url: flags.BaseUrl = None,
    samples: own.Samples = None,
    fixtures: Annotated[str | None, Option(metavar="FILE", help="The answers for --mode fixture.")] = None,
    strict_fixtures: Annotated[bool, Option("--strict-fixtures", help="A missing fixture is an error.")] = False,
    concurrency: Annotated[int | None, Option(metavar="N", help="Cases at a time. Default: 4.")] = None,
    timeout_ms: Annotated[int | None, Option(metavar="N", help="For each request. Default: 30000.")] = None,
    max_attempts: Annotated[int | None, Option(metavar="N", help="For each request. Default: 3.")] = None,
    max_usd: Annotated[float | None, Option(metavar="X", min=0, help="Spend at most this many dollars.")] = None,
    label: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Tag the run. Repeatable.")] = None,
    record: flags.RecordingFile = None,
    out: Annotated[
        str | None, Option("--out", "--output", "-o", metavar="PATH", help="A folder or a .json file. Default: runs.")
    ] = None,
    ci: Annotated[bool, Option("--ci", help="Exit 1 when a quality gate fails, and 2 when incomplete.")] = False,
    html: Annotated[bool, Option("--html", help="Also write the HTML report.")] = False,
    show: Annotated[bool, Option("--show", help="Print what the judge saw beside each verdict.")] = False,
    quiet: flags.Quiet = False,
    as_json: flags.AsJson = False,
) -> None:
    """Grade a dataset and write a run file."""
    arguments = {name: value for name, value in locals().items() if name not in _ABOUT_OUTPUT}
    from causeval.cli.progress import showing_progress
    from causeval.rubrics import terminal as rubric_terminal
    from causeval.rubrics.evaluate import was_interrupted
    from causeval.rubrics.gate import gate
    from causeval.rubrics.run import RubricJob, RubricRunOptions
    from causeval.rubrics.stored import run_json

    job = RubricJob.open(RubricRunOptions(**arguments))
    judge = job.judge()
    job.check_output()
    with showing_progress(quiet) as progress:
        finished = job.carry_out(judge, progress, job.open_journal(judge))
    paths = job.save(finished, html)
    screen = Screen(stderr=as_json or quiet)
    if show:
        for case, result in zip(job.cases, finished.cases, strict=True):
            rubric_terminal.print_case(screen, result, job.grading.questions(case).state)
    if as_json:
        for piece in run_json(finished):
            print_data(piece)
    if as_json or quiet:
        rubric_terminal.print_errors(screen, finished)
    else:
        rubric_terminal.print_run(screen, finished)
        for path in paths:
            screen.line(f"Wrote {shown(path)}")
    code, reasons = gate(finished, job.config.ci) if ci else (ExitCode.OK, [])
    if reasons:
        screen.heading(("A quality gate failed" if code == ExitCode.FAILED else "The run is incomplete", "bold red"))
    for reason in reasons:
        screen.line(reason, indent=2)
    raise typer.Exit(ExitCode.INTERRUPTED if was_interrupted(finished) else code)


_ABOUT_OUTPUT = ("ci", "html", "show", "quiet", "as_json")
app.command()(rubric_data.review)


@app.command()
def benchmark(
    run_file: own.RunFile,
    labels: Annotated[list[str], Option("--labels", "-l", metavar="FILE", help="Repeatable; later labels win.")],
    target_accuracy: Annotated[
        float | None, Option(metavar="X", min=0, max=1, help="Suggest the lowest threshold that reaches it.")
    ] = None,
    out: Annotated[str | None, Option("--out", "--output", "-o", metavar="FILE", help="Also write it as JSON.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Measure a run against labels: precision, recall, abstention and calibration."""
    from causeval.rubrics.benchmark import benchmark as measure
    from causeval.rubrics.stored import load_labels, load_run
    from causeval.rubrics.terminal import print_benchmark

    rubric_data.refuse_to_replace(out, run_file, *labels)
    found = measure(load_run(Path(run_file)), load_labels(*map(Path, labels)), target_accuracy)
    if not found.overall.labelled:
        raise UsageError(f"{labels[0]}: no label matches a check in {run_file}. Compare their case and rubric ids.")
    if out:
        write_text(Path(out), found.to_json())
    return print_data(found.to_json()) if as_json else print_benchmark(Screen(), found)


@app.command()
def report(
    run_file: own.RunFile,
    out: Annotated[str | None, Option("--out", "--output", "-o", metavar="FILE", help="Default: beside RUN.")] = None,
) -> None:
    """Render a run as one HTML file with no scripts."""
    from causeval.rubrics.html import render_run
    from causeval.rubrics.stored import load_run

    page = render_run(load_run(Path(run_file)))
    target = out or str(Path(run_file).with_suffix(".html"))
    rubric_data.refuse_to_replace(target, run_file)
    deliver(page, target)


@app.command()
def compare(
    baseline: Annotated[str, Argument(metavar="BASELINE", help="The earlier run file.")],
    candidate: Annotated[str, Argument(metavar="CANDIDATE", help="The later one.")],
    fail_on_new: Annotated[bool, Option("--fail-on-new", help="Exit 1 on new failures or errors.")] = False,
    as_json: flags.AsJson = False,
) -> None:
    """List what changed between two runs. Exit 2 when they cannot be compared."""
    from causeval.rubrics.compare import compare as compare_runs
    from causeval.rubrics.stored import load_run
    from causeval.rubrics.terminal import print_comparison

    found = compare_runs(load_run(Path(baseline)), load_run(Path(candidate)))
    if as_json:
        print_data(found.to_json())
    else:
        print_comparison(Screen(), found)
    if not found.compatible:
        raise typer.Exit(ExitCode.INCOMPLETE)
    raise typer.Exit(ExitCode.FAILED if fail_on_new and (found.new_failures or found.new_errors) else ExitCode.OK)


app.command()(rubric_data.labels)
