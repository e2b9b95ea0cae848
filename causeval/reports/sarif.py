"""SARIF 2.1.0: one result on the prompt's lines for each gap."""

import json
import posixpath
import re
from typing import Any
from urllib.parse import quote

from causeval.model.choices import Classification
from causeval.model.report import Report, RulePlace
from causeval.model.rules import Source
from causeval.reports import lists, overview
from causeval.reports.markdown_text import escape
from causeval.reports.overview import GAPS, RuleStatus, clipped
from causeval.reports.screen import harmless
from causeval.reports.wording import wordings

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "low": "note"}
_MAX_QUOTE = 300


def render_sarif(report: Report) -> str:
    places: dict[str, list[RulePlace]] = {}
    for listing in report.listings:
        for place in listing.places:
            places.setdefault(place.rule_id, []).append(place)
    # GitHub ignores suppressions, so an accepted risk would stay an open alert.
    gaps = overview.work_queue(
        status for status in overview.statuses(report) if status.is_gap and not status.rule.accepted_risk
    )
    caveats = overview.caveats(report)
    notifications = [{"level": "note", "message": _message(str(caveat))} for caveat in caveats]
    notifications += [{"level": "warning", "message": _message(line)} for line in lists.warnings(report.warnings).lines]
    checks = [_check(report, verdict) for verdict in GAPS]
    run = {
        "tool": {"driver": {"name": "causeval", "version": report.run.causeval_version, "rules": checks}},
        "invocations": [
            {
                "executionSuccessful": not any(caveat.kind == "incomplete" for caveat in caveats),
                "exitCode": report.exit_code,
                "toolExecutionNotifications": notifications,
            }
        ],
        "columnKind": "unicodeCodePoints",
        "results": [_result(report, status, places.get(status.rule.id, [])) for status in gaps],
        "properties": {"mode": report.run.mode, "replayed": report.run.replayed, "partial": report.run.partial},
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def path_in_repository(report: Report, file: str) -> str:
    """A file's path from the top of the repository, as GitHub wants it. A report's paths start from its config."""
    return posixpath.normpath(posixpath.join(report.project_folder, file))


def _check(report: Report, verdict: Classification) -> dict[str, Any]:
    wording = wordings(report)[verdict]
    return {
        "id": verdict,
        "name": wording.words.title().replace(" ", ""),
        "shortDescription": {"text": wording.words},
        "fullDescription": {"text": wording.meaning},
        "help": {"text": wording.advice, "markdown": wording.advice},
        "defaultConfiguration": {"level": "warning"},
    }


def _result(report: Report, status: RuleStatus, places: list[RulePlace]) -> dict[str, Any]:
    rule = status.rule
    sentences = [
        f'{status.wording.words}: {rule.id} ({rule.severity}) "{clipped(rule.statement, _MAX_QUOTE)}"',
        status.why,
        *status.notes,
        status.advice,
    ]
    if report.run.replayed:
        sentences.append("Replayed from recorded answers.")
    first, *repeats = (
        _location(report, source, places[index] if index < len(places) else None)
        for index, source in enumerate((rule.source, *rule.repeats))
    )
    # An undecided rule is only a note, since an outage says nothing against the rule.
    is_excused = status.result and status.result.undecided
    result = {
        "ruleId": status.state,
        "ruleIndex": GAPS.index(status.state),
        "level": "note" if is_excused else _LEVELS[rule.severity],
        "message": _message(" ".join(sentences)),
        "locations": [first],
        "partialFingerprints": {"stableKey/v1": rule.stable_key},
        "properties": {"id": rule.id, "severity": rule.severity, "type": rule.type},
    }
    if repeats:
        result["relatedLocations"] = [{"id": number} | repeat for number, repeat in enumerate(repeats, start=1)]
    return result


def _location(report: Report, source: Source, place: RulePlace | None) -> dict[str, Any]:
    region = {"startLine": source.line_start, "endLine": source.line_end}
    if place:
        region |= {"startColumn": place.column_start, "endColumn": place.column_end}
    file = {"uri": quote(path_in_repository(report, source.file)), "uriBaseId": "%SRCROOT%"}
    return {"physicalLocation": {"artifactLocation": file, "region": region}}


def _message(text: str) -> dict[str, str]:
    """A SARIF message, escaped because even in SARIF's plain text brackets make a link and braces a placeholder."""
    forms = {"text": re.sub(r"[\\\[\]]", r"\\\g<0>", harmless(" ".join(text.split()))), "markdown": escape(text)}
    return {form: re.sub("[{}]", r"\g<0>\g<0>", content) for form, content in forms.items()}
