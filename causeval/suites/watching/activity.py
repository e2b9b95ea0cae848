"""Tell which test made which call."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Self

from causeval.model.evals import Outcome
from causeval.relay.calls import NOT_LIVE, Call, Caller, Unwatched
from causeval.relay.project_use import ProjectUse

# Test tools join the same folders, classes and names in different ways, and JUnit reports drop the ".py".
_JOINS = re.compile(r"(?:\.py)?::|\s>\s|[/\\.\s]")


@dataclass
class EvalActivity:
    """The model calls of one test in one run, in the order in which they ended."""

    calls: list[Call] = field(default_factory=list)
    unwatched: list[Unwatched] = field(default_factory=list)
    uses: list[ProjectUse] = field(default_factory=list)

    @property
    def has_unseen_calls(self) -> bool:
        """Whether the test made a live call that we could not read, or started a process that may have done so."""
        return any(call.cause not in NOT_LIVE for call in self.unwatched) or any(use.hides_work for use in self.uses)

    @property
    def may_have_called(self) -> bool:
        return bool(self.calls) or self.has_unseen_calls

    @property
    def models(self) -> list[str]:
        return sorted({call.request.model for call in self.calls})

    @property
    def question(self) -> str | None:
        """What the user said in the first request."""
        return "\n\n".join(text.text for text in self.calls[0].request.of_kind("user")) if self.calls else None


@dataclass
class RunActivity:
    """The model calls of one run of a suite."""

    calls: list[Call] = field(default_factory=list)
    unwatched: list[Unwatched] = field(default_factory=list)
    uses: list[ProjectUse] = field(default_factory=list)
    by_eval: dict[str, EvalActivity] = field(default_factory=dict)
    unowned: EvalActivity = field(default_factory=EvalActivity)
    """The calls that could not be assigned to one test."""

    def of(self, eval_id: str) -> EvalActivity:
        return self.by_eval.get(eval_id) or EvalActivity()

    @property
    def shared(self) -> EvalActivity:
        """The calls that any test may depend on: unassigned calls, and those of fixtures, which tests can share."""
        return EvalActivity(
            self.unowned.calls + [call for call in self.calls if call.caller.phase == "setup"],
            self.unowned.unwatched + [call for call in self.unwatched if call.caller.phase == "setup"],
            self.unowned.uses + [use for use in self.uses if use.caller.phase == "setup"],
        )

    @property
    def has_hook(self) -> bool:
        return any(use.kind == "hook" for use in self.uses) and all(call.caller.is_hooked for call in self.calls)

    @property
    def shows_all_work(self) -> bool:
        """Whether every file that the run loaded is in its record."""
        return self.has_hook and not any(use.hides_work for use in self.uses)

    def add(self, other: "RunActivity") -> None:
        self.calls += other.calls
        self.unwatched += other.unwatched
        self.uses += other.uses
        self.unowned.uses += other.unowned.uses
        self.by_eval |= other.by_eval
        self.unowned.calls += other.unowned.calls
        self.unowned.unwatched += other.unowned.unwatched

    @classmethod
    def sort(
        cls,
        calls: Iterable[Call],
        unwatched: Iterable[Unwatched],
        uses: Iterable[ProjectUse],
        eval_ids: Collection[str],
        inputs: Mapping[str, Collection[str]],
    ) -> Self:
        """Assign each call to its test. If the tool names no test, a call goes to the evals whose `inputs` it sends."""
        found = cls(list(calls), list(unwatched), list(uses))
        by_last_word = defaultdict(list)
        for eval_id in eval_ids:
            by_last_word[_words(eval_id)[-1:]].append(eval_id)
        by_input = defaultdict(list)
        for eval_id, texts in inputs.items():
            for text in texts:
                by_input[text.strip()].append(eval_id)

        @cache
        def named(caller: Caller) -> list[str]:
            if len(eval_ids) == 1:
                return list(eval_ids)
            words = _words(f"{caller.file or ''}::{caller.test}") if caller.test else ()
            alike = [candidate for candidate in by_last_word[words[-1:]] if _end_alike(words, _words(candidate))]
            alike = [candidate for candidate in alike if _words(candidate) == words] or alike
            return alike if words and len(alike) == 1 else []

        def owners(ids: Iterable[str]) -> list[EvalActivity]:
            return [found.by_eval.setdefault(eval_id, EvalActivity()) for eval_id in dict.fromkeys(ids)] or [
                found.unowned
            ]

        for call in found.calls:
            asked = [text.text.strip() for text in call.request.of_kind("user")[-1:]]
            for owner in owners(
                named(call.caller) or (eval_id for text in asked for eval_id in by_input.get(text, ()))
            ):
                owner.calls.append(call)
        for missed in found.unwatched:
            for owner in owners(named(missed.caller)):
                owner.unwatched.append(missed)
        for use in found.uses:
            for owner in owners(named(use.caller)):
                owner.uses.append(use)
        return found


@dataclass
class FirstPass(RunActivity):
    """What the suite sent on the original prompt. Its calls keep their destinations, so they can be replayed."""

    outcomes: dict[str, Outcome] = field(default_factory=dict)
    seconds: float = 0
    as_reported: dict[str, Outcome] = field(default_factory=dict)
    """The results as the tool reported them, before any was set aside for a fault."""

    @property
    def calls_of_each_start(self) -> list[Call]:
        """The calls that every start of the tool repeats.

        A fixture that ran for only a few tests is assumed to be shared. A concurrent test's calls have no owner, but
        are made only when that test runs.
        """
        in_fixtures = [call for call in self.calls if call.caller.phase == "setup"]
        is_shared = 2 * len({call.caller.test for call in in_fixtures}) <= len(self.outcomes)
        outside_tests = [call for call in self.unowned.calls if call.caller.phase != "concurrent"]
        return outside_tests + (in_fixtures if is_shared else [])


def _words(name: str) -> tuple[str, ...]:
    return tuple(filter(None, _JOINS.split(name)))


def _end_alike(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    """Whether the two names end the same. One may start from a folder further up than the other."""
    return all(one == other for one, other in zip(reversed(first), reversed(second), strict=False))
