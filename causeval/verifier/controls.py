"""Is a kill specific? Run the eval on edits that should not matter to it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from causeval.model.evals import Outcome
from causeval.verifier.counts import Counts
from causeval.verifier.lab import Lab
from causeval.verifier.trials import Inquiry, Trial, Variant

# An eval that any edit turns into a coin toss survives five controls 3% of the time.
FIRST_CONTROLS = 5
ALL_CONTROLS = 14
_MOST_REMOVALS = 8
# An eval that is merely noisy may fail one control in this many.
_RUNS_PER_FAILURE = 6
_ENOUGH_OF_ALL = ALL_CONTROLS - 2
MOST_RUNS = 3 * _RUNS_PER_FAILURE


@dataclass
class Controls:
    least: int
    """How many must pass, if none fails."""
    removals: list[tuple[str, Outcome]] = field(default_factory=list)
    neutral: list[tuple[str, Outcome]] = field(default_factory=list)

    @property
    def runs(self) -> list[tuple[str, Outcome]]:
        """Each with the label of its variant."""
        return self.removals + self.neutral

    @property
    def counts(self) -> Counts:
        return _counts(self.runs)

    @property
    def is_specific(self) -> bool | None:
        """None when too few controls gave evidence."""
        counts, removals, neutral = self.counts, _counts(self.removals), _counts(self.neutral)
        if not counts.fails:
            return True if counts.passes >= min(self.least, _ENOUGH_OF_ALL) else None
        if removals.fails and removals.fails >= removals.passes:
            return False
        if counts.runs < _ENOUGH_OF_ALL:
            return None if counts.lost else False
        # Failing without a few other rules, but on no neutral edit, is a real need for those rules.
        return counts.fails * _RUNS_PER_FAILURE <= counts.runs or not neutral.fails


def _counts(runs: Sequence[tuple[str, Outcome]]) -> Counts:
    return Counts.of(outcome for _, outcome in runs)


def run_controls(
    lab: Lab, eval_id: str, order: Sequence[str], related: Collection[str], is_suspect: bool
) -> Inquiry[Controls]:
    """`order` is the same for every eval, so that they share variants. `related` rules are left alone."""
    unlinked = (lab.shared_without([rule_id], "") for rule_id in order if rule_id not in related)
    variants: Iterator[tuple[bool, Variant]] = chain(
        ((True, variant) for variant in islice(filter(None, unlinked), _MOST_REMOVALS)),
        ((False, variant) for variant in filter(None, map(lab.neutral, range(1, MOST_RUNS + 1)))),
    )
    controls = Controls(ALL_CONTROLS if is_suspect else FIRST_CONTROLS)
    while batch := list(islice(variants, _still_wanted(controls))):
        outcomes = yield [Trial(variant, eval_id, 1) for _, variant in batch]
        for (is_removal, variant), outcome in zip(batch, outcomes, strict=True):
            (controls.removals if is_removal else controls.neutral).append((variant.label, outcome))
    return controls


def _still_wanted(controls: Controls) -> int:
    counts = controls.counts
    if counts.fails > counts.passes + 2:
        return 0
    wanted = ALL_CONTROLS if counts.fails else controls.least
    if counts.runs >= wanted and not controls.is_specific and counts.fails * _RUNS_PER_FAILURE <= MOST_RUNS:
        wanted = MOST_RUNS
    return max(min(wanted - counts.runs, MOST_RUNS - counts.runs - counts.lost), 0)
