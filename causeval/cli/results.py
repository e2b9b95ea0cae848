"""Commands that read the last report. They never call a model."""

from pathlib import Path
from typing import Annotated

import typer

from causeval.cli import flags


def show(
    rule: Annotated[str, typer.Argument(metavar="RULE", help="An id such as R03, a stable key or a quote.")],
    config: flags.Config = None,
    out: flags.Out = None,
) -> None:
    """Show one rule's diff, runs and outputs, from the last report."""
    from causeval.model.rules import RuleFinder
    from causeval.pipeline.store import Store
    from causeval.project.config import find_config
    from causeval.reports.rule_page import print_rule
    from causeval.reports.screen import Screen

    path = find_config(Path(config) if config else None)
    reports = Store.at(out, path.parent if path else Path()).load()
    wanted = RuleFinder(reports[0].rules).require(rule)
    # After a scan or a partial run, the last full verification may still have this rule's runs.
    found = [
        (report, each, next((result for result in report.causal_results if result.rule_id == each.id), None))
        for report in reports
        for each in report.rules
        if each.stable_key == wanted.stable_key
    ]
    verified = [page for page in found if page[2] and page[2].classification != "not-run"]
    print_rule(Screen(), *(verified or found)[0])


COMMANDS = (show,)
