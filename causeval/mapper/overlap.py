"""Find the evals that share the most with one rule, without scoring every eval that shares a word.

A set of evals is an integer with a bit for each, so one step can split thousands of them by a word.
"""

import heapq
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import accumulate, islice
from operator import or_

# Sums of the same weights can differ in their last digits, and such a near tie must not be cut off.
_ROUNDING = 1e-9


class Overlap:
    def __init__(self, weights: Mapping[str, float], evals_with: Mapping[str, int], halves_single_word: bool) -> None:
        """With `halves_single_word`, an eval that shares a single word gets half of its weight."""
        self._words = [(weight, evals_with[term]) for term, weight in weights.items() if evals_with.get(term)]
        self._halves_single_word = halves_single_word

    def share_of(self, index: int) -> float:
        shared = [weight for weight, evals in self._words if evals >> index & 1]
        return sum(shared) / (2 if self._halves_single_word and len(shared) == 1 else 1)

    def best(self, keep: int) -> dict[int, float]:
        """The shares of at least the best `keep` evals, by index. In a tie, the earliest evals are kept."""
        words = sorted(self._words, key=lambda word: -word[0])
        still_to_gain = [*accumulate((weight for weight, _ in reversed(words)), initial=0.0)][::-1]
        shares: dict[int, float] = {}
        highest = [0.0] * keep
        # Each group holds the evals that contain the same ones of the first `depth` words, and so have the same weight
        # so far.
        groups = [(reduce(or_, (evals for _, evals in words), 0), 0, 0.0)]
        while groups:
            group, depth, gained = groups.pop()
            if not group or gained + still_to_gain[depth] < highest[0] - _ROUNDING:
                continue
            if depth < len(words):
                weight, evals = words[depth]
                having = group & evals
                groups += [(group ^ having, depth + 1, gained), (having, depth + 1, gained + weight)]
                continue
            for index in islice(_members(group), keep):
                shares[index] = self.share_of(index)
                heapq.heappushpop(highest, shares[index])
        return shares


def _members(group: int) -> Iterator[int]:
    while group:
        lowest = group & -group
        yield lowest.bit_length() - 1
        group ^= lowest
