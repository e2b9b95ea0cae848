"""Run evals on pools until each is cleared of every open rule or points at one. This nominates and proves nothing.

All evals move in rounds, and those that can learn from the same pool get the same one, so they share a runner call.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from causeval.errors import Fault
from causeval.model.evals import Outcome
from causeval.model.rules import Rule
from causeval.verifier.counts import Counts
from causeval.verifier.lab import Lab
from causeval.verifier.pools import FEWEST_COLOURS, Pool, deal
from causeval.verifier.runs import Inquiry, Run
from causeval.verifier.scheduler import Scheduler
from causeval.verifier.suspicion import Dossier, PooledRun, Suspicion, suspect

# A rule is nominated at this chance. Its trial begins with a run that settles most of the remaining doubt.
_NOMINATE_AT = 0.7
# An eval is done when it has passed without each open rule, and the chance that it needs any is below this.
_DOUBT_LEFT = 0.02
# From this chance that an eval is unstable, it runs on the original. From the next, it is given up.
_CHECK_STABILITY_AT = 0.15
_GIVE_UP_AT = 0.8
# An eval takes a pool that others use if it tells at least this share of what its own best pool would.
_GOOD_ENOUGH = 0.6
# Evals are screened on up to this many layouts, with at least so many on each. A rule that one layout hides from its
# first detector may then show to its second.
_MOST_LAYOUTS = 3
_EVALS_PER_LAYOUT = 16
# Beyond its screens an eval gets this many runs, and the second number more for each rule that it proves to detect.
SEARCH_RUNS = 30
RUNS_PER_DETECTION = 12
# An eval that fails on any edit would nominate for ever, so it waits for the trials of this many nominees.
_NOMINEES_AT_ONCE = 2
_REFUSED = Fault("pool-refused", "these rules cannot be removed together")


def most_runs_per_eval(rules: int, most_removed: int) -> int:
    """It leaves room to remove each rule twice, and to do that again after a failure."""
    return SEARCH_RUNS + 4 * math.ceil(rules / most_removed)


def _keeps_failing_without(dossier: Dossier, rule_id: str, suspicion: Suspicion) -> bool:
    """More runs without this one rule would tell nothing new. Only a trial can say what the failures mean."""
    alone = [run.passed for run in dossier.runs if run.pool == {rule_id}]
    return alone.count(False) > alone.count(True) + 1 and suspicion.chance_of("unstable") < _CHECK_STABILITY_AT


def _is_cleared(dossier: Dossier, suspicion: Suspicion) -> bool:
    return math.fsum(suspicion.chances.values()) < _DOUBT_LEFT and dossier.cleared.issuperset(suspicion.chances)


def _may_pass(dossier: Dossier) -> bool:
    """An eval that fails all of its first screens is left to the search, which asks whether it passes at all."""
    return len(dossier.runs) < FEWEST_COLOURS or any(run.passed for run in dossier.runs)


class Nomination(NamedTuple):
    dossier: Dossier
    suspicion: Suspicion


@dataclass
class _Shared:
    """A pool of the coming round, and the evals that will run on it."""

    pool: Pool
    members: list[tuple[Dossier, Suspicion, float]] = field(default_factory=list)
    """Each with the least that the pool must be worth to it."""


@dataclass
class Search:
    lab: Lab
    scheduler: Scheduler
    rules: Sequence[Rule]
    """The rules that were open when the search began."""
    most_removed: int
    closed: set[str] = field(default_factory=set)
    """The rules that no pool removes any more."""
    _uses: Counter[Pool] = field(default_factory=Counter)

    @property
    def open_rules(self) -> list[Rule]:
        return [rule for rule in self.rules if rule.id not in self.closed]

    def screen(self, dossiers: Sequence[Dossier], most_pools: int | None = None) -> None:
        """Run each eval on the pools of one layout, which lack each open rule twice. It skips those that it has met."""
        count = min(_MOST_LAYOUTS, max(len(dossiers) // _EVALS_PER_LAYOUT, 1))
        layouts = [deal(self.open_rules, self.most_removed, layout)[:most_pools] for layout in range(count)]
        # Neighbours get the same layout, since they may have to run together or share an answer.
        due = {
            each.eval_id: layouts[place * count // len(dossiers)][len(each.runs) :]
            for place, each in enumerate(dossiers)
        }
        while round_ := [
            (each, due[each.eval_id].pop(0)) for each in dossiers if due[each.eval_id] and _may_pass(each)
        ]:
            self._play(round_)

    def nominate(self, dossiers: Sequence[Dossier]) -> dict[str, Nomination]:
        """Search until no eval has more to do before a trial. Return the nominations by rule id."""
        nominees: dict[str, Nomination] = {}
        rule_ids = [rule.id for rule in self.rules]
        while dossiers and not self.scheduler.stopped_by:
            wanted: list[tuple[Dossier, Suspicion]] = []
            for dossier in (each for each in dossiers if not each.trouble):
                if suspicion := self._take_stock(dossier, rule_ids, nominees):
                    wanted.append((dossier, suspicion))
            self._play(self._share(wanted))
            dossiers = [dossier for dossier, _ in wanted]
        return nominees

    def check_stability(self, dossiers: Sequence[Dossier]) -> None:
        self._play([(dossier, Pool()) for dossier in dossiers])

    def _take_stock(
        self, dossier: Dossier, rule_ids: Sequence[str], nominees: dict[str, Nomination]
    ) -> Suspicion | None:
        """Make the nominations that are due. Return the eval's beliefs if it needs another run."""
        while sum(each.dossier is dossier for each in nominees.values()) < _NOMINEES_AT_ONCE:
            suspicion = suspect(dossier, rule_ids, self.closed | nominees.keys(), len(self.lab.rules))
            chances = suspicion.chances
            likeliest = max(chances, key=chances.__getitem__, default=None)
            if likeliest is None:
                return None
            if chances[likeliest] < _NOMINATE_AT and not _keeps_failing_without(dossier, likeliest, suspicion):
                return suspicion if self._goes_on(dossier, suspicion) else None
            nominees[likeliest] = Nomination(dossier, suspicion)
            dossier.tried.add(likeliest)
            dossier.shaken_by.add(likeliest)
        return None

    def _goes_on(self, dossier: Dossier, suspicion: Suspicion) -> bool:
        baseline = Counts.of(dossier.baseline)
        allowed = most_runs_per_eval(len(self.rules), self.most_removed) + RUNS_PER_DETECTION * len(dossier.detects)
        unstable, brittle = suspicion.chance_of("unstable"), suspicion.chance_of("brittle")
        # One that fails on every edit may simply need all the rules of a short prompt. Controls tell which it is.
        looks_brittle = brittle > unstable and any(run.passed for run in dossier.runs)
        if unstable + brittle >= _GIVE_UP_AT and (baseline.fails + baseline.lost > 1 or looks_brittle):
            is_lost = baseline.lost > baseline.fails
            dossier.trouble = "brittle" if looks_brittle else "errors" if is_lost else "unstable"
        elif not suspicion.failure and _is_cleared(dossier, suspicion):
            return False
        elif dossier.searches >= allowed:
            dossier.trouble = "unfinished"
        return not dossier.trouble

    def _share(self, wanted: Sequence[tuple[Dossier, Suspicion]]) -> list[tuple[Dossier, Pool]]:
        """Give each eval a pool, and use few pools."""
        on_original, shared = [], list[_Shared]()
        for dossier, suspicion in wanted:
            if suspicion.chance_of("unstable") >= _CHECK_STABILITY_AT:
                on_original.append((dossier, Pool()))
                continue
            own = suspicion.best_pool(self.most_removed)
            least = _GOOD_ENOUGH * suspicion.worth(own)
            chosen = max(shared, key=lambda each: suspicion.worth(each.pool), default=None)
            if not (chosen and suspicion.worth(chosen.pool) > least):
                chosen = self._widen(shared, own, suspicion, least)
            chosen.members.append((dossier, suspicion, least))
        return on_original + [(dossier, each.pool) for each in shared for dossier, _, _ in each.members]

    def _widen(self, shared: list[_Shared], own: Pool, suspicion: Suspicion, least: float) -> _Shared:
        """Add the rules to a pool whose evals can all bear that, or else to a new one."""
        for each in shared:
            wider = each.pool | own
            askers = [(suspicion, least), *(member[1:] for member in each.members)]
            if len(wider) <= self.most_removed and all(asker.worth(wider) > floor for asker, floor in askers):
                each.pool = wider
                return each
        shared.append(_Shared(own))
        return shared[-1]

    def _play(self, round_: Sequence[tuple[Dossier, Pool]]) -> None:
        """Make one round's runs. An empty pool stands for the original prompt."""
        pools = dict.fromkeys(pool for _, pool in round_ if pool)
        # A pool that comes again gets the next repetition, so its runs are new and differ by their jitter.
        self._uses.update(list(pools))
        in_order = {pool: [rule.id for rule in self.rules if rule.id in pool] for pool in pools}
        variants = {pool: self.lab.without(rule_ids, "pool") for pool, rule_ids in in_order.items()}

        def run(dossier: Dossier, pool: Pool) -> Inquiry[None]:
            dossier.searches += 1
            if not pool:
                dossier.baseline += yield [Run(self.lab.baseline, dossier.eval_id, 1 + len(dossier.baseline))]
            elif variant := variants[pool]:
                [outcome] = yield [Run(variant, dossier.eval_id, self._uses[pool])]
                dossier.runs.append(PooledRun(pool, variant.label, outcome))
            else:
                dossier.runs.append(PooledRun(pool, "", Outcome.lost(dossier.eval_id, _REFUSED)))

        self.scheduler.run([run(dossier, pool) for dossier, pool in round_])
