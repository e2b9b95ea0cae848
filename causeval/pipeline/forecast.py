"""The calls, cost and time that a verification is likely to take, going by the first pass of a watched suite."""

from collections.abc import Sequence
from statistics import fmean

from causeval.model.base import Usage
from causeval.model.report import Estimate, Forecast
from causeval.model.runner import Runner
from causeval.providers.prices import PlannedCalls, total_cost_usd
from causeval.suites.watching.reach import has_seen_all_spending
from causeval.suites.watching.watcher import Watcher
from causeval.verifier.effects.allowance import Depth, usual_added_calls
from causeval.verifier.lab import Lab
from causeval.verifier.run_counts import SEARCH_ROUNDS, estimate_runs, tool_starts

_SAMPLED_TESTS = 20


def forecast(
    bounds: Estimate,
    watcher: Watcher,
    runner: Runner,
    lab: Lab,
    own: Sequence[PlannedCalls],
    jobs: int | None,
    depth: Depth,
) -> Estimate:
    """Refine the estimate with a watched first pass. `own` is the upper bound on causeval's own model calls."""
    seen = watcher.first_pass
    if not (seen and seen.calls and watcher.rules) or watcher.budget.refusal:
        return bounds
    rule_ids = [rule.id for rule in lab.removable if rule.id in lab.selected and rule.id not in lab.reach.never_sent]
    calling = [eval_id for eval_id in seen.outcomes if seen.of(eval_id).calls or seen.shared.calls]
    passing = [eval_id for eval_id in calling if seen.outcomes[eval_id].status == "pass"]
    links = {rule_id: [linked for linked in lab.links.get(rule_id, ()) if linked in calling] for rule_id in rule_ids}
    counts = estimate_runs(links, passing, lab.declaring, lab.settings, lab.prior)
    runs = counts.expected + usual_added_calls(counts.expected, len(links), depth)
    runs += SEARCH_ROUNDS * (len(calling) - len(passing))
    pace, starts = runner.pace(), tool_starts(runs, counts.screening)
    # A test runs with the tests that it depends on, and a tool that cannot select tests runs them all.
    sample = calling[:: len(calling) // _SAMPLED_TESTS + 1]
    tests_per_start = fmean([len(set(runner.executes(runner.together_with([test])))) for test in sample] or [1])
    test_runs = max(runs, round(starts * tests_per_start))
    calls_per_test = (len(seen.calls) - pace.calls_per_start) / max(len(calling), 1)
    calls = round(starts * pace.calls_per_start + test_runs * calls_per_test * (1 - watcher.recallable_share))
    waiting = calls * pace.eval_seconds * len(calling) / len(seen.calls)
    starting, jobs = starts * pace.start_seconds, jobs or pace.jobs
    # More jobs do not shorten a chain of rounds. In a search, a suite that cannot be split runs about half of its tests
    # one after another.
    tests_per_search_round = max(tests_per_start, 0 if pace.can_split else len(calling) / 2)
    rounds = [tests_per_search_round] * counts.search_rounds + [tests_per_start] * counts.trial_rounds
    chain = sum(pace.start_seconds + pace.eval_seconds * tests for tests in rounds[:starts])
    usage = _times(watcher.spending.usage_of(seen.calls), calls / len(seen.calls))
    expected = Forecast(
        executions=test_runs,
        calls=calls,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cost_usd=usage.cost_usd if has_seen_all_spending(watcher) else None,
        seconds=round(max(starting / pace.cores, (starting + waiting) / jobs) + chain * (1 - 1 / jobs), 1),
        own_calls=sum(planned.count for planned in own),
        own_cost_usd=total_cost_usd(own),
    )
    # The bounds were computed before any run, and assume one call per test run. Raise them to the most calls seen.
    busiest = max((len(activity.calls) for activity in seen.by_eval.values()), default=0) + len(seen.unowned.calls)
    most = bounds.most.model_copy(update={"calls": bounds.most.calls + bounds.most.executions * max(busiest - 1, 0)})
    return bounds.model_copy(update={"forecast": expected, "most": most, "note": None})


def _times(usage: Usage, factor: float) -> Usage:
    cost_usd = None if usage.cost_usd is None else usage.cost_usd * factor
    return Usage(0, round(usage.input_tokens * factor), round(usage.output_tokens * factor), cost_usd)
