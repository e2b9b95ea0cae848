"""What a verification will cost: the expected figure, between the least and the most that it can.

It is worked out without a single call, and again from the first pass where a suite is watched. Rules come from
heuristics here. With an analysis model the links are not known yet, so the least counts only declared ones.
"""

import json
import math
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from statistics import fmean
from typing import NamedTuple

from causeval.model.base import Usage
from causeval.model.config import Causal
from causeval.model.evals import Eval, SkillEval, by_skill, has_skills
from causeval.model.knowledge import Prior
from causeval.model.mutant import Refusal
from causeval.model.report import Bounds, Estimate, Forecast, credible
from causeval.model.rules import Rule
from causeval.model.runner import Runner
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
from causeval.suites.watching.reach import has_seen_all_spending
from causeval.suites.watching.watcher import Watcher
from causeval.verifier import narrowing
from causeval.verifier.beyond_pairs import FAILING_RUNS, MOST_PROBES
from causeval.verifier.effects.allowance import Depth, added_calls, most_judge_questions, usual_added_calls
from causeval.verifier.fixed import runs_per_side
from causeval.verifier.investigation import DECLARING_EVALS, SCORE_RUNS, TRIALS_PER_RULE, pools_guesses
from causeval.verifier.lab import Lab, Links
from causeval.verifier.search import LARGEST_SHARE, SPARE_RUNS, most_runs_per_test
from causeval.verifier.skills import FEWEST_ANSWERS_OF_A_CASE, MOST_SORTING_ANSWERS
from causeval.verifier.trial import FLAWLESS_RUNS, Standard

# These are guesses at the size of one request, in tokens.
_JUDGE_INSTRUCTION_TOKENS = 300
_JUDGE_REPLY_TOKENS = 200
_RUBRIC_QUESTION_TOKENS = 600
_ANALYSIS_REQUEST_TOKENS = 6000
_ANALYSIS_REPLY_TOKENS = 2000
_FEWEST_CLAUSES_PER_REQUEST = 12
_USUAL_BYTES_PER_TOKEN = 4
_USUAL_ANSWER_TOKENS = 200
# The share of the rules that is taken to turn out covered, as far as there are tests to go round.
_COVERED_SHARE = 0.4
# Each randomised run of a trial starts the test tool once, while the runs of a search share their starts.
_STARTS_PER_RUN = 0.7
# A search and the trials that it leads to take about this many steps, each of which waits for the one before.
_ROUNDS = 14
_SAMPLED_TESTS = 20
# The statements about one of a skill's answers share it.
_ANSWERS_PER_RUN = 0.8


class RunEstimate(NamedTuple):
    least: int
    expected: int
    most: int
    screening: int = 0
    """The part of the expected runs in which many tests share one pool."""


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
    requests = _starts(usual, runs.screening) if cost.runs_per_prompt and settings.method != "fixed" else usual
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


def forecast(
    bounds: Estimate,
    watcher: Watcher,
    runner: Runner,
    lab: Lab,
    own: Sequence[PlannedCalls],
    jobs: int | None,
    depth: Depth,
) -> Estimate:
    """The estimate after a watched first pass. `own` is the most that causeval's judge and analysis can be asked."""
    seen = watcher.first_pass
    if not (seen and seen.calls and watcher.rules) or watcher.budget.refusal:
        return bounds
    rule_ids = [rule.id for rule in lab.removable if rule.id in lab.selected and rule.id not in lab.reach.never_sent]
    calling = [eval_id for eval_id in seen.outcomes if seen.of(eval_id).calls or seen.shared.calls]
    passing = [eval_id for eval_id in calling if seen.outcomes[eval_id].status == "pass"]
    links = {rule_id: [linked for linked in lab.links.get(rule_id, ()) if linked in calling] for rule_id in rule_ids}
    _, runs, _, screening = estimate_runs(links, passing, lab.declaring, lab.settings, lab.prior)
    runs += usual_added_calls(runs, len(links), depth) + _ROUNDS // 2 * (len(calling) - len(passing))
    pace, starts = runner.pace(), _starts(runs, screening)
    # A test brings along those that it needs, and a tool that cannot pick its tests runs them all.
    sample = calling[:: len(calling) // _SAMPLED_TESTS + 1]
    tests_per_start = fmean([len(set(runner.executes(runner.together_with([test])))) for test in sample] or [1])
    test_runs = max(runs, round(starts * tests_per_start))
    calls_per_test = (len(seen.calls) - pace.calls_per_start) / max(len(calling), 1)
    calls = round(starts * pace.calls_per_start + test_runs * calls_per_test * (1 - watcher.recallable_share))
    waiting = calls * pace.eval_seconds * len(calling) / len(seen.calls)
    starting, jobs = starts * pace.start_seconds, jobs or pace.jobs
    steps = min(_ROUNDS, starts) * (pace.start_seconds + pace.eval_seconds * tests_per_start)
    usage = _times(watcher.spending.usage_of(seen.calls), calls / len(seen.calls))
    expected = Forecast(
        executions=test_runs,
        calls=calls,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cost_usd=usage.cost_usd if has_seen_all_spending(watcher) else None,
        seconds=round(max(starting / pace.cores, (starting + waiting) / jobs) + steps * (1 - 1 / jobs) / 2, 1),
        own_calls=sum(planned.count for planned in own),
        own_cost_usd=total_cost_usd(own),
    )
    # Bounds that are made without a run count one call for each test run.
    busiest = max((len(activity.calls) for activity in seen.by_eval.values()), default=0) + len(seen.unowned.calls)
    most = bounds.most.model_copy(update={"calls": bounds.most.calls + bounds.most.executions * max(busiest - 1, 0)})
    return bounds.model_copy(update={"forecast": expected, "most": most, "note": None})


def _starts(runs: int, screening: int) -> int:
    return math.ceil(_STARTS_PER_RUN * max(runs - screening, 0)) + min(screening, _ROUNDS // 2)


def _times(usage: Usage, factor: float) -> Usage:
    cost_usd = None if usage.cost_usd is None else usage.cost_usd * factor
    return Usage(0, round(usage.input_tokens * factor), round(usage.output_tokens * factor), cost_usd)


def estimate_runs(
    links: Links, eval_ids: Collection[str], declaring: Collection[str], settings: Causal, prior: Prior
) -> RunEstimate:
    """`links` has an entry for each selected rule, and `declaring` holds the evals with declared links."""
    standard, least_runs, pairs = Standard.of(settings), runs_per_side(settings), sum(map(len, links.values()))
    longest_trial = 2 * standard.most_runs + 2 * max(standard.most_runs, FLAWLESS_RUNS)
    if settings.method == "fixed":
        least = 2 * least_runs * pairs
        return RunEstimate(least, round(least + _COVERED_SHARE * pairs * FLAWLESS_RUNS), least + pairs * longest_trial)

    known = links.keys() & prior.detectors.keys()
    fresh = {rule_id: own for rule_id, own in links.items() if rule_id not in known | prior.settled}
    direct = [
        [eval_id for eval_id in own if eval_id in declaring or not pools_guesses(settings)] for own in fresh.values()
    ]
    direct = [own for own in direct if own]
    least = least_runs * (len(direct) + bool(direct))
    trial = FLAWLESS_RUNS + 1 + 2 * least_runs
    expected = len(known) * trial / 3 + len(known & prior.touched) * trial
    expected += 2 * least_runs * sum(map(len, direct)) + len(direct) * (FLAWLESS_RUNS + 1) / 2
    expected += 2 * (sum(map(bool, fresh.values())) - len(direct))
    # A linked pair, a known detector and a group of tests may each have a trial, and a detection is run respaced.
    most = (pairs + 2 * len(known) + 2 * sum(len(own) > 1 for own in links.values())) * (longest_trial + 2)

    undeclared = [eval_id for eval_id in eval_ids if eval_id not in declaring]
    searched = len(undeclared) + min(len(declaring), DECLARING_EVALS)
    rules, screening = len(links) - len(known), 0
    if settings.discover and rules and searched:
        limit = min(settings.max_rules_removed or rules, prior.most_removed or rules, int(LARGEST_SHARE * rules) or 1)
        screens, new = math.ceil(rules / limit), sum(eval_id not in prior.evals for eval_id in undeclared)
        # One command can stand for a whole suite, but a test among many seldom protects more than two rules.
        finds = _COVERED_SHARE * min(len(fresh) - len(direct), 2 * new if len(eval_ids) > 1 else rules * new)
        screening = (screens + 1) * new + screens * (searched - len(undeclared))
        expected += screening + finds * (trial + math.log2(rules))
        beyond_pairs = MOST_PROBES + FAILING_RUNS + narrowing.MOST_RUNS + longest_trial
        most += searched * (most_runs_per_test(len(links), limit) + SCORE_RUNS + beyond_pairs)
        most += rules * min(searched, TRIALS_PER_RULE + 1) * (longest_trial + SPARE_RUNS)
    return RunEstimate(least, min(max(round(expected), least), most), most, screening)


def _with_effects(runs: int, rules: int, depth: Depth) -> Work:
    """The calls that effects add may go to runs or to the judge, so the most counts them as both."""
    added = added_calls(runs, rules, depth)
    return Work(runs + added, min(added, most_judge_questions(rules, depth)))


def own_calls(project: Project, models: Models, offline: Snapshot, selected: int, depth: Depth) -> list[PlannedCalls]:
    """The most that causeval itself asks of models while a team's suite is verified."""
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
    """Runs are answers here, so the method is asked what it takes with one eval for each case."""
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
            # Half of the fewest answers may be those with no skill.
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
    """The least, the expected and the most that is asked of the model under test and of the judges."""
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
    """A native run's calls are among `calls`, so `runner_calls` count only for another runner."""
    calls = [planned for planned in calls if planned.count]
    return Bounds(
        executions=runs,
        calls=sum(planned.count for planned in calls) + (0 if project.calls_model else runner_calls),
        input_tokens=sum(planned.count * planned.tokens_in for planned in calls),
        output_tokens=sum(planned.count * planned.tokens_out for planned in calls),
        cost_usd=total_cost_usd(calls) if project.calls_model else None,
    )
