"""The lock's part in one verification: what the run starts from, and what it leaves behind."""

from collections.abc import Collection
from dataclasses import replace

from causeval.changes.lock.recall import Recall, forgetting
from causeval.changes.lock.requests import calls_another_model
from causeval.changes.lock.setup import difference, setup_of
from causeval.changes.lock.update import updated, without_rules
from causeval.changes.revision import is_covered, is_decided
from causeval.errors import UsageError
from causeval.model.base import Notice
from causeval.model.knowledge import Prior
from causeval.model.lock import Lock
from causeval.model.report import CausalResult
from causeval.model.rules import Link
from causeval.model.snapshot import Snapshot
from causeval.pipeline.project import Project
from causeval.project.lock_file import LOCK_NAME, write_lock
from causeval.project.options import Options
from causeval.providers.roles import Models
from causeval.reports.overview import some
from causeval.suites.watching.sightings import Sightings
from causeval.verifier.experiment import Conclusions
from causeval.verifier.lab import Lab


class LockKeeper:
    """Call `prior`, `complete` and `save`, in this order. With no lock to read or write, they do nothing."""

    def __init__(self, project: Project, models: Models, options: Options) -> None:
        self._project, self._options = project, options
        self.warnings: list[Notice] = []
        self._lock = self._choose(models)
        self._recall: Recall | None = None
        self._prior = Prior()
        # A recording holds only the runs that were made, so they must be the same every time.
        provider = models.settings("provider")
        self._may_rotate = not (options.record or options.resume or (provider and provider.type == "fixture"))

    def forecast(self, found: Snapshot, diagnose: bool) -> Prior:
        """What the run is likely to start from, as far as that is known before the suite is watched."""
        if self._lock is None or self._project.config.causal.method == "fixed" or self._options.rules:
            return Prior()
        return Recall(self._lock, self._project, found, Sightings()).prior(diagnose, None)

    def prior(self, found: Snapshot, lab: Lab) -> Prior:
        self._recall = self._recall_for(self._lock, found) if self._lock else None
        if self._recall is None:
            return self._prior
        rotation = int(self._project.started_at.timestamp() * 1000) if self._may_rotate else None
        prior = self._recall.prior(lab.diagnose, rotation)
        if lab.settings.method == "fixed":
            prior = replace(prior, settled=frozenset())
        self._prior = forgetting(prior, lab.selected) if self._options.rules else prior
        return self._prior

    def complete(self, conclusions: Conclusions) -> Conclusions:
        """Add the verdicts and the links that the lock supplies."""
        if not (recall := self._recall):
            return conclusions
        results = conclusions.results
        if conclusions.knowledge:
            results = [recall.restore(result, self._prior) for result in results]
        declared = {(link.rule_id, link.eval_id) for link in recall.found.links if link.source == "declared"}
        pairs = [(link.rule_id, link.eval_id) for link in conclusions.measured]
        pairs += [(result.rule_id, eval_id) for result in results for eval_id in result.killed_by]
        measured = [
            Link(rule_id=rule_id, eval_id=eval_id, confidence=1, source="measured")
            for rule_id, eval_id in dict.fromkeys(pairs)
            if (rule_id, eval_id) not in declared
        ]
        if lost := [result.rule_id for result in results if self._lost_protection(recall, result)]:
            message = f"{LOCK_NAME} had {some(lost)} as covered, and this run found no eval that detects the removal."
            self.warnings.append(Notice(code="protection-lost", message=message))
        return replace(conclusions, results=results, measured=measured)

    def save(self, conclusions: Conclusions, is_stopped: bool, other_shards: Collection[str] | None) -> Lock | None:
        """A shard writes nothing, and returns its share for `merge`. `other_shards` holds the ids of their rules."""
        recall = self._recall
        # The base ref's lock and settings must not replace the branch's own without being asked to.
        if not recall or (self._project.lock.ref and not self._options.lock):
            return None
        if is_stopped or any(result.undecided for result in conclusions.results):
            message = f"{LOCK_NAME} was not written, because the run did not finish. --resume continues it."
            self.warnings.append(Notice(code="lock-not-written", message=message))
            return None
        if recall.lock.setup.watched_models and not recall.models_seen and not self._options.lock:
            if any(map(is_decided, conclusions.results)):
                message = f"{LOCK_NAME} was not written, because this run did not see which model the suite calls."
                self.warnings.append(Notice(code="lock-not-written", message=message))
            return None
        # Only the config's own list of prompts can say that a prompt is no longer checked.
        keeps_other_prompts = bool(self._options.prompt)
        lock = updated(recall, conclusions.results, self._prior, conclusions.knowledge, keeps_other_prompts)
        if other_shards is None:
            write_lock(self._project.loaded.root / LOCK_NAME, lock)
            return None
        entries = recall.alignment.entries
        return without_rules(lock, {entries[rule_id].key for rule_id in other_shards if rule_id in entries})

    def _choose(self, models: Models) -> Lock | None:
        """The lock to build on. It is empty if this run is to create or replace one."""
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
        return stored or (Lock.empty(setup) if is_asked_for else None)

    def _recall_for(self, lock: Lock, found: Snapshot) -> Recall | None:
        """Only now, after the first pass, is it known which models a suite calls."""
        project = self._project
        seen = (project.watcher and project.watcher.first_pass) or Sightings()
        recall = Recall(lock, project, found, seen)
        if not calls_another_model(seen, lock.setup, recall.alignment.unedited):
            return recall
        self._warn_of_another_setup(f"a suite that called {some(lock.setup.watched_models)}")
        empty = Lock.empty(lock.setup.model_copy(update={"watched_models": []}))
        return Recall(empty, project, found, seen) if self._options.lock else None

    def _warn_of_another_setup(self, other: str) -> None:
        outcome = "this run starts it afresh." if self._options.lock else "it was not used. --lock replaces it."
        self.warnings.append(
            Notice(code="lock-other-setup", message=f"{LOCK_NAME} was made with {other}, so {outcome}")
        )

    @staticmethod
    def _lost_protection(recall: Recall, result: CausalResult) -> bool:
        entry = recall.alignment.entries.get(result.rule_id)
        return bool(entry and entry.detected_by) and is_decided(result) and not is_covered(result)
