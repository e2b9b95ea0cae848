"""The lock's part in one verification: what the run starts from, and what it leaves behind."""

import logging
from collections.abc import Collection
from dataclasses import replace

from causeval.changes.fingerprints.requests import calls_another_model, models_in
from causeval.changes.lock.reuse import LockReuse, MayReach
from causeval.changes.lock.snapshot import other_prompts
from causeval.changes.lock.update import updated, without_rules
from causeval.errors import UsageError
from causeval.model.base import Notice
from causeval.model.knowledge import Prior
from causeval.model.lock import Lock
from causeval.model.report import CausalResult
from causeval.model.rules import Link
from causeval.model.snapshot import Snapshot
from causeval.pipeline.past.fingerprints import fingerprints_of_run
from causeval.pipeline.past.lock_setup import difference, setup_of
from causeval.pipeline.project import Project
from causeval.project.lock_file import LOCK_NAME, write_lock
from causeval.project.options import Options
from causeval.providers.roles import Models
from causeval.text import first_few
from causeval.verifier.experiment import Conclusions
from causeval.verifier.lab import Lab

_MAX_NAMES = 6


class LockKeeper:
    """Reads and updates the lock. Call `prior`, `complete` and `save` in order. With no lock they do nothing."""

    def __init__(self, project: Project, models: Models, options: Options) -> None:
        self._project, self._options = project, options
        self.warnings: list[Notice] = []
        self._lock = self._choose(models)
        self._reuse: LockReuse | None = None
        self._prior = Prior()
        # A recording holds only the runs that were made, so they must be the same every time.
        provider = models.settings("provider")
        self._may_rotate = not (options.record or options.resume or (provider and provider.type == "fixture"))

    def forecast(self, snapshot: Snapshot) -> Prior:
        """What the run is likely to start from, as far as that is known before the suite is watched."""
        reuses = self._lock and not (self._options.lock or self._options.rules)
        if not (self._lock and reuses and self._project.config.causal.method != "fixed"):
            return Prior()
        return self._reuse_of(self._lock, snapshot, lambda *_: True).prior(lambda _: False, None)

    def prior(self, snapshot: Snapshot, lab: Lab) -> Prior:
        reuse = self._reuse = self._of_this_model(self._lock, snapshot, lab) if self._lock else None
        if reuse is None or self._options.lock:
            return self._prior

        def is_unwatched(eval_id: str) -> bool:
            locked = reuse.unchanged_evals.get(eval_id)
            return bool(locked and locked.sends and not reuse.snapshot.fingerprints[eval_id].requests)

        prior = reuse.prior(
            is_unwatched, int(self._project.started_at.timestamp() * 1000) if self._may_rotate else None
        )
        if lab.settings.method == "fixed":
            prior = replace(prior, settled=frozenset())
        elif self._options.diagnose:
            prior = replace(prior, settled=frozenset(key for key in prior.settled if reuse.entries[key].found))
        self._prior = _forgetting(prior, lab.selected) if self._options.rules else prior
        return self._prior

    @property
    def was_used(self) -> bool:
        prior = self._prior
        return bool(prior.detectors or prior.settled or any(known.cleared for known in prior.evals.values()))

    def complete(self, conclusions: Conclusions) -> Conclusions:
        """Add the verdicts and the links that the lock supplies."""
        if not (reuse := self._reuse):
            return conclusions
        results = conclusions.results
        if conclusions.knowledge:
            results = [reuse.restore(result, self._prior) for result in results]
        declared = {(link.rule_id, link.eval_id) for link in reuse.snapshot.links if link.source == "declared"}
        pairs = [(link.rule_id, link.eval_id) for link in conclusions.measured]
        pairs += [(result.rule_id, eval_id) for result in results for eval_id in result.killed_by]
        measured = [
            Link(rule_id=rule_id, eval_id=eval_id, confidence=1, source="measured")
            for rule_id, eval_id in dict.fromkeys(pairs)
            if (rule_id, eval_id) not in declared
        ]
        if lost := [result.rule_id for result in results if _lost_protection(reuse, result)]:
            names = first_few(lost, _MAX_NAMES)
            message = (
                f"{LOCK_NAME} had {names} as covered, and this run found no eval that detects the removal. "
                "`causeval show` has the runs. Restore the test's check, or write a new one."
            )
            self.warnings.append(Notice(code="protection-lost", message=message))
        # A detector that this run had no need to try is not idle.
        covered = {result.rule_id for result in results if result.is_covered}
        spared = {eval_id for rule_id in covered for eval_id in self._prior.detectors.get(rule_id, ())}
        tried = {tally.eval_id for result in results for tally in result.per_eval}
        idle = [eval_id for eval_id in conclusions.idle_evals if eval_id in tried or eval_id not in spared]
        return replace(conclusions, results=results, measured=measured, idle_evals=idle)

    def save(self, conclusions: Conclusions, is_stopped: bool, other_shards: Collection[str] | None) -> Lock | None:
        """Write the lock. A shard instead returns its part for `merge`, without the rule ids in `other_shards`."""
        reuse, project = self._reuse, self._project
        # A run that uses the base ref's lock and settings overwrites the branch's lock only with --lock.
        if not reuse or (project.lock.ref and not self._options.lock):
            return None
        if reason := self._why_not_written(reuse, conclusions.results, is_stopped):
            self.warnings.append(Notice(code="lock-not-written", message=f"{LOCK_NAME} was not written, {reason}"))
            return None
        # A run that tested no rule has learnt nothing, and may not even have seen the suite.
        if (
            other_shards is None
            and not self._options.lock
            and not any(result.is_decided for result in conclusions.results)
        ):
            return None
        date = project.started_at.isoformat(timespec="seconds")
        kept = self._kept_prompts(reuse.lock, reuse.snapshot)
        lock = updated(reuse, conclusions.results, self._prior, conclusions.knowledge, kept, date)
        lock = lock.model_copy(update={"setup": lock.setup.model_copy(update={"watched_models": self._models(reuse)})})
        if other_shards is None:
            write_lock(project.loaded.root / LOCK_NAME, lock)
            if self._options.lock:
                logging.getLogger("causeval").info("Wrote %s. Commit it.", LOCK_NAME)
            return None
        return without_rules(lock, {reuse.entries[rule_id].key for rule_id in other_shards if rule_id in reuse.entries})

    def _why_not_written(self, reuse: LockReuse, results: Collection[CausalResult], is_stopped: bool) -> str | None:
        if is_stopped:
            return "because the run did not finish. --resume continues it."
        if any(result.undecided for result in results):
            return "because some rules got no verdict. Mend the cause that the report names, and verify again."
        rules = {rule.id: rule for rule in reuse.snapshot.rules}
        first_pass = reuse.snapshot.first_pass
        red = [
            eval_id
            for result in results
            if _lost_protection(reuse, result)
            for eval_id in reuse.detectors(rules[result.rule_id])
            if eval_id in first_pass and first_pass[eval_id].status != "pass"
        ]
        if red and not self._options.lock:
            return f"because {red[0]} protected a rule and does not pass now. Mend it, or pass --lock to accept that."
        is_unseen = reuse.lock.setup.watched_models and not self._models_seen
        if is_unseen and not self._options.lock and any(result.is_decided for result in results):
            return "because this run did not see which model the suite calls."
        return None

    @property
    def _models_seen(self) -> frozenset[str]:
        seen = self._project.watcher.first_pass if self._project.watcher else None
        return models_in(seen.calls if seen else ())

    def _models(self, reuse: LockReuse) -> list[str]:
        """The models to record. An earlier model is dropped only if every test was watched, and none called it."""
        is_all_seen = self._models_seen and all(found.requests for found in reuse.snapshot.fingerprints.values())
        return sorted(self._models_seen.union(() if is_all_seen else reuse.lock.setup.watched_models))

    def _kept_prompts(self, lock: Lock, snapshot: Snapshot) -> list[str]:
        """The locked prompts that this run left out, and that stay in the lock.

        Only the config's own list of prompts, or --lock, can say that a prompt is no longer checked.
        """
        is_partial = self._options.prompt and not self._options.lock
        return sorted(other_prompts(lock, snapshot, self._project.loaded.root)) if is_partial else []

    def _choose(self, models: Models) -> Lock | None:
        """The lock to build on.

        With --lock it supplies only dates, and the entries of the rules that are not tested.
        """
        stored, is_asked_for = self._project.lock.content, bool(self._options.lock)
        if self._project.config.causal.mutation_type != "removal":
            if is_asked_for:
                raise UsageError(f"{LOCK_NAME} records removals only. Leave out --lock, or pass --mutation removal.")
            return None
        if not (stored or is_asked_for):
            return None
        setup = setup_of(self._project, models, self._options)
        if stored and (other := difference(stored.setup, setup)):
            self._warn_of_another_setup(other)
            stored = None
        if stored is None:
            return Lock.empty(setup) if is_asked_for else None
        return stored.model_copy(update={"setup": stored.setup.model_copy(update={"argument": setup.argument})})

    def _reuse_of(self, lock: Lock, snapshot: Snapshot, may_reach: MayReach) -> LockReuse:
        project, kept = self._project, self._kept_prompts(lock, snapshot)
        snapshot = fingerprints_of_run(None if self._options.lock else lock, project, snapshot, kept)
        return LockReuse(lock, snapshot, project.loaded.root, project.config.causal, may_reach)

    def _of_this_model(self, lock: Lock, snapshot: Snapshot, lab: Lab) -> LockReuse | None:
        """What the lock lets this run reuse, unless the first pass shows that the suite now calls another model."""
        reuse = self._reuse_of(lock, snapshot, lab.may_reach)
        then, now = reuse.comparison.before.fingerprints, reuse.snapshot.fingerprints
        if not calls_another_model(lock.setup.watched_models, self._models_seen, then, now):
            return reuse
        self._warn_of_another_setup(f"a suite that called {first_few(lock.setup.watched_models)}")
        empty = Lock.empty(lock.setup.model_copy(update={"watched_models": []}))
        return self._reuse_of(empty, snapshot, lab.may_reach) if self._options.lock else None

    def _warn_of_another_setup(self, other: str) -> None:
        outcome = "this run starts it afresh." if self._options.lock else "it was not used. --lock replaces it."
        self.warnings.append(
            Notice(code="lock-other-setup", message=f"{LOCK_NAME} was made with {other}, so {outcome}")
        )


def _lost_protection(reuse: LockReuse, result: CausalResult) -> bool:
    entry = reuse.entries.get(result.rule_id)
    return bool(entry and entry.detected_by) and result.is_decided and not result.is_covered


def _forgetting(prior: Prior, rule_ids: Collection[str]) -> Prior:
    """The prior without any evidence that these rules are not covered, so that they are tested afresh."""
    evals = {
        eval_id: replace(known, cleared=known.cleared.difference(rule_ids))
        for eval_id, known in prior.evals.items()
        if known.steadiness == "steady"
    }
    return replace(prior, evals=evals, held=prior.held.difference(rule_ids), settled=prior.settled.difference(rule_ids))
