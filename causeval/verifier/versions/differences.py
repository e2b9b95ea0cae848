"""Find the results that differ between two versions, and put each to a trial."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Literal

from causeval.model.evals import Outcome
from causeval.verifier.counts import Counts
from causeval.verifier.lab import Lab
from causeval.verifier.rates import Assumptions
from causeval.verifier.runs import Inquiry, Run, Variant, side_by_side
from causeval.verifier.scores import usual_score
from causeval.verifier.trial import LEAST_RUNS, Arms, Standard, TrialResult, hold_trial
from causeval.verifier.versions.criteria import Criterion
from causeval.verifier.versions.labs import version_arms

Kind = Literal["same", "worse", "better", "noise", "errors"]

# Any fall that the bet proves counts. These only decide which trials are worth going on with.
_ASSUMED = Assumptions(stable_rate=0.5, detection_drop=0.3, miss_drop=0.1)
_MOST_RUNS = 40
_MISSED_AT_MOST = 0.05
_VARIED_RUNS = 10
# A difference goes to a trial once failures lead passes by this many.
_FAILURES_FOR_A_TRIAL = 4
_MOST_TESTS_FOR_A_CHECK = 3


@dataclass(frozen=True)
class Difference:
    criterion: Criterion
    kind: Kind
    before: Sequence[Outcome]
    after: Sequence[Outcome]
    """These are the runs on the two versions as they are written."""
    trial: TrialResult | None = None
    screening_runs: int = 0

    @property
    def runs(self) -> int:
        by_coin = self.trial.outcomes("control", "trial") if self.trial else ()
        return len(self.before) + len(self.after) + self.screening_runs + len(by_coin)

    @property
    def now_always_fails(self) -> bool:
        return self.kind == "noise" and Counts.of(self.before).fails == Counts.of(self.after).passes == 0


def prove(good: Lab, bad: Lab, criterion: Criterion, least_runs: int = LEAST_RUNS) -> Inquiry[TrialResult]:
    """Whether the criterion fares worse on `bad`."""
    eval_id, arms = criterion.eval_id, version_arms(good, bad, criterion)
    # More tests are more chances of a false alarm.
    wealth = max(Standard.wealth, 2 * len(bad.eval_ids))
    standard = Standard(_ASSUMED, LEAST_RUNS, least_runs, max(_MOST_RUNS, least_runs), wealth, 0)
    # All tests get the same coins and edits, so that one start of the suite serves them all.
    seed = f"{good.baseline.key} {bad.baseline.key}"
    result = yield from criterion.applied_to(hold_trial(arms, [eval_id], standard, seed, criterion.by_score))
    if result.detects or result.counts("mutant", "trial").passes or result.counts("baseline").fails:
        return result
    if not result.counts("mutant").fails:
        return result
    # A test that needs most rules fails on both arms once they are edited, and that hides a real difference.
    # So its failure is put down to the wording only if some unrelated edit does make it pass.
    draws, usual = Random(0), usual_score(result.outcomes("baseline"))
    for number in range(1, _VARIED_RUNS + 1):
        [outcome] = yield [Run(arms.draw(draws, number)[1], eval_id, number)]
        if criterion.judge(outcome, usual).status == "pass":
            return result
    exact = Arms(good.baseline, bad.baseline)
    return (yield from criterion.applied_to(hold_trial(exact, [eval_id], standard, f"{seed}!", criterion.by_score)))


@dataclass
class VersionComparison:
    """Two versions, and how often each test has been run on the second."""

    before: Lab
    after: Lab
    least_runs: int = 1
    """Of each test on the second version. With more, it also takes more passes to put a failure down to noise."""
    looks: Counter[str] = field(default_factory=Counter)
    _screened: Counter[Criterion] = field(default_factory=Counter)

    def look_at(self, tests: Sequence[Criterion], runs: int) -> Inquiry[list[Difference]]:
        for test in tests:
            self.looks[test.eval_id] = runs
        return (yield from side_by_side([self._examine(test) for test in tests]))

    def compare_tests(self, tests: Sequence[Criterion], suspects: Collection[str]) -> Inquiry[list[Difference]]:
        """Run every test once. Runs that the trials leave of one more suite run repeat the others, `suspects` first."""
        found = yield from self.look_at(tests, self.least_runs)
        for_trials = sum(max(difference.runs - 1 - self.least_runs, 0) for difference in found)
        share = for_trials / len(tests)
        again = [difference.criterion for difference in found if difference.kind == "same"]
        again.sort(key=lambda test: test.eval_id not in suspects)
        # What broke one test has often weakened others, so then every test gets its second look.
        if all(difference.kind != "worse" for difference in found):
            room = int(len(tests) * (1 - share) / (1 + share / 2))
            again = again[: max(room, min(sum(test.eval_id in suspects for test in again), len(tests) // 10))]
        later = {
            difference.criterion: difference for difference in (yield from self.look_at(again, self.least_runs + 1))
        }
        return [later.get(difference.criterion, difference) for difference in found]

    def compare_checks(self, checks: Sequence[Criterion]) -> Inquiry[list[Difference]]:
        """The checks read the runs that the tests have had. Only the first few failures of each go to a trial."""
        failing, taken = [], Counter[tuple[str | None, str]]()
        for check in checks:
            runs = [Run(self.after.baseline, check.eval_id, 1 + turn) for turn in range(self.looks[check.eval_id])]
            if any(check.judge(outcome).status == "fail" for outcome in (yield runs)):
                taken[check.rule_id, check.breach] += 1
                failing += [check] * (taken[check.rule_id, check.breach] <= _MOST_TESTS_FOR_A_CHECK)
        return (yield from side_by_side([self._examine(check) for check in failing]))

    def could_miss(self, runs: int) -> float:
        """The least fall from a steady pass that reaches a trial 19 times in 20, in a test with this many runs."""

        def is_missed(rate: float) -> bool:
            return rate**runs + (rate / (1 - rate)) ** (self.least_runs + 1) > _MISSED_AT_MOST

        return next((points / 100 for points in range(50, 100) if not is_missed(1 - points / 100)), 1)

    def _examine(self, criterion: Criterion) -> Inquiry[Difference]:
        sides = (self.before, 1), (self.after, self.looks[criterion.eval_id])
        old, new = yield from side_by_side([_runs_of(lab, criterion, runs) for lab, runs in sides])
        if any(Counts.of(side).lost > 1 for side in (old, new)):
            return Difference(criterion, "errors", old, new)
        is_better = Counts.of(old).fails > 0
        if criterion.by_score:
            is_better |= usual_score(new) > usual_score(old)
            new = [criterion.judge(outcome, usual_score(old)) for outcome in new]
        # A test that failed on both sides goes to a trial too, since the first failure may have been bad luck.
        is_worse = Counts.of(new).fails > 0
        if not (is_worse or is_better):
            return Difference(criterion, "same", old, new)
        order = 1 if is_worse else -1
        (good, bad), (on_good, on_bad) = (self.before, self.after)[::order], (old, new)[::order]
        if not (yield from self._is_worth_a_trial(good, bad, criterion, on_good, on_bad)):
            return Difference(criterion, _unproven(old, new), old, new, screening_runs=self._screened[criterion])
        trial = yield from prove(good, bad, criterion, max(len(on_bad), LEAST_RUNS))
        old, new = (trial.outcomes("baseline"), trial.outcomes("mutant"))[::order]
        kind = ("worse" if is_worse else "better") if trial.detects else _unproven(old, new)
        return Difference(
            criterion, "errors" if trial.verdict == "errors" else kind, old, new, trial, self._screened[criterion]
        )

    def _is_worth_a_trial(
        self, good: Lab, bad: Lab, criterion: Criterion, on_good: list[Outcome], on_bad: list[Outcome]
    ) -> Inquiry[bool]:
        """Most failures are noise, which a few runs show at a fraction of a trial's cost. It adds to the two lists."""
        eval_id, usual = criterion.eval_id, usual_score(on_good)

        def run(variant: Variant, repetition: int) -> Inquiry[Outcome]:
            return criterion.judge((yield [Run(variant, eval_id, repetition)])[0], usual)

        def repeat(lab: Lab, outcomes: list[Outcome], passes: int, fails: int) -> Inquiry[Counts]:
            while (counts := Counts.of(outcomes)).passes < passes and counts.fails < fails and counts.lost < LEAST_RUNS:
                outcomes.append((yield from run(lab.baseline, len(outcomes) + 1)))
            return counts

        if (yield from repeat(good, on_good, 1, 2)).passes < 1:
            return False
        counts = yield from repeat(bad, on_bad, self.least_runs + 3, 2)
        if counts.fails == 2 and not counts.passes:
            counts = yield from repeat(bad, on_bad, 1, 3)
        if counts.fails < 2:
            return False
        if counts.passes:
            # It fails now and then, as it may have done before. Half of all scores are below the usual one anyway.
            return criterion.by_score or (yield from repeat(good, on_good, 5, 2)).fails < 2
        # It fails every time, which may still be an accident of one wording.
        lead = 0
        arms, draws = version_arms(good, bad, criterion), Random(0)
        for number in range(1, _VARIED_RUNS + 1):
            self._screened[criterion] += 1
            outcome = yield from run(arms.draw(draws, number)[1], number)
            lead += 1 if outcome.status == "pass" else -1
            if not -_FAILURES_FOR_A_TRIAL < lead <= self.least_runs:
                break
        return lead <= self.least_runs


def _unproven(old: Sequence[Outcome], new: Sequence[Outcome]) -> Kind:
    if any(Counts.of(side).lost > 1 for side in (old, new)):
        return "errors"
    return "noise" if Counts.of([*old, *new]).passes else "same"


def _runs_of(lab: Lab, criterion: Criterion, runs: int) -> Inquiry[list[Outcome]]:
    """One lost run is made up for."""
    outcomes = yield [Run(lab.baseline, criterion.eval_id, 1 + turn) for turn in range(runs)]
    if Counts.of(outcomes).lost == 1:
        outcomes += yield [Run(lab.baseline, criterion.eval_id, runs + 1)]
    return [criterion.judge(outcome) for outcome in outcomes]
