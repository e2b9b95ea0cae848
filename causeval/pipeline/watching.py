"""Take a watched suite's first pass, and give the job what watching shows: reach, cost and warnings."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from causeval.errors import Fault
from causeval.model.base import Notice, Usage
from causeval.model.mutant import Mutations, Refusal
from causeval.model.reach import Reach
from causeval.model.rules import Rule
from causeval.model.runner import Runner
from causeval.pipeline.project import Project
from causeval.suites.watching import reach
from causeval.suites.watching.rule_texts import RuleTexts

# An optional first pass is skipped if it would use over half of the budget. That money is better spent on verdicts,
# which --resume can build on.
_PASSES_IN_A_BUDGET = 2


def take_first_pass(project: Project, runner: Runner, eval_ids: Sequence[str]) -> None:
    watcher = project.watcher
    if not watcher or watcher.has_tried_first_pass or not eval_ids:
        return
    calls = sum(map(runner.most_calls, runner.executes(eval_ids)))
    if not watcher.budget.has_room(calls * (1 if watcher.needed_for else _PASSES_IN_A_BUDGET)):
        return
    try:
        # If the tool gives no results, the runs that follow meet the same fault and report it rule by rule.
        with suppress(Fault):
            runner.take_first_pass(eval_ids)
    except BaseException:
        runner.close()
        raise


def evals_to_watch(
    project: Project, runner: Runner, rules: Sequence[Rule], links: Mapping[str, Sequence[str]]
) -> list[str]:
    """The evals of the first pass: all of them, or only the linked evals if the method looks for no new links."""
    causal = project.config.causal
    linked = {eval_id for rule in rules for eval_id in links.get(rule.id, ())}
    # An accepted eval runs on the request of some other test, which need not be linked to its rule.
    runs_all = rules and ((causal.discover and causal.method != "fixed") or project.suite.accepted)
    return [case.id for case in runner.evals if runs_all or case.id in linked]


def follow_rules(project: Project, runner: Runner, rules: Sequence[Rule]) -> Reach:
    """Have later runs checked for the rules that their mutants lack, and return which evals send each rule."""
    project.fencing.follow(rules, project.files)
    if not project.watcher:
        return Reach()
    project.watcher.rules = RuleTexts(rules, project.files)
    return reach.reach_of(project.watcher, runner)


def prepare_runs(project: Project, runner: Runner, mutations: Mutations, rules: Sequence[Rule]) -> None:
    """Warm the suite up, and set aside the tests that the prompt cannot affect. No model is called.

    A test with no model call may still check the prompt's wording, or get its answer from a cache that a mutant would
    miss. One run without any rule tells such a test from a unit test. A test that shares state with other tests may
    instead check their answers. Those tests get their old replies in this run, so a test that fails here has read the
    prompt.
    """
    watcher = project.watcher
    if not watcher or watcher.budget.refusal:
        return
    runner.warm_up()
    silent = watcher.tests_without_calls
    tests = [case.id for case in runner.evals if case.id in silent]
    if not (tests and rules):
        return
    watcher.refuses_calls = True
    with suppress(Refusal):
        outcomes = runner.run(dict(mutations.remove(*(rule.id for rule in rules)).texts), tests, 1)
        passed = {outcome.eval_id for outcome in outcomes if outcome.status == "pass"}
        alone = [test for test in tests if silent >= set(runner.together_with([test]))]
        watcher.ignoring_prompt.update(passed.intersection(alone, watcher.tests_without_calls))
        watcher.reading_prompt.update(outcome.eval_id for outcome in outcomes if outcome.status == "fail")
    # The tests that are kept were not in the warm-up. Until they have passed warm, any run with one of them starts
    # cold.
    if kept := [eval_id for eval_id in tests if eval_id not in watcher.ignoring_prompt]:
        runner.run(project.texts, kept, 1)
    watcher.refuses_calls = False


def refusal_of(project: Project) -> Fault | None:
    """The fault from the first of the suite's calls that the budget refused, if any."""
    return project.watcher.budget.refusal if project.watcher else None


def usage_of(project: Project) -> Usage:
    return project.watcher.spending.usage if project.watcher else Usage()


def is_cost_known(project: Project) -> bool:
    return project.calls_model or bool(project.watcher and reach.has_seen_all_spending(project.watcher))


def warnings_of(project: Project) -> list[Notice]:
    return [*project.fencing.notices(), *(reach.warnings_of(project.watcher) if project.watcher else ())]
