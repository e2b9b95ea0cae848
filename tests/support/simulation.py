"""Simulated suites with a known truth, put through the real extractor, mutator, scheduler and verifier."""

import random
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from hashlib import sha256
from types import SimpleNamespace

from causeval.errors import Fault
from causeval.extractor.extract import extract
from causeval.model.config import Causal, Config
from causeval.model.evals import Outcome
from causeval.model.knowledge import Prior
from causeval.model.mutant import Mutant
from causeval.model.reach import Reach
from causeval.model.runner import Runner
from causeval.model.snapshot import Snapshot
from causeval.pipeline.mutations import ProjectMutations
from causeval.prompts.loading import parse_prompt
from causeval.verifier.experiment import conduct
from causeval.verifier.lab import Lab
from causeval.verifier.scheduler import Scheduler


def sentence(number):
    return f"Always honour policy p{number}."


@dataclass
class Suite:
    rules: int
    evals: dict[str, Callable[[str], float]] = field(default_factory=dict)
    """Each eval's chance of passing on a prompt's text, or the fault that it meets."""
    links: dict[int, list[str]] = field(default_factory=dict)
    declares: bool = True
    """Whether the links are declared, or only guessed."""
    scored: tuple[str, ...] = ()
    """The evals that always pass, and whose function gives a score."""
    reach: Reach = field(default_factory=Reach)
    text: str = ""
    """The prompt, if it is not a plain list of the rules."""

    @property
    def prompt(self):
        return self.text or "".join(f"- {sentence(number)}\n" for number in range(self.rules))

    def add(self, chance, *linked_rules):
        name = f"e{len(self.evals)}"
        self.evals[name] = chance
        for number in linked_rules:
            self.links.setdefault(number, []).append(name)


def steady(rate):
    return lambda text: rate


def needing(numbers, rate=1.0, without=0.0):
    return lambda text: rate if all(sentence(number) in text for number in numbers) else without


def brittle(original, salt, trims=False):
    """Passes on the original and is a fixed coin toss on any other text. With `trims`, jitter is lost on it."""
    seen = str.strip if trims else str
    return lambda text: seen(text) == seen(original) or random.Random(f"{salt}{seen(text)}").random() < 0.5


class SimulatedRunner(Runner):
    name = identity = "simulated"
    wiring_advice = ""
    evals = ()
    may_read_prompt = batches = False

    def __init__(self, suite, seed):
        self._suite = suite
        self._seed = seed
        self._asked = Counter()
        self.calls = 0

    def run(self, prompts, eval_ids, repetition):
        self.calls += 1
        [text] = prompts.values()
        return [self._outcome(text, eval_id, repetition) for eval_id in eval_ids]

    def is_scored(self, eval_id):
        return eval_id in self._suite.scored

    def _outcome(self, text, eval_id, repetition):
        chance = self._suite.evals[eval_id](text)
        if isinstance(chance, Fault):
            return Outcome.lost(eval_id, chance)
        if self.is_scored(eval_id):
            return Outcome(eval_id, "pass", score=chance)
        return Outcome(eval_id, "pass" if self._draw(text, eval_id, repetition) < chance else "fail")

    def _draw(self, *run):
        """A run's luck does not depend on the runs before it, so two procedures can be compared on the same luck."""
        self._asked[run] += 1
        drawn = sha256(repr((self._seed, run, self._asked[run])).encode()).digest()
        return int.from_bytes(drawn[:6]) / 256**6

    def stop(self):
        pass


class LineMutations:
    """Removals from a prompt that has one rule on each line. For benchmarks, as it is far quicker than the mutator."""

    def __init__(self, prompt, rules):
        self.original = {"prompt.md": prompt}
        self._lines = dict(zip((rule.id for rule in rules), prompt.splitlines(), strict=True))

    def mutate(self, rule):
        return self.remove(rule.id)

    def remove(self, *rule_ids, remark=None):
        gone, notes = set(rule_ids), remark or {}
        text = "".join(f"{line}{notes.get(key, '')}\n" for key, line in self._lines.items() if key not in gone)
        return Mutant(
            {"prompt.md": text},
            lambda: "a diff",
            lambda number, rule_id: self.remove(*rule_ids, remark={rule_id: f" (Note {number}.)"}),
        )


class InOrder(Executor):
    """No threads, so that a seed gives the same result every time."""

    def submit(self, function, /, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future


def verify(suite, seed=0, **options):
    """The results, in the order of the rules, and the number of eval runs."""
    conclusions, scheduler = experiment(suite, seed, **options)
    return conclusions.results, scheduler.executions


def experiment(suite, seed=0, share=None, prior=None, batches=False, on_verdict=None, quick=False, **causal):
    """The conclusions, and the scheduler that made the runs."""
    settings = Causal(**causal)
    files = [parse_prompt("prompt.md", suite.prompt)]
    found = extract(files)
    assert len(found.rules) == suite.rules
    opened = SimpleNamespace(files=files, config=Config(causal=settings))
    lab = Lab(
        rules=found.rules,
        selected={rule.id for rule in (share.take(found.rules) if share else found.rules)},
        eval_ids=list(suite.evals),
        links={found.rules[number].id: names for number, names in suite.links.items()},
        mutations=LineMutations(suite.prompt, found.rules)
        if quick
        else ProjectMutations(opened, Snapshot(found.rules, [], [], files, found.occurrences), found.rules),
        settings=settings,
        declaring={name for names in suite.links.values() for name in names if suite.declares},
        reach=suite.reach,
        prior=prior or Prior(),
    )
    runner = SimulatedRunner(suite, seed)
    runner.batches |= batches
    # With batches, all that can run side by side does, so each turn of the scheduler that made a call is one round.
    runner.rounds = set()
    scheduler = Scheduler(
        runner, InOrder(), 10**6 if batches else 1, progress=lambda *_: runner.rounds.add(runner.calls)
    )
    return conduct(lab, scheduler, on_verdict), scheduler
