"""The first watched run of a suite, and the check that watching itself breaks no test."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from causeval.errors import Fault, UsageError
from causeval.model.base import Notice, Usage
from causeval.model.evals import Outcome
from causeval.redact import excerpt
from causeval.relay.calls import CAUSES, NOT_LIVE
from causeval.relay.spending import NO_PRICE
from causeval.suites.picking import RunTests
from causeval.suites.watching.activity import FirstPass
from causeval.suites.watching.watcher import Watcher

# Failed tests run again, unwatched and watched in turn. Watching is blamed only if a test passes in every unwatched
# run and fails in every watched one. A test that is merely flaky does so at most once in 32 times.
_CHECK_RUNS_ARE_WATCHED = (False, True, False, True, False)


def take_first_pass(
    watcher: Watcher, run: RunTests, eval_ids: Sequence[str], executes: Callable[[Sequence[str]], Sequence[str]]
) -> dict[str, Outcome]:
    """Run the suite once, watched, and check that watching broke no test.

    `eval_ids` is empty when only a run can name the tests. Raises Fault when the tool gives no results.
    """
    watcher.has_tried_first_pass = True
    if watcher.announce:
        watcher.announce(len(set(executes(eval_ids))) or None)
    runs = _Runs(watcher, run, executes)
    first = runs.make(eval_ids, is_watched=True)
    refusal = watcher.budget.refusal
    if refusal and refusal.code == NO_PRICE:
        raise UsageError(f"--max-usd cannot be kept: {refusal}. Nothing was spent on that model.")
    if not refusal and (broken := runs.broken_by_watching(first, eval_ids)):
        _stop_watching(watcher, broken)
        first = runs.make(eval_ids, is_watched=False)
    if first.fault:
        raise first.fault
    if watcher.is_on:
        watcher.take_as_first_pass(first.seen)
        cost = watcher.spending.usage_of(first.seen.calls).cost_usd or 0
        watcher.budget.usd_per_run = cost / max(first.executions, len(first.seen.calls), 1)
    if watcher.budget.limits_dollars and not refusal:
        _require_all_calls_watched(first.seen)
    outcomes = dict(first.seen.outcomes)
    # The extra runs that checked the watching belong to no test, so they are counted on the first outcome.
    for eval_id in list(outcomes)[:1]:
        outcomes[eval_id] = replace(outcomes[eval_id], follow_ups=runs.executions - first.executions)
    return outcomes


def _stop_watching(watcher: Watcher, what_fails: str) -> None:
    problem = f"The suite passes unwatched, and fails when its model calls are watched: {what_fails.rstrip('.')}."
    if watcher.needed_for:
        raise UsageError(f"{problem} Watching is needed for {watcher.needed_for}, so the run stops here.")
    watcher.is_on = False
    message = (
        f"{problem} It ran unwatched, so swallowed errors and the cost cannot be seen. --no-watch skips this check."
    )
    watcher.notices.append(Notice(code="watching-broke-the-suite", message=message))


def _require_all_calls_watched(seen: FirstPass) -> None:
    if escaped := next((missed for missed in seen.unwatched if missed.cause not in NOT_LIVE), None):
        why = f"a call to {excerpt(escaped.host)} was not watched, because {CAUSES[escaped.cause]}"
    elif not seen.calls and not seen.unwatched:
        why = (
            "no model call of the suite could be seen. Outside Python and Node, export OPENAI_BASE_URL, "
            "ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL with the provider's address"
        )
    else:
        return
    raise UsageError(f"--max-usd cannot be kept: {why}. --max-calls can still limit the test runs.")


@dataclass(frozen=True)
class _FinishedRun:
    seen: FirstPass
    fault: Fault | None
    executions: int

    def passes(self, eval_id: str) -> bool:
        """Whether this test passed. With an empty id, whether the tool gave results at all."""
        outcome = self.seen.as_reported.get(eval_id)
        return not self.fault and (not eval_id or (outcome is not None and outcome.status == "pass"))


@dataclass
class _Runs:
    watcher: Watcher
    run: RunTests
    executes: Callable[[Sequence[str]], Sequence[str]]
    executions: int = 0

    def make(self, eval_ids: Sequence[str], is_watched: bool) -> _FinishedRun:
        watcher, seen, fault = self.watcher, FirstPass(), None
        budget, expected_runs = watcher.budget, len(self.executes(eval_ids))
        reserved = expected_runs if budget.reserve(expected_runs, of_runs=True) else 0
        was_on, started = watcher.is_on, time.monotonic()
        watcher.is_on, watcher.recording = is_watched, seen
        try:
            seen.outcomes = dict(self.run(eval_ids))
        except Fault as raised:
            fault = raised
        finally:
            watcher.is_on, watcher.recording = was_on, None
        seen.seconds = time.monotonic() - started
        executions = sum(outcome.executions for eval_id, outcome in seen.outcomes.items() if eval_id) or expected_runs
        # If the tests were not known beforehand, each model call was charged as it was made.
        charged = executions if expected_runs else max(0, executions - len(seen.calls))
        charged = max(0, charged - sum(call.is_recalled for call in seen.calls))
        own = sum((outcome.usage for outcome in seen.outcomes.values()), Usage())
        unmetered = sum(outcome.unmetered_calls for outcome in seen.outcomes.values())
        budget.settle(reserved, max(charged, own.requests) + unmetered, own)
        self.executions += executions
        return _FinishedRun(seen, fault, executions)

    def broken_by_watching(self, first: _FinishedRun, eval_ids: Sequence[str]) -> str | None:
        """Say what fails whenever it is watched and passes whenever it is not."""
        suspects = [""] if first.fault else _suspects(first.seen)
        for is_watched in _CHECK_RUNS_ARE_WATCHED:
            wanted = eval_ids if first.fault or not eval_ids else suspects
            if not suspects or not self._fits_budget(first, wanted, is_watched):
                return None
            again = self.make(wanted, is_watched)
            suspects = [suspect for suspect in suspects if again.passes(suspect) != is_watched]
        if not suspects or self.watcher.budget.refusal:
            return None
        return first.fault.message if first.fault else f"{suspects[0]}: {first.seen.as_reported[suspects[0]].detail}"

    def _fits_budget(self, first: _FinishedRun, wanted: Sequence[str], is_watched: bool) -> bool:
        """Whether the budget allows this run. An unwatched run is charged now, as if it repeated its watched calls."""
        watcher, seen, tests = self.watcher, first.seen, self.executes(wanted) or list(first.seen.outcomes)
        calls = seen.unowned.calls + [call for eval_id in dict.fromkeys(tests) for call in seen.of(eval_id).calls]
        usage = watcher.spending.usage_of(calls)
        if not watcher.budget.has_room(max(len(tests), len(calls)), usage.cost_usd or 0):
            return False
        if not is_watched:
            watcher.spending.settle(calls, len(tests))
            watcher.budget.pay_unadmitted(usage)
        return True


def _suspects(seen: FirstPass) -> list[str]:
    """The tests that watching may have broken.

    A test that got its answers and then failed is no suspect, provided that another test got answers and passed.
    """
    results = {eval_id: outcome for eval_id, outcome in seen.as_reported.items() if eval_id}

    def was_answered(eval_id: str) -> bool:
        calls = seen.of(eval_id).calls or seen.unowned.calls
        return bool(calls) and all(call.reply for call in calls)

    relay_works = any(outcome.status == "pass" and was_answered(eval_id) for eval_id, outcome in results.items())
    return [
        eval_id
        for eval_id, outcome in results.items()
        if outcome.status != "pass"
        and outcome.fault != "test-skipped"
        and not (relay_works and outcome.status == "fail" and was_answered(eval_id))
    ]
