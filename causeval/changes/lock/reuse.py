"""Work out which of the lock's evidence still holds for a verification, and put that evidence into the results."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from causeval.changes.comparison import Comparison
from causeval.changes.lock.snapshot import snapshot_of_lock, stored_id
from causeval.changes.words import says_the_opposite
from causeval.files import short_digest
from causeval.model.config import Causal
from causeval.model.effects import EffectEvidence
from causeval.model.knowledge import EvalKnowledge, Prior
from causeval.model.lock import Lock, LockedEffect, LockedEval, LockedRule
from causeval.model.report import CausalResult, credible
from causeval.model.rules import Rule, normalise
from causeval.model.snapshot import Snapshot
from causeval.project.lock_file import LOCK_NAME

# A rule that the lock lists as missed is tested again about once in this many runs, so that no miss is trusted forever.
_RUNS_BETWEEN_RETRIALS = 50
# After any edit to the prompt, a suite up to this size is searched again in full. In a larger suite, only the tests
# linked to the edited rules are.
_SMALL_SUITE = 20
_REUSED_VERDICTS = {
    "uncovered": "no eval noticed its loss",
    "pseudo-covered": "its evals passed without it",
    "flaky": "its evals did not pass steadily on the original prompt",
    "indeterminate": "the runs reached no conclusion",
}

MayReach = Callable[[str, str], bool]
"""Takes the ids of a rule and an eval, and tells whether the eval may send the rule to a model."""


class LockReuse:
    """Applies a lock to the project as it is now. The lock must be for this run's suite and model."""

    def __init__(self, lock: Lock, snapshot: Snapshot, root: Path, settings: Causal, may_reach: MayReach) -> None:
        self.lock, self.snapshot, self.root = lock, snapshot, root
        self.comparison = Comparison(snapshot_of_lock(lock, snapshot, root), snapshot)
        by_key = {entry.key: entry for entry in lock.rules}
        self.entries = {rule_id: by_key[old.id] for rule_id, old in self.comparison.earlier.items()}
        """The lock's entry for each current rule id."""
        self.settings_hash = short_digest(settings.model_dump(exclude_defaults=True))
        self._linked = credible(snapshot.links, snapshot.thresholds.mapping_confidence)
        self._may_reach = may_reach

    @cached_property
    def unchanged_evals(self) -> dict[str, LockedEval]:
        """The unchanged evals, by their current ids. If the lock has no fingerprints, every eval counts as changed."""
        locked = {case.id: case for case in self.lock.evals}
        pairs = (
            (new_id, locked[stored_id(old_id, self.root)]) for new_id, old_id in self.comparison.evals.unchanged.items()
        )
        return {eval_id: case for eval_id, case in pairs if case.inputs}

    @cached_property
    def cleared_evals(self) -> dict[str, LockedEval]:
        """The unchanged evals whose passes without a rule still count, since no edit to the prompt affects them."""
        doubted = self._affected_by_edits | self._affected_by_removals
        return {eval_id: case for eval_id, case in self.unchanged_evals.items() if eval_id not in doubted}

    @cached_property
    def prompt_hashes(self) -> dict[str, str]:
        """For each prompt, a hash of the sentences that the lock does not list.

        Order, wrapping and style do not count.
        """
        ignored = [rule.source for rule in self.snapshot.rules if rule.ignored]
        others = sorted(normalise(source.exact_quote) for source in (*self.snapshot.non_rules, *ignored))
        return {file.name: short_digest(others) for file in self.snapshot.files}

    def basis(self, rule_id: str) -> str:
        """A hash of the settings and links that a missed removal depends on, apart from the tests' fingerprints."""
        definitions = sorted(
            self.snapshot.fingerprints[eval_id].definition for eval_id in self._linked.get(rule_id, ())
        )
        return short_digest(self.settings_hash, definitions)

    def detectors(self, rule: Rule) -> dict[str, bool]:
        found = self.comparison.detectors(rule)
        return {eval_id: is_proven and eval_id in self.unchanged_evals for eval_id, is_proven in found.items()}

    def prior(self, is_unwatched: Callable[[str], bool], rotation: int | None) -> Prior:
        """The knowledge that the verification starts from.

        `is_unwatched` is true of an eval whose requests are hashed in the lock but cannot be seen in this run.
        """
        detectors = {rule.id: own for rule in self.snapshot.rules if (own := self.detectors(rule))}
        evals = {
            eval_id: EvalKnowledge(self._cleared(case), case.steadiness)
            for eval_id, case in self.cleared_evals.items()
            if case.steadiness and not (is_unwatched(eval_id) or self._may_pass_now(eval_id))
        }
        settled = [rule_id for rule_id in self.entries if self.is_settled(rule_id)]
        settled = [rule_id for rule_id in settled if not any(map(is_unwatched, self._linked.get(rule_id, ())))]
        if rotation is not None:
            settled.sort(key=lambda rule_id: short_digest(rotation, rule_id))
            del settled[: len(settled) // _RUNS_BETWEEN_RETRIALS]
        return Prior(
            detectors={rule_id: sorted(own, key=own.__getitem__, reverse=True) for rule_id, own in detectors.items()},
            evals=evals,
            held=frozenset(rule_id for rule_id, entry in self.entries.items() if entry.held),
            most_removed=self.lock.most_removed,
            touched=frozenset(
                rule_id
                for rule_id, own in detectors.items()
                if not any(own.values())
                or any(map(is_unwatched, own))
                or self.entries[rule_id].basis != self.settings_hash
            ),
            settled=frozenset(settled),
            rotation=rotation,
        )

    def is_settled(self, rule_id: str) -> bool:
        """Whether the lock's verdict of "not covered" still holds, judging by the rule and its linked evals."""
        entry, linked, new_ids = self.entries[rule_id], self._linked.get(rule_id, ()), self.comparison.new_ids
        return (
            entry.verdict in _REUSED_VERDICTS
            and entry.basis == self.basis(rule_id)
            and rule_id not in self.comparison.reworded
            and bool(self.cleared_evals)
            and all(eval_id in self.cleared_evals and not self._may_pass_now(eval_id) for eval_id in linked)
            and all(key in new_ids and new_ids[key] not in self.comparison.reworded for key in entry.redundant_with)
        )

    def restore(self, result: CausalResult, prior: Prior) -> CausalResult:
        """Mark a miss that relies on the lock. A rule that no run tested on its own gets its old verdict back."""
        entry = self.entries.get(result.rule_id)
        # A rule has no diff if its mutation was refused. That is checked in every run, and never taken from the lock.
        is_reused = result.is_decided and not result.is_covered and result.diff and not result.per_eval
        if entry is None or entry.detected_by or not is_reused:
            return result
        if result.rule_id not in prior.settled:
            is_cleared = any(result.rule_id in known.cleared for known in prior.evals.values())
            return result.model_copy(update={"reused_from": entry.since}) if is_cleared else result
        return result.model_copy(update=self._verdict_of(entry, result.rule_id))

    def _verdict_of(self, entry: LockedRule, rule_id: str) -> dict[str, object]:
        reason = f"From {LOCK_NAME}: on {entry.since[:10]}, {_REUSED_VERDICTS[entry.verdict]}"
        detail = f"`causeval verify --rule {rule_id}` repeats the experiment."
        return {
            "classification": entry.verdict,
            "interpretation": f"{reason}.",
            "reason": reason if entry.verdict in ("flaky", "indeterminate") else None,
            **(_effect_fields(entry.found, detail) if entry.found else {}),
            "diagnosis": entry.diagnosis,
            "diagnosis_detail": detail if entry.diagnosis else None,
            "redundant_with": sorted(self.comparison.new_ids[key] for key in entry.redundant_with),
            "reused_from": entry.since,
        }

    def _cleared(self, case: LockedEval) -> frozenset[str]:
        """The ids of the rules that the eval passed without.

        The eval never saw such a rule's words, so the result holds even when the rule is reworded.
        """
        new_ids = self.comparison.new_ids
        return frozenset(new_ids[key] for key in self.lock.cleared(case) if key in new_ids)

    @cached_property
    def _edited_rules(self) -> list[Rule]:
        rules = self.comparison.rules
        return [*(new for _, new in rules.changed), *(rule for rule in rules.added if not rule.ignored)]

    @cached_property
    def _is_prompt_edited(self) -> bool:
        has_other_text = not set(self.prompt_hashes.values()) <= set(self.lock.prompts.values())
        return bool(self._edited_rules or self.comparison.rules.removed or has_other_text)

    @cached_property
    def _affected_by_removals(self) -> set[str]:
        """The evals that sent a rule which is now gone. That rule may be why they passed without another rule."""
        rules = self.comparison.rules
        gone = [*rules.removed, *(old for old, new in rules.changed if says_the_opposite(old.statement, new.statement))]
        found: set[str] = set()
        for file in {rule.source.file for rule in gone}:
            beside = [rule.id for rule in self.snapshot.rules if rule.source.file == file]
            found.update(
                eval_id
                for eval_id in self.unchanged_evals
                if not beside or any(self._may_reach(rule_id, eval_id) for rule_id in beside)
            )
        return found

    @cached_property
    def _affected_by_edits(self) -> set[str]:
        """The evals to search again, because an edit can make an eval need a rule that it did not need before.

        In a large suite only the likeliest evals are searched, since searching all would cost as much as a first run.
        """
        if self._is_prompt_edited and len(self.snapshot.evals) <= _SMALL_SUITE:
            return set(self.unchanged_evals)
        edited_keys = {self.entries[rule_id].key for rule_id in self.comparison.reworded}
        partners = [
            rule_id for rule_id, entry in self.entries.items() if edited_keys.intersection(entry.redundant_with)
        ]
        rule_ids = [*(rule.id for rule in self._edited_rules), *partners]
        return {eval_id for rule_id in rule_ids for eval_id in self._linked.get(rule_id, ())}

    def _may_pass_now(self, eval_id: str) -> bool:
        """Whether the eval kept failing and the prompt has been edited since, so that the eval may pass now."""
        return self.unchanged_evals[eval_id].steadiness == "failing" and self._is_prompt_edited


def _effect_fields(found: LockedEffect, how_to_repeat: str) -> dict[str, object]:
    return {
        "effect": found.effect,
        "effect_detail": f"An earlier run read its answers. {how_to_repeat}",
        "effect_evidence": EffectEvidence(read_by="judge" if found.judge else "code", judge=found.judge),
        "assertion_to_add": found.assertion_to_add,
    }
