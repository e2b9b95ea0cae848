"""Decide whether `causeval run` passes. A scored test fails if it scores lower than in the last verification."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean

from causeval.errors import ExitCode, UsageError
from causeval.model.base import Notice
from causeval.model.evals import Outcome
from causeval.model.runner import Runner
from causeval.pipeline.store import Store
from causeval.suites.command.runner import CommandRunner
from causeval.text import first_few

# Sums of fractions differ in their last digits.
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class RunGate:
    outcomes: Sequence[Outcome]
    warnings: Sequence[Notice]
    exit_code: ExitCode


def check_outcomes(outcomes: Sequence[Outcome], runner: Runner, store: Store, min_score: float | None) -> RunGate:
    gate = _check_each(outcomes, runner, store) if min_score is None else _check_mean(outcomes, runner, min_score)
    if not (isinstance(runner, CommandRunner) and runner.unexplained_exit and gate.exit_code == ExitCode.OK):
        return gate
    message = f"No case failed, but the command did: {runner.unexplained_exit}. Run it by hand to see why."
    return RunGate(gate.outcomes, [*gate.warnings, Notice(code="command-failed", message=message)], ExitCode.FAILED)


def _check_each(outcomes: Sequence[Outcome], runner: Runner, store: Store) -> RunGate:
    floors = dict.fromkeys(runner.counts, 1.0) if isinstance(runner, CommandRunner) else {}
    scored = [outcome.eval_id for outcome in outcomes if runner.is_scored(outcome.eval_id)]
    floors |= _lowest_verified_scores(store, runner) if scored else {}
    checked = [
        _checked_against(floors.get(outcome.eval_id), outcome) if outcome.eval_id in scored else outcome
        for outcome in outcomes
    ]
    warnings = []
    if unchecked := [eval_id for eval_id in scored if eval_id not in floors]:
        message = (
            f"There is no earlier score to compare with, so only a score of 0 fails: {first_few(unchecked)}. "
            "Pass --min-score, or run `causeval verify` on this suite first."
        )
        warnings.append(Notice(code="score-not-compared", message=message))
    statuses = {outcome.status for outcome in checked}
    is_incomplete = "no-evidence" in statuses
    return RunGate(
        checked,
        warnings,
        ExitCode.FAILED if "fail" in statuses else ExitCode.INCOMPLETE if is_incomplete else ExitCode.OK,
    )


def _checked_against(floor: float | None, outcome: Outcome) -> Outcome:
    if outcome.status != "pass" or outcome.score is None:
        return outcome
    if floor is not None and outcome.score < floor - _TOLERANCE:
        return replace(outcome, status="fail", detail=f"it scored {outcome.score:g}, which is below {floor:g}")
    return replace(outcome, detail=f"it scored {outcome.score:g}")


def _lowest_verified_scores(store: Store, runner: Runner) -> dict[str, float]:
    """By eval id, the lowest score on the unchanged prompt in the stored verifications of the same suite."""
    lowest: dict[str, float] = {}
    with suppress(UsageError):
        reports = (report for report in (store.latest(), store.verified()) if report)
        results = [result for report in reports if report.run.runner == runner.name for result in report.causal_results]
        for run in (run for result in results for run in result.evidence.runs):
            if run.side == "baseline" and run.score is not None:
                lowest[run.eval_id] = min(run.score, lowest.get(run.eval_id, run.score))
    return lowest


def _check_mean(outcomes: Sequence[Outcome], runner: Runner, min_score: float) -> RunGate:
    if any(outcome.status == "no-evidence" and outcome.fault != "test-skipped" for outcome in outcomes):
        return RunGate(outcomes, [], ExitCode.INCOMPLETE)
    scores = [
        0 if outcome.status == "fail" else (outcome.score or 0) if runner.is_scored(outcome.eval_id) else 1
        for outcome in outcomes
        if outcome.status != "no-evidence"
    ]
    if not scores:
        return RunGate(outcomes, [], ExitCode.INCOMPLETE)
    if fmean(scores) >= min_score - _TOLERANCE:
        return RunGate(outcomes, [], ExitCode.OK)
    message = f"The mean score is {fmean(scores):g}, which is below --min-score {min_score:g}. See the cases above."
    return RunGate(outcomes, [Notice(code="score-too-low", message=message)], ExitCode.FAILED)
