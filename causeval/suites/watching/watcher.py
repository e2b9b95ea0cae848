"""Watch every run of a suite, and decide from each test's model calls whether its result counts."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING

from causeval.errors import Fault
from causeval.model.base import Notice
from causeval.model.budget import Budget
from causeval.model.config import Config
from causeval.model.eval_ids import file_of
from causeval.model.evals import Outcome
from causeval.model.prompt import PromptTexts
from causeval.model.runner import Recall
from causeval.prompts.sent.finding import SentPrompts
from causeval.prompts.sent.other_callers import OtherCallers
from causeval.prompts.sent.requests import SentCall
from causeval.prompts.sent.sources import Sources
from causeval.relay.call_cap import RUNAWAY, CallCap
from causeval.relay.calls import Call, RecordedResponse, Unwatched
from causeval.relay.project_use import ProjectUse, loaded_files
from causeval.relay.spending import SpendingGuard
from causeval.suites.watching.activity import FirstPass, RunActivity
from causeval.suites.watching.arrival import NO_CALL, Arrival, still_sent
from causeval.suites.watching.earlier_replies import EarlierReplies
from causeval.suites.watching.evidence import CallFaults, with_answers
from causeval.suites.watching.memory import Memory, earlier_calls
from causeval.suites.watching.rule_texts import RuleTexts

if TYPE_CHECKING:
    from causeval.relay.server import Rewrite

Environment = Callable[[Mapping[str, str]], Mapping[str, str]]
"""Takes the variables that a child process gets on top of ours, and adds those that send its calls to the relay."""
AnnounceFirstPass = Callable[[int | None], None]
"""A callback that gets the number of tests in the first pass, if known. It can raise to cancel the run."""

_RUNS_WITH_MEMORY = 0.7
_NOT_EXPECTED = Fault("call-not-expected", "this run only looks for tests that need no model")


@dataclass
class WatchedRun:
    """What was seen in one start of the tool. The lists are complete once the tool has ended."""

    environment: Environment = dict
    calls: list[Call] = field(default_factory=list)
    unwatched: list[Unwatched] = field(default_factory=list)
    uses: list[ProjectUse] = field(default_factory=list)
    printed_bytes: dict[int, int] = field(default_factory=dict)
    """By the `id` of each request that was sent, how much the tool had printed by then."""
    on_call: Callable[[], None] | None = None
    """It is called whenever a model call begins."""
    _stdout: IO[bytes] | None = None

    def follow(self, stdout: IO[bytes]) -> None:
        self._stdout = stdout

    def note_start_of(self, call: Call) -> None:
        if self.on_call:
            self.on_call()
        # The file is closed once the tool has ended, and a child of the tool may outlive it.
        with suppress(ValueError, OSError):
            self.printed_bytes[id(call.sent)] = os.fstat(self._stdout.fileno()).st_size if self._stdout else 0


class Watcher:
    """Sees a suite's model calls through the relay, for the whole of one command."""

    def __init__(self, root: Path, config: Config, budget: Budget, announce: AnnounceFirstPass | None = None) -> None:
        self._config = config
        self.spend_from(budget)
        self.announce = announce
        self.is_on = True
        self.needed_for: str | None = "--max-usd" if budget.limits_dollars else None
        """The feature that needs watching, if any. It completes the message "Watching is needed for ..."."""
        self.rewrite_for: Callable[[PromptTexts], Rewrite | None] | None = None
        """With --sent, this builds the function that puts a variant into the requests, since no file is edited."""
        self.rules: RuleTexts | None = None
        self.first_pass: FirstPass | None = None
        self.earlier_replies = EarlierReplies()
        self.has_tried_first_pass = False
        self.recording: FirstPass | None = None
        """While this is set, each run adds to it what was seen."""
        self.unwatched: dict[str | None, set[Unwatched]] = {}
        """The calls that could not be watched in any run, by eval id. None stands for an unknown test."""
        self.notices: list[Notice] = []
        self.sent: SentPrompts | None = None
        """What the first pass sent, traced to the project's files."""
        self._other_callers = OtherCallers()
        self.may_call_model: set[str] = set()
        self.ran_without_model: set[str] = set()
        """The tests that, in some run, certainly got no answer from a model."""
        self.ignoring_prompt: set[str] = set()
        """The tests that call no model, and also pass without every rule."""
        self.reading_prompt: set[str] = set()
        """The tests that fail without every rule, even when all replies are those of the first pass."""
        self.refuses_calls = False
        """While this is set, no call reaches a model: it gets a reply from the first pass, or is refused."""
        self._root = root.resolve()
        self._faults = CallFaults()

    def __getstate__(self) -> dict[str, object]:
        """Leave out what a cluster's worker does not need in order to decide whether a result counts."""
        return vars(self) | {"announce": None, "sent": None}

    def spend_from(self, budget: Budget) -> None:
        self.budget = budget
        self.spending = SpendingGuard(self._config, budget)
        budget.usd_per_run = 0

    def usual_calls(self, eval_id: str) -> int:
        """How many calls the test made in the first pass, with its share of those that have no owner."""
        seen = self.first_pass
        return len(seen.of(eval_id).calls) + len(seen.unowned.calls) // max(len(seen.outcomes), 1) if seen else 0

    @property
    def tests_without_calls(self) -> set[str]:
        """The tests that passed the first pass with no model call, in a suite whose other tests do call a model."""
        seen = self.first_pass
        if not (seen and seen.calls):
            return set()
        silent = (self.ran_without_model - self.may_call_model) & seen.outcomes.keys()
        return {test for test in silent if seen.outcomes[test].status == "pass" and not seen.of(test).unwatched}

    @property
    def recallable_share(self) -> float:
        """The estimated share of a later run's calls that will be answered from memory."""
        if not (self.first_pass and self.rules):
            return 0
        earlier = sum(len(earlier_calls(seen.calls, self.rules)) for seen in self.first_pass.by_eval.values())
        return _RUNS_WITH_MEMORY * min(earlier / max(len(self.first_pass.calls), 1), 1)

    def memory_for(self, prompts: PromptTexts, recall: Recall, other_cases: Sequence[Call]) -> Memory | None:
        """The old replies that a run may reuse. `other_cases` holds the calls of the cases that will run unasked."""
        if not (self.first_pass and self.rules) or (recall == "none" and not other_cases):
            return None
        memory = Memory(self.first_pass, self.rules, self._other_callers, prompts, recall)
        if other_cases:
            memory.add_other_cases(other_cases)
        return memory

    @contextmanager
    def watching(
        self, scratch: Path, prompts: PromptTexts, paid_calls: int = 0, memory: Memory | None = None
    ) -> Iterator[WatchedRun]:
        """Watch one start of the tool, of which `paid_calls` are prepaid.

        Raises Fault if the budget has refused a call.
        """
        if not self.is_on:
            yield WatchedRun()
            return
        if self.budget.refusal:
            raise self.budget.refusal
        # The relay's libraries are slow to import, and a scan does not need them.
        from causeval.relay.watch import Watch

        cap = CallCap(self.first_pass.calls, paid_calls) if self.first_pass else None
        unused = list(self.first_pass.calls) if self.first_pass and self.refuses_calls else []

        async def admit(call: Call) -> Fault | RecordedResponse | None:
            if self.refuses_calls:
                return _take_old_reply(call, unused) or _NOT_EXPECTED
            run.note_start_of(call)
            replies = self.earlier_replies if self.recording else memory
            if replies and (response := replies.take(call)):
                return response
            return (cap.refusal_of(call) if cap else None) or await self.spending.admit(call)

        rewrite = self.rewrite_for(prompts) if self.rewrite_for else None
        watch = Watch(scratch, rewrite=rewrite, admit=admit, on_call=self.spending.pay)
        run = WatchedRun(watch.environment, watch.calls, watch.unwatched, watch.uses)
        try:
            with watch:
                yield run
        except Fault as fault:
            # An agent that swallows the refusal goes on looping until the run's time is up.
            loops = (call.fault for call in watch.calls if call.fault and call.fault.code == RUNAWAY)
            raise next(loops, fault) from None
        finally:
            self.spending.settle(watch.calls, paid_calls)

    def take_as_first_pass(self, seen: FirstPass) -> None:
        """Keep the first pass, and trace its prompts. From now on, graders and simulators are recognised."""
        self.first_pass = seen
        if not seen.calls:
            return
        tests = [self._root / file_of(eval_id) for eval_id in seen.outcomes if "::" in eval_id]
        sources = Sources(self._root, loaded_files(seen.uses), seen.shows_all_work, tests)
        calls = [SentCall(call.caller.test, call.caller.frames, call.request, call.reply) for call in seen.calls]
        self.sent = SentPrompts(calls, sources, self._config.roles)
        self._other_callers = self.sent.other_callers
        for eval_id, outcome in seen.outcomes.items():
            own_output = seen.as_reported.get(eval_id, outcome).output
            calls_made = self.application_calls(seen.of(eval_id).calls)
            seen.outcomes[eval_id] = with_answers(replace(outcome, output=own_output), calls_made)

    def application_calls(self, calls: Sequence[Call]) -> list[Call]:
        return [call for call in calls if not self._other_callers.made(call.request)]

    def weigh(
        self,
        run: WatchedRun,
        found: Mapping[str, Outcome],
        mutant: PromptTexts | None,
        inputs: Mapping[str, Collection[str]],
    ) -> dict[str, Outcome]:
        """Add each test's answers to its outcome, and void the outcomes that the calls show to be no evidence.

        `mutant` is None on the original prompt.
        """
        # An empty id stands for the suite's verdict on itself.
        tests = [eval_id for eval_id in found if eval_id]
        seen = RunActivity.sort(run.calls, run.unwatched, run.uses, tests, inputs)
        self._remember(seen, found, is_original=mutant is None)
        arrival = Arrival(self.rules, mutant) if self.rules and mutant is not None and seen.calls else None
        shared_fault = self._faults.first(None, seen.shared.calls)
        faults = {eval_id: self._faults.first(eval_id, seen.of(eval_id).calls) for eval_id in tests}
        any_fault = next(filter(None, faults.values()), None)
        stale_for_all = self._not_arrived(arrival, seen, None)
        weighed = dict(found)
        for eval_id in tests:
            outcome, own = found[eval_id], seen.of(eval_id).calls
            fault = faults[eval_id] or shared_fault
            if own:
                fault = fault or self._not_arrived(arrival, seen, eval_id)
            elif outcome.status == "fail":
                # A test that failed with no call of its own may have used another test's answer, so any test's fault
                # voids it.
                fault = fault or any_fault
            elif outcome.status == "pass":
                fault = fault or stale_for_all
            if outcome.status != "no-evidence" and self._has_stopped_calling(seen, tests, eval_id):
                fault = fault or NO_CALL
            weighed[eval_id] = with_answers(outcome, self.application_calls(own))
            if fault and outcome.fault != "test-skipped":
                weighed[eval_id] = weighed[eval_id].voided(fault)
        return weighed

    def _remember(self, seen: RunActivity, found: Mapping[str, Outcome], is_original: bool) -> None:
        if self.recording:
            self.recording.add(seen)
            self.recording.as_reported |= found
        for eval_id, activity in (*seen.by_eval.items(), (None, seen.unowned)):
            if activity.unwatched:
                self.unwatched.setdefault(eval_id, set()).update(activity.unwatched)
        shared, has_hook = seen.shared, seen.has_hook
        for eval_id, outcome in found.items():
            if seen.of(eval_id).may_have_called:
                self.may_call_model.add(eval_id)
            elif outcome.status != "no-evidence" and has_hook and not shared.may_have_called:
                self.ran_without_model.add(eval_id)
            if is_original:
                self._faults.learn(eval_id, seen.of(eval_id).calls, outcome.status == "pass")
        if is_original:
            self._faults.learn(None, shared.calls, all(outcome.status == "pass" for outcome in found.values()))

    def _not_arrived(self, arrival: Arrival | None, seen: RunActivity, eval_id: str | None) -> Fault | None:
        """The fault if the test's calls still held a removed rule. An `eval_id` of None checks the unassigned calls."""
        if arrival is None:
            return None
        calls = seen.of(eval_id).calls if eval_id else seen.unowned.calls
        usual = self.first_pass.of(eval_id).calls if self.first_pass and eval_id else []
        file = arrival.stale_file(self.application_calls(calls), self.application_calls(usual))
        return still_sent(file, self._root, seen.uses) if file else None

    def _has_stopped_calling(self, seen: RunActivity, tests: Collection[str], eval_id: str) -> bool:
        first, own = self.first_pass, seen.of(eval_id)
        # A grader is still called when the application's answer comes from a cache.
        if not (first and self.is_on) or own.unwatched or self.application_calls(own.calls + seen.unowned.calls):
            return False
        first_calls = self.application_calls(first.of(eval_id).calls)
        if usual := [call for call in first_calls if call.caller.phase != "setup"]:
            # Two tests may share an answer, and then whichever runs first asks for it.
            return all(_user_texts(call) != _user_texts(usual[0]) for call in seen.calls)
        is_silent = bool(self.application_calls(first.unowned.calls)) and not self.application_calls(seen.calls)
        return is_silent and first.outcomes.keys() <= {*tests, ""}


def _take_old_reply(call: Call, unused: list[Call]) -> RecordedResponse | None:
    """The same test's first-pass reply to the same question, or else its next unused reply."""
    own = [place for place, old in enumerate(unused) if old.caller.test == call.caller.test and old.response]
    alike = [place for place in own if _user_texts(unused[place]) == _user_texts(call)]
    return unused.pop((alike or own)[0]).response if own else None


def _user_texts(call: Call) -> list[str]:
    return [text.text for text in call.request.of_kind("user")]
