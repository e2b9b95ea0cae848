"""Work out what of the lock still holds for a verification, and put it back into the results."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

from causeval.changes.lock.alignment import Alignment
from causeval.changes.lock.requests import models_called, sent_hashes
from causeval.changes.lock.setup import short_hash
from causeval.changes.revision import is_covered, is_decided
from causeval.mapper.links import rejected_pairs
from causeval.model.knowledge import EvalKnowledge, Prior
from causeval.model.lock import Lock, LockedEval
from causeval.model.report import CausalResult, credible
from causeval.model.rules import normalise
from causeval.model.snapshot import Snapshot
from causeval.pipeline.project import Project
from causeval.project.lock_file import LOCK_NAME
from causeval.suites.watching.sightings import Sightings

# An old miss has its links tried again about once in this many runs, so that none stays stale for good.
_RUNS_BETWEEN_RETRIALS = 25
_REUSED_VERDICTS = {
    "uncovered": "no eval noticed its loss",
    "pseudo-covered": "its evals passed without it",
    "flaky": "its evals did not pass steadily on the original prompt",
    "indeterminate": "the runs reached no conclusion",
}


class Recall:
    """A lock of this run's own suite and model, as it bears on today's project."""

    def __init__(self, lock: Lock, project: Project, found: Snapshot, seen: Sightings) -> None:
        self.lock, self.project, self.found = lock, project, found
        self.alignment = Alignment(lock, project, found.rules)
        self.sends, self.models_seen = sent_hashes(seen), models_called(seen)
        self.rule_ids = {entry.key: rule_id for rule_id, entry in self.alignment.entries.items()}
        """Today's id for each locked key."""
        self._linked = credible(found.links, project.config.thresholds.mapping_confidence)
        self._rejected = rejected_pairs(found.rules, project.config)
        self.settings_hash = short_hash(project.config.causal.model_dump(exclude_defaults=True))

    @cached_property
    def unchanged_evals(self) -> dict[str, LockedEval]:
        """By today's id, the evals that were not edited, nor seen to send something else."""
        return {
            eval_id: case
            for eval_id, case in self.alignment.unedited.items()
            if case.sends is None or self.sends.get(eval_id, case.sends) == case.sends
        }

    @cached_property
    def prompt_hashes(self) -> dict[str, str]:
        """Moving, wrapping or restyling a sentence does not change them."""
        others = sorted(normalise(each.exact_quote) for each in self.found.non_rules)
        return {file.name: short_hash(others) for file in self.project.files}

    @cached_property
    def is_prompt_changed(self) -> bool:
        alignment, rules = self.alignment, self.found.rules
        return bool(
            alignment.reworded
            or alignment.unmatched
            or any(not rule.ignored and rule.id not in alignment.entries for rule in rules)
            or any(self.lock.prompts.get(name) != value for name, value in self.prompt_hashes.items())
        )

    def basis(self, rule_id: str) -> str:
        return short_hash(
            self.settings_hash, sorted(self.alignment.hashes[each] for each in self._linked.get(rule_id, ()))
        )

    def detectors(self, rule_id: str) -> dict[str, bool]:
        """As in `Alignment`, given also what the config rejects and what watching saw."""
        return {
            eval_id: is_fresh and eval_id in self.unchanged_evals
            for eval_id, is_fresh in self.alignment.detectors(rule_id).items()
            if (rule_id, eval_id) not in self._rejected
        }

    def prior(self, diagnose: bool, rotation: int | None) -> Prior:
        entries = self.alignment.entries
        detectors = {rule_id: own for rule_id in entries if (own := self.detectors(rule_id))}
        evals = {
            eval_id: EvalKnowledge(self._cleared(case), case.steadiness)
            for eval_id, case in self.unchanged_evals.items()
            if case.steadiness and not self._may_be_mended(eval_id)
        }
        settled = [rule_id for rule_id in entries if self._is_settled(rule_id, diagnose)]
        if rotation is not None:
            settled.sort(key=lambda rule_id: short_hash(rotation, rule_id))
            del settled[: len(settled) // _RUNS_BETWEEN_RETRIALS]
        return Prior(
            detectors={rule_id: sorted(own, key=lambda each: not own[each]) for rule_id, own in detectors.items()},
            evals=evals,
            held=frozenset(rule_id for rule_id, entry in entries.items() if entry.held),
            most_removed=self.lock.most_removed,
            touched=frozenset(
                rule_id
                for rule_id, own in detectors.items()
                if not any(own.values()) or entries[rule_id].basis != self.settings_hash
            ),
            settled=frozenset(settled),
            rotation=rotation,
        )

    def restore(self, result: CausalResult, prior: Prior) -> CausalResult:
        """Mark a miss that rests on the lock. If no run had it as its subject, it gets its old verdict back."""
        entry = self.alignment.entries.get(result.rule_id)
        # A rule with no diff had its mutation refused, which is found out anew each time.
        is_reused = is_decided(result) and not is_covered(result) and result.diff and not result.per_eval
        if entry is None or entry.detected_by or not is_reused:
            return result
        if result.rule_id not in prior.settled:
            is_cleared = any(result.rule_id in known.cleared for known in prior.evals.values())
            return result.model_copy(update={"reused_from": entry.since}) if is_cleared else result
        reason = f"From {LOCK_NAME}: on {entry.since[:10]}, {_REUSED_VERDICTS[entry.verdict]}"
        detail = f"`causeval verify --rule {result.rule_id}` repeats the experiment."
        restored = {
            "classification": entry.verdict,
            "interpretation": f"{reason}.",
            "reason": reason if entry.verdict in ("flaky", "indeterminate") else None,
            "diagnosis": entry.diagnosis,
            "diagnosis_detail": detail if entry.diagnosis else None,
            "redundant_with": sorted(self.rule_ids[key] for key in entry.redundant_with),
            "reused_from": entry.since,
        }
        return result.model_copy(update=restored)

    def _cleared(self, case: LockedEval) -> frozenset[str]:
        """A run that lacked a rule never saw its words, so a reworded rule stays cleared."""
        return frozenset(self.rule_ids[key] for key in self.lock.cleared(case) if key in self.rule_ids)

    def _may_be_mended(self, eval_id: str) -> bool:
        """New words in the prompt may mend an eval. A failing one shows it in a few runs, and an unsteady one in many.

        So an unsteady one gets its chance only when a rule that it is linked to is new or reworded.
        """
        steadiness, alignment = self.unchanged_evals[eval_id].steadiness, self.alignment
        if steadiness != "unsteady":
            return steadiness == "failing" and self.is_prompt_changed
        own_rules = (rule_id for rule_id, eval_ids in self._linked.items() if eval_id in eval_ids)
        return any(rule_id in alignment.reworded or rule_id not in alignment.entries for rule_id in own_rules)

    def _is_settled(self, rule_id: str, diagnose: bool) -> bool:
        entry = self.alignment.entries[rule_id]
        return (
            entry.verdict in _REUSED_VERDICTS
            and entry.basis == self.basis(rule_id)
            and rule_id not in self.alignment.reworded
            and all(eval_id in self.unchanged_evals for eval_id in self._linked.get(rule_id, ()))
            and all(key in self.rule_ids for key in entry.redundant_with)
            and not (entry.verdict == "flaky" and any(map(self._may_be_mended, self._linked.get(rule_id, ()))))
            and not (entry.verdict == "pseudo-covered" and diagnose and entry.diagnosis is None)
        )


def forgetting(prior: Prior, rule_ids: Collection[str]) -> Prior:
    """The prior without all that says these rules are not covered."""
    evals = {
        eval_id: replace(known, cleared=known.cleared.difference(rule_ids))
        for eval_id, known in prior.evals.items()
        if known.steadiness == "steady"
    }
    return replace(prior, evals=evals, held=prior.held.difference(rule_ids), settled=prior.settled.difference(rule_ids))
