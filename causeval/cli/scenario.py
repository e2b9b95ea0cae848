"""The commands `scenario run` and `scenario verify-ledger`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option
from typer.core import TyperGroup

from causeval.cli import flags
from causeval.cli.printing import print_data
from causeval.errors import ExitCode
from causeval.reports.screen import Screen

DEFAULT_LEDGER = "val-ledger.jsonl"


class _Shorthands(TyperGroup):
    """A command group in which `run` may be left out, and so may the value of --ledger."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.commands, *ctx.help_option_names):
            args = ["run", *args]
        words = [
            f"--ledger={DEFAULT_LEDGER}" if word == "--ledger" and following.startswith("-") else word
            for word, following in zip(args, [*args[1:], "-"], strict=False)
        ]
        return super().parse_args(ctx, words)


app = typer.Typer(cls=_Shorthands, help="Run scenarios against a program.", rich_markup_mode=None)


@app.command()
def run(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Scenario files, or folders of them.")],
    judge: Annotated[
        Literal["remote", "typesafe", "mock", "none"] | None,
        Option(case_sensitive=False, help="Who grades rubrics. Default: remote if it has a key or a URL, else mock."),
    ] = None,
    judge_model: Annotated[
        str | None, Option(metavar="NAME", help="Default: $VAL_JUDGE_MODEL or gpt-4o; jev-latest for typesafe.")
    ] = None,
    judge_base_url: Annotated[
        str | None, Option(metavar="URL", help="An OpenAI-compatible server. Default: $VAL_JUDGE_BASE_URL, or OpenAI.")
    ] = None,
    judge_api_key: Annotated[
        str | None, Option(metavar="KEY", help="Default: $VAL_JUDGE_API_KEY or $OPENAI_API_KEY.")
    ] = None,
    threshold: Annotated[
        float | None, Option(metavar="X", help="The least score that passes. Default: the scenario's, or 0.7.")
    ] = None,
    tags: Annotated[
        str | None,
        Option("--filter", metavar="TAGS", help="Only scenarios with one of these tags (a,b), or with none."),
    ] = None,
    bail: Annotated[bool, Option("--bail", help="Start no more scenarios after one fails.")] = False,
    keep_workdir: Annotated[bool, Option("--keep-workdir", help="Keep each scenario's work folder.")] = False,
    keep_ansi: Annotated[bool, Option("--keep-ansi", help="Keep ANSI escapes in outputs.")] = False,
    report_dir: Annotated[str, Option(metavar="DIR", help="Where report.json and report.md go.")] = "val-report",
    ledger: Annotated[
        str | None, Option(metavar="[FILE]", help=f"Add the results to a hash-chained ledger. Bare: {DEFAULT_LEDGER}.")
    ] = None,
    parallel: Annotated[int, Option(metavar="N", min=1, help="Scenarios at a time.")] = 1,
    freeze: Annotated[bool, Option("--freeze", help="Print each passing agent's steps as a scenario.")] = False,
    target_ref: Annotated[
        str | None, Option(metavar="REF", help="Check this git ref out at ${target} for the run.")
    ] = None,
    prompt: Annotated[
        str | None, Option(metavar="FILE", help="The file at ${promptPath}. Default: `prompt` in causeval.yaml.")
    ] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Run scenarios, check their steps and grade their rubrics."""
    given = {name: value for name, value in locals().items() if name != "as_json"}

    from causeval.scenarios import run as job
    from causeval.scenarios.terminal import print_result, totals_words

    screen = Screen(stderr=as_json or freeze)
    report = job.run(job.ScenarioRunOptions(**given), partial(print_result, screen))
    if as_json:
        print_data(report.to_json())
    elif freeze:
        print_data("---\n".join(result.frozen for result in report.scenarios if result.frozen))
    screen.warnings(report.warnings)
    screen.heading((totals_words(report.summary), "bold"))
    screen.line((f"Report: {Path(report_dir, 'report.md')}", "dim"))
    if ledger:
        screen.line((f"Ledger: {ledger}, head {job.add_to_ledger(Path(ledger), report).head}", "dim"))
    raise typer.Exit(report.exit_code)


@app.command()
def verify_ledger(
    file: Annotated[str | None, Argument(metavar="[FILE]", help=f"Default: {DEFAULT_LEDGER}.")] = None,
    ledger: Annotated[str | None, Option(metavar="FILE", help="Another way to name the file.")] = None,
    head: Annotated[
        str | None, Option(metavar="HASH", help="A head that an earlier run printed, which must still be in the chain.")
    ] = None,
) -> None:
    """Check that no record of a ledger was edited, removed or moved."""
    from causeval.scenarios.ledger import BrokenLedger, verify

    try:
        chain = verify(Path(file or ledger or DEFAULT_LEDGER), head)
    except BrokenLedger as error:
        Screen(stderr=True).line(f"ledger invalid: {error}")
        raise typer.Exit(ExitCode.FAILED) from None
    Screen().line(f"ledger valid: {len(chain.hashes)} records")
