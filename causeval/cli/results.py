"""Commands that read the last report. They never call a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from causeval.cli import flags
from causeval.cli.printing import STDOUT, deliver, find_store, print_data, warn
from causeval.errors import UsageError
from causeval.reports.screen import Screen

if TYPE_CHECKING:
    from causeval.model.report import Report
    from causeval.pipeline.store import Store

ReportFormat = Literal["html", "markdown", "sarif", "junit"]

_FORMAT_BY_SUFFIX: dict[str, ReportFormat] = {".md": "markdown", ".sarif": "sarif", ".json": "sarif", ".xml": "junit"}


def show(
    rule: Annotated[str, typer.Argument(metavar="RULE", help="An id such as R03, a stable key or a quote.")],
    config: flags.ConfigFile = None,
    out: flags.Out = None,
    as_json: flags.AsJson = False,
) -> None:
    """Show one rule's diff, runs and outputs, from the last report."""
    from causeval.pipeline.last_report import nearest_tests, rule_evidence
    from causeval.reports.rule_details import details_of
    from causeval.reports.rule_page import print_rule

    store = find_store(config, out)
    stored, found, result = rule_evidence(store, rule)
    stored = _with_drafts(stored, config, store)
    if as_json:
        print_data(details_of(stored, found, nearest_tests(stored, found, result)).to_json())
    else:
        print_rule(Screen(), stored, found)


def report(
    open_it: Annotated[bool, typer.Option("--open", help="Open the HTML report in a browser.")] = False,
    form: Annotated[
        ReportFormat | None,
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
    config: flags.ConfigFile = None,
    out: flags.Out = None,
) -> None:
    """Render the last report as HTML, Markdown, SARIF or JUnit XML."""
    from causeval.reports.html import render_html
    from causeval.reports.junit import render_junit
    from causeval.reports.markdown import render_markdown
    from causeval.reports.sarif import render_sarif

    form = form or _FORMAT_BY_SUFFIX.get(Path(output or "").suffix.lower(), "html")
    if open_it and (form != "html" or output in STDOUT):
        raise UsageError("--open needs the html format, written to a file. Drop --open, or --format and --output.")
    store = find_store(config, out)
    render = {"html": render_html, "markdown": render_markdown, "sarif": render_sarif, "junit": render_junit}[form]
    target = output or (str(store.html) if form == "html" else "-")
    deliver(render(_with_drafts(store.latest(), config, store)), target)
    if open_it:
        import webbrowser

        address = Path(target).resolve().as_uri()
        if not webbrowser.open(address):
            warn(f"No browser could be started. Open {address} yourself.")


def badge(
    trace: Annotated[bool, typer.Option("--trace", help="The trace coverage badge, from the last report.")] = False,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="Where to write; - is stdout. Default: the output folder."),
    ] = None,
    config: flags.ConfigFile = None,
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
        warn(warning)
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
        warn(f"The drafts are shown as they were at the last run: {error}")
        return stored


COMMANDS = (show, report, badge, skill)
