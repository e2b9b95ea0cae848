"""Estimate what a verification will cost: the expected figure, a lower bound and an upper bound.

No model is called, so the rules come from heuristics. With an analysis model the links are not known yet, and the lower
bound counts only declared links.
"""

import json
import math
from collections import Counter
from contextlib import suppress
from statistics import fmean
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
from causeval.verifier.investigation import pools_guesses
from causeval.verifier.lab import Links
from causeval.verifier.run_counts import RunEstimate, estimate_runs, tool_starts
from causeval.verifier.skills import FEWEST_ANSWERS_OF_A_CASE, MOST_SORTING_ANSWERS

# These are guesses at the size of one request, in tokens.
_JUDGE_INSTRUCTION_TOKENS = 300
_JUDGE_REPLY_TOKENS = 200
_RUBRIC_QUESTION_TOKENS = 600
_ANALYSIS_REQUEST_TOKENS = 6000
_ANALYSIS_REPLY_TOKENS = 2000
_FEWEST_CLAUSES_PER_REQUEST = 12
_USUAL_BYTES_PER_TOKEN = 4
_USUAL_ANSWER_TOKENS = 200
# Several statements of a skill's case are graded on the same answer, so a run needs less than one answer on average.
_ANSWERS_PER_RUN = 0.8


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
    fewest, fullest = _link_bounds(project, models, offline, selected)
    analyses = _analysis_calls(project, models, offline, len(selected))
    if has_skills(evals):
        return _estimate_skills(project, models, selected, fullest, analyses, depth, has_baseline, prior)
    eval_ids = [case.id for case in evals]
    declaring = {link.eval_id for link in offline.links if link.source == "declared"}
    # A rule whose verdict the lock holds may need no run at all, so the lower bound leaves it out.
    unknown = {rule_id: own for rule_id, own in fewest.items() if rule_id not in {*prior.detectors, *prior.settled}}
    low = estimate_runs(unknown, eval_ids, declaring, settings, Prior()).least
    runs = estimate_runs(fullest, eval_ids, declaring, settings, prior)
    usual = runs.expected + usual_added_calls(runs.expected, len(selected), depth)
    high = _with_effects(runs.most, len(selected), depth)
    # With a baseline, every rule could look like a regression and be verified again.
    high = high._replace(runs=high.runs * (1 + has_baseline))
    cost = project.adapter.run_cost(project.for_adapter, project.suite, high.runs) if project.adapter else RunCost()
    fewest_runs = max(low, cost.runs_per_prompt * (1 + len(unknown)))
    most_runs, most_calls = (high.runs * per_run + cost.spare_runs for per_run in (cost.runs, cost.calls))
    # The fixed method shares no run between rules, so each of its runs starts the tool.
    requests = tool_starts(usual, runs.screening) if cost.runs_per_prompt and settings.method != "fixed" else usual
    # The upper bound includes runs of the whole suite, which most suites never need.
    per_request = RunCost() if cost.spare_runs and not cost.runs_per_prompt else cost
    first_pass = len(evals) if project.adapter else 0
    usual_runs, usual_calls = (first_pass + requests * per_run for per_run in (per_request.runs, per_request.calls))
    least, expected, most = _model_calls(project, models, low, usual, high)
    return Estimate(
        rules=len(selected),
        least=_bounds(project, fewest_runs, fewest_runs, least),
        most=_bounds(project, most_runs, most_calls, analyses + most),
        expected=_bounds(project, min(usual_runs, most_runs), min(usual_calls, most_calls), analyses + expected),
        note=cost.note,
    )


def _with_effects(runs: int, rules: int, depth: Depth) -> Work:
    """Add the calls for reading effects. Each may go to a run or to the judge, so the upper bound counts both."""
    added = added_calls(runs, rules, depth)
    return Work(runs + added, min(added, most_judge_questions(rules, depth)))


def own_calls(project: Project, models: Models, offline: Snapshot, selected: int, depth: Depth) -> list[PlannedCalls]:
    """An upper bound on causeval's own model calls while it verifies a team's suite."""
    planned = _analysis_calls(project, models, offline, selected)
    if judge := models.settings("judge"):
        tokens_in = _JUDGE_INSTRUCTION_TOKENS + 2 * GUESSED_ANSWER_TOKENS
        planned.append(PlannedCalls(judge, most_judge_questions(selected, depth), tokens_in, _JUDGE_REPLY_TOKENS))
    return [calls for calls in planned if calls.count]


def _estimate_skills(
    project: Project,
    models: Models,
    selected: list[Rule],
    fullest: Links,
    analyses: list[PlannedCalls],
    depth: Depth,
    has_baseline: bool,
    prior: Prior,
) -> Estimate:
    """The estimate for skills. The cost is per answer, so the bounds treat each case as a single eval."""
    assert project.adapter
    sizes = project.adapter.run_cost(project.for_adapter, project.suite, 0).request_bytes
    tested, judge = models.settings("provider"), models.settings("judge")
    answer = (tested and tested.max_tokens) or GUESSED_ANSWER_TOKENS
    usual_answer = min(answer, 2 * _USUAL_ANSWER_TOKENS)
    least, expected, most, total = [], [*analyses], [*analyses], RunEstimate(0, 0, 0)
    for rules, evals in (part for part in by_skill(selected, project.suite.evals) if part[1]):
        case_of = {case.id: case.case for case in evals if isinstance(case, SkillEval)}
        cases, eval_ids = Counter(case_of.values()), list(case_of)
        linked = {rule.id: dict.fromkeys(case_of.get(name, name) for name in fullest[rule.id]) for rule in rules}
        links = {rule_id: list(own)[: len(cases)] for rule_id, own in linked.items()}
        work = _with_effects(estimate_runs(links, cases, (), project.config.causal, Prior()).most, len(rules), depth)
        low = len(cases) * FEWEST_ANSWERS_OF_A_CASE
        # Each statement about an answer can protect a rule of its own.
        by_statement = estimate_runs(links, eval_ids, (), project.config.causal, prior).expected
        usual = low + round(by_statement * _ANSWERS_PER_RUN)
        high = (work.runs + len(cases) * MOST_SORTING_ANSWERS) * (1 + has_baseline)
        total = RunEstimate(total.least + low, total.expected + usual, total.most + high)
        requests = [sum(sizes[eval_id]) for eval_id in eval_ids]
        if project.calls_model:
            shortest = min(sizes[eval_id][1] for eval_id in eval_ids)
            # In the cheapest case, half of the answers are given without the skill.
            least.append(PlannedCalls(tested, low, (min(requests) + shortest) // 2 // MOST_BYTES_PER_TOKEN, 1))
            expected.append(PlannedCalls(tested, usual, round(fmean(requests) / _USUAL_BYTES_PER_TOKEN), usual_answer))
            most.append(PlannedCalls(tested, high, max(requests) // FEWEST_BYTES_PER_TOKEN, answer))
        statements, is_judged = max(cases.values()), any(case.expected.is_judged for case in evals)
        question = max(sizes[case.id][1] + statements * len((case.description or "").encode()) for case in evals)
        tokens_in = _JUDGE_INSTRUCTION_TOKENS + question // FEWEST_BYTES_PER_TOKEN
        if judge:
            expected.append(PlannedCalls(judge, usual * is_judged, tokens_in + usual_answer, _JUDGE_REPLY_TOKENS))
            gradings = work.judge_calls + high * is_judged
            most.append(PlannedCalls(judge, gradings, tokens_in + answer, statements * _JUDGE_REPLY_TOKENS))
    return Estimate(
        rules=len(selected),
        least=_bounds(project, total.least, total.least, least),
        most=_bounds(project, total.most, total.most, most),
        expected=_bounds(project, total.expected, total.expected, expected),
    )


def _model_calls(project: Project, models: Models, low: int, usual: int, high: Work) -> list[list[PlannedCalls]]:
    """The lowest, expected and highest numbers of calls to the model under test and to the judges."""
    evals, tested, judge = project.suite.evals, models.settings("provider"), models.settings("judge")
    answer = (tested and tested.max_tokens) or GUESSED_ANSWER_TOKENS
    usual_answer = min(answer, _USUAL_ANSWER_TOKENS)
    least, expected, most, judged_share = [], [], [], 0.0
    if project.is_native and evals:
        prompt = sum(len(passage.content.encode()) for file in project.files for passage in file.passages)
        sizes, replies = [prompt + _size(case) for case in evals], [case.most_replies for case in evals]
        # Each reply is sent back with the next request.
        longest = max(sizes) // FEWEST_BYTES_PER_TOKEN + math.ceil((max(replies) - 1) * answer / 2)
        usual_size = round(fmean(sizes) / _USUAL_BYTES_PER_TOKEN)
        # A conversation seldom takes all the steps that it may.
        usual_replies = fmean(map(math.sqrt, replies))
        least.append(PlannedCalls(tested, low, min(sizes) // MOST_BYTES_PER_TOKEN, 1))
        expected.append(PlannedCalls(tested, round(usual * usual_replies), usual_size, usual_answer))
        most.append(PlannedCalls(tested, high.runs * max(replies), longest, answer))
        with_rubrics = round(usual * fmean(bool(case.expected.rubrics) for case in evals))
        expected += _rubric_calls(project, models, with_rubrics, usual_size + usual_answer)
        most += _rubric_calls(project, models, high.runs, longest + answer)
        judged_share = fmean(case.expected.is_judged for case in evals)
    if judge:
        question = _JUDGE_INSTRUCTION_TOKENS + max(map(_size, evals), default=0) // FEWEST_BYTES_PER_TOKEN
        gradings = high.judge_calls + high.runs * bool(judged_share)
        expected.append(PlannedCalls(judge, round(usual * judged_share), question + usual_answer, _JUDGE_REPLY_TOKENS))
        most.append(PlannedCalls(judge, gradings, question + answer, _JUDGE_REPLY_TOKENS))
    return [least, expected, most]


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
            if judged := [eval_id for eval_id in own if eval_id in declaring or not pools_guesses(config.causal)]:
                mutations.mutate(rule)
                fewest[rule.id] = judged
    return fewest, fullest


def _analysis_calls(project: Project, models: Models, offline: Snapshot, selected: int) -> list[PlannedCalls]:
    config, analyst = project.config, models.settings("analysis")
    if not analyst:
        return []
    clauses = len(offline.non_rules) + sum(map(len, offline.occurrences.values()))
    passages = sum(passage.instructs for file in project.files for passage in file.passages)
    labelling = clauses // _FEWEST_CLAUSES_PER_REQUEST + passages
    pairs = len(offline.rules) * min(len(project.suite.evals), config.mapping.candidates_per_rule)
    strict = selected * min(labelling, 2) if config.causal.strict_mutation_validation else 0
    linking, inverting = pairs / config.mapping.max_pairs_per_request, selected / RULES_PER_REQUEST
    requests = labelling + math.ceil(linking) + strict + math.ceil(inverting)
    return [PlannedCalls(analyst, requests, _ANALYSIS_REQUEST_TOKENS, _ANALYSIS_REPLY_TOKENS)]


def _bounds(project: Project, runs: int, runner_calls: int, calls: list[PlannedCalls]) -> Bounds:
    """Total the planned calls. `runner_calls` are added only for a runner whose calls are not in `calls`."""
    calls = [planned for planned in calls if planned.count]
    return Bounds(
        executions=runs,
        calls=sum(planned.count for planned in calls) + (0 if project.calls_model else runner_calls),
        input_tokens=sum(planned.count * planned.tokens_in for planned in calls),
        output_tokens=sum(planned.count * planned.tokens_out for planned in calls),
        cost_usd=total_cost_usd(calls) if project.calls_model else None,
    )
