"""Run a pytest suite with the project's own pytest. Its tests are the evals."""

import json
import os
import re
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from causeval import process
from causeval.errors import Fault, UsageError
from causeval.files import read_log, write_text
from causeval.model.base import Notice
from causeval.model.eval_ids import function_of
from causeval.model.evals import Outcome
from causeval.redact import excerpt
from causeval.suites.base import ProjectUnderTest
from causeval.suites.failures import is_python_failure
from causeval.suites.injected import INJECTED
from causeval.suites.inventory import project_top
from causeval.suites.picking import SESSION
from causeval.suites.picking_runner import PickingRunner
from causeval.suites.pytest.sharing import learn_sharing
from causeval.suites.pytest.source import as_eval
from causeval.suites.recorded_scores import recorded_score
from causeval.suites.workdir import Workdir

# The plugins are copied in as files, since the project's environment may lack causeval or hold another version.
_PLUGINS = {
    "causeval_plugin": INJECTED.parents[1] / "pytest_plugin.py",
    "causeval_recorder": INJECTED / "causeval_recorder.py",
}
_SHARED_STATE_PLUGIN = INJECTED / "causeval_shared_state.py"
# These come last, to override a user's -x: one test's failure must not stop the other tests.
_OVERRIDES = ("--maxfail=0", "--continue-on-collection-errors", "--tb=short", "--show-capture=no", "--no-header")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
# A test id whose parameters may differ between runs, such as a UUID, a time or a port.
_MAY_CHANGE = re.compile(r"\[.*(?:\d{4}|(?=[a-f]*\d)[\da-f]{8}|\d\d:\d\d)")
_NO_TESTS = 5
_ADVICE = {
    "original": (
        "The tests read the prompt from your own folder, by an absolute path, and not from the copy that holds the "
        "mutant. Find it from __file__, or read CAUSEVAL_PROMPT_PATH."
    ),
    "duplicate": (
        "The tests read another copy of the prompt file, such as an installed package's. "
        "Install the project with `pip install -e`, or read CAUSEVAL_PROMPT_PATH."
    ),
    "copy": (
        "The tests did open the file. Either they replay recorded answers, or never send it to the model, "
        "or check nothing that a rule decides."
    ),
    None: (
        "pytest never opened the file. The tests may use another copy of the prompt, such as an installed package's "
        "or a running server's. Have them read the file at CAUSEVAL_PROMPT_PATH."
    ),
}

_Event = dict[str, Any]


class PytestRunner(PickingRunner):
    name = "pytest"
    wiring_advice = _ADVICE[None]

    def __init__(self, words: Sequence[str], project: ProjectUnderTest) -> None:
        super().__init__(project, project.root, [], list(words))
        self._command = [*_find_pytest(self.folder), "-p", "no:causeval"]
        self._command += [word for name in _PLUGINS for word in ("-p", name)] + [*words, *_OVERRIDES]
        self._read_from: defaultdict[str | None, set[str]] = defaultdict(set)
        """Which versions of the prompt file each test opened. None stands for the time outside tests."""

    def list_evals(self) -> list[Notice]:
        """Set `evals`. Returns a warning for each file that pytest could not collect."""
        tests, problems = self._collect()
        if any(_MAY_CHANGE.search(test["id"]) for test in tests):
            tests = _with_stable_ids(tests, self._collect()[0])
        fields = ("id", "doc", "source", "covers", "parameters")
        self.evals = list({test["id"]: as_eval(*(test[name] for name in fields)) for test in tests}.values())
        return [Notice(code="tests-not-collected", message=problem) for problem in problems]

    def _collect(self) -> tuple[list[_Event], list[str]]:
        with self.prepared(self.project.prompts, self.time_limit.seconds()) as workdir:
            finished, events = self._call(workdir, None)
            self.uncollected = {file["id"]: workdir.readable(file["message"]) for file in events["uncollected"]}
            problems = [f"{file} was left out. Mend it: {excerpt(why)}" for file, why in self.uncollected.items()]
            if not events["test"] and (problems or finished.exit_code != _NO_TESTS):
                raise Fault("runner-exit", problems[0] if problems else _exit_message(workdir, finished))
        for test in events["test"]:
            # An object's memory address would make the suite look changed on every run.
            parameters = test["parameters"].items()
            test["parameters"] = {name: _ADDRESS.sub("", workdir.readable(text)) for name, text in parameters}
        return events["test"], problems

    def execute_finding_sharing(self, workdir: Workdir, eval_ids: Sequence[str]) -> Mapping[str, Outcome]:
        return self.execute(workdir, eval_ids, finds_sharing=True)

    def unreached(self, eval_ids: Sequence[str]) -> Mapping[str, str]:
        if self.mutates_in_flight:
            return {}
        causes = {}
        for eval_id in eval_ids:
            own = self._read_from[eval_id]
            where = _first_known(own if own - {"unseen"} else self._read_from[None])
            # What a child process reads cannot be seen.
            if "copy" not in own and where != "copy" and (where or not own):
                causes[eval_id] = _ADVICE[where]
        return causes

    def execute(self, workdir: Workdir, eval_ids: Sequence[str], finds_sharing: bool = False) -> Mapping[str, Outcome]:
        finished, events = self._call(workdir, eval_ids, finds_sharing)
        learn_sharing(events["state"], self.companions)
        for event in events["read"]:
            self._read_from[event["id"]].add(event["where"])
        if not self.mutates_in_flight:
            self.wiring_advice = _ADVICE[_first_known(set().union(*self._read_from.values()))]
        at_end = self._session_failure(events, finished, workdir)
        phases: defaultdict[str, list[_Event]] = defaultdict(list)
        for event in events["phase"]:
            # A plugin may rerun a test. As in the suite's own verdict, the last attempt counts.
            phases[event["id"]] = [event] if event["when"] == "setup" else [*phases[event["id"]], event]
        if events["uncollected"]:
            why = f"a test file could not be loaded: {excerpt(workdir.readable(events['uncollected'][0]['message']))}"
        else:
            why = f"the test did not finish: {_exit_message(workdir, finished)}"
        found = {
            eval_id: self._outcome(eval_id, phases[eval_id], workdir)
            or Outcome.lost(eval_id, Fault("test-missing", why))
            for eval_id in eval_ids
        }
        return found | ({SESSION: Outcome(SESSION, "fail", detail=at_end)} if at_end else {})

    def _session_failure(
        self, events: Mapping[str, list[_Event]], finished: process.Finished, workdir: Workdir
    ) -> str | None:
        """Why the suite failed on purpose at its end. An error there is no verdict."""
        if checks := [check for event in (*events["phase"], *events["finish"]) for check in self._final_checks(event)]:
            return _described(checks[0], workdir)
        was_green = events["finish"] and not any(event["before"] or event["errors"] for event in events["finish"])
        exits_later = was_green and finished.exit_code == 1 and "Traceback" not in finished.stderr
        if exits_later or any(event["sets_failure"] for event in events["finish"]):
            return f"pytest's exit code was set to {finished.exit_code}"
        return None

    def _final_checks(self, event: _Event) -> list[_Event]:
        """Checks that fail as a module or the session ends. pytest blames whichever test happened to come last."""
        errors, listed = event["errors"], self.project.settings.failure_exceptions
        is_final = event["kind"] == "finish" or all(error["ends_wide_fixture"] for error in errors)
        return list(errors) if is_final and all(is_python_failure(error, listed) for error in errors) else []

    def _call(
        self, workdir: Workdir, wanted: Sequence[str] | None, finds_sharing: bool = False
    ) -> tuple[process.Finished, dict[str, list[_Event]]]:
        for source in (_SHARED_STATE_PLUGIN, INJECTED / "causeval_state.py"):
            shutil.copy(source, workdir.scratch)
        for name, source in _PLUGINS.items():
            shutil.copy(source, workdir.scratch / f"{name}.py")
        originals = [self.file_of(name).resolve() for name in self.project.prompts]
        prompts = {str(path): "original" for path in originals}
        prompts |= {str(workdir.copy.place(path)): "copy" for path in originals}
        request = {"wanted": wanted, "folder": str(workdir.folder), "tree": workdir.tree, "prompts": prompts}
        request["listed"] = [case.id for case in self.evals]
        write_text(workdir.scratch / "request.json", json.dumps(request))
        mode = (
            ["--collect-only", "-qq"] if wanted is None else ["-p", _SHARED_STATE_PLUGIN.stem] if finds_sharing else []
        )
        finished = workdir.call([*self._command, *mode])
        events = defaultdict(list)
        for file in sorted(workdir.scratch.glob("*.events")):
            for event in read_log(file):
                events[event["kind"]].append(event)
        return finished, events

    def _outcome(self, eval_id: str, phases: Sequence[_Event], workdir: Workdir) -> Outcome | None:
        output, failure = phases[-1]["output"] if phases else None, None
        # Each subtest is reported as a call, and the test's own call comes last.
        subtests = [phase for phase in phases if phase["when"] == "call"][:-1]
        for phase in phases:
            if phase["outcome"] == "passed" or self._final_checks(phase):
                continue
            errors, listed = phase["errors"], self.project.settings.failure_exceptions
            broken = [error for error in errors if phase["when"] != "call" or not is_python_failure(error, listed)]
            said = _described((broken or errors)[0], workdir) if errors else "it failed with no exception"
            if phase["outcome"] == "skipped":
                if failure or any(phase is subtest for subtest in subtests):
                    continue
                return Outcome.lost(eval_id, Fault("test-skipped", f"the test was skipped or xfailed: {said}"), output)
            if broken or not errors:
                where = "the test" if phase["when"] == "call" else f"the test's {phase['when']}"
                return Outcome.lost(eval_id, Fault("test-error", f"{where} broke: {said}"), output)
            failure = failure or said
        if not {"call", "teardown"} <= {phase["when"] for phase in phases}:
            return None
        score = recorded_score(phases[-1]["properties"])
        return Outcome(eval_id, "fail" if failure else "pass", output, failure, score=score)


def _with_stable_ids(tests: Sequence[_Event], again: Sequence[_Event]) -> list[_Event]:
    """Name a case by its position, as in `test_door[#1]`, if its id differs in a second listing."""
    places: Counter[str] = Counter()
    unchanged = {test["id"] for test in again}
    values = {(function_of(test["id"]), *parameter) for test in again for parameter in test["parameters"].items()}
    stable = []
    for test in tests:
        function = function_of(test["id"])
        places[function] += 1
        steady = {name: text if (function, name, text) in values else "" for name, text in test["parameters"].items()}
        renamed = test | {"id": f"{function}[#{places[function]}]", "parameters": steady}
        stable.append(test if test["id"] in unchanged else renamed)
    return stable


def _first_known(places: set[str]) -> str | None:
    return next((place for place in _ADVICE if place in places), None)


def _described(error: _Event, workdir: Workdir) -> str:
    return excerpt(workdir.readable(f"{error['types'][0].rpartition('.')[2]}: {error['message']}"), 400)


def _exit_message(workdir: Workdir, finished: process.Finished) -> str:
    return f"pytest exited with code {finished.exit_code}: {workdir.last_words(finished)}"


def _find_pytest(folder: Path) -> list[str]:
    """The project's environment first, since causeval may be installed apart from it."""
    top = project_top(folder)
    homes = [
        parent / name
        for parent in (folder, *folder.parents)
        if parent.is_relative_to(top)
        for name in (".venv", "venv")
    ]
    homes += [Path(active)] if (active := os.environ.get("VIRTUAL_ENV")) else []
    on_path = shutil.which("pytest")
    # A virtual environment is preferred to whatever the system has.
    path_home = [Path(on_path).absolute().parent.parent] if on_path else []
    homes += [home for home in (*path_home, Path(sys.prefix)) if (home / "pyvenv.cfg").exists()]
    for scripts in (home / ("Scripts" if os.name == "nt" else "bin") for home in homes):
        if found := shutil.which("pytest", path=scripts):
            return [found]
    if on_path:
        return [str(Path(on_path).absolute())]
    if find_spec("pytest"):
        return [sys.executable, "-m", "pytest"]
    raise UsageError("--pytest finds no pytest in .venv or on PATH. Activate the project's environment.")
