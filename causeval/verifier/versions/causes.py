"""Search for the edits behind a difference, and for the rules that a test protects."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from random import Random

from causeval.model.mutant import Refusal
from causeval.verifier.arms import rule_arms
from causeval.verifier.lab import Lab
from causeval.verifier.narrowing import fewest
from causeval.verifier.runs import Inquiry, Run, T
from causeval.verifier.scores import best_cutoff
from causeval.verifier.trial import Standard, hold_trial
from causeval.verifier.versions.differences import Difference, prove
from causeval.verifier.versions.labs import version_arms

Undo = Callable[[list[T]], Lab]
"""Gives the second version with these edits undone, or raises Refusal."""

# A version is run until its results are this much likelier under one side's pass rate than under the other's.
_ODDS = 50
_MOST_RUNS = 12
_MOST_ATTEMPTS = 3
# After an unrelated edit, a touchy test may pass no more often than this.
_TOUCHY_RATE = 0.75


def fewest_to_undo(edits: Sequence[T], undo: Undo[T], difference: Difference, attempt: int = 0) -> Inquiry[list[T]]:
    """The fewest edits without which the old result comes back. It is empty if even all of them are not enough.

    Each attempt makes fresh runs. After the first they get unrelated edits, in case the test is touchy.
    """
    with_edits = difference.was_tried_with_edits or attempt > 0
    criterion, trial = difference.criterion, difference.trial
    assert trial
    counts = trial.counts("baseline", "control"), trial.counts("mutant", "trial")
    high, low = ((side.passes + 0.5) / (side.runs + 1) for side in counts)
    if with_edits:
        high, low = min(high, _TOUCHY_RATE), low * min(_TOUCHY_RATE / high, 1)
    cutoff = best_cutoff(trial.outcomes("baseline", "control"), trial.outcomes("mutant", "trial"))

    def brings_it_back(chosen: list[T]) -> Inquiry[bool]:
        try:
            lab = undo(chosen)
        except Refusal:
            return False
        arms, draws, odds = version_arms(lab, lab, criterion), Random(attempt), 1.0
        for number in range(1 + attempt * _MOST_RUNS, 1 + (attempt + 1) * _MOST_RUNS):
            variant = arms.draw(draws, number)[0] if with_edits and number > 1 else lab.baseline
            [outcome] = yield [Run(variant, criterion.eval_id, number)]
            outcome = criterion.judge(outcome, cutoff)
            if outcome.status == "no-evidence":
                return False
            odds *= high / low if outcome.status == "pass" else (1 - high) / (1 - low)
            if not 1 / _ODDS < odds < _ODDS:
                break
        return odds < 1 if difference.kind == "better" else odds > 1

    if not (edits and (yield from brings_it_back(list(edits)))):
        return []
    return (yield from fewest(edits, brings_it_back))


def cause_of(difference: Difference, edits: Sequence[T], undo: Undo[T], after: Lab) -> Inquiry[list[T]]:
    """A trial must confirm what the search finds. Chance failures add edits, so several count only as a last resort."""

    def is_confirmed(suspects: list[T]) -> Inquiry[bool]:
        """Either the difference ends when only they are undone, or it starts when only they are made.

        A touchy test may happen to fail on one of those texts, but seldom on both.
        """
        others = [edit for edit in edits if edit not in suspects]
        least_runs = len(difference.after if difference.kind == "worse" else difference.before)
        for without_them, with_them in ((suspects, []), (list(edits), others))[: 2 if others else 1]:
            with suppress(Refusal):
                versions = undo(without_them), undo(with_them) if with_them else after
                good, bad = versions[:: 1 if difference.kind == "worse" else -1]
                trial = yield from prove(good, bad, difference.criterion, difference.was_tried_with_edits, least_runs)
                if trial.detects:
                    return True
        return False

    several = []
    for attempt in range(_MOST_ATTEMPTS):
        suspects = yield from fewest_to_undo(edits, undo, difference, attempt)
        if len(suspects) > 1:
            several.append(suspects)
        elif suspects and (yield from is_confirmed(suspects)):
            return suspects
    suspects = min(several, key=len, default=[])
    return suspects if suspects and (yield from is_confirmed(suspects)) else []


def protected_by(eval_id: str, lab: Lab) -> Inquiry[list[str]]:
    """The ids of rules without which the test fails. The search stops at the first that it finds."""

    def fails_without(rule_ids: list[str]) -> Inquiry[bool]:
        variant = lab.without(rule_ids)
        return bool(variant and (yield [Run(variant, eval_id, 1)])[0].status == "fail")

    rule_ids = sorted(lab.reached_by([eval_id]), key=lambda rule_id: eval_id not in lab.links.get(rule_id, ()))
    if not (rule_ids and (yield from fails_without(rule_ids))):
        return []
    found = yield from fewest(rule_ids, fails_without)
    if not (found and lab.without(found)):
        return []
    trial = yield from hold_trial(rule_arms(lab, found, [eval_id]), [eval_id], Standard.of(lab.settings), eval_id)
    return found if trial.detects else []
