"""Scenario results in Markdown."""

import json
from collections.abc import Iterator

from causeval.reports.markdown_blocks import document
from causeval.reports.markdown_text import escape, fenced
from causeval.scenarios.results import Judgement, ScenarioReport, ScenarioResult, StepResult
from causeval.scenarios.terminal import score_words, totals_words


def summary(report: ScenarioReport) -> str:
    """The table of results and the warnings, without the steps."""
    blocks = ["# Scenarios", totals_words(report.summary)]
    if report.target:
        blocks.append(f"Target: {escape(report.target.ref)} at `{report.target.commit[:12]}`.")
    rows = [
        [scenario.id, _status(scenario), scenario.claim, scenario.reason or score_words(scenario)]
        for scenario in report.scenarios
    ]
    blocks.append(_table(["Scenario", "Result", "Claim", "Detail"], rows))
    blocks += [f"> Warning: {escape(notice.message)}" for notice in report.warnings]
    return document(blocks)


def render(report: ScenarioReport) -> str:
    sections = (block for result in report.scenarios if result.status != "skipped" for block in _section(result))
    return summary(report) + "".join(f"\n{block}\n" for block in sections)


def _status(result: ScenarioResult) -> str:
    return f"{result.status} (simulated)" if result.is_simulated else result.status


def _section(result: ScenarioResult) -> Iterator[str]:
    yield f"## {escape(result.id)}: {_status(result)}"
    yield f"**{escape(result.product)}** claims: {escape(result.claim)}"
    if result.reason:
        yield escape(result.reason)
    failed_setup, failed_teardown = (
        [check for check in part if not check.passed] for part in (result.setup, result.teardown)
    )
    for step in (*failed_setup, *result.steps, *failed_teardown):
        yield from _step(step)
    if result.agent_summary:
        yield f"The agent says: {escape(result.agent_summary)}"
    if result.judgement:
        yield from _judgement(result.judgement)


def _step(step: StepResult) -> Iterator[str]:
    verdict = "" if step.passed else ": failed, which is allowed" if step.allow_failure else ": failed"
    yield f"### {escape(step.name)}{verdict}"
    if step.description:
        yield escape(step.description)
    body = step.http["body"] if step.http else None
    sent = "" if body is None else f"\n\n{json.dumps(body, ensure_ascii=False)}"
    yield fenced(step.action + sent, "http" if step.http else "sh")
    ending = f"Status {step.status}" if step.http else f"Exit code {step.exit_code}"
    yield (
        escape(step.error)
        if step.exit_code is None and not step.status and step.error
        else f"{ending}, {step.duration_ms} ms."
    )
    for label, text in (("Body" if step.http else "Stdout", step.stdout), ("Stderr", step.stderr)):
        if text.strip():
            yield f"{label}:\n\n{fenced(text)}"
    if step.checks:
        rows = [
            [json.dumps(check.expectation, ensure_ascii=False), "passed" if check.passed else "failed", check.detail]
            for check in step.checks
        ]
        yield _table(["Expectation", "Result", "Found"], rows)


def _judgement(found: Judgement) -> Iterator[str]:
    yield "### Rubric"
    who = "the mock judge, which reads nothing" if found.simulated else f"{found.judge}, {escape(found.model or '')}"
    yield f"Score {found.score:.2f}, threshold {found.threshold:g}. Judge: {who}."
    rows = [
        [
            f"{criterion.id}: {criterion.criterion}",
            f"{criterion.weight:g}",
            "unsure" if criterion.score is None else f"{criterion.score:.2f}",
            criterion.reason + ("" if criterion.confidence is None else f" Confidence {criterion.confidence:.2f}."),
        ]
        for criterion in found.grades
    ]
    yield _table(["Criterion", "Weight", "Score", "Reason"], rows)


def _table(titles: list[str], rows: list[list[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *([escape(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
