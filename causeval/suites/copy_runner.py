"""The base of every runner that drives a team's own test tool in a copy of the project.

A subclass sets `name` and `wiring_advice` and writes `execute`. By then the prompt files in the
copy hold the texts to test, and whatever the last run left there is gone. Whatever it starts with
`workdir.call` has its model calls watched.
"""

import os
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from causeval import process
from causeval.errors import Fault
from causeval.files import digest
from causeval.model.base import Notice, Usage
from causeval.model.budget import Budget
from causeval.model.evals import Eval, Outcome
from causeval.model.prompt import PromptTexts
from causeval.model.runner import Pace, Recall, Runner
from causeval.relay.calls import NOT_LIVE, Call
from causeval.relay.fence import FencedRun
from causeval.suites.base import ProjectUnderTest
from causeval.suites.companions import Companions
from causeval.suites.lost_tests import lost_test_notices
from causeval.suites.start_queue import StartQueue
from causeval.suites.time_limit import TimeLimit
from causeval.suites.warm.replay import Replay
from causeval.suites.warm.runs import WarmRuns
from causeval.suites.watching.first_pass import take_first_pass
from causeval.suites.watching.memory import Memory
from causeval.suites.watching.timing import CORES, Timing, has_timed_out
from causeval.suites.watching.watcher import WatchedRun
from causeval.suites.workdir import Workdir, Workdirs

Execute = Callable[[Workdir, Sequence[str]], Mapping[str, Outcome]]


@dataclass
class _CallUnderWay:
    """One call of the runner, which may start the tool several times."""

    recall: Recall = "none"
    is_for_a_variant: bool = False
    follow_ups: int = 0
    starts: int = 0
    model_calls: list[Call] = field(default_factory=list)


class CopyRunner(Runner):
    may_read_prompt = True
    batches = True
    picks_tests = False
    """Whether the tool can be told which tests to run."""

    def __init__(self, project: ProjectUnderTest, folder: Path, evals: Sequence[Eval], identity: object) -> None:
        """The tool starts in the copy of `folder`. `identity` is any JSON value that tells this suite from others."""
        self.project = project
        self.folder = folder.resolve()
        self.evals = evals
        self.identity = digest(self.name, identity, project.settings.model_dump(exclude={"independent_tests"}))[:16]
        self.companions = Companions()
        self.uncollected: dict[str, str] = {}
        """For each test file that could not be loaded, the reason."""
        self.skipped: set[str] = set()
        """Tests that were skipped from the start, and so are no evals."""
        self.time_limit = TimeLimit(project.timeout_ms)
        self.budget = project.watcher.budget if project.watcher else Budget()
        self._timing = Timing()
        self._is_stopped = False
        self._names_prompt = True
        self._prepare_for_runs(may_start_warm=not project.starts_cold)

    def _prepare_for_runs(self, may_start_warm: bool) -> None:
        self._workdirs = Workdirs(self.folder, self.project.settings.also_copy, may_start_warm)
        self._warm = WarmRuns(self._workdirs.starter)
        self._start_queue = StartQueue(CORES)
        self._under_way: dict[int, _CallUnderWay] = {}
        """Each thread's current call, by thread id."""

    def __getstate__(self) -> dict[str, object]:
        """Leave out the local state, since a cluster's worker makes its own copies of the project."""
        local = ("_workdirs", "_warm", "_start_queue", "_under_way")
        return {name: value for name, value in vars(self).items() if name not in local}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._prepare_for_runs(may_start_warm=False)

    @abstractmethod
    def execute(self, workdir: Workdir, eval_ids: Sequence[str]) -> Mapping[str, Outcome]:
        """Run the tool. An id missing from the result is no evidence, and so is every id if this raises Fault.

        An outcome that was not asked for is counted, and may be used later in place of a run.
        """

    def run(self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int) -> list[Outcome]:
        return self.run_recalling(prompts, eval_ids, repetition, "none")

    def run_recalling(
        self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int, recall: Recall
    ) -> list[Outcome]:
        call = self._under_way[threading.get_ident()] = _CallUnderWay(recall, prompts != self.project.prompts)
        first, *others = self._outcomes_in_order(prompts, eval_ids, repetition)
        pushback = self._timing.pushback_seconds(call.model_calls)
        return [
            replace(
                outcome,
                # The budget, or a copy that failed, can end a call before the tool starts.
                executions=outcome.executions if call.starts else 0,
                pushback_seconds=0 if pushback is None and has_timed_out(outcome) else pushback,
            )
            for outcome in (replace(first, follow_ups=call.follow_ups), *others)
        ]

    @property
    def _this_call(self) -> _CallUnderWay:
        return self._under_way.setdefault(threading.get_ident(), _CallUnderWay())

    def pace(self) -> Pace:
        if not (seen := self.project.watcher and self.project.watcher.first_pass):
            return Pace()
        # Parallel runs are safe only if everything was seen. A program with no hook may hold a port or a database, and
        # an unwatched call may hit a rate limit unnoticed.
        is_all_seen = seen.shows_all_work and all(missed.cause in NOT_LIVE for missed in seen.unwatched)
        # With no call at all, the model may run inside the suite, and each job would load it.
        is_safe = bool(seen.calls) and is_all_seen and self.project.fencing.fence.first_pass.can_run_side_by_side
        per_start = len(seen.calls_of_each_start) if self.picks_tests else 0
        can_split = self.picks_tests and not (self.companions.has_needs or self.companions.gated or per_start)
        pace = self._timing.pace(is_safe, self._warm.starter.reuses_node and self._warm.starter.can_fork)
        return replace(pace, calls_per_start=per_start, can_split=can_split)

    def warm_up(self) -> None:
        if (watcher := self.project.watcher) and (seen := watcher.first_pass):
            unit_tests = watcher.tests_without_calls if self.picks_tests else ()
            self._warm.check_by_replay(partial(Replay, seen.calls, seen.unwatched), self._replay_warm, unit_tests)

    def take_first_pass(self, eval_ids: Sequence[str]) -> None:
        self.listing_run = list(self._first_pass(self.together_with(eval_ids), self.execute).values())

    def take_sent_prompts(self, prompts: PromptTexts) -> None:
        self.project = replace(self.project, prompts=prompts)
        # The first pass ran without CAUSEVAL_PROMPT_PATH, so later runs must not set it either.
        self._names_prompt = False

    @property
    def mutates_in_flight(self) -> bool:
        return bool(self.project.watcher and self.project.watcher.rewrite_for)

    def _first_pass(self, eval_ids: Sequence[str], execute: Execute) -> Mapping[str, Outcome]:
        def run(wanted: Sequence[str]) -> Mapping[str, Outcome]:
            return self.run_tool(self.project.prompts, self.together_with(wanted), 1, execute)

        watcher, thread = self.project.watcher, threading.get_ident()
        call = self._under_way[thread] = _CallUnderWay()
        self._warm.is_in_first_pass = True
        try:
            return take_first_pass(watcher, run, eval_ids, self.executes) if watcher else run(eval_ids)
        except Fault:
            # Nothing says how far the tool got, so all that it could have run counts.
            self.lost_runs = call.starts * len(self.executes(eval_ids)) + call.follow_ups
            raise
        finally:
            self._warm.is_in_first_pass = False

    def most_calls(self, eval_id: str) -> int:
        return max(
            self.foreseen_calls(eval_id), self.project.watcher.usual_calls(eval_id) if self.project.watcher else 0
        )

    def foreseen_calls(self, eval_id: str) -> int:
        """What one run of the eval is charged, even if none of its calls is seen."""
        return 1

    def charge(self, runs: int) -> None:
        """Call this before eval runs that `executes` did not foresee. Raises Fault if the budget has no room."""
        if not self.budget.reserve(runs, of_runs=True):
            raise self.budget.spent()
        self.count_unforeseen(runs, reserved=runs)

    def count_unforeseen(self, runs: int, reserved: int = 0) -> None:
        """Count eval runs that `executes` did not foresee, whether or not the budget had room for them."""
        self.budget.settle(reserved, runs, Usage())
        self._this_call.follow_ups += runs

    def _outcomes_in_order(self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int) -> list[Outcome]:
        try:
            found = self.outcomes(prompts, eval_ids, repetition)
        except Fault as fault:
            hint = " (runnerTimeoutMs)" if fault.code == "timeout" else ""
            is_ours = fault.code in ("budget-spent", "stopped")
            named = fault if is_ours else Fault(fault.code, f"the suite failed: {fault}{hint}", fault.fatal)
            first, *others = (Outcome.lost(eval_id, named) for eval_id in eval_ids)
            # Nothing says how far the tool got, so all that it could have run counts.
            return [replace(first, executions=len(self.executes(eval_ids)) - len(others)), *others]
        missing = Fault("test-missing", "the suite reported no result for the test")
        asked = {eval_id: found.get(eval_id) or Outcome.lost(eval_id, missing) for eval_id in eval_ids}
        return [*asked.values(), *(outcome for eval_id, outcome in found.items() if eval_id not in asked)]

    def outcomes(self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int) -> Mapping[str, Outcome]:
        found = self.run_tool(prompts, self.together_with(eval_ids), repetition, self.execute)
        return self.companions.trusted(found)

    def together_with(self, eval_ids: Sequence[str]) -> Sequence[str]:
        return self.companions.together_with(eval_ids)

    def run_tool(
        self,
        prompts: PromptTexts,
        eval_ids: Sequence[str],
        repetition: int,
        execute: Execute,
    ) -> Mapping[str, Outcome]:
        fencing, original, runs = self.project.fencing, self.project.prompts, self.executes(eval_ids)
        if prompts != original:
            if fencing.lacks_first_pass(runs):
                self.charge(len(runs))
                self.run_tool(original, eval_ids, 1, execute)
            fencing.check_for_unhooked_tools(self.project.watcher.first_pass if self.project.watcher else None)
        self.warm_up()

        def start(is_warm: bool) -> Mapping[str, Outcome]:
            def execute_warm_or_cold(workdir: Workdir, wanted: Sequence[str]) -> Mapping[str, Outcome]:
                return execute(replace(workdir, is_warm=is_warm), wanted)

            return fencing.run(
                prompts, original, runs, partial(self._start_tool, prompts, eval_ids, execute_warm_or_cold)
            )

        return self._warm.run(eval_ids, runs, prompts == original, start, self.charge)

    def _replay_warm(self, eval_ids: Sequence[str], replay: Replay) -> Mapping[str, Outcome]:
        with (
            self.project.fencing.fence.around(is_variant=False) as fenced,
            self.prepared(self.project.prompts, self.time_limit.seconds(self.executes(eval_ids))) as workdir,
            replay.watching(workdir.scratch) as watched,
        ):
            started, wanted = time.monotonic(), self.together_with(eval_ids)
            found = self.execute(replace(workdir, watched=watched, fenced=fenced, is_warm=True), wanted)
            self._timing.observe((), time.monotonic() - max(started, self._warm.starter.ready_at), len(found))
            return found

    def _start_tool(
        self, prompts: PromptTexts, eval_ids: Sequence[str], execute: Execute, fenced: FencedRun
    ) -> Mapping[str, Outcome]:
        runs, is_original = self.executes(eval_ids), prompts == self.project.prompts
        timeout = self.time_limit.seconds(list(dict.fromkeys(runs)))
        calls: list[Call] = []
        watcher, recall = self.project.watcher, self._this_call.recall
        if is_original and self._this_call.is_for_a_variant:
            # During a variant's call, the original runs only to check whether a test needs other tests, so old replies
            # will do.
            recall = "all"
        memory = watcher.memory_for(prompts, recall, self.calls_of_other_cases(eval_ids)) if watcher else None
        # Only a call that is seen can end a turn.
        takes_turns = watcher and watcher.first_pass and watcher.first_pass.calls
        try:
            with (
                self._start_queue.turn() if takes_turns else nullcontext() as end_turn,
                self.prepared(prompts, timeout, sum(map(self.foreseen_calls, runs)), memory) as workdir,
            ):
                workdir.watched.on_call = end_turn
                self._this_call.starts += 1
                calls, started = workdir.watched.calls, time.monotonic()
                found = execute(replace(workdir, fenced=fenced), eval_ids)
                seconds = time.monotonic() - started
        finally:
            self._this_call.model_calls += calls
        self._timing.observe(calls, seconds, len(runs or found))
        if is_original:
            self.time_limit.observe(found, seconds)
        if watcher:
            return watcher.weigh(workdir.watched, found, None if is_original else prompts, workdir.inputs)
        return found

    def calls_of_other_cases(self, eval_ids: Sequence[str]) -> Sequence[Call]:
        """For a tool that always runs every case: the first-pass calls of the cases that were not asked for."""
        return ()

    @contextmanager
    def prepared(
        self, prompts: PromptTexts, timeout: float, paid_calls: int = 0, memory: Memory | None = None
    ) -> Iterator[Workdir]:
        watcher = self.project.watcher
        texts = {} if self.mutates_in_flight else {self.file_of(name): text for name, text in prompts.items()}
        with self._workdirs.prepared(texts, timeout, self._names_prompt) as workdir:
            if self._is_stopped:
                raise Fault("stopped", "the run was stopped", fatal=True)
            watching = watcher.watching(workdir.scratch, prompts, paid_calls, memory) if watcher else None
            with watching or nullcontext(WatchedRun()) as run:
                yield replace(workdir, watched=run)

    def spend_from(self, budget: Budget) -> None:
        self.budget = budget

    def closing_notices(self) -> Sequence[Notice]:
        if not (self._warm.first_results or self.uncollected):
            return ()
        seen = self.project.watcher and self.project.watcher.first_pass
        listed = [Path(use.name) for use in seen.unowned.uses if use.kind == "folder"] if seen else []
        first = {file: Outcome.lost(file, Fault("test-missing", why)) for file, why in self.uncollected.items()}
        first |= {test: Outcome.lost(test, Fault("test-skipped", "")) for test in self.skipped}
        root, inventory = self.project.root.resolve(), self._workdirs.copies.inventory
        return lost_test_notices(inventory, self.folder, root, first | self._warm.first_results, listed)

    def stop(self) -> None:
        self._is_stopped = True
        process.end_all()

    def close(self) -> None:
        self._workdirs.close()
        self.project.fencing.fence.close()

    def file_of(self, name: str) -> Path:
        """The path of a prompt's file. A name may add a selector to the path, as in agent.py::SYSTEM_PROMPT."""
        path = Path(os.path.normpath(self.project.root / name.partition("::")[0]))
        root = self.project.root
        return root.resolve() / path.relative_to(root) if path.is_relative_to(root) else path
