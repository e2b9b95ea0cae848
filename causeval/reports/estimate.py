"""An estimate in the terminal. It leads with the expected figure, and the extremes come last."""

import math

from causeval.model.report import Estimate
from causeval.reports.screen import Screen
from causeval.reports.wording import count


def dollars(usd: float | None) -> str:
    return "cost unknown" if usd is None else f"${usd:,.{2 if usd >= 1 else 4}f}"


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    return f"{max(seconds, 1):.0f} s" if minutes < 2 else f"{minutes} min" if minutes < 120 else f"{minutes / 60:.1f} h"


def summary(estimate: Estimate) -> str:
    expected, forecast = estimate.likeliest, estimate.forecast
    figures = [count(expected.calls, "more model call" if forecast else "call"), dollars(expected.cost_usd)]
    figures += [duration(forecast.seconds)] if forecast else []
    line = f"Estimate for {count(estimate.rules, 'rule')}: about {', '.join(figures)}. Flaky tests take more."
    if forecast and forecast.own_calls:
        own = f"{count(forecast.own_calls, 'call')} ({dollars(forecast.own_cost_usd)})"
        line += f" The judge and the analysis add up to {own}."
    return line


def where_it_stops(estimate: Estimate) -> str:
    ceiling = estimate.ceiling
    if ceiling.usd < math.inf:
        return f"It stops before it spends {'another ' * bool(estimate.forecast)}{dollars(ceiling.usd)}."
    return f"It stops after {ceiling.calls:,} more calls." if ceiling.calls < math.inf else ""


def print_estimate(screen: Screen, estimate: Estimate) -> None:
    least, expected, most = estimate.least, estimate.likeliest, estimate.most
    screen.line((summary(estimate), "bold"))
    screen.line(f"Eval runs      {expected.executions:,}", indent=2)
    screen.line(f"Other calls    {expected.calls - expected.executions:,}", (" (judge, analysis)", "dim"), indent=2)
    if expected.input_tokens:
        screen.line(f"Tokens         {expected.input_tokens:,} in, {expected.output_tokens:,} out", indent=2)
    cost = f" and {dollars(most.cost_usd)}" if most.cost_usd else ""
    extremes = (
        f"At best it takes {least.calls:,} calls. At worst it takes {most.calls:,}{cost}, if every test is rerun as "
        f"often as is allowed and every answer has full length. {estimate.note or ''}"
    )
    screen.heading((extremes.strip(), "dim"))
    screen.line("--max-calls and --max-usd set a limit. Nothing was spent.")
