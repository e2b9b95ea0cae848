"""Check that an eval failed because of the rule, by running it on edits that should not matter to it.

A control either removes an unrelated rule or adds a neutral remark. An eval that fails too many is brittle.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Self

from causeval.model.evals import Outcome
from causeval.verifier.counts import Counts
from causeval.verifier.lab import Lab
from causeval.verifier.runs import Inquiry, Run, Variant
from causeval.verifier.stopping import has_too_many_errors

# If this many controls pass, no more are run. An eval that any edit turns into a coin toss passes them 3% of the time.
_FIRST_CONTROLS = 5
# A noisy but sound eval may fail one control in this many.
_RUNS_PER_FAILURE = 6
# An eval may really need some of the removed rules. Only neutral remarks tell that from brittleness, so a full set
# has room for both kinds. An eval gets the full set once it fails a control.
_MOST_REMOVALS = 8
_LEAST_NEUTRAL = 6
_FULL_SET = _MOST_REMOVALS + _LEAST_NEUTRAL
# A full set still counts when errors took two of its runs.
_ENOUGH_OF_FULL_SET = _FULL_SET - 2
# Three failures are too many for a full set, but are within the allowed rate after a few more runs. Four never are.
MOST_RUNS = 3 * _RUNS_PER_FAILURE
# Once failures outnumber passes by more than this, the eval is plainly brittle and further runs would be wasted.
_HOPELESS_LEAD = 2
# An eval that seems to need more rules than this, and over half of the prompt, is taken to fail on any edit.
_MOST_PLAUSIBLE_NEEDS = 4
# In a scored set a pass earns a point and a failure costs three. An eval that passes 93% of its runs sinks to the
# floor less than once in 100.
_COST_OF_A_FAILURE = 3
_FLOOR_OF_POINTS = -8
MOST_SCORED_RUNS = _MOST_REMOVALS + MOST_RUNS


@dataclass
class Controls:
    passes_needed: int
    """How many must pass, if none fails."""
    removals: list[tuple[str, Outcome]] = field(default_factory=list)
    neutral: list[tuple[str, Outcome]] = field(default_factory=list)

    @classmethod
    def of(cls, maybe_brittle: bool) -> Self:
        return cls(_FULL_SET if maybe_brittle else _FIRST_CONTROLS)

    @property
    def runs(self) -> list[tuple[str, Outcome]]:
        """Each with the label of its variant."""
        return self.removals + self.neutral

    @property
    def counts(self) -> Counts:
        return _counts(self.runs)

    @property
    def is_specific(self) -> bool | None:
        """Whether the eval's failure was due to the rule. None when too few controls gave evidence."""
        counts, removals, neutral = self.counts, _counts(self.removals), _counts(self.neutral)
        if not counts.fails:
            return True if counts.passes >= min(self.passes_needed, _ENOUGH_OF_FULL_SET) else None
        if removals.fails and removals.fails >= removals.passes:
            return False
        if counts.runs < _ENOUGH_OF_FULL_SET:
            return None if counts.lost else False
        # An eval that fails without a few other rules, but on no neutral edit, really needs those rules.
        return counts.fails * _RUNS_PER_FAILURE <= counts.runs or not neutral.fails

    @property
    def still_wanted(self) -> int:
        counts = self.counts
        if counts.fails > counts.passes + _HOPELESS_LEAD:
            return 0
        wanted = _FULL_SET if counts.fails else self.passes_needed
        if counts.runs >= wanted and not self.is_specific and counts.fails * _RUNS_PER_FAILURE <= MOST_RUNS:
            wanted = MOST_RUNS
        return max(min(wanted - counts.runs, MOST_RUNS - counts.runs - counts.lost), 0)


class ScoredControls(Controls):
    """The controls of a pooled find. Its search has shown which rules the eval needs, so every failure counts."""

    @property
    def _points(self) -> int:
        return self.counts.passes - _COST_OF_A_FAILURE * self.counts.fails

    @property
    def is_specific(self) -> bool | None:
        removals = _counts(self.removals)
        if self._points >= self.passes_needed and removals.fails <= removals.passes:
            return True
        return False if self.counts.fails > self.counts.lost else None

    @property
    def still_wanted(self) -> int:
        if self._points <= _FLOOR_OF_POINTS or has_too_many_errors(self.counts):
            return 0
        return max(min(self.passes_needed - self._points, _FIRST_CONTROLS), 0)


def may_all_be_needed(rule_ids: Collection[str], lab: Lab) -> bool:
    return len(rule_ids) <= max(_MOST_PLAUSIBLE_NEEDS, len(lab.rules) // 2)


def _counts(runs: Sequence[tuple[str, Outcome]]) -> Counts:
    return Counts.of(outcome for _, outcome in runs)


def run_controls(
    lab: Lab, eval_id: str, order: Sequence[str], related: Collection[str], controls: Controls
) -> Inquiry[Controls]:
    """Rules are removed in the same `order` for every eval, so that variants are shared. `related` ones stay."""
    # Removing a rule that the eval never sends would be no edit at all, and even a brittle eval would pass it.
    usable = (rule_id for rule_id in order if rule_id not in related and lab.may_reach(rule_id, eval_id))
    unlinked = (lab.shared_without([rule_id], "") for rule_id in usable)
    variants: Iterator[tuple[bool, Variant]] = chain(
        ((True, variant) for variant in islice(filter(None, unlinked), _MOST_REMOVALS)),
        ((False, variant) for variant in filter(None, map(lab.neutral, range(1, MOST_RUNS + 1)))),
    )
    while batch := list(islice(variants, controls.still_wanted)):
        outcomes = yield [Run(variant, eval_id, 1) for _, variant in batch]
        for (is_removal, variant), outcome in zip(batch, outcomes, strict=True):
            (controls.removals if is_removal else controls.neutral).append((variant.label, outcome))
    return controls
