"""Find the rules that each test may need, by removing many at once. A trial must then prove each candidate."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from causeval.errors import Fault
from causeval.model.evals import Outcome
from causeval.model.rules import Rule
from causeval.verifier.belief import BEHAVIOURS, Belief, PooledRun
from causeval.verifier.lab import Lab
from causeval.verifier.pools import Pool, PoolRequest, SharedPool, best_pool, layouts_of, share
from causeval.verifier.runs import Inquiry, Run, Variant, is_caused_by_variant
from causeval.verifier.scores import judged_by_score

# The first number is added to the prior odds that a test needs a rule when their link is guessed. The second is spread
# over all the rules.
_ODDS_IF_GUESSED = 0.06
_ODDS_OF_THE_REST = 0.15
# Some of the prompt always stays, since an application may not work with none.
LARGEST_SHARE = 0.9
_BITS_WORTH_A_RUN = 0.06
# A test that is at least this likely to be unstable is run on the original prompt. A test that is at least this likely
# to be reliable is run without the rules that it has not yet cleared.
_LIKELY_ENOUGH_TO_RUN = 0.25
_NOMINATE_AT = 0.6
# This many tests go first. They show how many rules can be removed at once before the application breaks down.
_FIRST_TESTS = 12
# A test gets this many runs beyond its screening runs, and half as many more for each rule that it fails without.
SPARE_RUNS = 20
_REFUSED = Fault("pool-refused", "these rules cannot be removed together")


def most_runs_per_test(rules: int, most_removed: int) -> int:
    return SPARE_RUNS + 3 * math.ceil(rules / most_removed)


def prior_odds(rule_ids: Sequence[str], guessed: set[str], tests: int) -> dict[str, float]:
    """The prior odds that one test needs each rule. The fewer tests a suite has, the more rules each probably needs."""
    odds = _ODDS_OF_THE_REST / max(min(len(rule_ids), tests / 2), 1)
    return {rule_id: odds + _ODDS_IF_GUESSED * (rule_id in guessed) for rule_id in rule_ids}


class Search:
    """The search over all tests. Each round picks a pool for each test, and nominates pairs for a trial."""

    def __init__(self, lab: Lab, rules: Sequence[Rule], beliefs: Sequence[Belief]) -> None:
        self.lab = lab
        self.beliefs = {belief.eval_id: belief for belief in beliefs}
        self.nominees: list[tuple[str, str]] = []
        """Rule and eval ids that wait for a trial."""
        self.unfinished: set[str] = set()
        """The evals that used up their runs before their search was complete."""
        self.weights = [behaviour.weight for behaviour in BEHAVIOURS]
        self._layouts = layouts_of(rules)
        self._first = list(beliefs[:: max(len(beliefs) // _FIRST_TESTS, 1)][:_FIRST_TESTS])
        self._have_all_begun = False
        self._idle: set[str] = set()
        self._runs: Counter[str] = Counter()
        self._updated: dict[str, tuple[int, int]] = {}

    @property
    def most_tolerated(self) -> int | None:
        """How many rules can be removed at once before most tests fail. None if the search has seen no such limit."""
        limits = [
            behaviour.tolerates for behaviour, weight in zip(BEHAVIOURS, self.weights, strict=True) if weight > 0.5
        ]
        return max(int(limits[0] * len(self.lab.rules)), 1) if limits and limits[0] < 1 else self.lab.prior.most_removed

    def share_of(self, kind: str) -> float:
        """The estimated share of the suite's tests that are of this kind."""
        return sum(weight for behaviour, weight in zip(BEHAVIOURS, self.weights, strict=True) if behaviour.kind == kind)

    def is_done(self, eval_id: str) -> bool:
        return eval_id in self._idle or eval_id not in self.beliefs

    def wake(self, eval_id: str | None = None) -> None:
        """Let a test, or all of them, look again for a run that is worth making."""
        self._idle -= {eval_id} if eval_id else self._idle
        self._updated.pop(eval_id or "", None)

    def note_detection(self, rule_id: str) -> None:
        """Raise the other tests' odds of needing a rule that one test detects, by more if many of them suspect it."""
        begun = [belief for belief in self.beliefs.values() if rule_id in belief.needs and belief.runs]
        common = sum(belief.needs[rule_id] for belief in begun) / (len(begun) + 1)
        for belief in begun:
            if rule_id in belief.odds and rule_id not in belief.cleared:
                belief.odds[rule_id] += common
                belief.update(self.weights)

    @property
    def is_winding_down(self) -> bool:
        return len(self._idle) >= 0.75 * len(self.beliefs)

    def next_round(self, closed: set[str], waiting: set[str]) -> list[Inquiry[None]]:
        """Plan a run for each test that still needs one, except the `waiting` tests. No pool holds a `closed` rule."""
        self._learn_how_tests_behave()
        self._have_all_begun |= 2 * sum(map(self._is_done_or_mostly_passes, self._first)) >= len(self._first)
        shared: list[SharedPool] = []
        direct: list[tuple[Belief, Pool]] = []
        layouts = [[rule_id for rule_id in layout if rule_id not in closed] for layout in self._layouts]
        for belief in self.beliefs.values() if self._have_all_begun else self._first:
            if belief.eval_id in self._idle or belief.eval_id in waiting:
                continue
            request = self._next_request(belief, layouts[len(shared) % len(layouts)])
            if request is None:
                self._idle.add(belief.eval_id)
            elif request.candidates:
                share(shared, request, self._most_removed(belief))
            else:
                direct.append((belief, request.pool))
        runs = direct + [(request.belief, group.pool) for group in shared for request, _ in group.members]
        # A test that fails on the original prompt could still pass every pool. So the first tests, which in a small
        # suite are all of them, also run on the original.
        runs += [(belief, Pool()) for belief, pool in runs if pool and not belief.runs and belief in self._first]
        if not (runs or self._have_all_begun):
            self._have_all_begun = True
            return self.next_round(closed, waiting)
        return [self._run(belief, pool) for belief, pool in runs]

    def _is_done_or_mostly_passes(self, belief: Belief) -> bool:
        passes = sum(run.passed for run in belief.runs if run.variant.removed)
        return belief.eval_id in self._idle or 2 * passes > len(belief.runs)

    def has_steadier_suspect(self, rule_id: str, eval_id: str) -> bool:
        """Whether a steady test, whose trial is shorter, may still nominate the rule in place of this unsteady test."""
        return self.beliefs[eval_id].probability("steady") < 0.5 and any(
            belief.needs.get(rule_id, 0) >= _ODDS_IF_GUESSED and belief.probability("steady") >= 0.5
            for belief in self.beliefs.values()
            if belief.eval_id not in self._idle
        )

    def _learn_how_tests_behave(self) -> None:
        """Estimate how common each behaviour is in this suite.

        The prior weighs as much as a third of the first tests.
        """
        seen = [belief.behaviours for belief in self.beliefs.values() if belief.runs and belief.behaviours]
        prior = _FIRST_TESTS / 3
        totals = [
            prior * behaviour.weight + sum(row[place] for row in seen) for place, behaviour in enumerate(BEHAVIOURS)
        ]
        self.weights = [total / sum(totals) for total in totals]

    def _most_removed(self, belief: Belief) -> int:
        if belief.eval_id in self.lab.reach.wording_only:
            return self.lab.most_removed
        return min(self.lab.most_removed, self.most_tolerated or belief.rules, int(LARGEST_SHARE * belief.rules) or 1)

    def _next_request(self, belief: Belief, open_rules: Sequence[str]) -> PoolRequest | None:
        """The test's next pool, or None if no run is worth making. A request with no candidates cannot share a pool."""
        state = len(belief.runs), len(belief.suspects)
        if self._updated.get(belief.eval_id) != state:
            self._updated[belief.eval_id] = state
            belief.update(self.weights)
        candidates = [rule_id for rule_id in open_rules if rule_id in belief.odds and rule_id not in belief.settled]
        if not candidates:
            return None
        if self._nominate(belief, candidates):
            return self._next_request(belief, open_rules)
        limit = self._most_removed(belief)
        allowed = most_runs_per_test(belief.rules, limit) + SPARE_RUNS * len(belief.suspects) // 2
        if self._runs[belief.eval_id] >= allowed:
            if belief.probability("steady") > 0.5 and not belief.cleared.issuperset(candidates):
                self.unfinished.add(belief.eval_id)
            return None
        pool, bits = best_pool(belief, candidates, limit)
        may_detect, unstable = belief.probability("steady", "touchy"), belief.probability("unstable")
        # Even a sound test fails now and then on the original prompt, so after one failure there it is run again.
        if unstable >= _LIKELY_ENOUGH_TO_RUN and [outcome.status == "pass" for outcome in belief.baseline] == [False]:
            return PoolRequest(belief, Pool(), Pool())
        if bits < _BITS_WORTH_A_RUN:
            # However low its odds, a rule is cleared only once a reliable test has passed without it.
            candidates = [rule_id for rule_id in candidates if rule_id not in belief.cleared]
            if not candidates or may_detect < _LIKELY_ENOUGH_TO_RUN:
                return None
            pool, _ = best_pool(belief, candidates, limit)
        if unstable >= _LIKELY_ENOUGH_TO_RUN:
            return PoolRequest(belief, Pool(), Pool())
        likeliest = max(candidates, key=belief.needs.__getitem__)
        failed = [run.variant.removed for run in belief.runs if not run.passed]
        if belief.needs[likeliest] >= _NOMINATE_AT and {likeliest} not in failed:
            return PoolRequest(belief, Pool([likeliest]), Pool())
        if pool in failed:
            # The failure may be an accident of that exact text, which a repeat would only confirm.
            ranked = sorted(pool, key=lambda rule_id: (-belief.needs[rule_id], rule_id))
            unneeded = [rule_id for rule_id in open_rules if rule_id in belief.cleared and rule_id not in pool]
            turn = len(belief.runs) % (len(unneeded) or 1)
            other = ranked[: len(pool) // 2] or [*pool, *unneeded[turn : turn + 1]][:limit]
            return PoolRequest(belief, Pool(other), Pool())
        return PoolRequest(belief, pool, Pool(candidates))

    def _nominate(self, belief: Belief, candidates: Sequence[str]) -> bool:
        """Nominate for a trial one rule whose removal alone made the test fail.

        Returns whether there was such a rule.
        """
        for run in belief.runs:
            if run.passed or len(run.variant.removed) != 1:
                continue
            [rule_id] = run.variant.removed
            if rule_id in candidates and (belief.needs[rule_id] >= _NOMINATE_AT or is_caused_by_variant(run.outcome)):
                belief.suspects.add(rule_id)
                belief.settled.add(rule_id)
                self.nominees.append((rule_id, belief.eval_id))
                return True
        return False

    def _run(self, belief: Belief, pool: Pool) -> Inquiry[None]:
        self._runs[belief.eval_id] += 1
        earlier = sum(run.variant.removed == pool for run in belief.runs)
        variant = self.lab.without(pool)
        if variant is None:
            belief.observe(PooledRun(Variant({}, "refused", removed=pool), Outcome.lost(belief.eval_id, _REFUSED)))
            return
        # A pool proves nothing, so it may reuse any reply of the first pass to the same request. A retry reuses none.
        variant = replace(variant, recall="all") if len(pool) > 1 and not earlier else variant
        [outcome] = yield [Run(variant, belief.eval_id, 1 + earlier)]
        # A trial may have recorded this same baseline run in the meantime, and it must not count twice.
        if pool or len(belief.baseline) == earlier:
            belief.observe(PooledRun(variant, judged_by_score(outcome, belief.usual_score) if pool else outcome))
