"""Run promptfoo's own CLI in a copy of the project, and read its results."""

import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from causeval.errors import Fault, UsageError
from causeval.files import digest, write_text
from causeval.model.base import Notice
from causeval.model.evals import Eval, Outcome
from causeval.project.documents import Document, load_document
from causeval.suites.base import ProjectUnderTest
from causeval.suites.copy_runner import CopyRunner
from causeval.suites.injected import INJECTED
from causeval.suites.promptfoo.assertions import AssertionTally
from causeval.suites.promptfoo.config import PromptfooConfig, PromptOrProvider
from causeval.suites.promptfoo.narrowing import narrowed
from causeval.suites.promptfoo.results import row_outcome, user_texts
from causeval.suites.promptfoo.tests import Cases
from causeval.suites.promptfoo.turns import find_turns
from causeval.suites.promptfoo.workload import NO_EVAL, Workload
from causeval.suites.workdir import Workdir

_FLAGS = ("--no-cache", "--no-share", "--no-table", "--no-progress-bar", "--repeat", "1")
_ENVIRONMENT = {
    "PROMPTFOO_CACHE_ENABLED": "false",
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_SHARING": "1",
    "PROMPTFOO_FAILED_TEST_EXIT_CODE": "100",
    "PROMPTFOO_STRIP_TEST_VARS": "false",
    "PROMPTFOO_STRIP_GRADING_RESULT": "false",
    "PROMPTFOO_STRIP_METADATA": "false",
}
_NO_PING = INJECTED / "no_ping.cjs"
_KEEPS_RESULTS_SINCE = 126
_FINISHED = (0, 100)


class PromptfooRunner(CopyRunner):
    name = "promptfoo"
    wiring_advice = (
        "Check that the config's `prompts` or `vars` load this file, that the provider uses the prompt "
        "that promptfoo gives it, and that the tests have assertions."
    )

    def __init__(
        self,
        project: ProjectUnderTest,
        config: PromptfooConfig,
        evals: Sequence[Eval],
        choices: Sequence[PromptOrProvider],
        advice: str | None,
        workload: Workload,
    ) -> None:
        """`choices` are what to keep where the config has several."""
        folder = Path.cwd() if config.path.is_relative_to(Path.cwd()) else config.folder
        picked = [
            [choice.key, choice.index, (choice.member and choice.member[1]) or choice.match] for choice in choices
        ]
        super().__init__(project, folder, evals, [digest(config.document.text), picked])
        self.wiring_advice = advice or self.wiring_advice
        self._config, self._choices = config, choices
        self._path = config.folder.resolve() / config.path.name
        self._cases = Cases(config, choices)
        self.companions = find_turns(config, self._cases, project.prompts)
        self._workload = workload
        self._assertions = AssertionTally()
        self._program = _find_program(config.folder)
        self._needs_database = _needs_database(Path(self._program))

    def executes(self, eval_ids: Sequence[str]) -> Sequence[str]:
        return self._workload.executes(self.together_with(eval_ids))

    def closing_notices(self) -> Sequence[Notice]:
        return [*super().closing_notices(), *self._assertions.notices()]

    def foreseen_calls(self, eval_id: str) -> int:
        return self._workload.most_calls(eval_id)

    def execute(self, workdir: Workdir, eval_ids: Sequence[str]) -> Mapping[str, Outcome]:
        config, report = workdir.copy.place(self._path), workdir.scratch / "results.json"
        left_out = set(self._workload.left_to_the_hook(eval_ids))
        self._write_config(workdir, picks_tests=bool(left_out))
        command = [self._program, "eval", "--config", str(config), "--output", str(report), *_FLAGS]
        command += [] if self._needs_database else ["--no-write"]
        node_options = f"{os.environ.get('NODE_OPTIONS', '')} --require {json.dumps(str(_NO_PING), ensure_ascii=False)}"
        own = {"PROMPTFOO_CONFIG_DIR": str(workdir.scratch / "promptfoo"), "NODE_OPTIONS": node_options.strip()}
        if left_out:
            known = [
                {"description": case.description, "vars": case.values, "isLeftOut": case.id in left_out}
                for case in self._cases.by_id.values()
            ]
            write_text(workdir.scratch / "known.json", json.dumps(known))
            own["CAUSEVAL_KNOWN_TESTS"] = str(workdir.scratch / "known.json")
        foreseen, most_tests = len(self.executes(eval_ids)), None
        if pattern := self._workload.pattern(eval_ids):
            command += ["--filter-pattern", pattern]
        elif self.budget.is_limited and self._workload.is_unsized(eval_ids):
            most_tests = foreseen + int(self.budget.calls_unreserved(of_runs=True))
            command += ["--filter-first-n", str(most_tests)]
        finished = workdir.call(command, _ENVIRONMENT | own)
        if finished.exit_code not in _FINISHED or not report.is_file():
            said = workdir.last_words(finished, lines=8)
            raise Fault("promptfoo-exit", f"promptfoo exited with code {finished.exit_code}: {said}")
        runs: dict[str, list[Outcome]] = {}
        try:
            rows = json.loads(report.read_bytes())["results"]["results"]
            for row in rows:
                test = row["testCase"]
                if case := self._cases.find(test.get("description"), test.get("vars") or {}):
                    workdir.inputs.setdefault(case.id, set()).update(user_texts(row))
                    self._assertions.add(case.id, row)
                    runs.setdefault(case.id, []).append(
                        row_outcome(case.id, row, workdir.readable, self.project.settings.failure_exceptions)
                    )
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Fault("promptfoo-report", "promptfoo's results cannot be read. Update promptfoo") from None
        if most_tests and len(rows) >= most_tests:
            # The list may have been cut short, and a verdict on a part of it would be wrong.
            self.count_unforeseen(most_tests - foreseen)
            raise self.budget.spent()
        counts = Counter({name: len(found) for name, found in runs.items()})
        counts[NO_EVAL] = len(rows) - counts.total()
        self._workload.observe(eval_ids, counts)
        # The first outcome also answers for the runs that belong to no eval.
        return {
            name: self._combined(found, counts[NO_EVAL] * (place == 0))
            for place, (name, found) in enumerate(runs.items())
        }

    def _write_config(self, workdir: Workdir, picks_tests: bool) -> None:
        def own(path: Path) -> Path:
            return self._path.parent / os.path.relpath(path, self._config.folder)

        def load(path: Path) -> Document:
            placed = workdir.copy.place(own(path))
            return load_document(placed if placed.is_file() else path)

        # git may ignore the config, and then the copy lacks it.
        files = narrowed(self._config, self._cases, self._choices, load, picks_tests)
        for path, text in (files or {self._config.path: load(self._config.path).text}).items():
            workdir.copy.write(own(path), text)

    def _combined(self, runs: Sequence[Outcome], other_runs: int) -> Outcome:
        """Lists of vars and split prompts run one test several times. It passes if every run does."""
        worst = min(runs, key=lambda outcome: ("no-evidence", "fail", "pass").index(outcome.status))
        executions = len(runs) + other_runs
        grading = len(runs) * (self.foreseen_calls(worst.eval_id) - 1)
        return replace(worst, executions=executions, unmetered_calls=grading)


def _needs_database(program: Path) -> bool:
    """Before 0.126, a run that has an extension, such as ours, reports only the results that it wrote to its database.

    That database is in the run's scratch folder.
    """
    # pnpm's program is a script beside the packages, and npm's is a link into the package.
    for folder in (program.parent.parent / "promptfoo", *program.resolve().parents):
        if folder.name == "promptfoo" and (folder / "package.json").is_file():
            minor = re.search(rb'"version":\s*"0\.(\d+)', (folder / "package.json").read_bytes())
            return minor is not None and int(minor[1]) < _KEEPS_RESULTS_SINCE
    return False


def _find_program(folder: Path) -> str:
    own = (shutil.which("promptfoo", path=parent / "node_modules" / ".bin") for parent in (folder, *folder.parents))
    if program := next(filter(None, own), None) or shutil.which("promptfoo"):
        return program
    raise UsageError("promptfoo is not in node_modules or on PATH. Install it: npm install --global promptfoo")
