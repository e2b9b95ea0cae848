"""An estimate in the terminal."""

import math

from causeval.model.report import Estimate, Forecast
from causeval.reports.screen import Screen
from causeval.reports.wording import count


def _span(least: int, most: int) -> str:
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"


def _dollars(estimate: Estimate) -> str:
    least, most = estimate.least.cost_usd, estimate.most.cost_usd
    if most is None:
        return "cost unknown"
    return f"${least or 0:,.{2 if most >= 1 else 4}f} to ${most:,.{2 if most >= 1 else 4}f}" if most else "no cost"


def dollars(usd: float | None) -> str:
    return "cost unknown" if usd is None else f"${usd:,.{2 if usd >= 1 else 4}f}"


def _duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    return f"{seconds:.0f} s" if minutes < 2 else f"{minutes} min" if minutes < 120 else f"{minutes / 60:.1f} h"


def _expectation(rules: int, expected: Forecast) -> str:
    figures = f"{count(expected.calls, 'more model call')}, {dollars(expected.cost_usd)}, {_duration(expected.seconds)}"
    line = f"Estimate for {count(rules, 'rule')}: about {figures}. Unsteady tests take more."
    if expected.own_calls:
        own = f"{count(expected.own_calls, 'call')} ({dollars(expected.own_cost_usd)})"
        line += f" The judge and the analysis add up to {own}."
    return line


def summary(estimate: Estimate) -> str:
    if estimate.forecast:
        return _expectation(estimate.rules, estimate.forecast)
    least, most = estimate.least, estimate.most
    tokens = _span(least.input_tokens + least.output_tokens, most.input_tokens + most.output_tokens)
    parts = (
        f"{_span(least.calls, most.calls)} calls",
        f"{tokens} tokens" * bool(most.input_tokens),
        _dollars(estimate),
    )
    line = f"Estimate for {count(estimate.rules, 'rule')}: {', '.join(filter(None, parts))}."
    if expected := estimate.expected:
        cost = f" and {dollars(expected.cost_usd)}" if expected.cost_usd else ""
        line += f" Expect about {count(expected.calls, 'call')}{cost}."
    return f"{line} {estimate.note}" if estimate.note else line


def where_it_stops(estimate: Estimate) -> str:
    ceiling = estimate.ceiling
    if ceiling.usd < math.inf:
        return f"It stops before it spends {'another ' * bool(estimate.forecast)}{dollars(ceiling.usd)}."
    return f"It stops after {ceiling.calls:,} more calls." if ceiling.calls < math.inf else ""


def print_estimate(screen: Screen, estimate: Estimate) -> None:
    least, most = estimate.least, estimate.most
    screen.line((summary(estimate), "bold"))
    screen.line(f"Eval runs      {_span(least.executions, most.executions)}", indent=2)
    screen.line(
        f"Other calls    {_span(least.calls - least.executions, most.calls - most.executions)}",
        (" (judge, analysis)", "dim"),
        indent=2,
    )
    screen.line(f"Input tokens   {_span(least.input_tokens, most.input_tokens)}", indent=2)
    screen.line(f"Output tokens  {_span(least.output_tokens, most.output_tokens)}", indent=2)
    screen.heading(
        "The upper figure assumes that every eval runs to its cap and every answer is at full length. "
        "Steady evals cost far less. --max-calls and --max-usd set a limit. Nothing was spent."
    )
