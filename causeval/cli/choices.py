"""Run a command once for each of promptfoo's prompts or providers, under one budget and with one exit code."""

from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

import typer

from causeval.cli.output import JobResult, show
from causeval.cli.printing import print_data
from causeval.errors import ExitCode
from causeval.model.report import Estimate, Report
from causeval.project.options import Options
from causeval.reports.screen import Screen

_WORST_FIRST = (ExitCode.FAILED, ExitCode.INCOMPLETE, ExitCode.OK)


def for_each_choice(options: Options, job: Callable[[Options], JobResult], runs_tests: bool = True) -> NoReturn:
    jobs = {}
    if options.promptfoo:
        from causeval.pipeline.choices import each_choice

        jobs = each_choice(options, runs_tests)
    if not jobs:
        raise typer.Exit(show(job(options), options))
    results: list[JobResult] = []
    codes = []
    calls, usd = options.max_calls, options.max_usd
    screen = Screen(stderr=options.json)
    plan = (
        f"All {len(jobs)} combinations of the config's prompts and providers are taken, each with its own estimate and "
        "report, under one budget. --promptfoo-prompt and --promptfoo-provider pick one."
    )
    if runs_tests:
        screen.line(plan)
    for title, own in jobs.items():
        if any(left is not None and left <= 0 for left in (calls, usd)):
            screen.heading(("Incomplete: ", "bold blue"), f"the budget was spent before {title}.")
            codes.append(ExitCode.OK if options.fail_on == "never" else ExitCode.INCOMPLETE)
            continue
        screen.heading((title[0].upper() + title[1:], "bold underline"))
        result = job(replace(own, max_calls=calls, max_usd=usd))
        if isinstance(result, Estimate):
            note = f"This is one of {len(jobs)} combinations of prompt and provider, and all are verified."
            result = result.model_copy(update={"note": " ".join(filter(None, (note, result.note)))})
        results.append(result)
        codes.append(ExitCode(show(result, own, prints_json=False)))
        if isinstance(result, Report):
            calls = calls and calls - max(result.usage.requests, result.usage.executions)
            usd = usd and usd - (result.usage.cost_usd or 0)
    if estimates := [result for result in results if isinstance(result, Estimate)]:
        calls = sum(estimate.likeliest.calls for estimate in estimates)
        screen.heading((f"Estimate for all {len(estimates)}: about {calls:,} calls.", "bold"))
    if options.json:
        print_data("[\n" + ",\n".join(result.model_dump_json(indent=2) for result in results) + "\n]\n")
    raise typer.Exit(min(codes, key=_WORST_FIRST.index))
