"""What a watched suite's verification is likely to cost, from its first pass."""

import math
from collections.abc import Sequence

from causeval.model.base import Usage
from causeval.model.report import Bounds, Estimate, Forecast
from causeval.model.runner import Runner
from causeval.providers.prices import PlannedCalls, total_cost_usd
from causeval.suites.watching.reach import has_seen_all_spending
from causeval.suites.watching.sightings import FirstPass
from causeval.suites.watching.watcher import Watcher
from causeval.verifier.effects.allowance import Depth, usual_added_calls
from causeval.verifier.estimate import estimate_runs
from causeval.verifier.lab import Lab

# The runs of a search share starts of the tool, and those of a trial do not.
_STARTS_PER_RULE = 7


def forecast(
    bounds: Estimate,
    watcher: Watcher,
    runner: Runner,
    lab: Lab,
    own_calls: Sequence[PlannedCalls],
    jobs: int,
    depth: Depth,
) -> Estimate:
    """`own_calls` are the most that causeval's judge and analysis model can be asked."""
    seen, rules = watcher.first_pass, watcher.rules
    if not (seen and seen.calls and rules) or watcher.budget.refusal:
        return bounds
    links = {rule.id: lab.links.get(rule.id, ()) for rule in lab.removable if rule.id in lab.selected}
    sent = {rule_id: own for rule_id, own in links.items() if rule_id not in lab.reach.never_sent}
    calling = [eval_id for eval_id in seen.outcomes if seen.of(eval_id).calls] or list(seen.outcomes)
    runs = estimate_runs(sent, calling, lab.declaring, lab.settings, lab.prior).expected
    runs += usual_added_calls(runs, len(sent), depth)
    starts = min(runs, _STARTS_PER_RULE * len(sent))
    # A tool that cannot pick its tests runs them all at each start.
    runs = max(runs, starts * len(runner.executes(calling[:1])))
    passes = runs / max(sum(seen.outcomes[eval_id].executions for eval_id in calling), 1)
    usage = _times(watcher.spending.usage_of(seen.calls), passes)
    is_priced = has_seen_all_spending(watcher)
    expected = Forecast(
        executions=runs,
        calls=usage.requests,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cost_usd=usage.cost_usd if is_priced else None,
        seconds=round(_seconds(seen, starts, passes) / jobs, 1),
        own_calls=sum(each.count for each in own_calls),
        own_cost_usd=total_cost_usd(own_calls),
    )
    return bounds.model_copy(update={"forecast": expected, "most": _most(bounds.most, seen), "note": None})


def _times(usage: Usage, factor: float) -> Usage:
    return Usage(
        round(usage.requests * factor),
        round(usage.input_tokens * factor),
        round(usage.output_tokens * factor),
        None if usage.cost_usd is None else usage.cost_usd * factor,
    )


def _seconds(seen: FirstPass, starts: int, passes: float) -> float:
    """The time that the first pass did not spend waiting for a model is taken to recur with each start."""
    # Calls that overlap add up to more than the time that passed.
    waiting = min(sum(call.seconds for call in seen.calls), seen.seconds)
    return starts * (seen.seconds - waiting) + passes * waiting


def _most(most: Bounds, seen: FirstPass) -> Bounds:
    """Bounds that are made without a run count one call for each test run."""
    busiest = max((len(each.calls) for each in seen.by_eval.values()), default=0)
    per_run = busiest + math.ceil(len(seen.unowned.calls) / max(len(seen.outcomes), 1))
    return most.model_copy(update={"calls": most.calls + most.executions * max(0, per_run - 1)})
