"""The command line. Commands import what they need when they run, which keeps --help fast."""

import gc
import os
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from causeval import signals
from causeval.cli import authoring, diff, merge, project, results, rubric, scenario, simulate, starter, versions
from causeval.cli.streams import forgiving_streams
from causeval.errors import ERROR_CODE_VARIABLE, CausevalError, ExitCode, UsageError
from causeval.reports.screen import harmless
from causeval.version import __version__

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
_COMMANDS = (
    starter.demo,
    starter.init,
    project.scan,
    project.verify,
    project.run,
    diff.diff,
    versions.compare,
    versions.prune,
)
for command in (*_COMMANDS, *authoring.COMMANDS, *results.COMMANDS, merge.merge):
    # By default, typer's list of commands would cut each first sentence off at the end of the line.
    app.command(short_help=" ".join((command.__doc__ or "").split()).partition(". ")[0].rstrip(".") + ".")(command)
app.add_typer(scenario.app, name="scenario")
app.add_typer(rubric.app, name="rubric")
app.add_typer(simulate.app, name="simulate")


@app.callback(invoke_without_command=True)
def causeval(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Mutation testing for LLM system prompts: would your evals notice if a rule were lost?

    Start with `causeval demo`, then run `causeval scan .` in your project.
    """
    if version or not context.invoked_subcommand:
        typer.echo(f"causeval {__version__}" if version else context.get_help())
        raise typer.Exit


def main() -> NoReturn:
    # Collect garbage less often. Imports and reports make many objects but little garbage, so by default a tenth of a
    # run goes to collecting.
    gc.set_threshold(100_000)
    signals.treat_as_interrupts()
    with forgiving_streams():
        _run()


def _run() -> NoReturn:
    try:
        code = app(prog_name="causeval", standalone_mode=False)
    except typer.TyperException as error:
        _fail(UsageError(f"{error.format_message()} See --help."))
    except CausevalError as error:
        _fail(error)
    except OSError as error:
        _fail(UsageError.of_file(error))
    except (KeyboardInterrupt, typer.Abort):
        code = ExitCode.INTERRUPTED
    except Exception:
        # Python would exit with 1, which means a failed gate, and would print any secret that the error holds.
        _fail(
            CausevalError(f"causeval has a bug. Please report it with these lines.\n{traceback.format_exc().strip()}")
        )
    if code == ExitCode.INTERRUPTED:
        _exit_interrupted()
    sys.exit(code or ExitCode.OK)


def _exit_interrupted() -> NoReturn:
    from causeval import process

    process.shut_down()
    hint = " Add --resume to go on from here." if {"verify", "compare", "prune"} & set(sys.argv[1:2]) else ""
    # After a hang-up there is no terminal to write to.
    with suppress(OSError):
        print(f"Interrupted.{hint}", file=sys.stderr, flush=True)
    # A normal exit would wait for threads that are still blocked on a request.
    os._exit(ExitCode.INTERRUPTED)


def _fail(error: CausevalError) -> NoReturn:
    print(f"Error: {harmless(str(error))}", file=sys.stderr)
    if isinstance(error, UsageError) and (path := os.environ.get(ERROR_CODE_VARIABLE)):
        Path(path).write_text(error.code, encoding="utf-8")
    sys.exit(ExitCode.USAGE)
