"""Verify skills one at a time, leaving out the statements that can detect nothing.

A statement is one expectation of a skill's test case, and each statement is an eval.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from causeval.model.base import Notice
from causeval.model.evals import NOT_SHOWN, Eval, Outcome, by_skill
from causeval.model.knowledge import Knowledge
from causeval.verifier.lab import Lab, Links
from causeval.verifier.runs import Inquiry, Run
from causeval.verifier.scheduler import Scheduler

# A statement that passes 9 times in 10 would fail this often in a row once in 1,000 runs.
_RUNS_BEFORE_SETTING_ASIDE = 3
FEWEST_ANSWERS_OF_A_CASE = 2
"""A case is answered at least once with the skill and once without it."""
MOST_SORTING_ANSWERS = _RUNS_BEFORE_SETTING_ASIDE + 2


@dataclass
class NotableStatements:
    """The ids of the statements that the skill's author should be told about."""

    always_fail: list[str] = field(default_factory=list)
    not_shown: list[str] = field(default_factory=list)
    pass_without_skill: list[str] = field(default_factory=list)

    def notices(self) -> Iterator[Notice]:
        for code, eval_ids, words in (
            ("statements-always-fail", self.always_fail, "always fail, so they are set aside. Mend them or the skill"),
            ("statements-not-shown", self.not_shown, "are set aside, as no answer shows them. Try --agent"),
            ("statements-pass-without-skill", self.pass_without_skill, "also pass with no skill at all. Tighten them"),
        ):
            if eval_ids:
                yield Notice(code=code, message=f"These statements {words}: {', '.join(eval_ids)}.")


def labs_by_skill(lab: Lab, scheduler: Scheduler, evals: Sequence[Eval]) -> tuple[list[Lab], NotableStatements]:
    """Split the experiment by skill. A case never sees another skill's rules, so removing them would show nothing."""
    parts = by_skill(lab.rules, evals)
    wanted = [case.id for rules, own in parts if any(rule.id in lab.selected for rule in rules) for case in own]
    kinds = dict(zip(wanted, scheduler.run([_kind_of(lab, eval_id) for eval_id in wanted]), strict=True))
    found = NotableStatements()
    for eval_id, kind in kinds.items():
        if kind:
            getattr(found, kind).append(eval_id)
    usable = set(wanted).difference(found.always_fail, found.not_shown)
    labs = []
    for rules, own in parts:
        # If every statement fails, they stay in, so that the rules end undecided and not as if they had no test.
        kept = [case.id for case in own if case.id in usable] or [
            case.id for case in own if case.id in found.always_fail
        ]
        labs.append(_narrowed(replace(lab, rules=rules), kept))
    return labs, found


def _kind_of(lab: Lab, eval_id: str) -> Inquiry[str | None]:
    """The field of `NotableStatements` that the statement belongs in, if any. An error sets no statement aside."""
    outcomes: list[Outcome] = []
    while len(outcomes) < _RUNS_BEFORE_SETTING_ASIDE and all(outcome.status != "pass" for outcome in outcomes):
        outcomes += yield [Run(lab.baseline, eval_id, 1 + len(outcomes))]
    if outcomes[-1].status != "pass":
        if not all(outcome.status == "fail" or outcome.fault == NOT_SHOWN for outcome in outcomes):
            return None
        return "not_shown" if any(outcome.fault == NOT_SHOWN for outcome in outcomes) else "always_fail"
    # A statement that passes with no skill is kept. It may detect the loss of a rule that is an exception to another.
    no_skill = lab.variant({}, "no skill", "no skill")
    for repetition in (1, 2):
        [outcome] = yield [Run(no_skill, eval_id, repetition)]
        if outcome.status != "pass":
            return None
    return "pass_without_skill"


def _narrowed(lab: Lab, eval_ids: Collection[str]) -> Lab:
    rule_ids = {rule.id for rule in lab.rules}

    def within(links: Links) -> dict[str, list[str]]:
        kept = {rule_id: [eval_id for eval_id in ids if eval_id in eval_ids] for rule_id, ids in links.items()}
        return {rule_id: ids for rule_id, ids in kept.items() if ids and rule_id in rule_ids}

    prior = replace(
        lab.prior,
        detectors=within(lab.prior.detectors),
        evals={eval_id: known for eval_id, known in lab.prior.evals.items() if eval_id in eval_ids},
        held=lab.prior.held & rule_ids,
    )
    return replace(
        lab,
        selected=rule_ids.intersection(lab.selected),
        eval_ids=list(eval_ids),
        links=within(lab.links),
        declaring=set(lab.declaring).intersection(eval_ids),
        prior=prior,
    )


def joined_knowledge(parts: Sequence[Knowledge]) -> Knowledge:
    return Knowledge(
        detectors={rule_id: ids for part in parts for rule_id, ids in part.detectors.items()},
        evals={eval_id: known for part in parts for eval_id, known in part.evals.items()},
        held=frozenset().union(*(part.held for part in parts)),
        most_removed=min((part.most_removed for part in parts if part.most_removed), default=None),
    )
