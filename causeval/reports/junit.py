"""JUnit XML: a suite for each prompt file, and a test case for each rule."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from causeval.model.report import Report
from causeval.reports import lists, overview
from causeval.reports.overview import RuleStatus, clipped
from causeval.reports.sarif import path_in_repository
from causeval.reports.screen import harmless

_MAX_NAME = 200
_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(report: Report) -> str:
    title = ", ".join([f"causeval {report.run.mode}", *overview.qualifiers(report)])
    failing = lists.tests_not_passing(report)
    remarks = [failing.title, *failing.lines] if failing.lines else []
    remarks += [*map(str, overview.caveats(report)), *lists.warnings(report.warnings).lines]
    by_file: dict[str, list[RuleStatus]] = {}
    for status in overview.statuses(report):
        by_file.setdefault(path_in_repository(report, status.rule.source.file), []).append(status)
    root = Element("testsuites", name=title, time=str(report.usage.seconds))
    for file, rules in by_file.items():
        suite = SubElement(root, "testsuite", name=_plain(f"{file} ({title})"), timestamp=report.run.started_at[:19])
        suite.extend(_case(_plain(file), status) for status in rules)
        if remarks:
            SubElement(suite, "system-out").text = _lines(remarks)
        _count(suite)
    _count(root)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _case(file: str, status: RuleStatus) -> Element:
    rule, result = status.rule, status.result
    # CI services track a test by its name, so the name holds the stable key. Ids shift whenever a rule is added.
    name = _plain(f"{clipped(rule.statement, _MAX_NAME)} [{rule.stable_key}]")
    case = Element("testcase", name=name, classname=file, file=file, line=str(rule.source.line_start))
    message = f"{status.wording.words}: {rule.id} ({rule.severity}). {status.why}"
    lines = [message, *status.notes, status.advice]
    if result and result.violating_output:
        lines += ["An output that breaks the rule and still passed:", result.violating_output]
    if status.state == "not-run" or (status.is_gap and rule.accepted_risk):
        SubElement(case, "skipped", message=_plain(" ".join([message, *status.notes])))
    elif status.is_gap:
        kind = "error" if status.state == "indeterminate" else "failure"
        problem = SubElement(case, kind, message=_plain(message), type=status.state)
        problem.text = _lines([*lines, result.diff if result else ""])
    else:
        SubElement(case, "system-out").text = _lines(lines)
    return case


def _count(parent: Element) -> None:
    parent.set("tests", str(len(parent.findall(".//testcase"))))
    for attribute, tag in _COUNTED.items():
        parent.set(attribute, str(len(parent.findall(f".//{tag}"))))


def _lines(lines: Sequence[str]) -> str:
    return _plain("\n".join(filter(None, lines)))


def _plain(text: str) -> str:
    # XML cannot hold U+FFFE or U+FFFF. And Jenkins and GitLab would publish any file that an [[ATTACHMENT| marker
    # names.
    return re.sub("[\ufffe\uffff]", "\ufffd", harmless(text)).replace("[[ATTACHMENT|", "[ [ATTACHMENT|")
