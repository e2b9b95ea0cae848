"""A rubric run as one page with no scripts."""

from pathlib import Path, PureWindowsPath

from causeval.reports.html import page_file, page_template, visible
from causeval.reports.wording import count
from causeval.rubrics.results import CaseResult, RubricRun
from causeval.rubrics.wording import SIMULATED, WORST_FIRST, setting, share, spending, urgency
from causeval.text import text_or_json

_FOLDER = Path(__file__).parent / "page"
_SYMBOLS = {"fail": "✕", "error": "?", "review": "!", "pass": "✓", "skipped": "–"}
# The page lists only this many cases, so that it loads quickly. The run file has every case.
_MOST_CASES = 500


def render_run(run: RubricRun) -> str:
    summary = run.summary
    cases = sorted((case for case in run.cases if case.checks), key=_worst)
    page = page_template("rubric.html.j2", _FOLDER).render(
        run=run,
        subject=PureWindowsPath(run.dataset.path or "Rubric run").name,
        summary=summary,
        failed_cases=count(sum(any(check.status == "fail" for check in case.checks) for case in cases), "case"),
        setting=setting(run),
        spending=spending(run, summary),
        simulated=SIMULATED,
        cases=[(case, sorted(case.checks, key=urgency)) for case in cases[:_MOST_CASES]],
        left_out=max(0, len(cases) - _MOST_CASES),
        statuses=WORST_FIRST,
        symbols=_SYMBOLS,
        share=share,
        as_text=text_or_json,
        styles=page_file("base.css") + page_file("rubric.css", folder=_FOLDER),
    )
    return visible(page)


def _worst(case: CaseResult) -> tuple[int, bool]:
    return min(map(urgency, case.checks))
