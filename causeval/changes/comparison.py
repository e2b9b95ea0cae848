"""Compare two snapshots: match their rules, and tell which tests are unchanged.

Either side may come from the working tree, a commit, the lock or a stored report.
"""

from collections import defaultdict
from collections.abc import Mapping
from copy import copy
from functools import cached_property
from typing import Self

from causeval.changes.evals import NO_DEFINITION
from causeval.changes.matching import Matching, match_rules
from causeval.model.eval_ids import function_of
from causeval.model.rules import Rule
from causeval.model.snapshot import Fingerprint, Snapshot


class EvalComparison:
    def __init__(self, before: Mapping[str, Fingerprint], after: Mapping[str, Fingerprint]) -> None:
        self._before, self._after = before, after
        self.successors = self._match()
        """By old id, the new ids of each eval that still exists.

        A function read from source can become several cases.
        """
        self.unchanged = {
            new_id: old_id
            for old_id, new_ids in self.successors.items()
            for new_id in new_ids
            if _is_same(before[old_id], after[new_id])
        }
        """By new id, the old id of each eval whose hashes are unchanged, as far as both sides have them."""

    def has_same_inputs(self, old_id: str) -> bool:
        """Whether the code and data that an eval uses are unchanged, even if the eval itself has changed."""
        return all(self._after[new_id].inputs == self._before[old_id].inputs for new_id in self.successors[old_id])

    def _match(self) -> dict[str, list[str]]:
        found = {eval_id: [eval_id] for eval_id in self._before if eval_id in self._after}
        cases, newcomers = defaultdict(list), defaultdict(list)
        for eval_id in sorted(self._after.keys() - found.keys()):
            cases[function_of(eval_id)].append(eval_id)
            newcomers[self._after[eval_id].definition].append(eval_id)
        for eval_id in self._before.keys() - found.keys():
            definition = self._before[eval_id].definition
            function_hash, is_a_case, _ = definition.partition("-")
            if is_a_case and function_of(eval_id) in self._after:
                found[eval_id] = [function_of(eval_id)]
            elif eval_id in cases:
                found[eval_id] = cases[eval_id]
            elif function_hash != NO_DEFINITION and (renamed := newcomers[definition] or newcomers[function_hash]):
                found[eval_id] = renamed[:1]
        return found


def _is_same(old: Fingerprint, new: Fingerprint) -> bool:
    # A parametrised test that was read from source has only the first part of the hash, which covers its function.
    definitions = zip(old.definition.split("-"), new.definition.split("-"), strict=False)
    pairs = [*definitions, (old.inputs, new.inputs), (old.requests, new.requests)]
    return old.runs == new.runs and all(one == other for one, other in pairs if one and other)


class Comparison:
    def __init__(self, before: Snapshot, after: Snapshot) -> None:
        self.before, self.after = before, after
        self.evals = EvalComparison(before.fingerprints, after.fingerprints)
        self.rules: Matching = match_rules(before.rules, after.rules)
        self.earlier = {new.id: old for old, new in self.rules.pairs}
        """The old rule for each new rule id."""
        self.reworded = {new.id for _, new in self.rules.changed}

    def with_after(self, after: Snapshot) -> Self:
        """A copy with another `after`, which must have the same rules and evals but may know more about them."""
        other = copy(self)
        other.after = after
        return other

    @cached_property
    def new_ids(self) -> dict[str, str]:
        """The new id for each old rule id."""
        return {old.id: new_id for new_id, old in self.earlier.items()}

    def running(self, old_eval_id: str) -> list[str]:
        """The new ids of an old eval. Empty if the eval is now deleted or skipped."""
        return [new_id for new_id in self.evals.successors.get(old_eval_id, ()) if self.after.fingerprints[new_id].runs]

    def former_detectors(self, rule: Rule) -> Mapping[str, bool]:
        return self.before.detectors.get(self.earlier[rule.id].id, {}) if rule.id in self.earlier else {}

    def detectors(self, rule: Rule) -> dict[str, bool]:
        """The rule's former detectors that still run, and for each whether its proof still holds."""
        return {
            new_id: was_proven and self.is_untouched(rule, new_id)
            for old_id, was_proven in self.former_detectors(rule).items()
            for new_id in self.running(old_id)
            if (rule.id, new_id) not in self.after.rejected
        }

    def is_untouched(self, rule: Rule, eval_id: str) -> bool:
        return rule.id not in self.reworded and eval_id in self.evals.unchanged
