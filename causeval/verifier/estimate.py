"""The least, the likely and the most work that an experiment can take, before any of it is done."""

from collections.abc import Collection
from dataclasses import dataclass

from causeval.model.config import Causal
from causeval.model.knowledge import Prior
from causeval.verifier import diagnosis, pooled_cost, recheck
from causeval.verifier.lab import Links
from causeval.verifier.methods import METHODS


@dataclass(frozen=True)
class Work:
    runs: int
    judge_calls: int = 0


def least_work(links: Links, settings: Causal) -> Work:
    return Work(METHODS[settings.method].least_runs(links, settings))


def expected_work(
    declared: Links, guessed: int, undeclared: Collection[str], settings: Causal, diagnose: bool, prior: Prior
) -> Work | None:
    """`guessed` counts the rules that have only guessed links. None for a method that makes no forecast."""
    runs = pooled_cost.expected_runs(declared, undeclared, settings, prior)
    if runs is None:
        return None
    diagnosed = max(guessed - len(prior.settled), 0) * diagnose
    return Work(runs + diagnosed * diagnosis.USUAL_RUNS, diagnosed * diagnosis.USUAL_JUDGED_OUTPUTS)


def most_coupling_runs(links: Links, evals: Collection[str], settings: Causal, declaring: int) -> int:
    """Evals that are code get two more runs for each rule that they detect, to see if they guard only its text."""
    _, pairs = METHODS[settings.method].most_runs(links, evals, settings, declaring)
    return 2 * pairs


def most_work(
    links: Links,
    evals: Collection[str],
    settings: Causal,
    diagnose: bool,
    declaring: int = 0,
) -> Work:
    runs, pairs = METHODS[settings.method].most_runs(links, evals, settings, declaring)
    runs += pairs * recheck.most_runs()
    if not diagnose or settings.mutation_type != "removal":
        return Work(runs)
    diagnosed = [min(len(eval_ids), diagnosis.MOST_EVALS) for eval_ids in links.values() if eval_ids]
    return Work(runs + sum(diagnosed) * diagnosis.MOST_RUNS_PER_EVAL, len(diagnosed) * diagnosis.MOST_JUDGED_OUTPUTS)
