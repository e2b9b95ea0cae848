"""Start the search from what the lock knows, and work out what the lock should keep afterwards."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from causeval.files import digest
from causeval.model.knowledge import EvalKnowledge, Prior
from causeval.verifier.belief import LUCKY_PASS, Belief, PooledRun
from causeval.verifier.lab import Lab, Subject
from causeval.verifier.runs import Inquiry, Run
from causeval.verifier.search import prior_odds

# One eval in this many is screened again in each run, since a provider can change a model and keep its name.
_ROTATION = 50
_PASSES_WHEN_MENDED = 4


def known_evals(prior: Prior) -> dict[str, EvalKnowledge]:
    """What the lock knows about each eval, leaving out the evals that are due to be screened again."""
    return {
        eval_id: known
        for eval_id, known in prior.evals.items()
        if prior.rotation is None or (int(digest(eval_id)[:8], 16) + prior.rotation) % _ROTATION
    }


def check_if_mended(lab: Lab, belief: Belief) -> Inquiry[None]:
    """Rerun a test that used to fail and has just passed, to tell whether it is fixed or flaky."""
    known = lab.prior.evals.get(belief.eval_id)
    if known and known.steadiness == "failing":
        while 0 < len(belief.baseline) < _PASSES_WHEN_MENDED and all(run.passed for run in belief.runs):
            [outcome] = yield [Run(lab.baseline, belief.eval_id, 1 + len(belief.baseline))]
            belief.observe(PooledRun(lab.baseline, outcome))


def is_mended(belief: Belief) -> bool:
    return [outcome.status for outcome in belief.baseline[:_PASSES_WHEN_MENDED]] == ["pass"] * _PASSES_WHEN_MENDED


def set_priors(lab: Lab, subjects: Sequence[Subject], beliefs: Collection[Belief]) -> None:
    """Set each test's starting odds of needing each rule, from the guessed links and from the lock."""
    guessed: defaultdict[str, set[str]] = defaultdict(set)
    for subject in subjects:
        for eval_id in subject.linked:
            guessed[eval_id].add(subject.rule.id)
    known = known_evals(lab.prior)
    for belief in beliefs:
        reached = [subject.rule.id for subject in subjects if lab.may_reach(subject.rule.id, belief.eval_id)]
        # A test that says what it covers, or calls no model, seldom hides a link. One pass without each rule will do.
        needs_one_pass = belief.eval_id in lab.declaring or belief.eval_id in lab.reach.wording_only
        before = known[belief.eval_id].cleared if belief.eval_id in known else frozenset()
        belief.cleared |= before
        belief.settled |= before
        belief.odds = {
            rule_id: odds * LUCKY_PASS ** (needs_one_pass + 2 * (rule_id in before))
            for rule_id, odds in prior_odds(reached, guessed[belief.eval_id], len(lab.eval_ids)).items()
        }
        belief.settled.update(rule_id for rule_id in reached if (rule_id, belief.eval_id) in lab.rejected)


def knowledge_of(beliefs: Collection[Belief], prior: Prior, open_rules: set[str]) -> dict[str, EvalKnowledge]:
    """Work out what the lock should keep about each eval, by eval id.

    An eval stays recorded as unreliable until it detects a rule or passes steadily, so that noise does not change the
    lock. The `open_rules` on which a test's search gave up count as cleared, since a second search would get no
    further.
    """
    evals = {}
    for belief in beliefs:
        before, statuses = prior.evals.get(belief.eval_id), {outcome.status for outcome in belief.baseline}
        given_up = open_rules & belief.odds.keys() if belief.cleared else set()
        cleared = (
            frozenset(belief.cleared | belief.refuted | given_up).union(before.cleared if before else ())
            - belief.detects
        )
        if before and before.steadiness != "steady" and not (belief.detects or is_mended(belief)):
            evals[belief.eval_id] = before
        elif before or belief.detects or (belief.probability("steady", "touchy") > 0.5 and cleared):
            evals[belief.eval_id] = EvalKnowledge(cleared)
        elif belief.probability("unstable", "brittle") >= 0.5 and statuses - {"no-evidence"}:
            evals[belief.eval_id] = EvalKnowledge(steadiness="unsteady" if "pass" in statuses else "failing")
    return evals
