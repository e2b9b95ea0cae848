"""How many eval runs the method makes: the least, the expected number and the most."""

import math
from collections.abc import Collection
from typing import NamedTuple

from causeval.model.config import Causal
from causeval.model.knowledge import Prior
from causeval.verifier import narrowing
from causeval.verifier.beyond_pairs import FAILING_RUNS, MOST_PROBES
from causeval.verifier.fixed import runs_per_side
from causeval.verifier.investigation import DECLARING_EVALS, SCORE_RUNS, TRIALS_PER_RULE, pools_guesses
from causeval.verifier.lab import Links
from causeval.verifier.search import LARGEST_SHARE, SPARE_RUNS, most_runs_per_test
from causeval.verifier.trial import FLAWLESS_RUNS, Standard

# The share of the rules that is assumed to end up covered, if there are enough tests for that.
_COVERED_SHARE = 0.4
# Each randomised run of a trial starts the test tool once, while the runs of a search share their starts.
_STARTS_PER_RUN = 0.7
# A round is a set of runs that waits for the set before it. These are the usual numbers for a search among many rules,
# for a full trial, and for the short trial of a detection that the lock holds.
SEARCH_ROUNDS, TRIAL_ROUNDS, _SHORT_TRIAL_ROUNDS = 7, 7, 3


class RunEstimate(NamedTuple):
    least: int
    expected: int
    most: int
    screening: int = 0
    """How many of the expected runs are search runs in which many tests share one pool."""
    search_rounds: int = 0
    trial_rounds: int = TRIAL_ROUNDS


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
    # A linked pair, a known detector and a group of tests may each get a trial. A detection adds two runs with the
    # rule's spaces doubled.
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
    # Each round of a search halves a test's suspects.
    search_rounds = min(SEARCH_ROUNDS, 2 + math.ceil(math.log2(rules))) if screening else 0
    trial_rounds = TRIAL_ROUNDS if screening or direct or known & prior.touched else _SHORT_TRIAL_ROUNDS
    return RunEstimate(least, min(max(round(expected), least), most), most, screening, search_rounds, trial_rounds)


def tool_starts(runs: int, screening: int) -> int:
    return math.ceil(_STARTS_PER_RUN * max(runs - screening, 0)) + min(screening, SEARCH_ROUNDS)
