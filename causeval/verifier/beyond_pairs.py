"""Look for three effects that a trial of one rule and one test cannot show. None of them counts as coverage.

Several flaky tests may drop together, a rule may make a test fail, or a test may need a section but no single rule.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from causeval.model.base import Notice
from causeval.text import first_few
from causeval.verifier.arms import SHORT_PROMPT, rule_arms
from causeval.verifier.belief import Belief
from causeval.verifier.counts import Counts
from causeval.verifier.investigation import Investigation
from causeval.verifier.lab import Lab, Subject
from causeval.verifier.narrowing import fewest
from causeval.verifier.runs import Inquiry, Run, side_by_side
from causeval.verifier.trial import Standard, TrialResult, hold_trial

# A test counts as failing on the original prompt once it has failed there this often, and never passed.
FAILING_RUNS = 3
# A test tries at most this many pools in the search for a rule that harms it, or for a section that it needs.
MOST_PROBES = 8

Section = tuple[Subject, ...]


def look_beyond_pairs(investigation: Investigation) -> list[Notice]:
    """Add each proven effect to its rule's finding, and return a warning for each."""
    lab, scheduler = investigation.lab, investigation.scheduler
    if lab.settings.mutation_type != "removal" or scheduler.stopped_by:
        return []
    missed = [
        subject
        for subject in investigation.unprotected()
        if not subject.finding.undecided and subject.rule.id not in lab.prior.settled
    ]
    inquiries = [_tests_that_fall_together(investigation, subject) for subject in missed]
    searched = [belief for belief in investigation.search.beliefs.values() if belief.runs and not belief.detects]
    # Skip a test from the lock that ran on no mutant this time. An earlier verification has examined it.
    searched = [
        belief
        for belief in searched
        if belief.eval_id not in lab.prior.evals or len(belief.runs) > len(belief.baseline)
    ]
    inquiries += [_rule_that_harms(investigation, belief) for belief in searched]
    inquiries.append(_needed_sections(investigation, searched, _sections(lab, missed)))
    return [notice for notices in scheduler.run(inquiries) for notice in notices]


def _tests_that_fall_together(investigation: Investigation, subject: Subject) -> Inquiry[list[Notice]]:
    """Test whether a rule's inconclusive or flaky tests, taken together, pass less often without the rule."""
    lab, rule = investigation.lab, subject.rule
    trials = {trial.eval_ids[0]: trial for trial in subject.trials}
    group = [eval_id for eval_id, trial in trials.items() if trial.verdict in ("unstable", "unclear")]
    group += [
        eval_id
        for eval_id in subject.untried(subject.linked)
        if investigation.beliefs[eval_id].probability("unstable") > 0.5
    ]
    runs = [run for eval_id in group for run in investigation.beliefs[eval_id].runs]
    without = Counts.of(run.outcome for run in runs if rule.id in run.variant.removed)
    without += sum((trials[eval_id].counts("mutant") for eval_id in group if eval_id in trials), Counts())
    kept = Counts.of(run.outcome for run in runs if not run.variant.removed)
    if len(group) < 2 or not kept.passes or (without.runs and without.rate > kept.rate / 2):
        return []
    usual = Standard.of(lab.settings).relative()
    # Tests that seldom pass give little evidence in each run, so this trial gets more runs and gives up later.
    standard = replace(usual, most_runs=2 * usual.most_runs, hopeless=usual.hopeless / 4)
    needed = set().union(*map(investigation.may_need, group))
    seed = f"{lab.series} group {rule.stable_key}"
    result = yield from hold_trial(rule_arms(lab, [rule.id], group, needed), group, standard, seed)
    if not result.detects:
        return []
    before, after = kept + result.counts("control"), without + result.counts("trial")
    for eval_id in group:
        investigation.beliefs[eval_id].shows_something = True
    seen = (
        f"{first_few(group)} together fall from {before.rate:.0%} to {after.rate:.0%} without {rule.id} "
        f"({before.passes} of {before.runs} runs passed with it, {after.passes} of {after.runs} without it)."
    )
    subject.finding.observations.append(seen)
    advice = "None of them is steady enough to protect the rule. Make one pass reliably, or gate on their pass rate."
    return [Notice(code="tests-fall-together", message=f"{seen} {advice}")]


def _rule_that_harms(investigation: Investigation, belief: Belief) -> Inquiry[list[Notice]]:
    """Look for a rule whose removal makes a failing test pass."""
    lab, eval_id = investigation.lab, belief.eval_id
    if {outcome.status for outcome in belief.baseline} != {"fail"}:
        return []
    pools = [sorted(run.variant.removed) for run in belief.runs if run.passed]
    # The test probably needs its linked rules, so they are never removed in one pool with the other rules.
    linked = [rule_id for rule_id, subject in investigation.subjects.items() if eval_id in subject.linked]
    others = [
        rule_id for rule_id in investigation.subjects if rule_id not in linked and lab.may_reach(rule_id, eval_id)
    ]
    size = 1 if belief.rules < SHORT_PROMPT else min(_most_removed(investigation), (belief.rules + 1) // 2)
    probes = [others[first : first + size] for first in range(0, len(others), size)]
    probes += [[rule_id] for rule_id in linked] if size == 1 else [linked[:size]] * bool(linked)
    passes = partial(_has_status_without, lab, eval_id, "pass")
    if not pools:
        passed = yield from side_by_side([passes(probe) for probe in probes[:MOST_PROBES]])
        pools = [probe for probe, has_passed in zip(probes, passed, strict=False) if has_passed]
    if not pools:
        return []
    # A flaky test could give this pattern by chance. So before the pool is narrowed, the failure on the original prompt
    # and the pass without the pool must both repeat.
    pool = min(pools, key=len)
    sides = lab.baseline, lab.without(pool) or lab.baseline
    repeats = yield [Run(side, eval_id, 1 + run) for side in sides for run in range(FAILING_RUNS)]
    is_steady = [outcome.status for outcome in repeats] == ["fail"] * FAILING_RUNS + ["pass"] * FAILING_RUNS
    found = (yield from fewest(pool, passes)) if is_steady else []
    if len(found) != 1 or found[0] not in investigation.subjects:
        return []
    subject = investigation.subjects[found[0]]
    arms = rule_arms(lab, found, [eval_id], linked).reversed()
    seed = f"{lab.series} harm {subject.rule.stable_key} {eval_id}"
    result = yield from hold_trial(arms, [eval_id], Standard.of(lab.settings), seed)
    if not result.detects:
        return []
    seen = (
        f"Removing {subject.rule.id} makes {eval_id} pass: {_describe_counts(result, 'without the rule', 'with it')}."
    )
    subject.finding.observations.append(seen)
    subject.finding.harms.append(eval_id)
    return [Notice(code="rule-harms-test", message=f"{seen} Look for a conflict between the rule and the test.")]


def _sections(lab: Lab, missed: Sequence[Subject]) -> list[Section]:
    """The sections that have at least two rules, none of them covered."""
    by_id = {subject.rule.id: subject for subject in missed}
    groups = groupby(lab.removable, lambda rule: (rule.source.file, rule.skill, rule.section))
    sections = [[rule.id for rule in rules] for (_, _, title), rules in groups if title]
    return [
        tuple(by_id[rule_id] for rule_id in rule_ids)
        for rule_ids in sections
        if 1 < len(rule_ids) <= lab.most_removed and by_id.keys() >= set(rule_ids)
    ]


def _needed_sections(
    investigation: Investigation, beliefs: Sequence[Belief], sections: Sequence[Section]
) -> Inquiry[list[Notice]]:
    steady = [belief for belief in beliefs if belief.probability("steady", "touchy") > 0.5 and not belief.suspects]
    found = yield from side_by_side([_section_that_fails(investigation, belief, sections) for belief in steady])
    # One test is enough to show that a section is needed.
    nominees = {section[0].rule.id: (section, belief) for belief, section in zip(steady, found, strict=True) if section}
    proven = yield from side_by_side([_try_section(investigation, *nominee) for nominee in nominees.values()])
    return [notice for notices in proven for notice in notices]


def _section_that_fails(investigation: Investigation, belief: Belief, sections: Sequence[Section]) -> Inquiry[Section]:
    lab, passed = investigation.lab, [run.variant.removed for run in belief.runs if run.passed]
    packs: list[list[Section]] = []
    for section in sections:
        rule_ids = set(_rule_ids([section]))
        if belief.odds.keys().isdisjoint(rule_ids) or any(rule_ids <= pool for pool in passed):
            continue
        if not packs or len(_rule_ids([*packs[-1], section])) > _most_removed(investigation):
            packs.append([])
        packs[-1].append(section)

    def fails(chosen: list[Section]) -> Inquiry[bool]:
        return _has_status_without(lab, belief.eval_id, "fail", _rule_ids(chosen))

    for pack in packs[:MOST_PROBES]:
        if (yield from fails(pack)):
            found = yield from fewest(pack, fails)
            return found[0] if len(found) == 1 else ()
    return ()


def _try_section(investigation: Investigation, section: Section, belief: Belief) -> Inquiry[list[Notice]]:
    lab, first, rule_ids = investigation.lab, section[0].rule, _rule_ids([section])
    arms = rule_arms(lab, rule_ids, [belief.eval_id], investigation.may_need(belief.eval_id))
    seed = f"{lab.series} section {first.stable_key} {belief.eval_id}"
    result = yield from hold_trial(arms, [belief.eval_id], Standard.of(lab.settings), seed)
    if not result.detects:
        return []
    seen = (
        f'{belief.eval_id} fails when the section "{first.section[-1]}" is lost ({first_few(rule_ids)}), though it '
        f"needs no single rule of it: {_describe_counts(result, 'with the section', 'without it')}."
    )
    belief.shows_something = True
    for subject in section:
        subject.finding.observations.append(seen)
    return [Notice(code="section-needed", message=f"{seen} To protect one of its rules, test that rule alone.")]


def _rule_ids(sections: Sequence[Section]) -> list[str]:
    return [subject.rule.id for section in sections for subject in section]


def _most_removed(investigation: Investigation) -> int:
    return min(investigation.lab.most_removed, investigation.search.most_tolerated or len(investigation.lab.rules))


def _has_status_without(lab: Lab, eval_id: str, status: str, rule_ids: Sequence[str]) -> Inquiry[bool]:
    variant = lab.without(rule_ids)
    return variant is not None and (yield [Run(variant, eval_id, 1)])[0].status == status


def _describe_counts(result: TrialResult, before: str, after: str) -> str:
    first, second = result.counts("baseline", "control"), result.counts("mutant", "trial")
    return f"it passed {first.passes} of {first.runs} runs {before} and {second.passes} of {second.runs} {after}"
