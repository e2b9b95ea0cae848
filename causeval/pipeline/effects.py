"""Read the answers of a verification: gather what each test asked and got, and choose the judge."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from causeval.model.evals import Eval, Outcome
from causeval.model.report import CausalResult
from causeval.pipeline import watching
from causeval.pipeline.accepted import replays_of
from causeval.pipeline.project import Project
from causeval.project.options import Options
from causeval.providers.judges.base import Judge
from causeval.providers.judges.chat import ChatJudge
from causeval.providers.roles import Models
from causeval.suites.adapters import tool_of
from causeval.suites.watching.evidence import seen_reply
from causeval.suites.watching.inputs import own_input
from causeval.verifier.effects.allowance import Allowance, Depth, added_calls
from causeval.verifier.effects.answers import AnsweredTest, user_text
from causeval.verifier.effects.further_runs import FurtherRuns
from causeval.verifier.effects.read import EffectReader
from causeval.verifier.effects.results import side_by_side, with_effect
from causeval.verifier.lab import Lab
from causeval.verifier.runs import Variant
from causeval.verifier.scheduler import Scheduler


def depth_of(project: Project, options: Options) -> Depth:
    causal = project.config.causal
    wanted = options.diagnose if options.effects is None else options.effects
    if causal.mutation_type != "removal" or not (causal.method != "fixed" if wanted is None else wanted):
        return "off"
    return "thorough" if options.diagnose else "usual"


def with_effects(
    results: Sequence[CausalResult],
    runs_made: Sequence[tuple[Variant, Outcome]],
    project: Project,
    models: Models,
    lab: Lab,
    scheduler: Scheduler,
    depth: Depth,
) -> list[CausalResult]:
    """Add to each result a pair of answers to show, and the rule's effect unless the depth is "off"."""
    tests = {test.id: test for test in answered_tests(project, scheduler.runner.evals)}
    checked = {result.rule_id: result for result in results if result.classification != "not-run"}
    # If the calls could not be counted, each run counts as one call.
    calls = (scheduler.usage + watching.usage_of(project)).requests or scheduler.executions
    allowance = Allowance(min(added_calls(calls, len(checked), depth), project.budget.calls_unreserved(of_runs=True)))
    # A scenario's output is the transcript of a whole program.
    runs = FurtherRuns(lab, scheduler.runner, tests, allowance, reads_output=suite_tool(project) != "scenarios")
    runs.note_earlier(runs_made)
    reader = EffectReader(runs, checked, partial(rule_judge, project, models, lab))
    if depth == "thorough" or (depth == "usual" and any(test.answers for test in tests.values())):
        reader.look_further(scheduler)

    def completed(result: CausalResult) -> CausalResult:
        rule, reading = lab.rule(result.rule_id), None
        if depth != "off" and (reading := reader.reading(rule, is_asked_for=depth == "thorough")):
            is_accepted = reading.test and reading.test.case in project.suite.accepted
            result = with_effect(result, reading, None if is_accepted else suite_tool(project))
        return result.model_copy(update={"side_by_side": side_by_side(result, reading, reader.code(rule).tests)})

    return [completed(result) if result.rule_id in checked else result for result in results]


def suite_tool(project: Project) -> str | None:
    """The tool in whose language the tests are written. None stands for causeval's own evals."""
    if not project.adapter:
        return None
    options = project.adapter.options
    is_python = re.search(r"\b(?:python[\d.]*|pytest)\s|\.py\b", options.command or options.junit_command or "")
    return "pytest" if is_python else tool_of(options)


def answered_tests(project: Project, evals: Sequence[Eval]) -> Iterator[AnsweredTest]:
    """Each test with its input, taken from its watched calls if there are any, and else from its definition."""
    watcher = project.watcher
    if not (watcher and watcher.first_pass and watcher.rules):
        yield from (AnsweredTest(case, user_text(case)) for case in evals)
        return
    seen, templates = watcher.first_pass, "\n".join(project.texts.values())
    questions = [question for case in evals if (question := seen.of(case.id).question)]
    for case in evals:
        replies = seen.outcomes[case.id].replies if case.id in seen.outcomes else ()
        calls = [call for call in seen.of(case.id).calls if seen_reply(call) in replies]
        if not calls:
            yield AnsweredTest(case, user_text(case))
            continue
        messages = dict.fromkeys(text.text for call in calls for text in call.request.of_kind("user"))
        asked = (own_input(message, questions, templates, str(case.vars)) or message for message in messages)
        held = [watcher.rules.held_by(text.text for text in call.sent.texts) for call in calls]
        yield AnsweredTest(case, "\n".join(asked), frozenset.intersection(*held), len(seen.of(case.id).calls))


def rule_judge(project: Project, models: Models, lab: Lab) -> Judge | None:
    """The config's judge, or else the model that the suite calls. A fixture or local judge is always used."""
    configured = models.settings("judge")
    is_chosen = project.config.judge or (configured and configured.type in ("fixture", "local"))
    replays = None if is_chosen else replays_of(project, models, lab.rules, only_for_its_model=True)
    return ChatJudge(replays.borrowed_model()) if replays else models.rule_judge
