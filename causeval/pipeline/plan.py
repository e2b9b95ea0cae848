"""What a verification will do and cost, worked out with heuristics and so without a model call."""

from dataclasses import dataclass, replace
from functools import cached_property

from causeval.model.base import Usage
from causeval.model.budget import Budget, Ceiling, unknown_price
from causeval.model.report import Estimate, credible
from causeval.model.runner import Runner
from causeval.model.snapshot import Snapshot
from causeval.pipeline import watching
from causeval.pipeline.effects import depth_of
from causeval.pipeline.estimate import estimate, own_calls
from causeval.pipeline.forecast import forecast
from causeval.pipeline.mutations import ProjectMutations
from causeval.pipeline.past.lock_keeper import LockKeeper
from causeval.pipeline.past.lock_links import with_locked_links
from causeval.pipeline.project import Project
from causeval.pipeline.selection import Selection, select_rules
from causeval.pipeline.snapshots import take_snapshot
from causeval.project.options import Options
from causeval.providers.analyst import Analyst
from causeval.providers.prices import PlannedCalls
from causeval.providers.roles import Models
from causeval.verifier.effects.allowance import Depth
from causeval.verifier.lab import Lab


@dataclass(frozen=True)
class Plan:
    """The rules that a verification will test, from which its estimate, its budget and its lab are built."""

    project: Project
    models: Models
    options: Options
    snapshot: Snapshot
    selection: Selection
    keeper: LockKeeper

    @classmethod
    def make(cls, project: Project, models: Models, options: Options) -> "Plan":
        keeper = LockKeeper(project, models, options)
        snapshot = take_snapshot(project, None)
        # An analysis model may find other rules, so a --rule that is unknown here may still be right.
        selection = select_rules(project, snapshot, options, lenient=models.settings("analysis") is not None)
        return cls(project, models, options, snapshot, selection, keeper)

    @property
    def depth(self) -> Depth:
        return depth_of(self.project, self.options)

    @cached_property
    def bounds(self) -> Estimate:
        """The lower and upper bounds of the cost. Raises UsageError if --max-usd cannot be enforced."""
        project, options, rules = self.project, self.options, self.selection.rules
        linked = with_locked_links(self.snapshot, project, None)
        prior = self.keeper.forecast(self.snapshot)
        found = estimate(project, self.models, linked, rules, self.depth, bool(options.baseline), prior)
        may_be_watched = project.adapter and project.adapter.can_be_watched and not options.no_watch
        if options.max_usd is not None and found.most.cost_usd is None and not may_be_watched:
            raise unknown_price() if project.calls_model else unknown_price("your runner")
        return found

    @property
    def own_calls(self) -> list[PlannedCalls]:
        return own_calls(self.project, self.models, self.snapshot, len(self.selection.rules), self.depth)

    def estimate(self, runner: Runner) -> Estimate:
        """The bounds, with a forecast from the first pass if the suite is watched."""
        if not self.project.watcher:
            return self.bounds
        lab = self.lab(self.snapshot, self.selection, runner)
        watching.prepare_runs(self.project, runner, lab.mutations, lab.removable)
        lab = replace(lab, prior=self.keeper.prior(self.snapshot, lab))
        return forecast(self.bounds, self.project.watcher, runner, lab, self.own_calls, self.options.jobs, self.depth)

    def budget(self, runner: Runner, expected: Estimate) -> Budget:
        """Prepare the command's budget. If the user set no limit, the estimate's ceiling becomes the limit."""
        most, adapter, budget = expected.most, self.project.adapter, self.project.budget
        ceiling = Ceiling() if budget.is_limited else expected.ceiling
        listed = sum(outcome.executions for outcome in runner.listing_run)
        if adapter and adapter.adds_unforeseen_runs:
            ceiling = replace(ceiling, calls=min(ceiling.calls, most.calls - listed))
        if not self.project.watcher:
            budget.expect_price((most.cost_usd or 0) / max(most.calls, 1))
            budget.settle(0, listed, Usage())
        budget.set_ceiling(ceiling)
        return budget

    def lab(
        self,
        snapshot: Snapshot,
        selection: Selection,
        runner: Runner,
        analyst: Analyst | None = None,
    ) -> Lab:
        project = self.project
        return Lab(
            rules=snapshot.rules,
            selected={rule.id for rule in selection.rules},
            eval_ids=[case.id for case in runner.evals],
            links=credible(snapshot.links, project.config.thresholds.mapping_confidence),
            mutations=ProjectMutations(project, snapshot, selection.rules, analyst=analyst),
            settings=project.config.causal,
            declaring={link.eval_id for link in snapshot.links if link.source == "declared"},
            rejected=snapshot.rejected,
            reach=watching.follow_rules(project, runner, snapshot.rules),
        )
