"""Run vitest or jest from the project's own node_modules. Both give a report in jest's JSON format."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from causeval.errors import Fault, UsageError
from causeval.model.base import Notice
from causeval.model.eval_ids import TITLE_SEPARATOR, file_of, join
from causeval.model.evals import Outcome
from causeval.process import LONGEST_FILTER
from causeval.redact import excerpt
from causeval.suites.base import ProjectUnderTest
from causeval.suites.failures import COLOUR, is_failed_expectation, is_junit_failure
from causeval.suites.injected import INJECTED
from causeval.suites.javascript.arguments import JavaScriptArguments
from causeval.suites.javascript.titles import ChangingTitles
from causeval.suites.picking import SESSION
from causeval.suites.picking_runner import PickingRunner
from causeval.suites.recorded_scores import recorded_score
from causeval.suites.workdir import Workdir
from causeval.text import escaped

JavaScriptTool = Literal["vitest", "jest"]

_REPORTER = INJECTED / "vitest_reporter.mjs"
_FLAGS: dict[JavaScriptTool, tuple[str, ...]] = {
    # vitest would keep its cache in the user's node_modules.
    "vitest": ("run", f"--reporter={_REPORTER}", "--bail=0", "--no-cache", "--coverage.enabled=false"),
    "jest": ("--json", "--ci", "--bail=0", "--coverage=false", "--watchman=false"),
}
_ES_MODULES = "--experimental-vm-modules"


class JavaScriptRunner(PickingRunner):
    wiring_advice = (
        "Likely causes: the tests load the prompt from a built bundle or by an absolute path, or they replace the "
        "model with a mock. Have them import the source, or read the file at CAUSEVAL_PROMPT_PATH."
    )

    def __init__(self, tool: JavaScriptTool, arguments: JavaScriptArguments, project: ProjectUnderTest) -> None:
        self.name = self._tool = tool
        super().__init__(project, arguments.folder, [], [arguments.options, arguments.paths, arguments.name_filter])
        self._arguments = arguments
        self._program = find_program(tool, self.folder)
        self._titles = ChangingTitles()

    def list_tests(self) -> tuple[list[str], list[Notice]]:
        """Only a run can name every test. Its results serve as the first baseline."""
        self.take_first_pass([])
        problems = [f"{name} was left out. Mend it: {why}" for name, why in self.uncollected.items()]
        if problems and not self.listing_run:
            raise Fault("runner-exit", problems[0])
        notices = [Notice(code="tests-not-collected", message=problem) for problem in problems]
        return [outcome.eval_id for outcome in self.listing_run], notices

    def execute(self, workdir: Workdir, eval_ids: Sequence[str]) -> Mapping[str, Outcome]:
        filters = {eval_id: self._titles.filter_for(eval_id) for eval_id in eval_ids}
        found = self._run(workdir, eval_ids)
        # Only a run shows that a title changes, and its filter has then passed the test over.
        missed = [eval_id for eval_id in eval_ids if self._titles.filter_for(eval_id) != filters[eval_id]]
        missed = [eval_id for eval_id in missed if eval_id not in found or found[eval_id].fault == "test-skipped"]
        return found | self._run(workdir, missed) if missed else found

    def _run(self, workdir: Workdir, eval_ids: Sequence[str]) -> dict[str, Outcome]:
        report = workdir.scratch / "report.json"
        command = [self._program, *_FLAGS[self._tool], *self._arguments.options]
        command += [f"--outputFile={report}"] if self._tool == "jest" else []
        variables = self._variables() | {"CAUSEVAL_REPORT": str(report)}
        finished = workdir.call([*command, *self._selection(eval_ids)], variables)
        try:
            files = json.loads(report.read_bytes())["testResults"]
        except (OSError, ValueError, LookupError):
            said = workdir.last_words(finished, lines=6)
            raise Fault("report-missing", f"{self.name} exited with code {finished.exit_code}: {said}") from None
        found: dict[str, Outcome] = {}
        for file in sorted(files, key=lambda file: file["name"]):
            found |= self._outcomes_in(file, eval_ids, workdir)
        return found

    def _selection(self, eval_ids: Sequence[str]) -> list[str]:
        own_filter = ["-t", self._arguments.name_filter] if self._arguments.name_filter else []
        if not eval_ids:
            return [*own_filter, *self._arguments.paths]
        files = dict.fromkeys(map(file_of, eval_ids))
        paths = [os.path.relpath(self.project.root.resolve() / file, self.folder) for file in files]
        pattern = "|".join(map(self._titles.filter_for, eval_ids))
        by_name = ["-t", f"^ ?(?:{pattern})$"] if len(pattern) < LONGEST_FILTER else own_filter
        return [*by_name, *(map(escaped, paths) if self._tool == "jest" else paths)]

    def _variables(self) -> dict[str, str]:
        """A package whose own script runs jest on ES modules needs the same of us."""
        package = self.folder / "package.json"
        if package.is_file() and _ES_MODULES.encode() in package.read_bytes():
            return {"NODE_OPTIONS": f"{os.environ.get('NODE_OPTIONS', '')} {_ES_MODULES}".strip()}
        return {}

    def _outcomes_in(self, file: Mapping[str, Any], wanted: Sequence[str], workdir: Workdir) -> dict[str, Outcome]:
        name = Path(os.path.relpath(file["name"], workdir.copy.place(self.project.root.resolve()))).as_posix()
        runs: defaultdict[str, list[Outcome]] = defaultdict(list)
        tests = file["assertionResults"]
        titles = (TITLE_SEPARATOR.join([*filter(None, test["ancestorTitles"]), test["title"]]) for test in tests)
        for eval_id, test in zip(
            self._titles.ids_of(name, [join(name, title) for title in titles]), tests, strict=True
        ):
            if test["status"] in ("passed", "failed"):
                messages = test["failureMessages"] if test["status"] == "failed" else []
                runs[eval_id].append(self._outcome(eval_id, messages, test, workdir))
            elif eval_id in wanted:
                runs[eval_id].append(Outcome.lost(eval_id, Fault("test-skipped", "the test was skipped")))
            elif not wanted and not self._arguments.name_filter:
                self.skipped.add(eval_id)
        found = {eval_id: _worst(outcomes) for eval_id, outcomes in runs.items()}
        if file["status"] != "failed" or any(outcome.status == "fail" for outcome in found.values()):
            return found
        # No test explains the file's failure, so it did not load, or a hook such as afterAll failed.
        whole = self._outcome(SESSION, [file.get("message") or "Error: the file failed"], file, workdir)
        if whole.status == "fail":
            return found | {SESSION: whole}
        if not any(outcome.fault in (None, "test-error") for outcome in found.values()):
            self.uncollected[name] = whole.detail or ""
        if any(outcome.fault == "test-error" for outcome in found.values()):
            return found
        return {eval_id: replace(whole, eval_id=eval_id) for eval_id in (*wanted, *found) if file_of(eval_id) == name}

    def _outcome(self, eval_id: str, messages: Sequence[str], result: Mapping[str, Any], workdir: Workdir) -> Outcome:
        texts = [COLOUR.sub("", message).replace("● Test suite failed to run", "").strip() for message in messages]
        # vitest-evals keeps its scores under "eval".
        meta = result.get("meta") or {}
        score = recorded_score(meta | (meta["eval"] if isinstance(meta.get("eval"), dict) else {}))
        if not texts:
            return Outcome(eval_id, "pass", score=score)
        details = [*(result.get("failureDetails") or ()), *[None] * len(texts)]
        broken = [text for text, detail in zip(texts, details, strict=False) if not self._is_failure(text, detail)]
        said = excerpt(" ".join(workdir.readable((broken or texts)[0]).partition("\n    at ")[0].split()), 400)
        if broken:
            return Outcome.lost(eval_id, Fault("test-error", f"the test broke: {said}"))
        return Outcome(eval_id, "fail", detail=said, score=score)

    def _is_failure(self, message: str, detail: object) -> bool:
        """Any matcher that fails, the project's own included, leaves its result on the error."""
        if isinstance(detail, dict) and detail.get("matcherResult"):
            return is_failed_expectation(message)
        return is_junit_failure("", "", message, self.project.settings.failure_exceptions)


def _worst(runs: Sequence[Outcome]) -> Outcome:
    """The cases of a table can share one title. It passes if they all do."""
    worst = min(runs, key=lambda outcome: ("no-evidence", "fail", "pass").index(outcome.status))
    return replace(worst, executions=len(runs))


def find_program(tool: str, folder: Path) -> str:
    own = (shutil.which(tool, path=parent / "node_modules" / ".bin") for parent in (folder, *folder.parents))
    if program := next(filter(None, own), None) or shutil.which(tool):
        return program
    raise UsageError(f"--{tool} finds no {tool} in node_modules or on PATH. Install the project's dependencies.")
