"""The last two stages of a job: assemble its report, then redact and store it."""

import time
from dataclasses import dataclass, field

from causeval.files import digest
from causeval.model.base import Notice, Usage
from causeval.model.changes import Changes
from causeval.model.choices import FailOn
from causeval.model.report import CausalResult, FirstPassResults, Report, RunInfo, Shard, Spending, credible
from causeval.model.snapshot import Snapshot
from causeval.pipeline.drafts.suggest import annotate
from causeval.pipeline.project import Project
from causeval.pipeline.rule_ids import remember_ids
from causeval.pipeline.sent_prompts import sent_texts
from causeval.providers.analyst import Analyst
from causeval.providers.client import Client
from causeval.providers.roles import Models
from causeval.redact import redact_data
from causeval.reports.coverage import Coverage, exit_code, unproven_rules
from causeval.reports.found import found_prompts
from causeval.reports.listings import folder_in_repository, list_prompts
from causeval.version import __version__


@dataclass(frozen=True)
class Verification:
    """What `verify` adds to the report of a scan. The defaults are those of a scan."""

    results: list[CausalResult] | None = None
    first_pass: FirstPassResults | None = None
    idle_evals: list[str] = field(default_factory=list)
    runner: str | None = None
    model: Client | None = None
    usage: Usage = field(default_factory=Usage)
    is_cost_known: bool = True
    executions: int = 0
    reused: int = 0
    is_incomplete: bool = False
    partial: bool = False
    used_lock: bool = False
    has_baseline: bool = False
    """Whether --baseline was given. Its gates replace the usual gates."""
    shard: Shard | None = None
    warnings: list[Notice] = field(default_factory=list)


def assemble(
    project: Project,
    models: Models,
    snapshot: Snapshot,
    fail_on: FailOn | None,
    verification: Verification | None = None,
    changes: Changes | None = None,
) -> Report:
    config, analyst = project.config, models.analyst
    verification = verification or Verification()
    results = verification.results
    run = _run_info(project, analyst, fail_on, verification)
    linked = credible(snapshot.links, config.thresholds.mapping_confidence)
    coverage = Coverage(snapshot.rules, linked, results, unproven_rules(snapshot.links, config.thresholds))
    failed = coverage.failed_gates(config.thresholds, run.partial) if fail_on == "threshold" else []
    incomplete = any(result.undecided for result in results or ()) or bool(analyst and analyst.fatal)
    incomplete |= verification.is_incomplete
    if changes and fail_on == "threshold":
        failed = changes.failed_gates + ([] if verification.has_baseline else failed)
    usage = verification.usage + (analyst.meter.usage if analyst else Usage())
    warnings = [*project.warnings, *models.notices, *snapshot.warnings]
    warnings += verification.warnings + (analyst.notices if analyst else [])
    return Report(
        run=run,
        summary=coverage.summary(len(project.suite.evals), project.suite.unreviewed),
        first_pass=verification.first_pass,
        project_folder=folder_in_repository(project.loaded.root),
        prompts=found_prompts(project.files, snapshot.occurrences),
        sent_texts=sent_texts(project),
        rules=snapshot.rules,
        non_rules=snapshot.non_rules,
        evals=[{"expected": {}} | case.model_dump(exclude_unset=True) for case in project.suite.evals],
        mappings=snapshot.links,
        causal_results=results or [],
        idle_evals=verification.idle_evals,
        changes=changes,
        usage=Spending(
            reused=verification.reused,
            executions=verification.executions,
            requests=usage.requests,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            # The cost of a user's runner is known only if all its calls were watched.
            cost_usd=usage.cost_usd if verification.is_cost_known else None,
            seconds=round(time.monotonic() - project.started, 3),
        ),
        warnings=list(dict.fromkeys(warnings)),
        failed_gates=failed,
        exit_code=exit_code(failed, incomplete, fail_on),
    )


def publish(project: Project, snapshot: Snapshot, report: Report) -> Report:
    report = Report.model_validate(redact_data(annotate(project, report).model_dump()))
    # Listings redact themselves, since their offsets must count the redacted text.
    report = report.model_copy(update={"listings": list_prompts(project.files, snapshot.occurrences)})
    project.store.save(report)
    if not project.is_shard:
        remember_ids(snapshot.rules, snapshot.files, project.store.rule_ids)
    return report


def _run_info(project: Project, analyst: Analyst | None, fail_on: FailOn | None, verification: Verification) -> RunInfo:
    causal = project.config.causal
    analysis = analyst.asker.client if analyst and analyst.answered else None
    has_run = verification.results is not None
    model = verification.model if has_run else analysis
    return RunInfo(
        mode="verify" if has_run else "scan",
        causeval_version=__version__,
        started_at=project.started_at.isoformat(timespec="seconds"),
        prompt_hash=project.prompt_hash,
        eval_suite_hash=digest([case.model_dump(exclude_defaults=True) for case in project.suite.evals]),
        provider=model.settings.type if model else None,
        model=model.provider.model if model else None,
        runner=verification.runner,
        method=causal.method if has_run else None,
        mutation=causal.mutation_type if has_run else None,
        thresholds=project.config.thresholds.model_dump() | causal.verdict_thresholds(),
        analysis=analysis.provider.model if analysis else "offline",
        replayed=bool(model and model.settings.type == "fixture"),
        used_lock=verification.used_lock,
        partial=verification.partial,
        fail_on=fail_on,
        shard=verification.shard,
        commands=project.commands,
        commands_in_project=project.commands_in_project,
    )
