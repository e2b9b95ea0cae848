"""Commands that read the last report. They never call a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from causeval.cli import flags
from causeval.errors import UsageError

if TYPE_CHECKING:
    from causeval.model.report import Report
    from causeval.pipeline.store import Store

Format = Literal["html", "markdown", "sarif", "junit"]

_FORMAT_BY_SUFFIX: dict[str, Format] = {".md": "markdown", ".sarif": "sarif", ".json": "sarif", ".xml": "junit"}
_STDOUT = ("-", "/dev/stdout")


def show(
    rule: Annotated[str, typer.Argument(metavar="RULE", help="An id such as R03, a stable key or a quote.")],
    config: flags.Config = None,
    out: flags.Out = None,
    as_json: flags.Json = False,
) -> None:
    """Show one rule's diff, runs and outputs, from the last report."""
    from causeval.pipeline.last_report import nearest_tests, rule_evidence
    from causeval.reports.rule_details import details_of
    from causeval.reports.rule_page import print_rule
    from causeval.reports.screen import Screen

    store = find_store(config, out)
    stored, found, result = rule_evidence(store, rule)
    stored = _with_drafts(stored, config, store)
    if as_json:
        deliver(details_of(stored, found, nearest_tests(stored, found, result)).model_dump_json(indent=2) + "\n", "-")
    else:
        print_rule(Screen(), stored, found)


def report(
    open_it: Annotated[bool, typer.Option("--open", help="Open the HTML report in a browser.")] = False,
    form: Annotated[
        Format | None,
        typer.Option("--format", case_sensitive=False, help="Default: by the suffix of --output, else html."),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Where to write; - is stdout. Default: report.html in the output folder; stdout for other formats.",
        ),
    ] = None,
    config: flags.Config = None,
    out: flags.Out = None,
) -> None:
    """Render the last report as HTML, Markdown, SARIF or JUnit XML."""
    from causeval.reports.html import render_html
    from causeval.reports.junit import render_junit
    from causeval.reports.markdown import render_markdown
    from causeval.reports.sarif import render_sarif

    form = form or _FORMAT_BY_SUFFIX.get(Path(output or "").suffix.lower(), "html")
    if open_it and (form != "html" or output in _STDOUT):
        raise UsageError("--open needs the html format, written to a file. Drop --open, or --format and --output.")
    store = find_store(config, out)
    render = {"html": render_html, "markdown": render_markdown, "sarif": render_sarif, "junit": render_junit}[form]
    target = output or (str(store.html) if form == "html" else "-")
    deliver(render(_with_drafts(store.latest(), config, store)), target)
    if open_it:
        import webbrowser

        address = Path(target).resolve().as_uri()
        if not webbrowser.open(address):
            _warn(f"No browser could be started. Open {address} yourself.")


def badge(
    trace: Annotated[bool, typer.Option("--trace", help="The trace coverage badge, from the last report.")] = False,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="Where to write; - is stdout. Default: the output folder."),
    ] = None,
    config: flags.Config = None,
    out: flags.Out = None,
) -> None:
    """Write an SVG badge of the causal coverage in the last full verification."""
    from causeval.pipeline.last_report import report_for_badge
    from causeval.reports.badges import causal_badge, trace_badge

    store = find_store(config, out)
    if trace:
        return deliver(trace_badge(store.latest()), output or str(store.trace_badge))
    verified, warning = report_for_badge(store)
    if warning:
        _warn(warning)
    return deliver(causal_badge(verified), output or str(store.badge))


def skill(
    folder: Annotated[
        str | None,
        typer.Option("--dir", metavar="DIR", help="A folder of skills to add it to, such as .claude/skills."),
    ] = None,
) -> None:
    """Print the Agent Skill that teaches a coding agent to protect a rule."""
    from importlib.resources import files

    text = (files("causeval") / "agent_skill" / "SKILL.md").read_text(encoding="utf-8")
    deliver(text, str(Path(folder, "causeval", "SKILL.md")) if folder else "-")


def _with_drafts(stored: "Report", config: str | None, store: "Store") -> "Report":
    from causeval.pipeline.last_report import with_present_drafts
    from causeval.project.config import load_config

    try:
        return with_present_drafts(stored, load_config(Path(config) if config else None), store)
    except UsageError as error:
        _warn(f"The drafts are shown as they were at the last run: {error}")
        return stored


def find_store(config: str | None, out: str | None) -> "Store":
    from causeval.pipeline.store import Store
    from causeval.project.config import find_config

    path = find_config(Path(config) if config else None)
    return Store.at(out, path.parent if path else Path())


def deliver(text: str, target: str) -> None:
    from causeval.files import shown, write_text
    from causeval.reports.screen import Screen

    path = Path(target)
    if target in _STDOUT:
        typer.echo(text.encode(errors="replace"), nl=False)
    elif path.exists() and not path.is_file():
        raise UsageError(f"{target}: not a regular file. Give --output a file name, or - for stdout.")
    else:
        write_text(path, text)
        Screen().line(f"Wrote {shown(path)}")


def _warn(message: str) -> None:
    from causeval.reports.screen import Screen

    Screen(stderr=True).line((message, "yellow"))


COMMANDS = (show, report, badge, skill)
