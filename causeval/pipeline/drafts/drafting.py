"""Give the draft loop its models, budget and scheduler. `generate` and --suggest share this."""

import logging
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from causeval.authoring import needs
from causeval.authoring.cases import CaseBuilder
from causeval.authoring.draft_loop import MALFORMED, DraftLoop, DraftPlan
from causeval.authoring.drafter import Drafter
from causeval.authoring.objections import input_key
from causeval.authoring.proof import DraftRunner, Prover
from causeval.authoring.staging import provenance_of, read_staged, stage
from causeval.cache import Cache
from causeval.errors import UsageError
from causeval.model.base import Notice, Usage
from causeval.model.budget import Budget, unknown_price
from causeval.model.config import ProviderConfig
from causeval.model.drafts import Provenance
from causeval.model.evals import Eval
from causeval.model.report import Report, credible
from causeval.model.rules import Rule, RuleFinder
from causeval.model.snapshot import Snapshot
from causeval.pipeline import execution
from causeval.pipeline.drafts.draft_files import prompt_hash, staging_path
from causeval.pipeline.drafts.environment import DraftEnvironment
from causeval.pipeline.mutations import ProjectMutations
from causeval.pipeline.project import Project
from causeval.project.evals import load_suite
from causeval.providers.prices import FEWEST_BYTES_PER_TOKEN, GUESSED_ANSWER_TOKENS, PlannedCalls
from causeval.providers.recordings import CHOOSE_A_MODEL
from causeval.providers.roles import Models
from causeval.providers.structured import Asker
from causeval.simulation.defaults import with_defaults
from causeval.suites.native.runner import check_suite
from causeval.text import first_few
from causeval.verifier.effects.answers import user_text
from causeval.verifier.lab import Lab
from causeval.verifier.scheduler import Progress, Scheduler

if TYPE_CHECKING:
    from causeval.suites.watching.replaying import Replays

log = logging.getLogger("causeval")

_SECONDS_BETWEEN_SAVES = 5


@dataclass
class DraftingJob:
    """Drafts and proves evals. It keeps no journal and saves no report, so the results of `verify` are untouched."""

    project: Project
    models: Models
    prove: bool
    replays: "Replays | None" = None
    left_out: Collection[str] = ()
    """The ids of rules that get no drafts."""
    plans: list[DraftPlan] = field(default_factory=list)
    kept: list[Eval] = field(default_factory=list)
    discarded: dict[str, int] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    executions: int = 0
    seconds: float = 0
    is_incomplete: bool = False
    warnings: list[Notice] = field(default_factory=list)
    _saved: int = 0
    _saved_at: float = 0

    def __post_init__(self) -> None:
        self.path: Path = staging_path(self.project.loaded, self.project.store)
        self._environment = DraftEnvironment(self.project, self.models, self.replays)
        if not (self.models.settings("analysis") or self._environment.has_model):
            raise UsageError(f"There is no model to draft evals with. Choose one:\n{CHOOSE_A_MODEL}")
        if self.prove and not self._environment.has_model:
            self.prove = False
            self._warn("drafts-not-proven", "There is no model to run the drafts on. Set `provider` to prove them.")

    @cached_property
    def drafter(self) -> Drafter:
        project, client = self.project, self._environment.drafting_model()
        prompt = CaseBuilder(project.files, (), (), project.config).prompt
        # The replies are not cached, since a user who asks again wants a different draft.
        return Drafter(Asker(client, Cache(), "the drafter"), prompt)

    def budget(self) -> Budget:
        """The command's budget, with the expected price of a call set."""
        client, budget = self.drafter.client, self.project.budget
        roles: list[ProviderConfig | None] = [client.settings]
        roles += [self.models.settings("provider"), self.models.settings("judge")] if self.prove else []
        roles += [self.replays.borrowed_model().settings] if self.replays else []
        prompt = sum(len(text.encode()) for text in self.project.texts.values()) // FEWEST_BYTES_PER_TOKEN
        planned = [
            PlannedCalls(role, 1, prompt + GUESSED_ANSWER_TOKENS, GUESSED_ANSWER_TOKENS) for role in roles if role
        ]
        prices = [call.cost_usd() for call in planned] if budget.limits_dollars else []
        if None in prices:
            raise unknown_price()
        budget.expect_price(max(filter(None, prices), default=0))
        return budget

    def carry_out(
        self,
        found: Snapshot,
        named: Sequence[Rule],
        reports: Sequence[Report],
        budget: Budget,
        progress: Progress | None,
    ) -> None:
        project, config, rules = self.project, self.project.config, found.rules
        staged = read_staged(self.path)
        self.plans = needs.plan_drafts(
            rules,
            named,
            credible(found.links, config.thresholds.mapping_confidence),
            project.suite.evals,
            needs.verdicts(reports),
            staged,
            prompt_hash(project),
            config.generate.cases_per_rule,
        )
        self.plans = [plan for plan in self.plans if plan.rule.id not in self.left_out]
        self.plans = [plan for plan in self.plans if plan.kinds or self.prove]
        if self.prove and (unsent := [plan.rule.id for plan in self.plans if not self._environment.can_run(plan.rule)]):
            self._warn(
                "drafts-not-proven",
                f"No test sends {first_few(unsent)}, so there is no request to try a draft on. Set `provider`.",
            )
            self.plans = [plan for plan in self.plans if plan.rule.id not in unsent]
        if not self.plans:
            return
        if self.prove:
            self._check_untried()
        runner = DraftRunner(partial(self._environment.runner_for, RuleFinder(rules)))
        tested = self._environment.model_name if self.prove else None
        loop = DraftLoop(
            CaseBuilder(project.files, rules, self._environment.native_evals, config),
            self.drafter,
            Prover(self._lab(found), runner) if self.prove else None,
            self._environment.inputs_for,
            self._environment.has_judge,
            self._keep,
            Provenance(model=tested, prompt_hash=prompt_hash(project)),
            {input_key(user_text(case)) for case in staged if provenance_of(case).review == "rejected"},
        )
        log.info("Drafting with %s", self.drafter.client.provider.model)
        started = time.monotonic()
        try:
            with execution.scheduling(project, self.models, runner, progress, budget) as scheduler:
                scheduler.run([loop.fill_variables()])
                scheduler.run([loop.draft_rule(plan) for plan in self.plans])
        finally:
            self._save()
        self.usage, self.executions, self.discarded = scheduler.usage, scheduler.executions, dict(loop.discarded)
        self.seconds = time.monotonic() - started
        self.warnings += execution.warnings_from_runs(scheduler)
        self._explain(scheduler, bool(staged))

    def _lab(self, found: Snapshot) -> Lab:
        """The lab for proving drafts. It always uses control runs, whatever method the project verifies by."""
        rules, causal = found.rules, self.project.config.causal
        settings = causal.model_copy(update={"method": "adaptive", "mutation_type": "removal", "controls": True})
        mutations = ProjectMutations(self.project, found, rules)
        return Lab(rules, (), (), {}, mutations, settings)

    def _check_untried(self) -> None:
        """Validate the staged drafts that still need a proof, since someone may have edited them."""
        if cases := [with_defaults(case, self.project.config) for plan in self.plans for case in plan.untried]:
            check_suite(replace(load_suite([self.path]), evals=cases), self.project.texts)

    def _keep(self, rule: Rule, case: Eval) -> None:
        self.kept.append(self._environment.placed(rule, case))
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self._save()

    def _save(self) -> None:
        if unsaved := self.kept[self._saved :]:
            stage(self.path, unsaved)
            self.models.save_recordings()
        self._saved, self._saved_at = len(self.kept), time.monotonic()

    def _explain(self, scheduler: Scheduler, had_drafts: bool) -> None:
        lost = [outcome for outcome in scheduler.outcomes.values() if outcome.status == "no-evidence"]
        errors = [outcome for outcome in lost if outcome.fault not in ("not-recorded", "truncated", "unparseable")]
        if self._environment.unrecorded and not (self.kept or had_drafts):
            raise self._environment.unrecorded[0]
        if self._environment.unrecorded:
            message = "The recordings end here. To draft or prove more, choose a model, such as --provider local."
            self._warn("drafts-not-recorded", message)
        if fault := scheduler.stopped_by:
            cause = fault.message.rstrip(".")
            self._warn("drafting-stopped", f"Drafting stopped early: {cause}. `causeval generate` goes on from here.")
        elif errors:
            message = f"{len(errors)} of the calls gave no answer. Run `causeval generate` again."
            self._warn("runs-lost", f"{message} First: {errors[0].detail}")
        only_malformed = not self.kept and set(self.discarded) == {MALFORMED}
        untried = any(self.prove and case.causeval and not case.causeval.model for case in self.kept)
        self.is_incomplete = bool(fault or only_malformed or (errors and (untried or not self.kept)))

    def _warn(self, code: str, message: str) -> None:
        self.warnings.append(Notice(code=code, message=message))
