"""Watch every run of one command's suite, and weigh each test's result by what its model calls show."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from causeval.errors import Fault
from causeval.model.base import Notice
from causeval.model.budget import Budget
from causeval.model.config import Config
from causeval.model.evals import Outcome
from causeval.model.prompt import PromptTexts
from causeval.relay.call_cap import RUNAWAY, CallCap
from causeval.relay.calls import Call, Unwatched
from causeval.relay.project_use import Use
from causeval.relay.spending import Spending
from causeval.suites.watching import evidence
from causeval.suites.watching.rule_texts import RuleTexts
from causeval.suites.watching.sightings import Sightings

if TYPE_CHECKING:
    from causeval.relay.server import Rewrite

Environment = Callable[[Mapping[str, str]], Mapping[str, str]]
"""Takes the variables that a child process gets on top of ours, and adds those that send its calls to the relay."""
Announce = Callable[[int | None], None]
"""Is told how many tests the first pass will run, if that is known. It raises an error to call the run off."""

STILL_SENT = "rule-still-sent"
_OTHER_SOURCES = (
    "Likely causes: the application reads another copy of the prompt, such as an installed package's, a built "
    "bundle's or one at an absolute path, or it states the rule a second time elsewhere."
)


@dataclass
class WatchedRun:
    """One start of the tool. The lists are whole once it has ended."""

    environment: Environment = dict
    calls: list[Call] = field(default_factory=list)
    unwatched: list[Unwatched] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)


@dataclass
class FirstPass(Sightings):
    """What the suite sent on the original prompt. Its calls keep their destinations, so they can be replayed."""

    outcomes: dict[str, Outcome] = field(default_factory=dict)
    seconds: float = 0
    unvoided: dict[str, Outcome] = field(default_factory=dict)
    """The results as the tool reported them, before any was set aside for a fault."""


class Watcher:
    def __init__(self, config: Config, budget: Budget, announce: Announce | None = None) -> None:
        self.budget = budget
        self.spending = Spending(config, budget)
        budget.usd_per_run = 0
        self.announce = announce
        self.is_on = True
        self.needed_for: str | None = "--max-usd" if budget.limits_dollars else None
        """What the run cannot do unwatched. It ends the words "watching is needed for"."""
        self.rewrite_for: Callable[[PromptTexts], Rewrite | None] | None = None
        """With this, a version of the prompt is put into the requests in flight, and into no file."""
        self.rules: RuleTexts | None = None
        self.first_pass: FirstPass | None = None
        self.has_tried_first_pass = False
        self.recording: FirstPass | None = None
        """While it is set, each run adds to it what was seen."""
        self.unwatched: dict[str | None, set[Unwatched]] = {}
        """By eval id, over all runs. None stands for an unknown test."""
        self.notices: list[Notice] = []
        self._ending_early: set[str | None] = set()

    def usual_calls(self, eval_id: str) -> int:
        """How many calls the test made in the first pass, with its share of those that have no owner."""
        seen = self.first_pass
        return len(seen.of(eval_id).calls) + len(seen.unowned.calls) // max(len(seen.outcomes), 1) if seen else 0

    @contextmanager
    def watching(self, scratch: Path, prompts: PromptTexts, paid_calls: int = 0) -> Iterator[WatchedRun]:
        """The budget is already charged `paid_calls` for this run. Raises Fault if it has refused a call before."""
        if not self.is_on:
            yield WatchedRun()
            return
        if self.budget.refusal:
            raise self.budget.refusal
        # The relay's libraries take a while to load, and a scan has no need of them.
        from causeval.relay.watch import Watch

        cap = CallCap(self.first_pass.calls, paid_calls) if self.first_pass else None

        async def admit(call: Call) -> Fault | None:
            return (cap.refusal_of(call) if cap else None) or await self.spending.admit(call)

        rewrite = self.rewrite_for(prompts) if self.rewrite_for else None
        watch = Watch(scratch, rewrite=rewrite, admit=admit, on_call=self.spending.pay, replayable=True)
        try:
            with watch:
                yield WatchedRun(watch.environment, watch.calls, watch.unwatched, watch.uses)
        except Fault as fault:
            # An agent that swallows the refusal goes on looping until the run's time is up.
            loops = (call.fault for call in watch.calls if call.fault and call.fault.code == RUNAWAY)
            raise next(loops, fault) from None
        finally:
            self.spending.settle(watch.calls, paid_calls)

    def weigh(
        self,
        run: WatchedRun,
        found: Mapping[str, Outcome],
        mutant: PromptTexts | None,
        inputs: Mapping[str, Collection[str]],
        unreached: Callable[[Sequence[str]], Mapping[str, str]],
    ) -> dict[str, Outcome]:
        """`mutant` is None on the original prompt. `unreached` gives the runner's own idea of why one got lost."""
        # An empty id stands for the suite's verdict on itself.
        tests = [eval_id for eval_id in found if eval_id]
        seen = Sightings.sort(run.calls, run.unwatched, run.uses, tests, inputs)
        self._remember(seen, found, is_original=mutant is None)
        if not seen.calls:
            return dict(found)
        rules = self.rules
        missing = rules.missing_from(mutant) if rules and mutant is not None else frozenset()
        shared_fault = evidence.first_fault(seen.shared_calls, None in self._ending_early)
        faults = {each: evidence.first_fault(seen.of(each).calls, each in self._ending_early) for each in tests}
        any_fault = next(filter(None, faults.values()), None)
        stale_for_all = self._is_stale(seen.unowned.calls, missing, None)
        weighed = dict(found)
        for eval_id in tests:
            outcome, own = found[eval_id], seen.of(eval_id).calls
            fault = faults[eval_id] or shared_fault
            if outcome.status == "fail" and not own:
                # It may have used an answer that another test asked for.
                fault = fault or any_fault
            stale = self._is_stale(own, missing, eval_id) if own else stale_for_all
            # With no call of its own, a test that fails may be guarding the prompt's text.
            if stale and not fault and (own or outcome.status == "pass"):
                cause = unreached([eval_id]).get(eval_id, _OTHER_SOURCES)
                fault = Fault(STILL_SENT, f"the mutant's requests still held the rule. {cause}".rstrip("."))
            output = outcome.output or evidence.answer_in(own, rules)
            weighed[eval_id] = replace(outcome, output=output, replies=evidence.replies_in(own, rules))
            if fault and outcome.fault != "test-skipped":
                weighed[eval_id] = weighed[eval_id].voided(fault)
        return weighed

    def _remember(self, seen: Sightings, found: Mapping[str, Outcome], is_original: bool) -> None:
        if self.recording:
            self.recording.add(seen)
            self.recording.unvoided |= found
        for eval_id, sighting in (*seen.by_eval.items(), (None, seen.unowned)):
            if sighting.unwatched:
                self.unwatched.setdefault(eval_id, set()).update(sighting.unwatched)
            if is_original and any(map(evidence.ended_early, sighting.calls)):
                self._ending_early.add(eval_id)
        if is_original and any(map(evidence.ended_early, seen.shared_calls)):
            self._ending_early.add(None)

    def _is_stale(self, calls: Sequence[Call], missing: frozenset[str], eval_id: str | None) -> bool:
        """A mutant that lacks many rules has reached the model if any of them is gone from the requests."""
        if not (self.rules and missing and (stale := evidence.still_sent(calls, self.rules, missing))):
            return False
        before = self.first_pass and (self.first_pass.of(eval_id) if eval_id else self.first_pass.unowned)
        usual = evidence.still_sent(before.calls, self.rules, missing) if before else missing
        return set(usual) <= set(stale)
