"""Run any command that writes a JUnit report. Its test cases are the evals."""

import os
import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from causeval import process
from causeval.errors import Fault, UsageError
from causeval.files import MAX_INPUT_BYTES, MEGABYTE
from causeval.model.base import Notice
from causeval.model.evals import Eval, Outcome
from causeval.redact import excerpt
from causeval.suites.base import ProjectUnderTest
from causeval.suites.copy_runner import CopyRunner
from causeval.suites.failures import is_junit_failure, is_listed
from causeval.suites.junit.exit_code import is_unexplained, with_exit_code
from causeval.suites.workdir import Workdir

_PLACEHOLDER = "{junit}"
# Surefire keeps a test's further attempts inside its case. A flaky test passed in the end.
_RERUNS = ("rerunFailure", "rerunError")
_OTHER_ATTEMPTS = (*_RERUNS, "flakyFailure", "flakyError")


class JunitRunner(CopyRunner):
    name = "junit"
    wiring_advice = (
        "Likely causes: the tests load the prompt by an absolute path or from a built bundle, or they replay "
        "recorded answers. Have them read the file at CAUSEVAL_PROMPT_PATH."
    )

    def __init__(self, command: str, project: ProjectUnderTest) -> None:
        check_command(command)
        super().__init__(project, project.root, [], command)
        self.name = f"junit {self.identity[:12]}"
        self.command = command
        self.always_exits_badly = False
        self.case_names: dict[str, str] = {}
        """By eval id, the test's name without its class."""

    def list_evals(self) -> list[Notice]:
        """Only a run can name the tests. Its results serve as the first baseline."""
        self.take_first_pass([])
        self.evals = [Eval(id=outcome.eval_id) for outcome in self.listing_run]
        return []

    def executes(self, eval_ids: Sequence[str]) -> Sequence[str]:
        """A command cannot be told which tests to run."""
        return [outcome.eval_id for outcome in self.listing_run for _ in range(outcome.executions)]

    def unreached(self, eval_ids: Sequence[str]) -> Mapping[str, str]:
        """What the command's tests read cannot be seen, so one test's detection speaks for no other."""
        return dict.fromkeys(eval_ids, self.wiring_advice)

    def execute(self, workdir: Workdir, eval_ids: Sequence[str]) -> Mapping[str, Outcome]:
        return self.judge_run(workdir, self.command)

    def read_run(self, workdir: Workdir, command: str) -> tuple[process.Finished, dict[str, Outcome]]:
        report = workdir.scratch / "junit.xml"
        for mark in ('"', "'", ""):
            command = command.replace(mark + _PLACEHOLDER + mark, quoted(str(report)))
        finished = workdir.call(command)
        # Maven and Gradle take a folder.
        files = sorted(report.rglob("*.xml")) if report.is_dir() else [report] if report.is_file() else []
        if not files:
            said = workdir.last_words(finished, hidden=command)
            message = f"it exited with code {finished.exit_code} and wrote no report" + (f": {said}" if said else "")
            raise Fault("report-missing", message, fatal=finished.exit_code in process.COMMAND_NOT_FOUND)
        attempts: dict[str, list[Outcome]] = {}
        for eval_id, cases in (pair for file in files for pair in _cases(file, workdir)):
            outcome = _outcome(eval_id, cases[-1], workdir, self.project.settings.failure_exceptions)
            runs = sum(1 + sum(child.tag in _OTHER_ATTEMPTS for child in case) for case in cases)
            self.case_names.setdefault(eval_id, cases[-1].get("name", "").strip())
            attempts.setdefault(eval_id, []).append(replace(outcome, executions=runs))
        return finished, {
            eval_id: _merge_same_name(outcomes, finished.exit_code) for eval_id, outcomes in attempts.items()
        }

    def judge_run(self, workdir: Workdir, command: str) -> Mapping[str, Outcome]:
        """The report of a whole run, together with its exit code."""
        finished, found = self.read_run(workdir, command)
        if not is_unexplained(finished, found) or self.always_exits_badly:
            return found
        if self.listing_run:
            return with_exit_code(found, finished, workdir.last_words(finished, hidden=command))
        self.always_exits_badly = True
        message = (
            f"The command exits with code {finished.exit_code} on the original prompt, so only its report counts. "
            "Mend that failure to have the exit code count too."
        )
        notice = Notice(code="suite-verdict-unused", message=message)
        return {eval_id: replace(outcome, notices=(notice,)) for eval_id, outcome in found.items()}


def quoted(word: str) -> str:
    return subprocess.list2cmdline([word]) if os.name == "nt" else shlex.quote(word)


def check_command(command: str) -> None:
    if _PLACEHOLDER not in command:
        raise UsageError(
            "--junit-command needs {junit} where the report's path goes, "
            'as in "npx vitest run --reporter=junit --outputFile={junit}".'
        )


def _cases(file: Path, workdir: Workdir) -> Iterator[tuple[str, list[Element]]]:
    """Each test with its attempts."""
    if file.stat().st_size > MAX_INPUT_BYTES:
        raise Fault("output-too-large", f"its report passed the limit of {MAX_INPUT_BYTES // MEGABYTE} MB")
    try:
        root = ElementTree.fromstring(file.read_bytes().lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise Fault("report-broken", f"its report is not XML ({error})") from None
    suites = {case: suite.get("name", "") for suite in root.iter("testsuite") for case in suite.findall("testcase")}
    # No two of pytest's tests share a name, so there a repeated name is a rerun.
    is_pytest = root.get("name") == "pytest tests" or set(suites.values()) == {"pytest"}
    named: dict[str, list[Element]] = {}
    for case in root.iter("testcase"):
        name, group = case.get("name", "").strip(), case.get("classname", "").strip()
        # node:test gives every case the class "test".
        group = suites.get(case, "") if group in ("", "test") else group
        if name:
            named.setdefault(workdir.readable(name if group in ("", name) else f"{group}::{name}"), []).append(case)
    for eval_id, cases in named.items():
        yield from [(eval_id, cases)] if is_pytest else [(eval_id, [case]) for case in cases]


def _merge_same_name(outcomes: Sequence[Outcome], exit_code: int) -> Outcome:
    """Gradle and gotestsum write a case for each attempt. A tool reruns only what did not pass."""
    *earlier, last = outcomes
    is_rerun = all(attempt.status != "pass" for attempt in earlier) and (last.status != "pass" or exit_code == 0)
    if earlier and not is_rerun:
        last = Outcome.lost(last.eval_id, Fault("test-repeated", "several test cases have this name. Rename one"))
    return replace(last, executions=sum(outcome.executions for outcome in outcomes))


def _outcome(eval_id: str, case: Element, workdir: Workdir, listed: Sequence[str]) -> Outcome:
    def said(element: Element) -> str:
        return excerpt(workdir.readable(element.get("message") or element.text or element.get("type") or element.tag))

    # As under --pytest, the last attempt counts.
    problems = [child for child in case if child.tag in _RERUNS][-1:] or case.findall("error") + case.findall("failure")
    # Java's tools call every exception an error, a listed one too.
    failures = [
        problem
        for problem in problems
        if problem.tag.lower().endswith("failure") or is_listed(problem.get("type", ""), listed)
    ]
    thrown = [
        failure
        for failure in failures
        if not is_junit_failure(
            failure.get("type", ""), failure.get("message", ""), "".join(failure.itertext()), listed
        )
    ]
    if errors := [problem for problem in problems if problem not in failures] + thrown:
        return Outcome.lost(eval_id, Fault("test-error", f"the test broke: {said(errors[0])}"))
    if case.find("skipped") is not None or case.get("status", "").lower() in ("skipped", "notrun", "disabled"):
        return Outcome.lost(eval_id, Fault("test-skipped", "the test was skipped"))
    return Outcome(eval_id, "fail", detail=said(failures[0])) if failures else Outcome(eval_id, "pass")
