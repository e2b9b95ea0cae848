"""What a verification can cost, worked out without a single call.

Rules come from heuristics here. With an analysis model the links are not known yet, so the least
counts only declared ones and the most counts every candidate.
"""

import json
import math
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from causeval.model.evals import Eval, SkillEval, by_skill, has_skills
from causeval.model.knowledge import Prior
from causeval.model.mutant import Refusal
from causeval.model.report import Bounds, Estimate, credible
from causeval.model.rules import Rule
from causeval.model.snapshot import Snapshot
from causeval.mutator.inversion import RULES_PER_REQUEST
from causeval.pipeline.mutations import ProjectMutations
from causeval.pipeline.project import Project
from causeval.providers.prices import (
    FEWEST_BYTES_PER_TOKEN,
    GUESSED_ANSWER_TOKENS,
    MOST_BYTES_PER_TOKEN,
    PlannedCalls,
    total_cost_usd,
)
from causeval.providers.roles import Models
from causeval.suites.base import RunCost
from causeval.verifier.effects.allowance import Depth, added_calls, most_judge_questions, usual_added_calls
from causeval.verifier.estimate import estimate_runs
from causeval.verifier.investigation import pools_guesses
from causeval.verifier.skills import FEWEST_ANSWERS_OF_A_CASE, MOST_SORTING_ANSWERS

# These are guesses at the size of one request, in tokens.
_JUDGE_INSTRUCTION_TOKENS = 300
_JUDGE_REPLY_TOKENS = 200
_RUBRIC_QUESTION_TOKENS = 600
_ANALYSIS_REQUEST_TOKENS = 6000
_ANALYSIS_REPLY_TOKENS = 2000
_FEWEST_CLAUSES_PER_REQUEST = 12


class Work(NamedTuple):
    runs: int
    judge_calls: int = 0


def estimate(
    project: Project,
    models: Models,
    offline: Snapshot,
    selected: list[Rule],
    depth: Depth,
    has_baseline: bool,
    prior: Prior,
) -> Estimate:
    settings, evals = project.config.causal, project.suite.evals
    if has_skills(evals):
        return _estimate_skills(project, models, offline, selected, depth, has_baseline)
    fewest, fullest = _link_bounds(project, models, offline, selected)
    eval_ids, declaring = (
        [case.id for case in evals],
        {link.eval_id for link in offline.links if link.source == "declared"},
    )
    low = Work(estimate_runs(fewest, eval_ids, declaring, settings, Prior()).least)
    runs = estimate_runs(fullest, eval_ids, declaring, settings, prior)
    high = _with_effects(runs.most, len(selected), depth)
    usual = Work(runs.expected + usual_added_calls(runs.expected, len(selected), depth))
    if has_baseline:
        # Every rule could look like a regression, and be verified again.
        high = Work(2 * high.runs, high.judge_calls)
    least, most = _model_calls(project, models, low, high)
    analyses = []
    if analyst := models.settings("analysis"):
        requests = _analysis_requests(project, offline, len(selected))
        analyses.append(PlannedCalls(analyst, requests, _ANALYSIS_REQUEST_TOKENS, _ANALYSIS_REPLY_TOKENS))
    most = [calls for calls in analyses + most if calls.count]
    adapter = project.adapter
    cost = adapter.run_cost(project.for_adapter, project.suite, high.runs) if adapter else RunCost()
    fewest_runs = max(low.runs, cost.runs_per_prompt * (1 + len(fewest)))
    most_runs, most_calls = (high.runs * each + cost.spare_runs for each in (cost.runs, cost.calls))
    return Estimate(
        rules=len(selected),
        least=_bounds(project, fewest_runs, fewest_runs, least),
        most=_bounds(project, most_runs, most_calls, most),
        expected=_expected(project, models, usual, analyses),
        note=cost.note,
    )


def _with_effects(runs: int, rules: int, depth: Depth) -> Work:
    """The calls that effects add may go to runs or to the judge, so the most counts them as both."""
    added = added_calls(runs, rules, depth)
    return Work(runs + added, min(added, most_judge_questions(rules, depth)))


def _expected(project: Project, models: Models, work: Work, analyses: list[PlannedCalls]) -> Bounds | None:
    calls = [planned for planned in analyses + _model_calls(project, models, work, work)[1] if planned.count]
    cost = project.adapter.run_cost(project.for_adapter, project.suite, work.runs) if project.adapter else RunCost()
    # A tool that cannot pick its tests runs many more than are asked for, by an amount that is hard to foresee.
    return None if cost.runs_per_prompt else _bounds(project, work.runs * cost.runs, work.runs * cost.calls, calls)


def own_calls(project: Project, models: Models, offline: Snapshot, selected: int, depth: Depth) -> list[PlannedCalls]:
    """The most that causeval itself asks of models while a team's suite is verified."""
    planned = []
    if analyst := models.settings("analysis"):
        requests = _analysis_requests(project, offline, selected)
        planned.append(PlannedCalls(analyst, requests, _ANALYSIS_REQUEST_TOKENS, _ANALYSIS_REPLY_TOKENS))
    if judge := models.settings("judge"):
        tokens_in = _JUDGE_INSTRUCTION_TOKENS + 2 * GUESSED_ANSWER_TOKENS
        planned.append(PlannedCalls(judge, most_judge_questions(selected, depth), tokens_in, _JUDGE_REPLY_TOKENS))
    return [calls for calls in planned if calls.count]


def _estimate_skills(
    project: Project, models: Models, offline: Snapshot, selected: list[Rule], depth: Depth, has_baseline: bool
) -> Estimate:
    """Runs are answers here, so the method is asked what it takes with one eval for each case."""
    assert project.adapter
    sizes = project.adapter.run_cost(project.for_adapter, project.suite, 0).request_bytes
    tested, judge = models.settings("provider"), models.settings("judge")
    answer = (tested and tested.max_tokens) or GUESSED_ANSWER_TOKENS
    _, fullest = _link_bounds(project, models, offline, selected)
    least, most, fewest_runs, most_runs = [], [], 0, 0
    for rules, evals in (part for part in by_skill(selected, project.suite.evals) if part[1]):
        case_of = {each.id: each.case for each in evals if isinstance(each, SkillEval)}
        cases, eval_ids = Counter(case_of.values()), list(case_of)
        linked = {rule.id: dict.fromkeys(case_of.get(each, each) for each in fullest[rule.id]) for rule in rules}
        links = {rule_id: list(own)[: len(cases)] for rule_id, own in linked.items()}
        most_of_method = estimate_runs(links, cases, (), project.config.causal, Prior()).most
        work = _with_effects(most_of_method, len(rules), depth)
        low = len(cases) * FEWEST_ANSWERS_OF_A_CASE
        high = (work.runs + len(cases) * MOST_SORTING_ANSWERS) * (1 + has_baseline)
        fewest_runs, most_runs = fewest_runs + low, most_runs + high
        requests = [sum(sizes[eval_id]) for eval_id in eval_ids]
        if project.calls_model:
            shortest = min(sizes[eval_id][1] for eval_id in eval_ids)
            # Half of the fewest answers may be those with no skill.
            least.append(PlannedCalls(tested, low, (min(requests) + shortest) // 2 // MOST_BYTES_PER_TOKEN, 1))
            most.append(PlannedCalls(tested, high, max(requests) // FEWEST_BYTES_PER_TOKEN, answer))
        statements = max(cases.values())
        question = max(sizes[each.id][1] + statements * len((each.description or "").encode()) for each in evals)
        tokens_in = _JUDGE_INSTRUCTION_TOKENS + question // FEWEST_BYTES_PER_TOKEN + answer
        gradings = work.judge_calls + high * any(each.expected.is_judged for each in evals)
        if judge and gradings:
            most.append(PlannedCalls(judge, gradings, tokens_in, statements * _JUDGE_REPLY_TOKENS))
    if analyst := models.settings("analysis"):
        analyses = _analysis_requests(project, offline, len(selected))
        most.append(PlannedCalls(analyst, analyses, _ANALYSIS_REQUEST_TOKENS, _ANALYSIS_REPLY_TOKENS))
    return Estimate(
        rules=len(selected),
        least=_bounds(project, fewest_runs, fewest_runs, least),
        most=_bounds(project, most_runs, most_runs, most),
    )


def _model_calls(
    project: Project, models: Models, low: Work, high: Work
) -> tuple[list[PlannedCalls], list[PlannedCalls]]:
    """The least and the most that is asked of the model under test and of the judges."""
    evals, tested, judge = project.suite.evals, models.settings("provider"), models.settings("judge")
    answer = (tested and tested.max_tokens) or GUESSED_ANSWER_TOKENS
    least, most, judge_calls = [], [], high.judge_calls
    if project.is_native and evals:
        prompt = sum(len(passage.content.encode()) for file in project.files for passage in file.passages)
        sizes = [prompt + _size(case) for case in evals]
        least.append(PlannedCalls(tested, low.runs, min(sizes) // MOST_BYTES_PER_TOKEN, 1))
        replies = max(case.most_replies for case in evals)
        # Each reply is sent back with the next request.
        longest = max(sizes) // FEWEST_BYTES_PER_TOKEN + math.ceil((replies - 1) * answer / 2)
        most.append(PlannedCalls(tested, high.runs * replies, longest, answer))
        most += _rubric_calls(project, models, high.runs, longest + answer)
        if any(case.expected.is_judged for case in evals):
            judge_calls += high.runs
    if judge:
        question = max(map(_size, evals), default=0) // FEWEST_BYTES_PER_TOKEN
        most.append(
            PlannedCalls(judge, judge_calls, _JUDGE_INSTRUCTION_TOKENS + question + answer, _JUDGE_REPLY_TOKENS)
        )
    return least, most


def _rubric_calls(project: Project, models: Models, runs: int, conversation_tokens: int) -> list[PlannedCalls]:
    graded = [case for case in project.suite.evals if case.expected.rubrics]
    if not graded:
        return []
    from causeval.pipeline.rubric_backend import most_judge_calls

    evidence = max(len(case.model_dump_json(include={"references", "policy"}).encode()) for case in graded)
    tokens_in = _RUBRIC_QUESTION_TOKENS + conversation_tokens + evidence // FEWEST_BYTES_PER_TOKEN
    judge = None if project.config.rubrics.judge == "typesafe" else models.settings("judge")
    return [PlannedCalls(judge, runs * most_judge_calls(project, judge), tokens_in, _JUDGE_REPLY_TOKENS)]


def _size(case: Eval) -> int:
    sent = case.model_dump(include={"input", "messages", "turns", "vars", "tools", "simulation"}, exclude_defaults=True)
    return len(json.dumps(sent, ensure_ascii=False).encode())


def _link_bounds(
    project: Project, models: Models, offline: Snapshot, selected: list[Rule]
) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    config = project.config
    links_may_change = models.settings("analysis") is not None
    sure = [link for link in offline.links if link.source == "declared" or not links_may_change]
    linked = credible(sure, config.thresholds.mapping_confidence)
    declaring = {link.eval_id for link in sure if link.source == "declared"}
    undeclared = sum(not case.covers for case in project.suite.evals) if links_may_change else 0
    candidates = min(undeclared, config.mapping.candidates_per_rule)
    mutations = ProjectMutations(project, offline, selected)
    fewest, fullest = {}, {}
    for rule in selected:
        own = linked.get(rule.id, [])
        fullest[rule.id] = own + [f"{rule.id} candidate {number}" for number in range(candidates)]
        with suppress(Refusal):
            if judged := [each for each in own if each in declaring or not pools_guesses(config.causal)]:
                mutations.mutate(rule)
                fewest[rule.id] = judged
    return fewest, fullest


def _analysis_requests(project: Project, offline: Snapshot, selected: int) -> int:
    config = project.config
    clauses = len(offline.non_rules) + sum(map(len, offline.occurrences.values()))
    passages = sum(passage.instructs for file in project.files for passage in file.passages)
    labelling = clauses // _FEWEST_CLAUSES_PER_REQUEST + passages
    pairs = len(offline.rules) * min(len(project.suite.evals), config.mapping.candidates_per_rule)
    strict = selected * min(labelling, 2) if config.causal.strict_mutation_validation else 0
    return (
        labelling
        + math.ceil(pairs / config.mapping.max_pairs_per_request)
        + strict
        + math.ceil(selected / RULES_PER_REQUEST)
    )


def _bounds(project: Project, runs: int, runner_calls: int, calls: list[PlannedCalls]) -> Bounds:
    """A native run's calls are among `calls`, so `runner_calls` count only for another runner."""
    return Bounds(
        executions=runs,
        calls=sum(each.count for each in calls) + (0 if project.calls_model else runner_calls),
        input_tokens=sum(each.count * each.tokens_in for each in calls),
        output_tokens=sum(each.count * each.tokens_out for each in calls),
        cost_usd=total_cost_usd(calls) if project.calls_model else None,
    )
