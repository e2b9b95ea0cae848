"""One version of a project, opened so that its suite can run."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, chdir, closing, contextmanager
from dataclasses import replace

from causeval.changes.fingerprints.requests import models_in
from causeval.errors import UsageError
from causeval.files import digest
from causeval.model.base import Notice, Usage
from causeval.model.budget import Budget
from causeval.model.evals import Outcome
from causeval.model.prompt import SEPARATOR
from causeval.model.report import credible
from causeval.model.versions import SuiteUsage
from causeval.pipeline import execution, watching
from causeval.pipeline.accepted import with_accepted
from causeval.pipeline.first_pass import with_first_pass
from causeval.pipeline.mutations import ProjectMutations
from causeval.pipeline.past.fingerprints import loadable
from causeval.pipeline.past.lock_links import with_locked_links
from causeval.pipeline.past.resuming import open_journal
from causeval.pipeline.plan import Plan
from causeval.pipeline.project import Project, load_project, open_models
from causeval.pipeline.sent_prompts import with_more_prompts
from causeval.pipeline.snapshots import take_snapshot
from causeval.pipeline.store import Store
from causeval.pipeline.versions.checkout import Checkout, setting
from causeval.pipeline.versions.user import User
from causeval.project.config import LoadedConfig, load_config
from causeval.project.dot_env import remember_secrets
from causeval.project.options import Options
from causeval.providers.analyst import Analyst
from causeval.suites.skills.finding import as_skills
from causeval.verifier.lab import Lab
from causeval.verifier.runs import Inquiry, ModelCall, Run, Variant
from causeval.verifier.scheduler import Progress


class Side:
    """Making one checks its inputs and connects to its models. `take_first_pass` and `start` follow."""

    def __init__(
        self,
        options: Options,
        budget: Budget,
        user: User,
        stack: ExitStack,
        checkout: Checkout | None = None,
        variables: dict[str, str] | None = None,
        loaded: LoadedConfig | None = None,
    ) -> None:
        self.options = options = checkout.seen_by(options) if checkout else options
        self._stack, self._checkout, self._variables = stack, checkout, variables or {}
        self.label = checkout.export.commit.label if checkout else "the working tree"
        with self.entered():
            loaded = loaded or load_config(options.config_path)
            remember_secrets(loaded.root)
            project = load_project(
                as_skills(options, loaded), loaded, True, None, user.announce_first_pass, budget=budget
            )
            project.fencing.ask = user.accepts_risk
            self.project, self.models = project, open_models(project, options)
            self._warnings = execution.check_runner(project, self.models)
            if options.max_usd is not None and project.files:
                _ = Plan.make(project, self.models, options).bounds
            self.suite_runner, runner_warnings = execution.choose_runner(project, self.models)
        self._warnings += runner_warnings
        stack.enter_context(closing(self.suite_runner))

    @contextmanager
    def entered(self) -> Iterator[None]:
        """The current folder and the environment belong to the whole process, so two sides never run at once."""
        checkout = self._checkout
        try:
            with (
                chdir(checkout.folder if checkout else "."),
                setting(checkout.variables if checkout else self._variables),
            ):
                yield
        except UsageError as error:
            if not checkout:
                raise
            message = (
                f"The suite cannot run at {self.label}. {checkout.export.with_ref_paths(error)}\n"
                "If that commit has no working suite, compare with a later one."
            )
            raise UsageError(message, code=error.code) from None

    def take_first_pass(self) -> None:
        with self.entered():
            self.project = with_first_pass(self.project, self.options, self.suite_runner)

    def add_unsent_prompts(self, other: "Side") -> None:
        """When one agent fails, the next may never be asked. Its prompt was then not found, and was not removed."""
        own, others = (
            {
                SEPARATOR.join(filter(None, (file.path, passage.selector)))
                for file in side.project.files
                for passage in file.passages
            }
            for side in (self, other)
        )
        if self.project.has_found_prompts and own < others:
            unsent = loadable(sorted(others - own), self.project.loaded.root)
            self.project = with_more_prompts(self.project, self.suite_runner, unsent, [])

    def start(self, store: Store, progress: Progress | None, analyst: Analyst | None = None) -> None:
        """`store` knows the ids that the rules have in the user's last report."""
        with self.entered():
            self.project, runner = with_accepted(self.project, self.models, self.suite_runner)
            project, budget = self.project, self.project.budget
            snapshot = take_snapshot(replace(project, store=store), analyst)
            self.snapshot = snapshot = with_locked_links(snapshot, project, None)
            self.suite_runner.identity = digest(self.suite_runner.identity, self._variables)
            journal, journal_warnings = open_journal(project, snapshot, self.suite_runner, self.options.resume)
            self._warnings += journal_warnings
            if not project.watcher:
                budget.settle(0, sum(outcome.executions for outcome in runner.listing_run), Usage())
            self.lab = Lab(
                rules=snapshot.rules,
                selected=(),
                eval_ids=[case.id for case in runner.evals],
                links=credible(snapshot.links, project.config.thresholds.mapping_confidence),
                mutations=ProjectMutations(project, snapshot, ()),
                settings=project.config.causal,
                reach=watching.follow_rules(project, runner, snapshot.rules),
            )
            scheduling = execution.scheduling(project, self.models, runner, progress, budget, journal)
            self.scheduler = self._stack.enter_context(scheduling)
            self.scheduler.stopped_by = watching.refusal_of(project)

    def make(self, runs: Sequence[Run | ModelCall]) -> list[Outcome]:
        def ask() -> Inquiry[list[Outcome]]:
            return (yield runs)

        with self.entered():
            return self.scheduler.run([ask()])[0]

    def run_suite(
        self, variant: Variant, eval_ids: Sequence[str], repetition: int = 1
    ) -> tuple[list[Outcome], SuiteUsage]:
        """The first repetition comes before any other run, and may have been made by the first pass."""
        start = self._spent if repetition > 1 else Usage()
        outcomes = self.make([Run(variant, eval_id, repetition) for eval_id in eval_ids])
        end = self._spent
        is_seen = end.requests > start.requests and not self.scheduler.reused
        has_price = is_seen and watching.is_cost_known(self.project) and end.cost_usd is not None
        replies = [reply for outcome in outcomes for reply in outcome.replies]
        return outcomes, SuiteUsage(
            tests=max(len(outcomes), len(self.scheduler.runner.listing_run)),
            calls=end.requests - start.requests if is_seen else None,
            tool_calls=sum(len(reply.calls) for reply in replies) if replies else None,
            input_tokens=end.input_tokens - start.input_tokens if is_seen else None,
            output_tokens=end.output_tokens - start.output_tokens if is_seen else None,
            cost_usd=round((end.cost_usd or 0) - (start.cost_usd or 0), 8) if has_price else None,
        )

    @property
    def model_names(self) -> list[str]:
        if self.project.calls_model:
            return [self.models.under_test.provider.model]
        return watched_models(self.project)

    @property
    def warnings(self) -> list[Notice]:
        stop = self.scheduler.stopped_by
        found = [*self.project.warnings, *self._warnings, *self.models.notices, *watching.warnings_of(self.project)]
        found += execution.warnings_from_runs(self.scheduler)
        return found + [Notice(code="run-stopped", message=f"The run stopped: {stop}. --resume goes on.")] * bool(stop)

    @property
    def _spent(self) -> Usage:
        return self.scheduler.usage + watching.usage_of(self.project)


def watched_models(project: Project) -> list[str]:
    """Those that the application called in the first pass."""
    watcher = project.watcher
    return (
        sorted(models_in(watcher.application_calls(watcher.first_pass.calls))) if watcher and watcher.first_pass else []
    )
