"""Narrow a set of changes that has some effect down to the fewest that have it. A trial must prove the result."""

from collections.abc import Callable, Sequence

from causeval.verifier.runs import Inquiry, T

MOST_RUNS = 24


def fewest(changes: Sequence[T], has_effect: Callable[[list[T]], Inquiry[bool]]) -> Inquiry[list[T]]:
    """Bisect `changes`, which together have the effect. Returns an empty list if that takes too many runs."""
    runs = 0

    def shows(chosen: list[T]) -> Inquiry[bool]:
        nonlocal runs
        runs += 1
        # Once the runs are used up, saying yes to everything ends the search quickly.
        return runs > MOST_RUNS or (yield from has_effect(chosen))

    def among(applied: list[T], candidates: list[T]) -> Inquiry[list[T]]:
        if len(candidates) <= 1:
            return candidates
        first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
        for half in (first, second):
            if (yield from shows(applied + half)):
                return (yield from among(applied, half))
        from_second = yield from among(applied + first, second)
        return (yield from among(applied + from_second, first)) + from_second

    found = yield from among([], list(changes))
    return found if runs <= MOST_RUNS else []
