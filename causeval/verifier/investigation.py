"""The `pooled` and `adaptive` methods: choose which pairs of rule and test get a trial.

The order is: tests that detected the rule in an earlier verification, declared links, pairs that the search nominates,
and last each rule's likeliest test. `adaptive` differs only in that it treats guessed links like declared links.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from causeval.model.config import Causal
from causeval.model.evals import Outcome
from causeval.model.knowledge import Knowledge
from causeval.verifier.arms import ENOUGH_SPARE, SHORT_PROMPT, subject_arms
from causeval.verifier.belief import Belief, PooledRun
from causeval.verifier.lab import Lab, Subject
from causeval.verifier.remembering import check_if_mended, is_mended, knowledge_of, known_evals, set_priors
from causeval.verifier.runs import Inquiry, Rounds, Run, side_by_side
from causeval.verifier.scheduler import Scheduler
from causeval.verifier.scores import judged_by_score, usual_score
from causeval.verifier.search import Search
from causeval.verifier.trial import Standard, TrialResult, TrialRun, hold_trial

# Evals with `covers` seldom hide a link, so only this many of them are searched.
DECLARING_EVALS = 12
# Each trial is a chance of a false positive, so the search may ask for only so many for one rule. A rule is also no
# longer removed in pools once a few tests have each shown a small drop without it.
TRIALS_PER_RULE = 6
_SMALL_DROPS = 3
# The usual score is the median of this many runs.
SCORE_RUNS = 3


def pools_guesses(settings: Causal) -> bool:
    """Whether guessed links are tried in pools. If not, each is tried on its rule's own mutant."""
    return settings.method == "pooled" and settings.mutation_type == "removal" and settings.discover


class Investigation:
    def __init__(self, lab: Lab, scheduler: Scheduler, subjects: Sequence[Subject]) -> None:
        self.lab, self.scheduler = lab, scheduler
        self.subjects = {subject.rule.id: subject for subject in subjects}
        self.beliefs = {eval_id: Belief(eval_id, {}, len(lab.reached_by([eval_id])) or 1) for eval_id in lab.eval_ids}
        self.search = Search(lab, [], [])
        self.held = set(lab.prior.held)
        """The rules that are kept out of pools, since several tests each pass a little less often without them."""
        self._standard = Standard.of(lab.settings)
        self._scored = [eval_id for eval_id in lab.eval_ids if scheduler.runner.is_scored(eval_id)]
        self._trials_seen: Counter[str] = Counter()
        self._nominations: Counter[str] = Counter()
        self._linked_rules: dict[str, set[str]] = {eval_id: set() for eval_id in lab.eval_ids}
        for rule_id, eval_ids in (*lab.links.items(), *lab.prior.detectors.items()):
            for eval_id in self._linked_rules.keys() & eval_ids:
                self._linked_rules[eval_id].add(rule_id)
        self._needed_by_some = set(lab.prior.detectors) | self.held

    def carry_out(self) -> None:
        self._take_baselines()
        self._for_each(self._recheck, list(filter(self._known_detectors, self.unprotected())))
        self._for_each(self._try_links, list(filter(self._direct_links, self._unsettled())))
        if self.lab.settings.discover:
            self._search()
        self._for_each(self._try_likeliest, self._unsettled())

    @property
    def knowledge(self) -> Knowledge:
        return Knowledge(
            {rule_id: subject.detectors for rule_id, subject in self.subjects.items() if subject.detectors},
            knowledge_of(self.beliefs.values(), self.lab.prior, self.subjects.keys() - self._closed({})),
            frozenset(self.held),
            self.search.most_tolerated,
        )

    def unprotected(self) -> list[Subject]:
        return [subject for subject in self.subjects.values() if not subject.detectors]

    def _unsettled(self) -> list[Subject]:
        return [subject for subject in self.unprotected() if subject.rule.id not in self.lab.prior.settled]

    def _take_baselines(self) -> None:
        for outcome in self.scheduler.runner.listing_run:
            if outcome.eval_id in self.beliefs and outcome.eval_id not in self._scored:
                self.beliefs[outcome.eval_id].observe(PooledRun(self.lab.baseline, outcome))

        def find_usual_score(belief: Belief) -> Inquiry[None]:
            for outcome in (yield [Run(self.lab.baseline, belief.eval_id, 1 + run) for run in range(SCORE_RUNS)]):
                belief.observe(PooledRun(self.lab.baseline, outcome))
            belief.usual_score = usual_score(belief.baseline)

        if self.subjects:
            self.scheduler.run([find_usual_score(self.beliefs[eval_id]) for eval_id in self._scored])

    def _for_each(self, inquire: Callable[[Subject], Inquiry[None]], subjects: Sequence[Subject]) -> None:
        """Run one inquiry per rule.

        Beliefs are updated only after all have ended, so that timing changes no verdict.
        """
        self.scheduler.run([inquire(subject) for subject in subjects])
        self._learn_from_new_trials(subjects)

    def _learn_from_new_trials(self, subjects: Iterable[Subject]) -> None:
        for subject in subjects:
            for result in subject.trials[self._trials_seen[subject.rule.id] :]:
                self._trials_seen[subject.rule.id] += 1
                self._learn(subject, result)

    def _known_detectors(self, subject: Subject) -> list[str]:
        return [eval_id for eval_id in self.lab.prior.detectors.get(subject.rule.id, ()) if eval_id in self.beliefs]

    def _recheck(self, subject: Subject) -> Inquiry[None]:
        """Check that a test which detected this rule in an earlier verification still detects it."""
        detectors = self._known_detectors(subject)
        # Only the first of the known detectors is sure to have a proof that still holds.
        proven = self.lab.prior.detectors[subject.rule.id][0]
        # A noisy score can go down, up and down again by chance, so a scored test always needs the full trial.
        if subject.rule.id not in self.lab.prior.touched and proven in detectors and proven not in self._scored:
            short = yield from self._run_trial(subject, proven, self._standard.short(), "short")
            if short.detects:
                self.lab.record(subject, short)
                return
        # These tests have detected the rule before, so a lucky pass or two are no reason to give up.
        expecting_detection = replace(self._standard, assumed=self._standard.assumed._replace(effect=0.9))
        for eval_id in detectors:
            if not subject.detectors:
                yield from self._try(subject, eval_id, expecting_detection)

    def _direct_links(self, subject: Subject) -> list[str]:
        is_pooling = pools_guesses(self.lab.settings)
        return [
            eval_id for eval_id in subject.untried(subject.linked) if eval_id in self.lab.declaring or not is_pooling
        ]

    def _try_links(self, subject: Subject) -> Inquiry[None]:
        """Try the rule's linked tests until one detects it. Tests that fail a first run on the mutant go first."""
        eval_ids = self._direct_links(subject)
        failing: list[str] = []
        if len(eval_ids) > 1:
            assert subject.mutant
            outcomes = yield [Run(subject.mutant, eval_id, 1) for eval_id in eval_ids]
            failing = [outcome.eval_id for outcome in outcomes if not self._passed(outcome)]
            subject.passed_once = [eval_id for eval_id in eval_ids if eval_id not in failing]
        for eval_id in failing:
            # The more tests are linked, the likelier it is that one of them failed by chance.
            usual = self._standard_for(eval_id)
            assumed = usual.assumed._replace(effect=min(usual.assumed.effect, 1 / len(eval_ids)))
            yield from self._try(subject, eval_id, replace(usual, assumed=assumed))
            if subject.detectors or subject.is_blocked:
                return
        # When several tests pass, they confirm each other, so each needs fewer runs than a single test would.
        least = self._standard.least_to_miss if len(eval_ids) == 1 else self.lab.settings.runs_per_eval or 1
        standard = replace(self._standard, least_to_miss=least)
        yield from side_by_side(
            [self._try(subject, eval_id, standard) for eval_id in eval_ids if eval_id not in failing]
        )

    def _try_likeliest(self, subject: Subject) -> Inquiry[None]:
        """Try the tests that are likeliest to need the rule, until one detects or clearly misses its removal.

        A pool can hide a loss, so a removal counts as missed only once a reliable test has run with that rule alone
        removed.
        """
        rule_id = subject.rule.id
        scored = [
            eval_id
            for eval_id in self._scored
            if self.lab.settings.discover
            and self.lab.may_reach(rule_id, eval_id)
            and (rule_id, eval_id) not in self.lab.rejected
            and not (rule_id in self.beliefs[eval_id].cleared and self.beliefs[eval_id].probability("steady") > 0.5)
        ]
        candidates = [self.beliefs[eval_id] for eval_id in subject.untried([*subject.linked, *scored])]
        candidates.sort(key=lambda belief: (belief.probability("steady") < 0.5, -belief.needs.get(rule_id, 0)))
        for belief in candidates:
            if belief.eval_id in subject.under_way:
                return
            if not subject.untried([belief.eval_id]):
                continue
            if subject.detectors or subject.is_blocked or any(trial.verdict == "blind" for trial in subject.trials):
                return
            standard = self._standard_for(belief.eval_id)
            if rule_id in belief.cleared and belief.eval_id not in self._scored:
                # The test has already passed without the rule in a pool, so one more pass is enough.
                assumed = standard.assumed._replace(effect=standard.hopeless)
                standard = replace(standard, assumed=assumed, least_to_miss=self.lab.settings.runs_per_eval or 1)
            yield from self._try(subject, belief.eval_id, standard)

    def _passed(self, outcome: Outcome) -> bool:
        return judged_by_score(outcome, self.beliefs[outcome.eval_id].usual_score).status == "pass"

    def _try(self, subject: Subject, eval_id: str, standard: Standard | None = None) -> Inquiry[None]:
        result = None
        subject.under_way.add(eval_id)
        if eval_id in self.lab.reach.wording_only:
            # A test that calls no model is deterministic, so one run on each side decides.
            assert subject.mutant
            without, kept = yield [Run(subject.mutant, eval_id, 1), Run(self.lab.baseline, eval_id, 1)]
            if eval_id in self.lab.reach.wording_only and (without.status, kept.status) == ("fail", "pass"):
                runs = [TrialRun("mutant", subject.mutant, without), TrialRun("baseline", self.lab.baseline, kept)]
                result = TrialResult([eval_id], "detects", runs)
        result = result or (
            yield from self._run_trial(subject, eval_id, standard or self._standard_for(eval_id), "full")
        )
        self.lab.record(subject, result)

    def _standard_for(self, eval_id: str) -> Standard:
        """The usual standard, with a higher prior for unreliable tests where the search has found signs of them."""
        usual, belief = self._standard.assumed, self.beliefs[eval_id]
        flaky = max(usual.flaky, self.search.share_of("unstable"))
        touchy = max(usual.touchy, belief.probability("touchy"))
        brittle = max(usual.brittle, belief.probability("brittle"))
        # A steady test must remain possible.
        scale = min(1, 0.9 / (flaky + touchy + brittle))
        assumed = usual._replace(flaky=flaky * scale, touchy=touchy * scale, brittle=brittle * scale)
        return replace(self._standard, assumed=assumed)

    def _run_trial(self, subject: Subject, eval_id: str, standard: Standard, name: str) -> Inquiry[TrialResult]:
        arms = subject_arms(self.lab, subject, eval_id, self.may_need(eval_id))
        seed = f"{self.lab.series} {name} {subject.rule.stable_key} {eval_id}"
        baseline_runs = len(self.beliefs[eval_id].baseline)
        return hold_trial(arms, [eval_id], standard, seed, eval_id in self._scored, baseline_runs)

    def may_need(self, eval_id: str) -> set[str]:
        """The rules that this test may need, which its trials must therefore not remove as unrelated edits."""
        belief = self.beliefs[eval_id]
        own = belief.suspects | (belief.odds.keys() - belief.cleared)
        own |= self._linked_rules[eval_id] - belief.cleared
        wider = own | self._linked_rules[eval_id] | self._needed_by_some
        return wider if belief.rules - len(wider) >= ENOUGH_SPARE else own

    def _learn(self, subject: Subject, result: TrialResult) -> None:
        rule_id, belief = subject.rule.id, self.beliefs[result.eval_ids[0]]
        for outcome in result.outcomes("baseline")[len(belief.baseline) :]:
            belief.observe(PooledRun(self.lab.baseline, outcome))
        belief.settled.add(rule_id)
        if result.verdict in ("blind", "touchy", "unstable"):
            belief.suspects.discard(rule_id)
            belief.odds.pop(rule_id, None)
        else:
            belief.suspects.add(rule_id)
            self._needed_by_some.add(rule_id)
        for run in result.runs:
            if run.side in ("control", "trial") and run.variant.removed - {rule_id}:
                belief.observe(PooledRun(run.variant, run.outcome))
        if result.detects:
            belief.detects.add(rule_id)
            self.held.discard(rule_id)
            self.search.note_detection(rule_id)
        elif result.verdict in ("blind", "unclear", "touchy"):
            belief.refuted.add(rule_id)
        if not subject.detectors and sum(trial.verdict == "unclear" for trial in subject.trials) >= _SMALL_DROPS:
            self.held.add(rule_id)
        self.search.wake(belief.eval_id)

    def _evals_to_search(self) -> list[Belief]:
        known = known_evals(self.lab.prior)
        sound = [
            belief
            for eval_id, belief in self.beliefs.items()
            if belief.detects or eval_id not in known or known[eval_id].steadiness == "steady" or is_mended(belief)
        ]
        declaring = [belief for belief in sound if belief.eval_id in self.lab.declaring]
        left_out = {
            belief.eval_id for belief in sorted(declaring, key=lambda belief: bool(belief.detects))[DECLARING_EVALS:]
        }
        return [belief for belief in sound if belief.eval_id not in left_out]

    def _search(self) -> None:
        """Run the search, and a trial of each pair that it nominates. Both share results only between rounds."""
        if not self.unprotected():
            return
        self.scheduler.run([check_if_mended(self.lab, belief) for belief in self.beliefs.values()])
        beliefs = self._evals_to_search()
        set_priors(self.lab, self.unprotected(), beliefs)
        search = self.search = Search(self.lab, [subject.rule for subject in self.unprotected()], beliefs)
        rounds: Rounds[None] = Rounds()
        on_trial: dict[str, str] = {}
        awaiting_likeliest = {subject.rule.id: subject for subject in self._unsettled()}
        while not self.scheduler.stopped_by or rounds:
            runs = (
                [] if self.scheduler.stopped_by else search.next_round(self._closed(on_trial), self._waiting(on_trial))
            )
            for rule_id, eval_id in self._due_for_trial(on_trial):
                rounds.add(self._try(self.subjects[rule_id], eval_id), rule_id)
            for run in runs:
                rounds.add(run)
            # A rule whose own tests are done need not wait for the last few searches.
            for rule_id, subject in list(awaiting_likeliest.items()) if search.is_winding_down else ():
                if rule_id not in on_trial and all(map(search.is_done, subject.linked)):
                    rounds.add(self._try_likeliest(awaiting_likeliest.pop(rule_id)))
            if not rounds:
                return
            [ended] = self.scheduler.run([rounds.step()])
            self._learn_from_new_trials(self.subjects.values())
            for rule_id in (name for name, _ in ended if name):
                del on_trial[rule_id]
                if not self.subjects[rule_id].detectors:
                    search.wake()

    def _is_closed(self, subject: Subject) -> bool:
        """Whether the search should stop removing this rule."""
        rule_id = subject.rule.id
        has_had_its_trials = self._nominations[rule_id] >= TRIALS_PER_RULE
        return bool(subject.detectors) or subject.is_blocked or rule_id in self.held or has_had_its_trials

    def _closed(self, on_trial: dict[str, str]) -> set[str]:
        return {rule_id for rule_id, subject in self.subjects.items() if self._is_closed(subject)} | on_trial.keys()

    def _waiting(self, on_trial: dict[str, str]) -> set[str]:
        """The tests that pause their search until a trial ends: a steady test with two trials open, any other with one.

        Without the pause, a test that fails on any edit would nominate rules without end.
        """
        return {
            eval_id
            for eval_id, trials in Counter(on_trial.values()).items()
            if trials > (self.beliefs[eval_id].probability("steady") > 0.5)
        }

    def _due_for_trial(self, on_trial: dict[str, str]) -> list[tuple[str, str]]:
        """Take the nominees whose trials can begin, and add them to `on_trial`."""
        search, due = self.search, []
        for rule_id, eval_id in list(search.nominees):
            belief, subject = self.beliefs[eval_id], self.subjects[rule_id]
            is_closed = self._is_closed(subject) or not subject.untried([eval_id])
            spare = belief.rules - len(self.may_need(eval_id))
            can_draw = spare >= ENOUGH_SPARE or belief.rules < SHORT_PROMPT or search.is_done(eval_id)
            is_busy = rule_id in on_trial or eval_id in self._waiting(on_trial)
            if is_closed or (can_draw and not is_busy and not search.has_steadier_suspect(rule_id, eval_id)):
                search.nominees.remove((rule_id, eval_id))
                if not is_closed:
                    on_trial[rule_id] = eval_id
                    self._nominations[rule_id] += 1
                    due.append((rule_id, eval_id))
        return due
