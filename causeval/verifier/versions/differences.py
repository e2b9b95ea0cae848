"""Find the results that differ between two versions, and put each to a trial."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal

from causeval.model.evals import Outcome
from causeval.verifier.counts import Counts
from causeval.verifier.lab import Lab
from causeval.verifier.rates import Assumptions
from causeval.verifier.runs import Inquiry, Run, side_by_side
from causeval.verifier.scores import usual_score
from causeval.verifier.trial import LEAST_RUNS, Arms, Standard, TrialResult, hold_trial
from causeval.verifier.versions.criteria import Criterion
from causeval.verifier.versions.labs import version_arms
from causeval.verifier.versions.screening import MOST_RUNS, Sample, fails_on_other_wordings, may_have_fallen

DifferenceKind = Literal["same", "worse", "better", "noise", "errors"]

# Any fall that the bet proves counts. These only decide which trials are worth going on with. Touchy tests are common
# among those that get as far as a trial.
_ASSUMED = Assumptions(stable_rate=0.5, detection_drop=0.3, miss_drop=0.1, touchy=0.2)
_VARIED_RUNS = 10
_MOST_TESTS_FOR_A_CHECK = 3


@dataclass(frozen=True)
class Difference:
    criterion: Criterion
    kind: DifferenceKind
    before: Sequence[Outcome]
    after: Sequence[Outcome]
    """These are the runs on the two versions as they are written."""
    trial: TrialResult | None = None

    @property
    def now_always_fails(self) -> bool:
        before = Counts.of(self.before)
        return self.kind == "noise" and before.passes > before.fails and not Counts.of(self.after).passes

    @property
    def was_tried_with_edits(self) -> bool:
        runs = self.trial.runs if self.trial else ()
        return len({run.variant.label for run in runs}) > 1


def prove(
    good: Lab, bad: Lab, criterion: Criterion, with_edits: bool, least_runs: int = LEAST_RUNS
) -> Inquiry[TrialResult]:
    """Whether the criterion fares worse on `bad`. With `with_edits`, both versions get unrelated edits."""
    eval_id = criterion.eval_id
    # More tests are more chances of a false alarm.
    wealth = max(Standard.wealth, 2 * len(bad.eval_ids))
    standard = Standard(_ASSUMED, LEAST_RUNS, least_runs, max(MOST_RUNS, least_runs), wealth, 0)
    # All tests get the same coins and edits, so that one start of the suite serves them all.
    seed = f"{good.baseline.key} {bad.baseline.key}"

    def trial(arms: Arms, seed: str) -> Inquiry[TrialResult]:
        return criterion.applied_to(hold_trial(arms, [eval_id], standard, seed, criterion.by_score))

    if with_edits:
        arms = version_arms(good, bad, criterion)
        result = yield from trial(arms, seed)
        if result.detects or result.counts("mutant", "trial").passes or not result.counts("mutant").fails:
            return result
        # A test that needs most rules fails on both arms once they are edited, and that hides a real difference.
        # So its failure is put down to the wording only if some unrelated edit does make it pass.
        draws, usual = Random(0), usual_score(result.outcomes("baseline"))
        for number in range(1, _VARIED_RUNS + 1):
            [outcome] = yield [Run(arms.draw(draws, number)[1], eval_id, number)]
            if criterion.judge(outcome, usual).status == "pass":
                return result
    return (yield from trial(Arms(good.baseline, bad.baseline), f"{seed} as written"))


@dataclass(frozen=True)
class VersionComparison:
    before: Lab
    after: Lab
    runs: int
    """The fewest runs of each test on the second version. The more there are, the more it takes to clear a test."""

    def compare_tests(self, tests: Sequence[Criterion]) -> Inquiry[list[Difference]]:
        return side_by_side([self._examine(test) for test in tests])

    def compare_checks(self, checks: Sequence[Criterion]) -> Inquiry[list[Difference]]:
        """The checks read the runs that the tests have had. Only the first few failures of each go further."""
        failing, taken = [], Counter[tuple[str | None, str]]()
        for check in checks:
            runs = [Run(self.after.baseline, check.eval_id, 1 + turn) for turn in range(self.runs)]
            if any(check.judge(outcome).status == "fail" for outcome in (yield runs)):
                taken[check.rule_id, check.breach] += 1
                failing += [check] * (taken[check.rule_id, check.breach] <= _MOST_TESTS_FOR_A_CHECK)
        return (yield from self.compare_tests(failing))

    def _examine(self, criterion: Criterion) -> Inquiry[Difference]:
        old, new = Sample(self.before, criterion), Sample(self.after, criterion)
        yield from side_by_side([old.add(), new.add(self.runs)])
        # To miss an improvement does little harm, so fewer runs go into looking for one.
        trial, is_worse = None, (yield from may_have_fallen(old, new, self.runs))
        if is_worse:
            trial = yield from _try(old, new)
        elif (yield from may_have_fallen(new, old, 1)):
            trial = yield from _try(new, old)

        least_score = (new if trial and not is_worse else old).lowest_score
        before, after = old.judged(least_score), new.judged(least_score)
        if trial:
            tried = (trial.outcomes("baseline"), trial.outcomes("mutant"))[:: 1 if is_worse else -1]
            before, after = max(before, tried[0], key=len), max(after, tried[1], key=len)
        counts = Counts.of([*before, *after])
        kind: DifferenceKind = "same"
        if trial and trial.detects:
            kind = "worse" if is_worse else "better"
        elif old.has_errors or new.has_errors or (trial and trial.verdict == "errors"):
            kind = "errors"
        elif counts.passes and counts.fails:
            kind = "noise"
        return Difference(criterion, kind, before, after, trial)


def _try(good: Sample, bad: Sample) -> Inquiry[TrialResult | None]:
    """If a test both passes and fails on one text, its runs are independent samples, and the texts can be compared.

    If it only fails, all its runs may repeat one accident, so the fall must outlast unrelated edits.
    """

    def only_fails() -> bool:
        return not Counts.of(bad.judged(good.lowest_score)).passes

    if only_fails():
        yield from bad.add(LEAST_RUNS)
    if bad.has_errors or (only_fails() and not (yield from fails_on_other_wordings(good, bad))):
        return None
    least_runs = LEAST_RUNS if only_fails() else len(bad.outcomes)
    return (yield from prove(good.lab, bad.lab, bad.criterion, only_fails(), least_runs))
