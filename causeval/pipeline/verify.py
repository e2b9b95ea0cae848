"""Remove each rule, rerun its evals and report which removals were caught."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from causeval.authoring.suggest import suggest
from causeval.changes.baseline import check_against, read_baseline, with_detectors_of
from causeval.changes.lock.keeper import LockKeeper
from causeval.changes.lock.links import with_locked_links
from causeval.errors import UsageError
from causeval.mapper.links import rejected_pairs
from causeval.model.base import Notice, Usage
from causeval.model.budget import Budget, unknown_price
from causeval.model.report import Estimate, Report, Shard, credible
from causeval.model.rules import Rule, RuleFinder
from causeval.model.runner import Runner
from causeval.pipeline import execution, watching
from causeval.pipeline.accepted import with_accepted
from causeval.pipeline.assemble import Verification, assemble, publish
from causeval.pipeline.estimate import estimate, own_calls
from causeval.pipeline.forecast import forecast
from causeval.pipeline.mutations import ProjectMutations
from causeval.pipeline.project import Project, open_models
from causeval.pipeline.shards import Share
from causeval.pipeline.survey import Survey, survey
from causeval.project.options import Options, as_list
from causeval.providers.prices import PlannedCalls
from causeval.verifier.experiment import conduct
from causeval.verifier.lab import Lab, RuleJudge
from causeval.verifier.methods import METHODS
from causeval.verifier.scheduler import Progress

log = logging.getLogger("causeval")

_SHARDS_MAY_DIFFER = (
    "This shard asked the analysis model itself, and merge refuses shards that found different rules. "
    "Use --offline, or give each shard the .causeval/cache of one `causeval scan`."
)


@dataclass(frozen=True)
class _Selection:
    """The rules to verify, and the survey that they come from."""

    survey: Survey
    all_shards: list[Rule]
    rules: list[Rule]
    """This run's share of them."""
    warnings: list[Notice]


class Plan:
    """A verification whose inputs are checked, and which has spent nothing yet."""

    def __init__(self, project: Project, options: Options) -> None:
        self._project, self._options = project, options
        self._models = open_models(project, options)
        self._suite_warnings = execution.check_runner(project, self._models)
        # An inverted rule orders the forbidden act, so the user's own code meets one only on request.
        by_default = project.is_native and METHODS[project.config.causal.method].diagnoses_by_default
        self._diagnose = by_default if options.diagnose is None else options.diagnose
        self._share = None if options.shard is None else Share.parse(options.shard)
        self._baseline = read_baseline(options.baseline, options.config_path, options.settings_from)
        if project.files:
            self._read_prompts()

    def _read_prompts(self) -> None:
        self._keeper = LockKeeper(self._project, self._models, self._options)
        # An analysis model may number the rules differently, so a --rule that is unknown here may still be right.
        self._offline = self._select(survey(self._project, None), lenient=self._models.settings("analysis") is not None)

    @cached_property
    def estimate(self) -> Estimate:
        project, offline = self._project, self._offline
        linked = with_locked_links(offline.survey, project, None)
        bounds_for = partial(
            estimate, project, self._models, linked, diagnose=self._diagnose, has_baseline=bool(self._baseline)
        )
        prior = self._keeper.forecast(offline.survey, self._diagnose)
        found = bounds_for(offline.rules, prior=prior)
        if known := {*prior.detectors, *prior.settled}:
            unknown = [rule for rule in offline.rules if rule.id not in known]
            found = found.model_copy(update={"least": bounds_for(unknown, prior=prior).least})
        if self._options.max_usd is not None and found.most.cost_usd is None and not self._may_be_watched:
            raise unknown_price() if project.calls_model else unknown_price("your runner")
        return found

    @property
    def _may_be_watched(self) -> bool:
        adapter, options = self._project.adapter, self._options
        return bool(adapter and adapter.can_be_watched and not (options.no_watch or options.dask))

    def carry_out(self, announce: Callable[[Estimate], None] | None = None, progress: Progress | None = None) -> Report:
        """`announce` comes after every check of the inputs, and before the first call."""
        store, ledger = self._project.store, self._options.ledger
        if not ledger:
            with store.claimed():
                return self._verify(announce, progress)
        from causeval.suites.scenarios.adapter import chain_report, check_ledger

        check_ledger(Path(ledger))
        with store.claimed():
            report = self._verify(announce, progress)
        chain_report(Path(ledger), report)
        return report

    def _verify(self, announce: Callable[[Estimate], None] | None, progress: Progress | None) -> Report:
        project, models, options = self._project, self._models, self._options
        bounds = self.estimate if project.files else None
        # Everything connects first, so that a missing key costs nothing.
        runner, runner_warnings = execution.choose_runner(project, models)
        judge = execution.rule_judge(project, models) if self._diagnose else None
        analyst = models.analyst
        try:
            if not project.files:
                project = self._take_sent_prompts(runner)
            journal, journal_warnings = execution.open_journal(project, runner, options.resume)
            bounds = bounds or self.estimate
            self._take_first_pass(runner)
            project, runner = with_accepted(project, models, runner)
            if project is not self._project:
                self._project = project
                self._read_prompts()
            expected = self._forecast(runner, bounds)
            if announce:
                announce(expected)
        except BaseException:
            runner.close()
            raise

        budget = self._budget(runner, expected)
        if analyst:
            analyst.budget = budget
        selection = self._select(survey(project, analyst)) if analyst else self._offline
        shard = self._shard(selection, runner)
        lab = self._lab(selection, runner, judge)
        keeper, baseline, is_gate = self._keeper, self._baseline, options.fail_on == "threshold"

        foreseen = (expected.forecast or expected.expected or expected.least).executions + len(runner.listing_run)
        steady = (lambda done, _: progress(done, foreseen)) if progress else None
        with execution.scheduling(project, models, runner, steady, budget, journal, options.dask) as scheduler:
            scheduler.stopped_by = (analyst.fatal if analyst else None) or watching.refusal_of(project)
            lab = replace(lab, prior=with_detectors_of(baseline, lab, keeper.prior(selection.survey, lab)))
            conclusions = keeper.complete(conduct(lab, scheduler))
            check = check_against(baseline, conclusions.results, lab, scheduler, is_gate) if baseline else None

        other_shards = {rule.id for rule in selection.all_shards}.difference(lab.selected) if shard else None
        share = keeper.save(conclusions, bool(scheduler.stopped_by), other_shards)
        warnings = self._suite_warnings + runner_warnings + journal_warnings + selection.warnings + keeper.warnings
        warnings += (check.warnings if check else []) + execution.warnings_from_runs(scheduler) + conclusions.notices
        warnings += watching.warnings_of(project)
        is_partial = len(selection.rules) < len(lab.removable)
        verification = Verification(
            results=conclusions.results,
            # An eval that met only some of the rules never had its chance. Merging shards gives it that.
            idle_evals=conclusions.idle_evals if shard or not is_partial else [],
            runner=runner.name,
            model=models.under_test if project.calls_model else None,
            usage=scheduler.usage + watching.usage_of(project),
            is_cost_known=watching.is_cost_known(project),
            executions=scheduler.executions,
            reused=scheduler.reused,
            is_incomplete=bool(scheduler.stopped_by or (check and check.undecided)),
            partial=is_partial,
            failed_gates=check.failed_gates if check else None,
            shard=shard and shard.model_copy(update={"lock": share}),
            warnings=warnings,
        )
        found = selection.survey.with_measured(conclusions.measured)
        report = assemble(project, models, found, options.fail_on, verification)
        if options.suggest:
            report = suggest(project, models, report, found, options.max_calls, options.max_usd)
        return publish(project, found, report)

    def _select(self, found: Survey, lenient: bool = False) -> _Selection:
        """The rules that --rule, --changed-since and --shard all leave in."""
        options, rules = self._options, found.extraction.rules
        wanted = {rule.id for rule in rules if not rule.ignored}
        warnings: list[Notice] = []
        try:
            finder = RuleFinder(rules)
            wanted &= {finder.require(reference).id for reference in as_list(options.rules)} or wanted
        except UsageError:
            if not lenient:
                raise
        if options.changed_since:
            # These load git, which other runs have no need of.
            from causeval.changes.changed_since import changed_since
            from causeval.changes.history import open_history

            with open_history(options) as history:
                changed, warnings = changed_since(history, options.changed_since, self._project, found)
            wanted &= changed
        selected = [rule for rule in rules if rule.id in wanted]
        return _Selection(found, selected, self._share.take(selected) if self._share else selected, warnings)

    def _take_sent_prompts(self, runner: Runner) -> Project:
        from causeval.pipeline.sent_prompts import with_sent_prompts

        self._project = with_sent_prompts(self._project, runner, list(map(int, as_list(self._options.sent))))
        self._read_prompts()
        return self._project

    @property
    def _own_calls(self) -> list[PlannedCalls]:
        return own_calls(self._project, self._models, self._offline.survey, len(self._offline.rules), self._diagnose)

    def _take_first_pass(self, runner: Runner) -> None:
        project, offline = self._project, self._offline
        if not project.watcher:
            return
        prices = [replace(calls, count=1).cost_usd() for calls in self._own_calls]
        if self._options.max_usd is not None and None in prices:
            raise unknown_price()
        project.watcher.till.budget.expect_price(max(filter(None, prices), default=0))
        links = credible(offline.survey.links, project.config.thresholds.mapping_confidence)
        watching.take_first_pass(project, runner, watching.evals_to_watch(project, runner, offline.rules, links))

    def _forecast(self, runner: Runner, bounds: Estimate) -> Estimate:
        """What a watched suite's verification is likely to take, going by its first pass."""
        project, offline = self._project, self._offline
        if not project.watcher:
            return bounds
        lab = self._lab(offline, runner, None)
        lab = replace(lab, prior=self._keeper.prior(offline.survey, lab))
        return forecast(bounds, project.watcher, runner, lab, self._own_calls, self._options.jobs or 1)

    def _budget(self, runner: Runner, expected: Estimate) -> Budget:
        most, adapter, watcher = expected.most, self._project.adapter, self._project.watcher
        if watcher:
            budget = watcher.till.budget
        else:
            budget = Budget(self._options.max_calls, self._options.max_usd, (most.cost_usd or 0) / max(most.calls, 1))
            budget.settle(0, sum(outcome.executions for outcome in runner.listing_run), Usage())
        if adapter and adapter.adds_unforeseen_runs:
            budget.ceiling = most.calls
        return budget

    def _shard(self, selection: _Selection, runner: Runner) -> Shard | None:
        if self._share is None:
            return None
        if (analyst := selection.survey.analyst) and analyst.meter.usage.requests:
            log.warning(_SHARDS_MAY_DIFFER)
        return self._share.describe(self._project.config, selection.all_shards, runner.identity, bool(self._baseline))

    def _lab(self, selection: _Selection, runner: Runner, judge: RuleJudge | None) -> Lab:
        project, found = self._project, selection.survey
        return Lab(
            rules=found.extraction.rules,
            selected={rule.id for rule in selection.rules},
            eval_ids=[case.id for case in runner.evals],
            links=credible(found.links, project.config.thresholds.mapping_confidence),
            mutations=ProjectMutations(project, found, selection.rules),
            settings=project.config.causal,
            declaring={link.eval_id for link in found.links if link.source == "declared"},
            rejected=rejected_pairs(found.extraction.rules, project.config),
            diagnose=self._diagnose,
            judge=judge,
            reach=watching.follow_rules(project, runner, found.extraction.rules),
        )
