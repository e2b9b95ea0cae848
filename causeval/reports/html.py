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
from causeval.reports import lists, overview
from causeval.reports.html_data import page_data
from causeval.reports.html_prompt import drawn_messages
from causeval.reports.sections import breakdown
from causeval.reports.versions.views import view_of
from causeval.reports.wording import wordings

_FOLDER = Path(__file__).parent / "page"
_STYLES = ("base.css", "prompt.css", "detail.css", "tables.css")
_SCRIPTS = ("parts.js", "differences.js", "search.js", "detail.js", "drafts.js", "tables.js", "main.js")
# A browser would hide these characters, or obey them and reverse the direction of the text.
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def render_html(report: Report) -> str:
    return "".join(html_pieces(report))


def html_pieces(report: Report) -> Iterator[str]:
    statuses = overview.statuses(report)
    states, table = Counter(status.standing for status in statuses), breakdown(report)
    data = page_data(report, statuses, table)
    script = f'"use strict";\n{page_file(*_SCRIPTS)}'
    page = page_template("report.html.j2").generate(
        report=report,
        views=[view_of(result) for result in (report.compare, report.prune) if result],
        overview=overview,
        lists=lists,
        wordings=wordings(report),
        breakdown=table,
        draft_heading=HEADING,
        states={state: states[state] for state in wordings(report) if states[state]},
        key_of={rule.id: rule.stable_key for rule in report.rules},
        state_of={status.rule.id: status.standing for status in statuses},
        high_risk={rule.id for rule in report.rules if rule.is_high_risk},
        sheets=drawn_messages(report),
        styles=page_file(*_STYLES),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # Escape every "<", so that no text in the data can close the script element that holds it.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
    return map(visible, page)


def visible(page: str) -> str:
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], page)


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
