"""The HTML report: one file that needs nothing else. Its template, styles and script are in page/."""

import base64
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import jinja2

from causeval.model.drafts import HEADING
from causeval.model.report import Report
from causeval.reports import overview
from causeval.reports.first_pass import summarise_first_pass
from causeval.reports.html_data import page_data
from causeval.reports.html_prompt import sheets
from causeval.reports.overview import Standing
from causeval.reports.sections import breakdown
from causeval.reports.skill_findings import skill_findings
from causeval.reports.versions.views import view_of
from causeval.reports.wording import count

_FOLDER = Path(__file__).parent / "page"
_STYLES = ("base.css", "prompt.css", "detail.css", "tables.css")
_SCRIPTS = ("parts.js", "differences.js", "search.js", "detail.js", "drafts.js", "tables.js", "main.js")
_SYMBOLS: dict[Standing, str] = {
    "already-broken": "‼",
    "harmful": "‼",
    "blind-spot": "!",
    "not-exercised": "∅",
    "obeyed-anyway": "=",
    "uncovered": "×",
    "pseudo-covered": "!",
    "flaky": "~",
    "indeterminate": "?",
    "causally-covered": "✓",
    "linked": "○",
    "not-run": "–",
}
# A browser would hide these characters, or obey them and reverse the direction of the text.
_UNSEEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def render_html(report: Report) -> str:
    return "".join(html_pieces(report))


def html_pieces(report: Report) -> Iterator[str]:
    statuses = overview.statuses(report)
    states, wordings = Counter(status.standing for status in statuses), overview.standings(report)
    titles = {state: wording.words for state, wording in wordings.items()}
    meanings = {state: wording.meaning for state, wording in wordings.items()}
    table = breakdown(report)
    data = page_data(report, statuses) | {"words": titles, "meanings": meanings, "symbols": _SYMBOLS}
    data |= {"gaps": [status.rule.id for status in overview.work_queue(statuses)], "sections": table and table.rule_ids}
    script = f'"use strict";\n{page_file(*_SCRIPTS)}'
    page = page_template("report.html.j2").generate(
        report=report,
        views=[view_of(result) for result in (report.compare, report.prune) if result],
        subject=overview.subject(report),
        setting=overview.setting(report),
        first_pass=summarise_first_pass(report),
        caveats=overview.caveats(report),
        breakdown=table,
        headline=overview.headline(report),
        trace_note=overview.trace_note(report),
        skill_findings=skill_findings(report),
        meanings=meanings,
        drafts_note=overview.drafts_note(report),
        draft_heading=HEADING,
        figures=overview.figures(report),
        states={state: states[state] for state in titles if states[state]},
        key_of={rule.id: rule.stable_key for rule in report.rules},
        state_of={status.rule.id: status.standing for status in statuses},
        high_risk={rule.id for rule in report.rules if rule.is_high_risk},
        sheets=sheets(report),
        spending=_spending(report),
        words=titles,
        symbols=_SYMBOLS,
        styles=page_file(*_STYLES),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no "<" in it, nothing can end its script element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
    return map(visible, page)


def visible(page: str) -> str:
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], page)


def _spending(report: Report) -> list[str]:
    usage = report.usage
    spent = [count(usage.executions, "eval run")] if usage.executions else []
    if usage.requests and not report.run.replayed:
        spent += [count(usage.requests, "model call"), count(usage.input_tokens + usage.output_tokens, "token")]
        spent.append("cost unknown" if usage.cost_usd is None else f"${usage.cost_usd:.4f}")
    return [*spent, f"{usage.seconds:.1f} s"]


def page_file(*names: str, folder: Path = _FOLDER) -> str:
    return "".join((folder / name).read_text(encoding="utf-8") for name in names)


@cache
def page_template(name: str, folder: Path = _FOLDER) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,
    )
    return environment.from_string(page_file(name, folder=folder))
