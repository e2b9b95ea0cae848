"""Where drafts are run: on a suite's own watched requests, or else on the config's model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from causeval.authoring.cases import data_of
from causeval.authoring.draft_loop import DraftInput
from causeval.errors import Fault, UsageError
from causeval.model.evals import Eval, Outcome, SkillEval
from causeval.model.prompt import SENT_SUFFIX, PromptTexts, skill_of
from causeval.model.rules import Rule, RuleFinder
from causeval.model.runner import Runner
from causeval.pipeline.effects import suite_tool
from causeval.pipeline.project import Project
from causeval.prompts.loading import reader_for
from causeval.providers.base import Provider, Reply, Request
from causeval.providers.client import Client
from causeval.providers.judges.chat import ChatJudge
from causeval.providers.roles import Models
from causeval.simulation.defaults import with_defaults
from causeval.suites.native.runner import NativeRunner
from causeval.verifier.effects.answers import user_text
from causeval.verifier.effects.assertion_text import assertion_for

if TYPE_CHECKING:
    from causeval.suites.watching.replaying import Opening, Replays

_KEYS_THAT_SEND = ("input", "messages", "turns", "vars", "tools", "simulation")


@dataclass
class _ReplayWithGaps:
    """A replayed model for which a missing recording loses one draft and not the whole run.

    Recordings run out as soon as someone edits or rejects a draft.
    """

    replay: Provider
    model: str
    misses: list[UsageError]

    def send(self, request: Request) -> Reply:
        try:
            return self.replay.send(request)
        except UsageError as error:
            self.misses.append(error)
            raise Fault("not-recorded", "it is not in the recordings") from None


class _OneSkillRunner(NativeRunner):
    """Runs evals with one skill's files only, since a skill's cases never see another skill."""

    skill: str | None = None

    def run(self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int) -> list[Outcome]:
        own = {name: text for name, text in prompts.items() if skill_of(name, prompts) == self.skill}
        return super().run(own, eval_ids, repetition)


@dataclass
class DraftEnvironment:
    project: Project
    models: Models
    replays: "Replays | None" = None
    unrecorded: list[UsageError] = field(default_factory=list)

    @property
    def has_model(self) -> bool:
        return bool(self.replays or self.models.settings("provider"))

    @property
    def has_judge(self) -> bool:
        return bool(self.replays or self.models.rule_judge)

    @property
    def model_name(self) -> str:
        return (self.replays.borrowed_model() if self.replays else self.models.under_test).provider.model

    @property
    def native_evals(self) -> list[Eval]:
        return self.project.suite.accepted if self.project.adapter else self.project.suite.evals

    def drafting_model(self) -> Client:
        is_configured = self.models.settings("analysis") or self.models.settings("provider")
        return (
            self.replays.borrowed_model()
            if self.replays and not is_configured
            else self._allowing_gaps(self.models.drafter())
        )

    def can_run(self, rule: Rule) -> bool:
        """Whether a draft for this rule can be run. With no configured model, some test must send the rule."""
        return bool(self.models.settings("provider") or (self.replays and self.replays.holding(rule.id)))

    def inputs_for(self, rule: Rule) -> list[DraftInput]:
        """The suite's own inputs that reach the rule."""
        if self.replays:
            return [
                DraftInput(opening.input, {"input": opening.input}, opening.eval_id, is_wrapped=_is_wrapped(opening))
                for opening in self.replays.holding(rule.id)
                if opening.input.strip()
            ]
        if self.project.adapter:
            cases = (case for case in self.project.suite.evals if isinstance(case, SkillEval))
            return [
                DraftInput(case.input, {"input": case.input}, case.id)
                for case in cases
                if case.input and case.skill == rule.skill
            ]
        return [
            DraftInput(
                user_text(case), {key: value for key, value in data_of(case).items() if key in _KEYS_THAT_SEND}, case.id
            )
            for case in self.native_evals
            if user_text(case)
        ]

    def runner_for(self, finder: RuleFinder, case: Eval) -> Runner:
        project, models = self.project, self.models
        rule = next(filter(None, map(finder.find, case.covers)), None)
        judge = models.rule_judge if case.expected.is_judged else None
        if self.replays and not case.tools and (rule is None or self.replays.holding(rule.id)):
            from causeval.suites.watching.replaying import ReplayRunner

            return ReplayRunner([case], self.replays, judge and self._judge_allowing_gaps(judge))
        if case.expected.is_judged and not judge:
            raise UsageError(f'The draft "{case.id}" needs a judge. Check `judge` in the config, or use --no-prove.')
        kind = _OneSkillRunner if rule and rule.skill is not None else NativeRunner
        model, case = self._allowing_gaps(models.under_test), with_defaults(case, project.config)
        runner = kind([case], project.texts, model, judge and self._judge_allowing_gaps(judge))
        if rule and isinstance(runner, _OneSkillRunner):
            runner.skill = rule.skill
        return runner

    def placed(self, rule: Rule, case: Eval) -> Eval:
        """The draft, with what `review` and pytest need to know of the suite that it is for."""
        project = self.project
        if not (project.adapter and case.causeval):
            return case
        home = project.adapter.home_for_drafts(rule.skill)
        # Keep the prompts that can be loaded without running the suite. If a first pass found the prompts, each belongs
        # to a different agent, so only the rule's own file is kept.
        named = [file for file in project.files if reader_for(file.name).is_readable and SENT_SUFFIX not in file.name]
        if project.has_found_prompts:
            named = [file for file in named if file.path == rule.source.file]
        weak = next((test for test in project.suite.evals if test.id == case.causeval.strengthens), None)
        facts = {
            "home": home and os.path.relpath(home, project.loaded.root),
            "prompt": [] if home else [file.name for file in named],
            "assertion": weak and assertion_for(case.expected, suite_tool(project), weak),
        }
        return case.model_copy(update={"causeval": case.causeval.model_copy(update=facts)})

    def _judge_allowing_gaps(self, judge: ChatJudge) -> ChatJudge:
        is_replay = judge.client.settings.type == "fixture"
        return ChatJudge(self._allowing_gaps(judge.client)) if is_replay else judge

    def _allowing_gaps(self, client: Client) -> Client:
        if client.settings.type != "fixture":
            return client
        return replace(client, provider=_ReplayWithGaps(client.provider, client.provider.model, self.unrecorded))


def _is_wrapped(opening: "Opening") -> bool:
    return opening.input.strip() != opening.call.request.of_kind("user")[-1].text.strip()
