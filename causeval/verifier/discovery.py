"""Propose links that no words show: remove many rules at once, and bisect for each eval that fails.

A proposal proves nothing. Fresh runs against the single rule's mutant decide.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Self

from causeval.model.config import Causal
from causeval.model.knowledge import Knowledge
from causeval.verifier.lab import Lab
from causeval.verifier.runs import Inquiry, Run
from causeval.verifier.scheduler import Scheduler

# A screen runs one eval with this many rules removed. Bisection finds one rule among them in six halvings.
_BLOCK_RULES = 64
# This is enough to find three rules in a block. It also ends the search for an eval that fails on any edit.
_RUNS_PER_SEARCH = 32
# A search starts only if the eval passes this often on the original, since an unstable one would mislead it.
_BASELINE_RUNS = 2
# An eval without `covers` is screened on at most this many blocks, so that cost does not grow with rules times evals.
_BLOCKS_PER_EVAL = 4
# The evals with `covers` seldom hide a link, so they all share this many screens.
_SPARE_SCREENS = 12


@dataclass(frozen=True)
class Caps:
    screens: int
    search_runs: int
    proposals: int

    @classmethod
    def of(cls, unprotected: int, evals: int, undeclared: int, settings: Causal) -> Self:
        """The caps grow with the evals that do not say what they cover, since those are likeliest to hide a link."""
        blocks = math.ceil(unprotected / _block_rules(settings))
        screens = min(evals * blocks, undeclared * min(blocks, _BLOCKS_PER_EVAL) + _SPARE_SCREENS)
        search_runs = min(
            screens * _search_runs(unprotected), _RUNS_PER_SEARCH * (2 + min(undeclared, unprotected) // 2)
        )
        return cls(screens, search_runs, min(2, evals) * unprotected)


def _block_rules(settings: Causal) -> int:
    return min(_BLOCK_RULES, settings.max_rules_removed or _BLOCK_RULES)


def _search_runs(rules: int) -> int:
    return min(_RUNS_PER_SEARCH, 2 * rules + _BASELINE_RUNS)


@dataclass
class Discovered:
    proposals: dict[str, list[str]] = field(default_factory=dict)
    """Eval ids by rule id."""
    suspects: dict[str, list[str]] = field(default_factory=dict)
    """By eval id, every rule that bisection pointed at."""
    screened: set[str] = field(default_factory=set)
    """The evals that passed with a whole block of rules removed."""
    capped: bool = False
    knowledge: Knowledge | None = None
    """What to hand to the next verification, from a method that reads `Lab.prior`."""


def discover(lab: Lab, scheduler: Scheduler, unprotected: Sequence[str], killers: Collection[str]) -> Discovered:
    linked = {eval_id for eval_ids in lab.links.values() for eval_id in eval_ids}
    evals = sorted(lab.eval_ids, key=lambda eval_id: (eval_id in lab.declaring, eval_id in linked, eval_id in killers))
    caps = Caps.of(len(unprotected), len(evals), len(evals) - len(lab.declaring), lab.settings)
    pairs = list(islice(_pairs(lab, evals, unprotected), caps.screens + 1))
    found = Discovered(capped=len(pairs) > caps.screens and pairs[-1][0] not in lab.declaring)
    del pairs[caps.screens :]
    passed = scheduler.run([_screen(lab, eval_id, block) for eval_id, block in pairs])
    found.screened = {eval_id for (eval_id, _), passes in zip(pairs, passed, strict=True) if passes}
    failed = [pair for pair, passes in zip(pairs, passed, strict=True) if not passes]

    # Searches run in waves, so that what fits under the cap never depends on timing.
    runs_left = caps.search_runs
    while failed and (size := runs_left // _search_runs(len(unprotected))):
        searches = [_Search(lab, eval_id) for eval_id, _ in failed[:size]]
        scheduler.run([search.follow(block) for search, (_, block) in zip(searches, failed, strict=False)])
        del failed[:size]
        for search in searches:
            runs_left -= search.runs
            found.suspects.setdefault(search.eval_id, []).extend(search.suspects)
    found.capped |= bool(failed)
    new = ((rule_id, eval_id) for eval_id, rule_ids in found.suspects.items() for rule_id in rule_ids)
    for rule_id, eval_id in islice((pair for pair in new if _is_new(lab, *pair)), caps.proposals):
        found.proposals.setdefault(rule_id, []).append(eval_id)
    return found


def _is_new(lab: Lab, rule_id: str, eval_id: str) -> bool:
    is_known = eval_id in lab.links.get(rule_id, ()) or (rule_id, eval_id) in lab.rejected
    return not is_known and lab.may_reach(rule_id, eval_id)


def _pairs(lab: Lab, evals: Sequence[str], unprotected: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
    size = _block_rules(lab.settings)
    blocks = [unprotected[first : first + size] for first in range(0, len(unprotected), size)]
    for eval_id in evals:
        yield from ((eval_id, block) for block in blocks if any(_is_new(lab, each, eval_id) for each in block))


def _screen(lab: Lab, eval_id: str, block: Sequence[str]) -> Inquiry[bool]:
    """Whether the eval passes without the block. A lost run is no pass: a missing rule may cut answers off."""
    variant = lab.shared_without(block, "discovery")
    return variant is not None and (yield [Run(variant, eval_id, 1)])[0].status == "pass"


@dataclass
class _Search:
    lab: Lab
    eval_id: str
    runs: int = _BASELINE_RUNS
    suspects: list[str] = field(default_factory=list)

    def follow(self, block: Sequence[str]) -> Inquiry[None]:
        baseline = yield [Run(self.lab.baseline, self.eval_id, 1 + run) for run in range(_BASELINE_RUNS)]
        if all(outcome.status == "pass" for outcome in baseline):
            yield from self._narrow(block)

    def _narrow(self, failing: Sequence[str]) -> Inquiry[None]:
        if len(failing) == 1:
            self.suspects.append(failing[0])
            return
        if self.runs + 2 > _RUNS_PER_SEARCH:
            return
        first, second = failing[: len(failing) // 2], failing[len(failing) // 2 :]
        # When the first half is innocent the second is to blame, and needs no run.
        if (yield from self._passes_without(first)):
            yield from self._narrow(second)
            return
        second_passes = yield from self._passes_without(second)
        yield from self._narrow(first)
        if not second_passes:
            yield from self._narrow(second)

    def _passes_without(self, rule_ids: Sequence[str]) -> Inquiry[bool]:
        self.runs += 1
        variant = self.lab.without(rule_ids, "discovery")
        return variant is not None and (yield [Run(variant, self.eval_id, 1)])[0].status == "pass"
