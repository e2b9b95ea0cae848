"""Simulated teams that edit or prune their prompt, put through the real search, trial and reading of answers."""

import random
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from types import SimpleNamespace
from unittest.mock import patch

from causeval.changes.comparison import Comparison
from causeval.extractor.extract import extract
from causeval.model.budget import Budget
from causeval.model.config import Causal, Config
from causeval.model.evals import Eval, SeenReply
from causeval.model.snapshot import Snapshot
from causeval.pipeline.effects import with_effects
from causeval.prompts.loading import parse_prompt
from causeval.verifier.experiment import conduct
from causeval.verifier.lab import Lab
from causeval.verifier.runs import Run, side_by_side
from causeval.verifier.scheduler import Scheduler
from causeval.verifier.versions.causes import cause_of
from causeval.verifier.versions.criteria import Criterion
from causeval.verifier.versions.cutting import Cutting
from causeval.verifier.versions.differences import VersionComparison
from causeval.verifier.versions.labs import RuleEdit, lab_of, lab_of_mutant, undone
from causeval.verifier.versions.screening import USUAL_RUNS
from tests.support.simulation import InOrder, LineMutations, SimulatedRunner, sentence
from tests.support.world import rules_in


@lru_cache(maxsize=8)
def _snapshot(prompt):
    files = [parse_prompt("prompt.md", prompt)]
    found = extract(files)
    return Snapshot(found.rules, [], [], files, found.occurrences)


def _number(rule):
    return min(rules_in(rule.quote))


def _line_mutations(files, occurrences):
    return LineMutations(files[0].text, [SimpleNamespace(id=rule_id) for rule_id in occurrences])


# The prompts have a rule on each line, and the real mutator would take most of the time.
_with_line_mutations = patch("causeval.verifier.versions.labs._OnlyRemovals", _line_mutations)


def _lab(snapshot, suite):
    links = {rule.id: suite.links.get(_number(rule), []) for rule in snapshot.rules}
    mutations = _line_mutations(snapshot.files, snapshot.occurrences)
    return Lab(snapshot.rules, set(links), list(suite.evals), links, mutations, Causal())


def unneeded_rules(world):
    needed = {rule for test in world.tests.values() for rules in (test.needs, *test.pairs) for rule in rules}
    return [rule for rule in range(1, world.shape.rules) if rule not in needed]


@dataclass
class Compared:
    causes: dict[str, set[int]]
    """For each regression, the rules whose edits it names."""
    touchy: set[str]
    """The tests that are reported as touchy and now failing."""
    suite_runs: float
    fails_once: bool
    """Whether one run of the suite on each side shows a test going from a pass to a failure."""


@_with_line_mutations
def compare_edit(world, removed, reworded, runs=USUAL_RUNS, tests=None):
    """Each test is examined by itself, so leaving some out of `tests` changes nothing for the others."""
    edited = "".join(
        f"- {sentence(rule)[:-1]}{' in full' * (rule in reworded)}.\n"
        for rule in range(world.shape.rules)
        if rule not in removed
    )
    old, new, suite = _snapshot(world.prompt), _snapshot(edited), world.suite()
    after, comparison = _lab(new, suite), Comparison(old, new)
    before, rules = lab_of(old.files, after), comparison.rules
    edits = [RuleEdit(*pair) for pair in rules.changed] + [RuleEdit(rule, None) for rule in rules.removed]
    scheduler = Scheduler(SimulatedRunner(suite, world.seed), InOrder(), 1)
    tests = tests or list(suite.evals)
    criteria = [Criterion(test, by_score=test in suite.scored) for test in tests]
    [found] = scheduler.run([VersionComparison(before, after, runs).compare_tests(criteria)])
    worse = [difference for difference in found if difference.kind == "worse"]

    @cache
    def undo(*places):
        return lab_of_mutant(undone([edits[place] for place in places], old, new, comparison.new_ids), new.files, after)

    searches = [cause_of(found, range(len(edits)), lambda places: undo(*sorted(places)), after) for found in worse]
    [causes] = scheduler.run([side_by_side(searches)])
    first = [[scheduler.outcomes[Run(lab.baseline, test, 1).key].status for lab in (before, after)] for test in tests]
    return Compared(
        {
            found.criterion.eval_id: {_number(edits[place].old) for place in cause}
            for found, cause in zip(worse, causes, strict=True)
        },
        {difference.criterion.eval_id for difference in found if difference.now_always_fails},
        scheduler.executions / len(tests),
        ["pass", "fail"] in first,
    )


class AnsweringTeam(SimulatedRunner):
    """Each rule supplies a code, which the answers to some tests quote 97 times in 100.

    The model knows half of the codes untold, even those of rules that a test needs for another reason. Without its
    rule, any other code is quoted one time in ten. Two pairs of rules that no test needs supply the same code.
    """

    def __init__(self, world):
        super().__init__(world.suite(), world.seed)
        draws, rules, free = random.Random(f"answers {world.seed}"), range(world.shape.rules), unneeded_rules(world)
        draws.shuffle(free)
        self.twins = [{free.pop(), free.pop()} for _ in range(2)]
        self.stands_for = {rule: next((min(pair) for pair in self.twins if rule in pair), rule) for rule in rules}
        self.known = {rule for rule in rules if draws.random() < 0.5}.difference(*self.twins)
        self.exercised = {rule for rule in rules if rule not in free or draws.random() < 0.8}
        self.topics = {test: set(case.needs) for test, case in world.tests.items()}
        for rule in sorted(self.exercised):
            for test in draws.sample(list(world.tests), draws.choice((1, 2))):
                self.topics[test].add(rule)
        world.prompt = "".join(
            f"- Tell callers that policy p{rule} has the code {self._code(rule)}.\n" for rule in rules
        )
        self.evals = [
            Eval(id=test, input=f"About {' '.join(f'p{rule}' for rule in sorted(own))}")
            for test, own in self.topics.items()
        ]

    def _code(self, rule):
        return f"X{self.stands_for[rule]:02}Q"

    def _outcome(self, text, eval_id, repetition):
        quoted = [
            self._code(rule)
            for rule in sorted(self.topics[eval_id])
            if self._draw(text, eval_id, rule) < (0.97 if rule in self.known or self._code(rule) in text else 0.1)
        ]
        return replace(super()._outcome(text, eval_id, repetition), replies=(SeenReply(f"See {' '.join(quoted)}"),))


@dataclass
class Pruned:
    cut: set[int]
    wrongly: set[int]
    found: int
    possible: int
    """How many rules could go: those that nothing needs and the answers keep untold, and one of each pair of twins."""
    suite_runs: float


@_with_line_mutations
def prune_prompt(world):
    team = AnsweringTeam(world)
    snapshot = _snapshot(world.prompt)
    lab, scheduler = _lab(snapshot, world.suite()), Scheduler(team, InOrder(), 1)
    project = SimpleNamespace(
        watcher=None, adapter=None, budget=Budget(), config=Config(), suite=SimpleNamespace(accepted=[])
    )
    models = SimpleNamespace(settings=lambda role: None, rule_judge=None)
    verdicts = conduct(lab, scheduler).results
    results = with_effects(verdicts, scheduler.runs_made(), project, models, lab, scheduler, "thorough")
    cutting = Cutting(lab, snapshot.files, {result.rule_id: result for result in results})
    cutting.propose(lambda rule_ids: None)
    fresh = Scheduler(team, InOrder(), 1)
    fresh.run([cutting.settle(list(map(Criterion, lab.eval_ids)))])

    cut = {_number(lab.rule(rule_id)) for rule_id in cutting.cut}
    pairs = {frozenset(pair) for pair in (*team.twins, *(pair for test in world.tests.values() for pair in test.pairs))}
    needed = {*world.truth(), *(team.exercised - team.known).difference(*team.twins)}
    alone = team.known & team.exercised & {0, *unneeded_rules(world)}
    usable = [pair for pair in pairs if pair - needed]
    return Pruned(
        cut,
        (cut & needed).union(*(pair for pair in pairs if pair <= cut)),
        len(cut & alone) + sum(bool(pair & cut) for pair in usable),
        len(alone) + len(usable),
        (scheduler.executions + fresh.executions) / len(lab.eval_ids),
    )
