"""What `show` and `badge` take from the stored reports. No model is called."""

from contextlib import suppress

from causeval.errors import UsageError
from causeval.files import write_text
from causeval.mapper.lexical import rank
from causeval.model.base import Notice
from causeval.model.evals import Eval
from causeval.model.report import CausalResult, Report
from causeval.model.rules import Rule, RuleFinder
from causeval.pipeline.drafts.draft_files import staging_path
from causeval.pipeline.drafts.suggest import waiting_drafts
from causeval.pipeline.store import Store
from causeval.project.config import LoadedConfig

_MOST_NEAR = 5
_OUTDATED = Notice(
    code="report-outdated",
    message="Drafts were accepted after this run, and it does not count them. Run `causeval verify` again.",
)
_KEYS = ("id", "description", "input", "covers", "vars", "tags")


def rule_evidence(store: Store, name: str) -> tuple[Report, Rule, CausalResult | None]:
    """Find the named rule and its runs. After a scan or a partial run, they come from the last full verification."""
    reports = store.load()
    wanted = RuleFinder(reports[0].rules).require(name)
    for report in reports:
        rules = {rule.id: rule for rule in report.rules if rule.stable_key == wanted.stable_key}
        for result in report.causal_results:
            if result.rule_id in rules and result.classification != "not-run":
                return report, rules[result.rule_id], result
    return (
        reports[0],
        wanted,
        next((result for result in reports[0].causal_results if result.rule_id == wanted.id), None),
    )


def nearest_tests(report: Report, rule: Rule, result: CausalResult | None) -> list[tuple[str, str]]:
    """The ids of the tests that are most related to the rule, each with the reason."""
    evals = [Eval.model_validate({key: value for key, value in case.items() if key in _KEYS}) for case in report.evals]
    alike = [eval_id for eval_id, _ in rank([rule], evals, _MOST_NEAR).get(rule.id, ())] if evals else []
    found: dict[str, str] = {}
    for why, eval_ids in (
        ("It detects the removal.", result.killed_by if result else ()),
        ("It is linked to the rule.", report.credible_links().get(rule.id, ())),
        ("It shares words with the rule.", alike),
        ("It sends the rule to the model.", (result and result.reached_by) or ()),
    ):
        found |= {eval_id: why for eval_id in eval_ids if eval_id not in found}
    return list(found.items())[:_MOST_NEAR]


def with_present_drafts(report: Report, loaded: LoadedConfig, store: Store) -> Report:
    """The report with the current drafts, since `generate` and `review` change them without updating the report."""
    warnings = [_OUTDATED, *report.warnings] if store.outdated.exists() else report.warnings
    drafts = waiting_drafts(staging_path(loaded, store), report)
    # The count also holds the unreviewed evals that stand outside the staging file.
    unreviewed = report.summary.generated_unreviewed - len(report.drafts) + len(drafts)
    summary = report.summary.model_copy(update={"generated_unreviewed": unreviewed})
    return report.model_copy(update={"drafts": drafts, "warnings": warnings, "summary": summary})


def refresh_pages(loaded: LoadedConfig, store: Store, has_new_tests: bool = False) -> None:
    """Render the pages again with the current drafts. A missing or damaged report is left for `verify` to replace."""
    with suppress(UsageError):
        report = store.latest()
        if has_new_tests:
            write_text(store.outdated, "")
        store.render(with_present_drafts(report, loaded, store))


def report_for_badge(store: Store) -> tuple[Report | None, str | None]:
    """The last full verification, and a warning if there is none or it is out of date."""
    verified = store.verified()
    # CI may keep last-verify.json alone from an earlier job.
    now = (verified if verified and not store.report.exists() else store.latest()).run
    if verified is None:
        return None, "No full verification has finished, so the badge shows no coverage. Run `causeval verify`."
    if (now.prompt_hash, now.eval_suite_hash) != (verified.run.prompt_hash, verified.run.eval_suite_hash):
        return (
            verified,
            "The prompt or the evals changed after the verification that the badge shows. Run `causeval verify`.",
        )
    return verified, None
