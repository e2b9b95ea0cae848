"""The randomised trial: the one place where a change is proven to make a test fail. See docs/method.md.

This is a sequential test by betting. A fair coin assigns each run to the arm with the change or the arm without it,
and we bet that the outcome shows which arm it was. The wealth starts at 1, and 200 proves an effect. If the change has
no effect the bet is fair, so that happens in at most 1 of 200 trials, however the test behaves.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Literal, NamedTuple, Self

from causeval.model.config import Causal
from causeval.model.evals import Outcome
from causeval.verifier.counts import Counts, reaches
from causeval.verifier.rates import Assumptions, Hypothesis, Posterior, Tally, posterior
from causeval.verifier.runs import Inquiry, Run, Variant, is_caused_by_variant
from causeval.verifier.scores import best_cutoff, judged_by_score

Verdict = Hypothesis | Literal["errors"]
TrialSide = Literal["baseline", "mutant", "control", "trial"]
"""`baseline` and `mutant` are the exact texts before and after the change.

`control` and `trial` are the coin's arms.
"""
_Step = Literal["baseline", "mutant", "coin"]

# One run cannot show that a result repeats.
LEAST_RUNS = 2
FLAWLESS_RUNS = 9
"""How many randomised runs prove a detection if the test always passes with the rule and always fails without it."""
# A trial ends early without a detection only once it is _LIKELY that the test is unstable, or that it is stable. A
# detection needs the probability that the test is unstable to be at most _DOUBT_PER_BASELINE_RUN times its baseline
# runs. That limit grows with the runs, since a test that passes 9 times in 10 could otherwise never meet it.
_LIKELY = 0.9
_DOUBT_PER_BASELINE_RUN = 0.004


@dataclass
class Arms:
    """The two versions to compare. A subclass can vary both, so that a chance failure on one text does not repeat."""

    before: Variant
    after: Variant

    def draw(self, random: Random, number: int) -> tuple[Variant, Variant]:
        """Return both arms for one run. The coin picks between them afterwards, so the draw cannot favour either."""
        return self.before, self.after

    def note_failed_control(self, variant: Variant) -> None:
        """Learn that the test failed on this variant of `before`."""


@dataclass(frozen=True)
class Standard:
    """The standard of proof: what a trial must show, and how many runs it may use."""

    assumed: Assumptions
    least_runs: int
    """The fewest baseline runs, and the fewest mutant runs, that a detection needs."""
    least_to_miss: int
    most_runs: int
    """The most baseline runs, and the most mutant runs. Twice as many runs may be randomised."""
    wealth: float = 200
    confidence: float = 0.95
    """The least probability that the drop is as large as the thresholds ask."""
    hopeless: float = 0.02
    """The trial ends below this probability of a detection."""

    @classmethod
    def of(cls, settings: Causal) -> Self:
        least = settings.runs_per_eval or LEAST_RUNS
        drops = settings.minimum_detection_effect, settings.pseudo_coverage_ceiling
        assumed = Assumptions(settings.minimum_baseline_pass_rate, *drops)
        return cls(assumed, least, least, max(settings.max_runs_per_eval, least + 1))

    def short(self) -> Self:
        """A standard with no bet, to recheck a detection that a full trial has proven for a test that is unchanged.

        A flawless test takes three runs: it fails without the rule, passes with it, and fails again.
        """
        return replace(
            self, assumed=self.assumed._replace(flaky=0), least_runs=1, least_to_miss=1, wealth=1, confidence=0.8
        )

    def relative(self) -> Self:
        """A standard for tests that need not pass steadily. The drop is measured as a share of their own pass rate."""
        return replace(self, assumed=self.assumed._replace(stable_rate=None, flaky=0.5))

    def for_scores(self) -> Self:
        """A standard for scored tests, which accepts any drop that the bet proves, however small."""
        return replace(self.relative(), confidence=0)


class TrialRun(NamedTuple):
    side: TrialSide
    variant: Variant
    outcome: Outcome


@dataclass(frozen=True)
class TrialResult:
    eval_ids: Sequence[str]
    verdict: Verdict
    runs: Sequence[TrialRun]
    """In the order in which they were asked for. A score below the usual one has the status "fail"."""
    wealth: float = 1

    @property
    def detects(self) -> bool:
        return self.verdict == "detects"

    def outcomes(self, *sides: TrialSide) -> list[Outcome]:
        return [run.outcome for run in self.runs if run.side in sides]

    def counts(self, *sides: TrialSide) -> Counts:
        return Counts.of(self.outcomes(*sides))


def hold_trial(
    arms: Arms,
    eval_ids: Sequence[str],
    standard: Standard,
    seed: str,
    by_score: bool = False,
    baseline_runs: int = 0,
) -> Inquiry[TrialResult]:
    """Whether the tests do worse on `arms.after`. Several tests take turns, and all their runs feed one bet.

    `seed` names the trial: the same one tosses the same coins. With `by_score`, a score below the usual one counts as
    a failure. `baseline_runs` says how many runs `arms.before` has had already, so that none of them is overlooked.
    """
    trial = _Trial(arms, eval_ids, standard.for_scores() if by_score else standard, seed, by_score)
    steps: list[_Step] | Verdict = ["mutant", *_times("baseline", max(standard.least_to_miss, baseline_runs))]
    while isinstance(steps, list):
        planned = [trial.plan(step) for step in steps]
        outcomes = yield [run for _, _, run in planned]
        trial.learn([TrialRun(side, variant, got) for (side, variant, _), got in zip(planned, outcomes, strict=True)])
        steps = trial.next_steps()
    return TrialResult(eval_ids, steps, trial.judged(trial.runs), trial.wealth)


def _times(step: _Step, count: int) -> list[_Step]:
    return [step] * count


@dataclass
class _Trial:
    arms: Arms
    eval_ids: Sequence[str]
    standard: Standard
    seed: str
    by_score: bool
    runs: list[TrialRun] = field(default_factory=list)
    asked: Counter[_Step] = field(default_factory=Counter)
    wealth: float = 1
    alternations: int = 0
    """How many of these have happened, in order: a failure with the change, a pass without it, another failure."""

    def __post_init__(self) -> None:
        self._coin, self._draws = Random(f"coin {self.seed}"), Random(f"draws {self.seed}")

    def plan(self, step: _Step) -> tuple[TrialSide, Variant, Run]:
        turn, place = divmod(self.asked[step], len(self.eval_ids))
        self.asked[step] += 1
        side: TrialSide
        if step == "coin":
            before, after = self.arms.draw(self._draws, self.asked[step])
            # With no bet to keep fair, the run goes to the arm that is still needed.
            is_after = self._coin.random() < 0.5 if self.standard.wealth > 1 else self.alternations != 1
            side, variant = ("trial", after) if is_after else ("control", before)
        else:
            side, variant = step, self.arms.before if step == "baseline" else self.arms.after
        # A run that is shared with other trials may have been made at any time. These runs must be made now, after the
        # coin was tossed, so they get a scope of their own.
        if step == "coin" or (step == "mutant" and self.alternations == 2):
            own = replace(variant, scope=f"{variant.scope} {self.seed} {step} {self.asked[step]}")
            return side, variant, Run(own, self.eval_ids[place], 1 + turn)
        return side, variant, Run(variant, self.eval_ids[place], 1 + turn)

    def learn(self, batch: Sequence[TrialRun]) -> None:
        judged = []
        for run in batch:
            # The cutoff and the stake for a run depend only on earlier runs, which keeps the bet fair.
            judged += self.judged([run])
            if run.side in ("control", "trial") and self.wealth < self.standard.wealth:
                self.wealth *= self._payout(judged[-1])
            if run.side == "control" and judged[-1].outcome.status != "pass":
                self.arms.note_failed_control(run.variant)
            self.runs.append(run)
        # Runs of one batch overlap in time, so only a later batch shows that one came after another.
        seen = {(run.side, run.outcome.status) for run in judged}
        awaited = {("control", "pass")} if self.alternations == 1 else {("mutant", "fail"), ("trial", "fail")}
        self.alternations += self.alternations < 3 and not seen.isdisjoint(awaited)

    def judged(self, runs: Sequence[TrialRun]) -> list[TrialRun]:
        if not self.by_score:
            return list(runs)
        cutoffs = {eval_id: self._cutoff(eval_id) for eval_id in {run.outcome.eval_id for run in runs}}
        return [run._replace(outcome=judged_by_score(run.outcome, cutoffs[run.outcome.eval_id])) for run in runs]

    def _cutoff(self, eval_id: str) -> float:
        own = [run for run in self.runs if run.outcome.eval_id == eval_id]
        before = [run.outcome for run in own if run.side in ("baseline", "control")]
        return best_cutoff(before, [run.outcome for run in own if run.side in ("mutant", "trial")])

    def _tally(self) -> Tally:
        runs = self.judged(self.runs)
        return Tally(*(Counts.of(run.outcome for run in runs if run.side == side) for side in Tally._fields))

    def _payout(self, run: TrialRun) -> float:
        """The factor on the wealth: twice the probability of the run's true arm, as predicted from its outcome."""
        expected = posterior(self._tally(), self.standard.assumed)
        # Errors can be selective, so a lost run counts as the outcome that speaks against a detection.
        passed = run.side == "trial" if run.outcome.status == "no-evidence" else run.outcome.status == "pass"
        control, trial = (rate if passed else 1 - rate for rate in (expected.control_rate, expected.trial_rate))
        return 2 * (trial if run.side == "trial" else control) / (control + trial)

    def next_steps(self) -> list[_Step] | Verdict:
        tally, standard = self._tally(), self.standard
        if any(map(_is_mostly_lost, tally)) or any(
            is_caused_by_variant(run.outcome) for run in self.runs if run.side == "mutant"
        ):
            return "errors"
        if tally.baseline.runs < standard.least_to_miss:
            return self._more_runs("baseline", "errors")
        belief = posterior(tally, standard.assumed)
        is_stable = reaches(tally.baseline.rate, standard.assumed.stable_rate or 0)
        if not is_stable:
            is_clear = belief.probability["unstable"] >= _LIKELY
            return "unstable" if is_clear else self._more_runs("baseline", "unstable", LEAST_RUNS)
        if belief.probability["unstable"] > 0.5:
            return self._more_runs("baseline", "unstable")
        if belief.probability["detects"] < standard.hopeless:
            return self._classify_miss(tally, belief)
        # While a detection is unlikely, mutant runs are twice as informative as randomised ones, half of which keep the
        # rule.
        is_doubted = belief.probability["detects"] < 0.5 and tally.mutant.runs < standard.least_runs
        if is_doubted or not self._fails_on_the_exact_change(tally):
            return self._more_runs("mutant", self._verdict_if_unproven(tally, belief))
        if tally.baseline.runs < standard.least_runs:
            return self._more_runs("baseline", "errors")
        return self._go_on_proving(tally, belief)

    def _fails_on_the_exact_change(self, tally: Tally) -> bool:
        """Whether the test fails on the exact mutant, as it would by hand.

        Lost runs count as passes. A tie is not enough.
        """
        worst, assumed = tally.mutant.lost_as(True), self.standard.assumed
        if assumed.stable_rate is None:
            return worst.fails > worst.passes
        return worst.fails != worst.passes and reaches(tally.baseline.rate - worst.rate, assumed.detection_drop)

    def _go_on_proving(self, tally: Tally, belief: Posterior) -> list[_Step] | Verdict:
        standard, probability = self.standard, belief.probability["detects"]
        has_won_bet, allowed = self.wealth >= standard.wealth, _DOUBT_PER_BASELINE_RUN * tally.baseline.runs
        if has_won_bet and standard.assumed.stable_rate and belief.probability["unstable"] > allowed:
            return self._more_runs("baseline", "unstable", 1 + tally.baseline.fails * LEAST_RUNS)
        exact_runs = _times("mutant", max(standard.least_runs - tally.mutant.runs, 0))
        room = 2 * max(standard.most_runs, FLAWLESS_RUNS) - self.asked["coin"]
        # When the runs are used up, a proven drop counts if it is more likely than not to be large enough.
        is_sure = probability >= (standard.confidence if room else min(standard.confidence, 0.5))
        # If the coin keeps picking the control arm, passes alone can win the bet. The test must also have failed on the
        # other arm, or all of its failures would come from one text.
        has_failed = tally.trial.fails >= 2 * (standard.least_runs > 1)
        if not (has_won_bet and is_sure and has_failed) or self.alternations < 2:
            # A run at best doubles the wealth, which gives the fewest runs still needed. The less likely a detection
            # is, the fewer of them are made at once.
            fewest = max(math.log2(standard.wealth / self.wealth), 1)
            if fewest > room:
                return self._verdict_if_unproven(tally, belief)
            # A long trial asks for more runs at once, so that it does not hold up the other trials.
            tosses = min(max(math.ceil((fewest + (fewest > 2)) * probability), self.asked["coin"] // 4), room)
            return _times("coin", tosses) + (exact_runs if self.alternations == 2 else [])
        if exact_runs or self.alternations < 3:
            return self._more_runs("mutant", self._verdict_if_unproven(tally, belief))
        return "detects"

    def _classify_miss(self, tally: Tally, belief: Posterior) -> list[_Step] | Verdict:
        probability = belief.probability
        if tally.mutant.runs < self.standard.least_to_miss or tally.mutant.lost >= tally.mutant.runs:
            return self._more_runs("mutant", "errors")
        if probability["unstable"] > 1 - _LIKELY and self.asked["baseline"] < self.standard.most_runs:
            return ["baseline"]
        verdict = _likeliest_miss(belief)
        return self._more_runs("mutant", verdict) if verdict == "unclear" and probability[verdict] < 0.7 else verdict

    def _verdict_if_unproven(self, tally: Tally, belief: Posterior) -> Verdict:
        """The verdict when the runs are used up."""
        if tally.mutant.lost or tally.control.lost or tally.trial.lost:
            return "errors"
        return "touchy" if _likeliest_miss(belief) == "touchy" else "unclear"

    def _more_runs(self, step: _Step, otherwise: Verdict, runs: int = 1) -> list[_Step] | Verdict:
        """Ask for more runs of this step, or return the verdict `otherwise` if the step has reached its limit."""
        return _times(step, min(runs, self.standard.most_runs - self.asked[step])) or otherwise


def _likeliest_miss(belief: Posterior) -> Hypothesis:
    misses: tuple[Hypothesis, ...] = ("blind", "unclear", "touchy")
    return max(misses, key=belief.probability.__getitem__)


def _is_mostly_lost(counts: Counts) -> bool:
    return counts.lost >= LEAST_RUNS and counts.lost > 2 * counts.runs
