"""Run any command that writes a JUnit report. Its test cases are the evals."""

import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from causeval import process
from causeval.errors import Fault, UsageError
from causeval.model.base import Notice
from causeval.model.evals import Eval, Outcome
from causeval.suites.base import ProjectUnderTest
from causeval.suites.companions import is_broken
from causeval.suites.failures import is_junit_failure, last_lines
from causeval.suites.junit.report import read_report
from causeval.suites.picking import SESSION
from causeval.suites.picking_runner import PickingRunner
from causeval.suites.workdir import Workdir
from causeval.text import escaped

# ${tests} is a variable of the shell.
_PLACEHOLDER = re.compile(r"""(["']?)(?<!\$)\{(junit|tests|testPattern)\}\1""")
# A crash nearly always prints one of these words, and a gate on a pass rate seldom does.
_CRASH = re.compile(r"(?<!Assertion)(?:error|exception)|unhandled|fatal|panic|killed|cannot|could not", re.IGNORECASE)


class JunitRunner(PickingRunner):
    name = "junit"
    wiring_advice = (
        "Likely causes: the tests load the prompt by an absolute path or from a built bundle, or they replay "
        "recorded answers. Have them read the file at CAUSEVAL_PROMPT_PATH."
    )

    def __init__(self, command: str, project: ProjectUnderTest) -> None:
        placeholders = {name for _, name in _PLACEHOLDER.findall(command)}
        if "junit" not in placeholders:
            raise UsageError(
                "--junit-command needs {junit} where the report's path goes, "
                'as in "npx vitest run --reporter=junit --outputFile={junit}".'
            )
        super().__init__(project, project.root, [], command)
        self.name = f"junit {self.identity[:12]}"
        self.picks_tests = len(placeholders) > 1
        self._command = command
        self._fails_on_original = False
        self._case_names: dict[str, str] = {}
        """By eval id, the test's name without its class."""

    def list_evals(self) -> list[Notice]:
        """Run the command once, since only a run can name the tests. Its results serve as the first baseline."""
        self.take_first_pass([])
        self.evals = [Eval(id=outcome.eval_id) for outcome in self.listing_run]
        if not self.picks_tests or self._runs_a_named_test():
            return []
        self.picks_tests = False
        message = (
            "When --junit-command was given a test's name, it did not run that test, so it ran whole each time. "
            "{tests} is the test cases' names as separate words, and {testPattern} is one regular expression."
        )
        return [Notice(code="tests-not-selected", message=message)]

    def _runs_a_named_test(self) -> bool:
        """Whether the command runs a test that it is asked for by name. If not, every later run would be wasted."""
        probe = [outcome.eval_id for outcome in self.listing_run if outcome.status != "no-evidence"][:1]
        with suppress(Fault):
            self.charge(len(probe))
            return not probe or probe[0] in self.run_tool(self.project.prompts, probe, 1, self.execute)
        return False

    def executes(self, eval_ids: Sequence[str]) -> Sequence[str]:
        if self.picks_tests:
            return eval_ids
        return [outcome.eval_id for outcome in self.listing_run for _ in range(outcome.executions)]

    def unreached(self, eval_ids: Sequence[str]) -> Mapping[str, str]:
        """Advice for every test.

        We cannot see what each one reads, so one detection proves nothing about the others.
        """
        return dict.fromkeys(eval_ids, self.wiring_advice)

    def execute(self, workdir: Workdir, eval_ids: Sequence[str]) -> Mapping[str, Outcome]:
        picked = eval_ids if self.picks_tests else ()
        finished, last_words, found = self._run_once(workdir, picked)
        if picked:
            # Tools report the tests that a filter left out as skipped.
            found = {name: found[name] for name in found if name in picked or found[name].fault != "test-skipped"}
        is_explained = any(outcome.status == "fail" or is_broken(outcome) for outcome in found.values())
        if not finished.exit_code or is_explained or self._fails_on_original:
            return found
        if not (picked or self.listing_run):
            self._fails_on_original = True
            message = (
                f"The command exits with code {finished.exit_code} on the original prompt, so only its report counts. "
                "Mend that failure to have the exit code count too."
            )
            notice = Notice(code="suite-verdict-unused", message=message)
            return {eval_id: replace(outcome, notices=(notice,)) for eval_id, outcome in found.items()}
        verdict = _verdict_of_exit_code(finished, last_words)
        passed = [eval_id for eval_id in found if found[eval_id].status == "pass"]
        if picked and passed and verdict.status == "fail":
            # A gate on a pass rate is valid only over all the tests, so this outcome makes the picker run them all.
            return found | {SESSION: verdict}
        # The report does not say which tests caused the exit code, so it counts against all that passed.
        return found | {eval_id: replace(verdict, eval_id=eval_id) for eval_id in passed}

    def _run_once(self, workdir: Workdir, picked: Sequence[str]) -> tuple[process.Finished, str, dict[str, Outcome]]:
        """Returns the finished process, the last lines that it printed, and the outcomes in its report."""
        report = workdir.scratch / "junit.xml"
        names = list(dict.fromkeys(self._case_names[eval_id] for eval_id in picked))
        if len(picked) == len(self.evals) or len(" ".join(names)) > process.LONGEST_FILTER:
            names = []
        pattern = f"(?:{'|'.join(map(escaped, names))})$" if names else "."
        values = {"junit": [str(report)], "tests": names, "testPattern": [pattern]}
        command = _PLACEHOLDER.sub(lambda found: shell_words(values[found[2]]), self._command)
        finished = workdir.call(command)
        said = workdir.last_words(finished, hidden=command)
        # Maven and Gradle take a folder.
        files = sorted(report.rglob("*.xml")) if report.is_dir() else [report] if report.is_file() else []
        if not files:
            message = f"it exited with code {finished.exit_code} and wrote no report" + (f": {said}" if said else "")
            raise Fault("report-missing", message, fatal=finished.exit_code in process.COMMAND_NOT_FOUND)
        cases = list(read_report(files, finished.exit_code, workdir, self.project.settings.failure_exceptions))
        self._case_names.update({outcome.eval_id: name for name, outcome in cases})
        return finished, said, {outcome.eval_id: outcome for _, outcome in cases}


def shell_words(words: Sequence[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _verdict_of_exit_code(finished: process.Finished, last_words: str) -> Outcome:
    """The outcome when the command failed though no test did: a failure for a pass-rate gate, else no evidence."""
    said = f"every test passed, and the command exited with code {finished.exit_code}: {last_words}".rstrip(": ")
    printed = last_lines(finished)
    if finished.exit_code == 1 and last_words and not _CRASH.search(printed) and is_junit_failure("", printed, "", ()):
        return Outcome(SESSION, "fail", detail=said)
    return Outcome.lost(SESSION, Fault("suite-exit", f"{said}. That cannot be told from an error"))
