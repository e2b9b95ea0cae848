"""The shape of causeval.lock. It holds no answers from models, no messages from tools and no counts that vary."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Final, Literal, Self

from pydantic import Field

from causeval.model.base import Record
from causeval.model.choices import Classification, Diagnosis, Effect, RuleType, Severity
from causeval.model.effects import AssertionToAdd
from causeval.model.evals import Eval
from causeval.model.knowledge import Steadiness

LOCK_VERSION: Final = 2
STALE = "stale"
"""Stored in place of a detector's hash when the eval has changed since it detected the removal."""


class Setup(Record):
    """What the evidence was gathered on. The lock is not used for another suite or model."""

    suite: str
    """The flag that runs the evals, or `native`."""
    suite_hash: str
    argument: str | None = None
    """The flag's value, if the suite's tests can be read from source. `scan` and `diff` use it when given no suite."""
    model: str | None = None
    """The model that causeval calls itself."""
    model_hash: str | None = None
    watched_models: list[str] = Field(default_factory=list)
    """The models that a suite was seen to call."""


class LockedEffect(Record):
    effect: Effect
    judge: str | None = None
    """The model whose opinion it is."""
    assertion_to_add: AssertionToAdd | None = None


class LockedRule(Record):
    key: str
    quote: str
    condition: str | None = None
    file: str
    type: RuleType
    severity: Severity
    """The severity before any override."""
    labelled_by_model: bool = False
    verdict: Classification
    detected_by: dict[str, str] = Field(default_factory=dict)
    """The evals that detected its removal, each with the hash that it had then."""
    found: LockedEffect | None = None
    """The effect that the answers showed, for a rule that is not covered."""
    diagnosis: Diagnosis | None = None
    redundant_with: list[str] = Field(default_factory=list)
    basis: str | None = None
    """A hash of the settings that the verdict rests on, and of the rule's links if it is not covered."""
    screened: bool = False
    """Whether most evals were seen to pass without the rule."""
    held: bool = False
    """Whether pooled runs must keep the rule, although no eval detects its removal."""
    since: str
    """When the verdict was reached."""


class LockedEval(Record):
    id: str
    hash: str
    """A hash of the eval's own definition."""
    inputs: str | None = None
    """A hash of the project's code and data that it uses. Version 1 has none."""
    reads: list[str] = Field(default_factory=list)
    """The files that it uses and other evals do not."""
    sends: str | None = None
    """Hashes of the eval's watched requests, without the prompts' text."""
    steadiness: Steadiness | None = None
    """How the eval does on the original prompt, or None if that is not known yet."""
    screened: bool = False
    """Whether it passed without each screened rule, except those in `notCleared`. This saves listing every pair."""
    not_cleared: list[str] = Field(default_factory=list)
    also_cleared: list[str] = Field(default_factory=list)

    def as_eval(self) -> Eval:
        """An eval with only the id, which is all that is known of a test without running its command."""
        return Eval(id=self.id)


class Lock(Record):
    version: Literal[1, 2]
    setup: Setup
    prompts: dict[str, str]
    """For each prompt, a hash of its sentences that are not rules."""
    most_removed: int | None = None
    inputs: list[str] = Field(default_factory=list)
    """The files, and the folders with a slash at their end, that the suite was seen to use. `*` is every file."""
    rules: list[LockedRule]
    evals: list[LockedEval]

    @classmethod
    def empty(cls, setup: Setup) -> Self:
        return cls(version=LOCK_VERSION, setup=setup, prompts={}, rules=[], evals=[])

    def cleared(self, case: LockedEval) -> frozenset[str]:
        """The keys of the rules that the eval was shown not to need."""
        usual = self._screened if case.screened else frozenset()
        return usual.difference(case.not_cleared).union(case.also_cleared)

    @cached_property
    def _screened(self) -> frozenset[str]:
        return frozenset(rule.key for rule in self.rules if rule.screened)

    def with_entries(
        self, rules: Sequence[LockedRule], evals: Sequence[LockedEval], cleared: Mapping[str, Collection[str]]
    ) -> Self:
        """The lock with these entries, sorted so that equal knowledge gives equal files.

        `cleared` holds the keys of the rules that each eval passed without, by eval id.
        """
        keys = {rule.key for rule in rules}
        by_eval = {case.id: keys.intersection(cleared.get(case.id, ())) for case in evals}
        counts = Counter(key for own in by_eval.values() for key in own)
        taking_part = sum(map(bool, by_eval.values()))
        screened = {key for key, count in counts.items() if 2 * count > taking_part}

        def shortened(case: LockedEval) -> LockedEval:
            own = by_eval[case.id]
            usual = screened if 2 * len(own & screened) > len(screened) else set()
            pairs = {"screened": bool(usual), "not_cleared": sorted(usual - own), "also_cleared": sorted(own - usual)}
            return case.model_copy(update=pairs)

        marked = [rule.model_copy(update={"screened": rule.key in screened}) for rule in rules]
        entries = {
            "rules": sorted(marked, key=lambda rule: rule.key),
            "evals": sorted(map(shortened, evals), key=lambda case: case.id),
        }
        return self.model_validate({name: getattr(self, name) for name in type(self).model_fields} | entries)
