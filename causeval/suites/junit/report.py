"""Read the outcomes in a JUnit report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from causeval.errors import Fault
from causeval.files import MAX_INPUT_BYTES, MEGABYTE
from causeval.model.evals import Outcome
from causeval.redact import excerpt
from causeval.suites.failures import is_junit_failure, is_listed
from causeval.suites.workdir import Workdir

# Surefire keeps a test's further attempts inside its case. A flaky test passed in the end.
_RERUNS = ("rerunFailure", "rerunError")
_OTHER_ATTEMPTS = (*_RERUNS, "flakyFailure", "flakyError")


def read_report(
    files: Sequence[Path], exit_code: int, workdir: Workdir, failure_exceptions: Sequence[str]
) -> Iterator[tuple[str, Outcome]]:
    """Each test's name without its class, and its outcome."""
    attempts: dict[str, list[Outcome]] = {}
    names = {}
    for eval_id, cases in (pair for file in files for pair in _cases(file, workdir)):
        outcome = _outcome(eval_id, cases[-1], workdir, failure_exceptions)
        runs = sum(1 + sum(child.tag in _OTHER_ATTEMPTS for child in case) for case in cases)
        attempts.setdefault(eval_id, []).append(replace(outcome, executions=runs))
        names[eval_id] = cases[-1].get("name", "").strip()
    return ((names[eval_id], _merge_same_name(outcomes, exit_code)) for eval_id, outcomes in attempts.items())


def _cases(file: Path, workdir: Workdir) -> Iterator[tuple[str, list[Element]]]:
    """Each test with its attempts."""
    if file.stat().st_size > MAX_INPUT_BYTES:
        raise Fault("output-too-large", f"its report passed the limit of {MAX_INPUT_BYTES // MEGABYTE} MB")
    try:
        root = ElementTree.fromstring(file.read_bytes().lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise Fault("report-broken", f"its report is not XML ({error})") from None
    suites = {case: suite.get("name", "") for suite in root.iter("testsuite") for case in suite.findall("testcase")}
    # pytest's tests have unique names, so in its reports a repeated name is a rerun.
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
    """One outcome for the cases with one name, which Gradle and gotestsum write for each attempt of a test.

    Tools rerun only a test that did not pass, so any other repeat is two tests with one name, and is no evidence.
    """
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
    # Java's tools report every exception as an error, even one that the user has listed as a failure.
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
