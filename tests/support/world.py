"""A simulated team that declares no links: its rules, its tests, the guesses that words would give, and the truth."""

import random
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache, partial

from tests.support.simulation import Suite, sentence

# The mapper keeps this many guesses for a rule.
MOST_GUESSES = 8


@dataclass(frozen=True)
class Shape:
    rules: int = 60
    tests: int = 100
    rates: tuple[float, ...] = (1, 1, 0.97, 0.93)
    """A steady test's pass rate is one of these."""
    leaks: tuple[float, ...] = (0, 0, 0.05, 0.2)
    """The share of a detector's passes that remains without its rule."""
    masked: float = 0
    """The share of protected rules whose loss shows only while some other rule stays."""
    length: float = 0
    """The share of steady tests that follow the prompt's length: half fade as rules go, and half improve."""
    wreck: float = 1
    """With more than this share of the rules gone, every test passes a tenth as often."""
    role: float = 1
    """Without the first rule, every test passes this much as often."""
    touchy: float = 0
    """The share of steady tests that fail on 3 in 10 sets of removed rules, always the same ones."""
    redundant: int = 0
    """Pairs of unprotected rules. Two tests fail when both of a pair are gone."""


USUAL = Shape()
TOUCHY = Shape(touchy=0.25)
HAZARDS = {
    "A removal hides the loss of an exception": Shape(masked=0.3),
    "Noisier tests": Shape(rates=(1, 0.98, 0.95, 0.9), leaks=(0, 0.1, 0.2, 0.3)),
    "A fifth of tests follow the prompt's length": Shape(length=0.2),
    "The agent is wrecked past 30% removed": Shape(wreck=0.3),
    "Every test needs the first rule": Shape(role=0.1),
    "The first rule shakes every test and breaks none": Shape(role=0.7),
    "Five pairs of redundant rules": Shape(redundant=5),
    "20 rules, 12 tests": Shape(rules=20, tests=12),
    "500 rules, 200 tests": Shape(rules=500, tests=200),
}


@dataclass
class Case:
    """One test."""

    kind: str
    rate: float
    needs: dict[int, float] = field(default_factory=dict)
    """For each rule that it needs, the share of its passes that remains without it."""
    pairs: list[set[int]] = field(default_factory=list)
    is_touchy: bool = False
    guesses: set[int] = field(default_factory=set)


@lru_cache(maxsize=64)
def rules_in(text):
    return frozenset(map(int, re.findall(r"policy p(\d+)", text)))


class World:
    """15 to 30% of the rules are protected. Of the tests, 5% are flaky, 3% broken and 2% brittle."""

    def __init__(self, seed, shape=USUAL):
        self.seed, self.shape = seed, shape
        self.prompt = "".join(f"- {sentence(rule)}\n" for rule in range(shape.rules))
        """Brittle tests pass only on this text, so set it when you reword a rule. A rule goes by its "policy pN"."""
        self._random = random.Random(f"world {seed}")
        self.tests = self._draw_tests()
        steady = [test for test in self.tests.values() if test.kind == "steady"]
        spare = self._random.sample(range(1, shape.rules), shape.rules - 1)
        protected = [spare.pop() for _ in range(round(shape.rules * self._random.uniform(0.15, 0.3)))]
        for rule in protected:
            self._protect(rule, steady)
        # A tenth of the other rules weaken one test too little to count.
        for _ in range(round(len(spare) / 10)):
            self._random.choice(steady).needs[spare.pop()] = 0.7
        for test in self.tests.values():
            self._guess(test)

        self.hidden_by = {rule: spare.pop() for rule in protected[: round(shape.masked * len(protected))]}
        for place, test in enumerate(self._random.sample(steady, round(shape.length * len(steady)))):
            test.kind = "crowded" if place % 2 else "fading"
        for _ in range(shape.redundant):
            pair = {spare.pop(), spare.pop()}
            for test in self._random.sample(steady, 2):
                test.pairs.append(pair)
        for test in self._random.sample(steady, round(shape.touchy * len(steady))):
            test.is_touchy = True

    def _draw_tests(self):
        count, rates = self.shape.tests, {"flaky": (0.3, 0.5, 0.7), "broken": (0,), "brittle": (1,)}
        kinds = ["flaky"] * (count * 5 // 100) + ["broken"] * (count * 3 // 100) + ["brittle"] * (count * 2 // 100)
        kinds = self._random.sample(kinds + ["steady"] * (count - len(kinds)), count)
        return {
            f"t{number:03}": Case(kind, self._random.choice(rates.get(kind, self.shape.rates)))
            for number, kind in enumerate(kinds)
        }

    def _protect(self, rule, steady):
        """A rule has one to three detectors. About a third of them already need one or two other rules."""
        for _ in range(self._random.choice((1, 1, 2, 3))):
            shared = [test for test in steady if len(test.needs) in (1, 2) and rule not in test.needs]
            free = [test for test in steady if not test.needs]
            candidates = shared if self._random.random() < 0.35 else free
            self._random.choice(candidates or shared or free or steady).needs[rule] = self._random.choice(
                self.shape.leaks
            )

    def _guess(self, test):
        """A test touches one to four rules. Its words point at half of them, and at as many unrelated ones."""
        rules = range(self.shape.rules)
        touched = [*test.needs, *self._random.sample(rules, max(self._random.randint(1, 4) - len(test.needs), 0))]
        right = [rule for rule in touched if self._random.random() < 0.5]
        test.guesses = {*right, *self._random.choices(rules, k=len(right))}

    def rate(self, test_id, gone=frozenset()):
        """The test's pass rate without these rules, apart from any brittleness."""
        test, share = self.tests[test_id], len(gone) / self.shape.rules
        factors = [leak for rule, leak in test.needs.items() if rule in gone and self.hidden_by.get(rule) not in gone]
        factors += [0.02 for pair in test.pairs if pair <= gone]
        factors.append({"fading": max(1 - 2 * share, 0), "crowded": min(0.6 + share, 1)}.get(test.kind, 1))
        factors += [0.1 if share > self.shape.wreck else 1, self.shape.role if 0 in gone else 1]
        rate = test.rate
        for factor in factors:
            rate *= factor
        return rate

    def chance(self, test_id, text):
        """The test's chance of passing on this text of the prompt."""
        if self.tests[test_id].kind == "brittle" and text.strip() != self.prompt.strip():
            return float(random.Random(f"{self.seed} {test_id} {text.strip()}").random() < 0.5)
        gone = set(range(self.shape.rules)) - rules_in(text)
        if (
            gone
            and self.tests[test_id].is_touchy
            and random.Random(f"{self.seed} {test_id} {sorted(gone)}").random() < 0.3
        ):
            return 0
        return self.rate(test_id, gone)

    def truth(self):
        """For each rule that is really covered, the tests that detect its removal."""
        detectors = defaultdict(list)
        for test_id, test in self.tests.items():
            baseline = self.rate(test_id)
            for rule in {0, *test.needs}:
                if test.kind != "brittle" and baseline >= 0.8 and baseline - self.rate(test_id, {rule}) >= 0.5:
                    detectors[rule].append(test_id)
        return dict(detectors)

    def suite(self):
        links = defaultdict(list)
        for test_id, test in self.tests.items():
            for rule in sorted(test.guesses):
                links[rule].append(test_id)
        evals = {test_id: partial(self.chance, test_id) for test_id in self.tests}
        guessed = {rule: test_ids[:MOST_GUESSES] for rule, test_ids in links.items()}
        return Suite(self.shape.rules, evals, guessed, declares=False)
