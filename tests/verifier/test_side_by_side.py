"""Runs go side by side where the first pass shows that this is safe, and timing changes no verdict."""

import shlex
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from causeval.model.evals import Outcome
from causeval.model.runner import Pace, Runner
from causeval.suites import start_queue
from causeval.verifier.jobs import Jobs
from causeval.verifier.runs import Run, Variant
from causeval.verifier.scheduler import Scheduler
from tests.support import ferry_desk
from tests.support.model_server import error

RULES = ferry_desk.RULES[:2]
COMMAND = f"{shlex.quote(sys.executable)} evals.py"


class Crowd:
    """A model that counts the calls that it has at once, and refuses those beyond its limit."""

    def __init__(self, limit=100):
        self.limit, self.most, self.refused, self._now, self._lock = limit, 0, 0, 0, threading.Lock()

    def __call__(self, call):
        with self._lock:
            if self._now >= self.limit:
                self.refused += 1
                return error(429)
            self._now += 1
            self.most = max(self.most, self._now)
        time.sleep(0.1)
        with self._lock:
            self._now -= 1
        return ferry_desk.model()(call)


def verify(project, server, monkeypatch, opening=""):
    files = ferry_desk.script_files(ferry_desk.CASES[:2], opening + ferry_desk.SCRIPT)
    ferry_desk.write(project.folder, files | {"prompt.md": "\n".join(RULES)})
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    finished = project.cli("verify", "prompt.md", "--command", COMMAND, "--no-effects")
    assert project.verdicts == ["causally-covered"] * 2, finished.text


def test_runs_that_meet_a_rate_limit_are_made_again(project, server, monkeypatch):
    server.respond = crowd = Crowd(limit=1)
    verify(project, server, monkeypatch)
    assert crowd.refused
    assert "rate limit" not in str(project.report)


@pytest.mark.slow
def test_a_suite_that_writes_outside_its_copy_runs_alone(project, server, monkeypatch, tmp_path):
    server.respond = crowd = Crowd()
    verify(project, server, monkeypatch, f"open({str(tmp_path / 'state')!r}, 'w').close()\n")
    assert crowd.most == 1


@pytest.mark.slow
def test_jobs_do_not_meet_in_the_temporary_folder(project, server, monkeypatch):
    server.respond = crowd = Crowd()
    takes_a_lock = "import atexit, os, tempfile\nlock = tempfile.gettempdir() + '/lock'\n"
    takes_a_lock += "os.mkdir(lock)\natexit.register(os.rmdir, lock)\n"
    verify(project, server, monkeypatch, takes_a_lock)
    assert crowd.most > 1


KEY = ("variant", "test", 1)
REFUSED = {KEY: Outcome("test", "no-evidence", fault="rate-limited", pushback_seconds=0)}
PASSED = {KEY: Outcome("test", "pass")}


def test_jobs_grow_until_a_pushback_and_one_burst_halves_them_once():
    jobs = Jobs(lambda: 20)
    for _ in range(30):
        jobs.runs_to_repeat(PASSED, time.monotonic(), had_parallel_runs=True)
    assert jobs.limit == 20
    started = time.monotonic()
    assert [jobs.runs_to_repeat(REFUSED, started, had_parallel_runs=True) for _ in range(2)] == [[KEY], [KEY]]
    jobs.runs_to_repeat(PASSED, time.monotonic(), had_parallel_runs=True)
    assert jobs.limit == 10


def test_a_fault_that_a_run_also_meets_alone_stands():
    jobs = Jobs(8)
    for _ in range(2):
        assert not jobs.must_run_alone(KEY)
        jobs.runs_to_repeat(REFUSED, time.monotonic(), had_parallel_runs=True)
    assert jobs.must_run_alone(KEY)
    assert jobs.runs_to_repeat(REFUSED, time.monotonic(), had_parallel_runs=False) == []
    assert (jobs.runs_to_repeat(REFUSED, time.monotonic(), had_parallel_runs=True), jobs.limit) == ([], 2)


def test_a_wait_that_the_provider_names_is_kept_even_by_a_run_that_was_alone():
    jobs = Jobs(8)
    jobs.runs_to_repeat(PASSED, time.monotonic(), had_parallel_runs=True)
    refused = {KEY: Outcome("test", "no-evidence", fault="rate-limited", pushback_seconds=30)}
    assert jobs.runs_to_repeat(refused, time.monotonic(), had_parallel_runs=False) == [KEY]
    assert jobs.pause_left > 20


def test_a_slow_call_repeats_a_failure_and_only_several_shrink_the_jobs():
    jobs, slow = Jobs(8), {KEY: Outcome("test", "fail", pushback_seconds=0)}
    assert (jobs.runs_to_repeat(slow, time.monotonic(), had_parallel_runs=True), jobs.limit) == ([KEY], 8)
    for _ in range(2):
        jobs.runs_to_repeat(slow, time.monotonic(), had_parallel_runs=True)
    assert jobs.limit == 4


class Picking(Runner):
    """Notes the size of each call. A test waits ten times as long as a start takes."""

    batches, evals = True, ()

    def __init__(self, can_split):
        self.sizes, self.can_split = [], can_split

    def pace(self):
        return Pace(cores=2, start_seconds=0.1, eval_seconds=1, can_split=self.can_split)

    def run(self, prompts, eval_ids, repetition):
        self.sizes.append(len(eval_ids))
        return [Outcome(eval_id, "pass") for eval_id in eval_ids]


@pytest.mark.parametrize(("can_split", "sizes"), [(True, [3, 3, 3, 3]), (False, [12])])
def test_one_variants_tests_are_spread_over_the_jobs_unless_they_share_calls(can_split, sizes):
    def inquiry():
        yield [Run(Variant({}, "a mutant"), str(number), 1) for number in range(12)]

    runner = Picking(can_split)
    with ThreadPoolExecutor(4) as executor:
        Scheduler(runner, executor, 4).run([inquiry()])
    assert runner.sizes == sizes


@pytest.mark.parametrize("calls_a_model", [True, False])
def test_a_run_starts_once_the_one_before_has_called_its_model_or_had_its_time(monkeypatch, calls_a_model):
    monkeypatch.setattr(start_queue, "_LONGEST_TURN_SECONDS", 600 if calls_a_model else 0.2)
    queue, has_started = start_queue.StartQueue(cores=1), threading.Event()

    def second_run():
        with queue.turn():
            has_started.set()

    with queue.turn() as end_turn:
        threading.Thread(target=second_run, daemon=True).start()
        if calls_a_model:
            assert not has_started.wait(0.1)
            end_turn()
        assert has_started.wait(60)
