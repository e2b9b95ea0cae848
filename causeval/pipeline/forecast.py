"""What a watched suite's verification is likely to cost, from its first pass and a rehearsal of the method."""

import math
from collections.abc import Mapping, Sequence

from causeval.model.base import Usage
from causeval.model.report import Bounds, Estimate, Forecast
from causeval.model.runner import Runner
from causeval.providers.prices import PlannedCalls, total_cost_usd
from causeval.suites.watching.reach import has_seen_all_spending
from causeval.suites.watching.watcher import FirstPass, Watcher
from causeval.verifier.lab import Lab
from causeval.verifier.rehearsal import Rehearsal, rehearse


def forecast(
    bounds: Estimate, watcher: Watcher, runner: Runner, lab: Lab, own_calls: Sequence[PlannedCalls], jobs: int
) -> Estimate:
    """`own_calls` are the most that causeval's judge and analysis model can be asked."""
    seen, rules = watcher.first_pass, watcher.rules
    if not (seen and seen.calls and rules) or watcher.budget.refusal:
        return bounds
    rehearsal = rehearse(lab, runner, rules.missing_from)
    shared = watcher.spending.usage_of(seen.unowned.calls)
    parts = [
        (watcher.spending.usage_of(seen.of(eval_id).calls), _passes(seen, rehearsal.runs, [eval_id]))
        for eval_id in seen.outcomes
    ]
    parts.append((shared, _passes(seen, rehearsal.runs, list(seen.outcomes))))
    usage = sum((_times(each, passes) for each, passes in parts), Usage())
    is_priced = has_seen_all_spending(watcher)
    expected = Forecast(
        executions=round(sum(rehearsal.runs.values())),
        calls=usage.requests,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cost_usd=usage.cost_usd if is_priced else None,
        seconds=round(_seconds(seen, rehearsal) / jobs, 1),
        own_calls=sum(each.count for each in own_calls),
        own_cost_usd=total_cost_usd(own_calls),
    )
    return bounds.model_copy(update={"forecast": expected, "most": _most(bounds.most, seen), "note": None})


def _passes(seen: FirstPass, runs: Mapping[str, float], eval_ids: Sequence[str]) -> float:
    """How many times over these evals repeat what they did in the first pass."""
    first = sum(seen.outcomes[each].executions for each in eval_ids)
    return sum(runs.get(each, 0) for each in eval_ids) / max(first, 1)


def _times(usage: Usage, factor: float) -> Usage:
    return Usage(
        round(usage.requests * factor),
        round(usage.input_tokens * factor),
        round(usage.output_tokens * factor),
        None if usage.cost_usd is None else usage.cost_usd * factor,
    )


def _seconds(seen: FirstPass, rehearsal: Rehearsal) -> float:
    """The time that the first pass did not spend waiting for a model is taken to recur with each start."""
    in_calls = sum(call.seconds for call in seen.calls)
    # Calls that overlap add up to more than the time that passed.
    waiting = min(in_calls, seen.seconds)
    later = sum(
        call.seconds * _passes(seen, rehearsal.runs, [eval_id])
        for eval_id in seen.outcomes
        for call in seen.of(eval_id).calls
    )
    later += sum(call.seconds for call in seen.unowned.calls) * _passes(seen, rehearsal.runs, list(seen.outcomes))
    return rehearsal.starts * (seen.seconds - waiting) + (later * waiting / in_calls if in_calls else 0)


def _most(most: Bounds, seen: FirstPass) -> Bounds:
    """Bounds that are made without a run count one call for each test run."""
    busiest = max((len(each.calls) for each in seen.by_eval.values()), default=0)
    per_run = busiest + math.ceil(len(seen.unowned.calls) / max(len(seen.outcomes), 1))
    return most.model_copy(update={"calls": most.calls + most.executions * max(0, per_run - 1)})
