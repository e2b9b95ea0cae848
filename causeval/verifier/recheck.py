"""Rule out an outage as the cause of a failure: the eval must pass on the original, then fail on the mutant again.

One outage cannot fail a run, spare the next and fail the one after. That holds only in the order in which runs really
happen, so these runs belong to one mutant and one eval, and each is asked for when the one before it has ended.
"""

from collections.abc import Sequence

from causeval.verifier.findings import Comparison, Finding, lost_runs_reason
from causeval.verifier.lab import Lab
from causeval.verifier.runs import Inquiry, Run, Variant

# A round is a run on the original, then one on the mutant. A steady detection needs one; the rest allow for noise.
_MOST_ROUNDS = 8
# After this many rounds in a row with no result on the mutant, the outage is taken to be still going on.
_ROUNDS_BEFORE_GIVING_UP = 3


def most_runs() -> int:
    return 2 * _MOST_ROUNDS


def alternate(first: Sequence[Run], second: Sequence[Run]) -> list[Run]:
    """Interleave as ABBA, since ABAB would put a fault on every second call all on one side."""
    pairs = [(*first[place : place + 1], *second[place : place + 1]) for place in range(max(len(first), len(second)))]
    return [trial for place, pair in enumerate(pairs) for trial in (reversed(pair) if place % 2 else pair)]


def fails_again(lab: Lab, mutant: Variant, comparison: Comparison, first_repetition: int) -> Inquiry[bool | None]:
    """Whether a failure on the mutant comes back. None when the original no longer passes, or runs are lost."""
    scope = f"recheck {mutant.key} {comparison.eval_id}"
    original, changed = (lab.variant(each.source, each.label, scope) for each in (lab.baseline, mutant))
    failures_wanted, failures_in_a_row, empty_rounds = 1, 0, 0
    for repetition in range(first_repetition, first_repetition + _MOST_ROUNDS):
        again = Run(changed, comparison.eval_id, repetition)
        [before] = yield [Run(original, comparison.eval_id, repetition, leads_to=again.key)]
        comparison.others.append(("recheck", original.label, before))
        status = "no-evidence"
        if before.status == "pass":
            [after] = yield [again]
            comparison.others.append(("recheck", mutant.label, after))
            status = after.status
        empty_rounds = empty_rounds + 1 if status == "no-evidence" else 0
        if empty_rounds == _ROUNDS_BEFORE_GIVING_UP:
            return None
        if status == "pass":
            # With several tries, a noisy eval would fail one by chance.
            failures_wanted, failures_in_a_row = 2, 0
        failures_in_a_row += status == "fail"
        if failures_in_a_row == failures_wanted:
            return True
    return False


def unconfirmed(lab: Lab, comparisons: Sequence[Comparison], doubted: Comparison, answer: bool | None) -> Finding:
    """The finding when `fails_again` did not say yes."""
    seen = f"{doubted.eval_id} failed {lab.words.condition()}"
    if answer is False:
        reason = f"{seen}, but not steadily when tried again, so a passing fault may have caused it"
    elif any(side == "recheck" and outcome.status == "no-evidence" for side, _, outcome in doubted.others):
        reason = lost_runs_reason([doubted])
    else:
        reason = f"{seen}, but then kept failing on the original prompt too, as it would in an outage"
    return Finding("indeterminate", reason, undecided=answer is None, comparisons=comparisons)
