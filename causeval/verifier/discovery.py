"""Propose links that no words show: remove many rules at once, and bisect for each eval that fails.

A proposal proves nothing. Fresh runs against the single rule's mutant decide.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Self

from causeval.verifier.lab import Lab
from causeval.verifier.scheduler import Scheduler
from causeval.verifier.trials import Inquiry, Trial

BLOCK_RULES = 64
# Enough to find three rules in a block. An eval that fails on any edit stops here.
_RUNS_PER_CHASE = 32
_BASELINE_RUNS = 2
_BLOCKS_PER_EVAL = 4
_SPARE_SCREENS = 12


@dataclass(frozen=True)
class Caps:
    screens: int
    chase_runs: int
    proposals: int

    @classmethod
    def of(cls, open_rules: int, evals: int, undeclared: int) -> Self:
        """An eval that does not say what it covers is the likeliest to hide a link, so those earn the runs."""
        blocks = -(-open_rules // BLOCK_RULES)
        screens = min(evals * blocks, undeclared * min(blocks, _BLOCKS_PER_EVAL) + _SPARE_SCREENS)
        chase_runs = min(screens * _chase_runs(open_rules), _RUNS_PER_CHASE * (2 + min(undeclared, open_rules) // 2))
        return cls(screens, chase_runs, min(2, evals) * open_rules)


def _chase_runs(rules: int) -> int:
    return min(_RUNS_PER_CHASE, 2 * rules + _BASELINE_RUNS)


@dataclass
class Discovered:
    proposals: dict[str, list[str]] = field(default_factory=dict)
    """Eval ids by rule id."""
    suspects: dict[str, list[str]] = field(default_factory=dict)
    """By eval id, every rule that bisection pointed at."""
    screened: set[str] = field(default_factory=set)
    capped: bool = False


def discover(lab: Lab, scheduler: Scheduler, open_rules: Sequence[str], killers: Collection[str]) -> Discovered:
    linked = {eval_id for eval_ids in lab.links.values() for eval_id in eval_ids}
    evals = sorted(lab.eval_ids, key=lambda eval_id: (eval_id in lab.declaring, eval_id in linked, eval_id in killers))
    caps = Caps.of(len(open_rules), len(evals), len(evals) - len(lab.declaring))
    pairs = list(islice(_pairs(lab, evals, open_rules), caps.screens + 1))
    found = Discovered(capped=len(pairs) > caps.screens and pairs[-1][0] not in lab.declaring)
    del pairs[caps.screens :]
    passed = scheduler.run([_screen(lab, eval_id, block) for eval_id, block in pairs])
    found.screened = {eval_id for (eval_id, _), passes in zip(pairs, passed, strict=True) if passes}
    leads = [pair for pair, passes in zip(pairs, passed, strict=True) if not passes]

    # In waves, so that what fits under the cap never depends on timing.
    runs_left = caps.chase_runs
    while leads and (size := runs_left // _chase_runs(len(open_rules))):
        chases = [_Chase(lab, eval_id) for eval_id, _ in leads[:size]]
        scheduler.run([chase.follow(block) for chase, (_, block) in zip(chases, leads, strict=False)])
        del leads[:size]
        for chase in chases:
            runs_left -= chase.runs
            found.suspects.setdefault(chase.eval_id, []).extend(chase.suspects)
    found.capped |= bool(leads)
    new = ((rule_id, eval_id) for eval_id, rule_ids in found.suspects.items() for rule_id in rule_ids)
    for rule_id, eval_id in islice((pair for pair in new if _is_new(lab, *pair)), caps.proposals):
        found.proposals.setdefault(rule_id, []).append(eval_id)
    return found


def _is_new(lab: Lab, rule_id: str, eval_id: str) -> bool:
    return eval_id not in lab.links.get(rule_id, ()) and (rule_id, eval_id) not in lab.rejected


def _pairs(lab: Lab, evals: Sequence[str], open_rules: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
    blocks = [open_rules[first : first + BLOCK_RULES] for first in range(0, len(open_rules), BLOCK_RULES)]
    for eval_id in evals:
        yield from ((eval_id, block) for block in blocks if any(_is_new(lab, each, eval_id) for each in block))


def _screen(lab: Lab, eval_id: str, block: Sequence[str]) -> Inquiry[bool]:
    """A lost run is followed up too: one rule's absence may be what cuts answers off."""
    variant = lab.shared_without(block, "discovery")
    return variant is not None and (yield [Trial(variant, eval_id, 1)])[0].status == "pass"


@dataclass
class _Chase:
    lab: Lab
    eval_id: str
    runs: int = _BASELINE_RUNS
    suspects: list[str] = field(default_factory=list)

    def follow(self, block: Sequence[str]) -> Inquiry[None]:
        baseline = yield [Trial(self.lab.baseline, self.eval_id, 1 + run) for run in range(_BASELINE_RUNS)]
        if all(outcome.status == "pass" for outcome in baseline):
            yield from self._narrow(block)

    def _narrow(self, failing: Sequence[str]) -> Inquiry[None]:
        if len(failing) == 1:
            self.suspects.append(failing[0])
            return
        if self.runs + 2 > _RUNS_PER_CHASE:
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
        return variant is not None and (yield [Trial(variant, self.eval_id, 1)])[0].status == "pass"
