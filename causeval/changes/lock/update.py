"""Build the lock that follows from a finished verification, or from the locks of its shards."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import get_args

from causeval.changes.lock.reuse import LockReuse
from causeval.changes.lock.snapshot import stored_id
from causeval.model.eval_ids import function_of
from causeval.model.knowledge import Knowledge, Prior, Steadiness
from causeval.model.lock import LOCK_VERSION, STALE, Lock, LockedEffect, LockedEval, LockedRule
from causeval.model.report import CausalResult
from causeval.model.rules import Rule
from causeval.redact import redact

_ESCAPE_OR_KEY = re.compile(r'"\w+":|\\+\w|\btrue\b')
_LONG_WORD = re.compile(r"[^\W_]{3,}")


def updated(
    reuse: LockReuse,
    results: Sequence[CausalResult],
    prior: Prior,
    knowledge: Knowledge | None,
    kept_prompts: Collection[str],
    date: str,
) -> Lock:
    """The lock after a verification. `kept_prompts` names prompts that this run left out and that stay in the lock."""
    old, snapshot, known = reuse.lock, reuse.snapshot, knowledge or prior
    entries: dict[str, LockedRule] = {}
    for rule, result in zip(snapshot.rules, results, strict=True):
        if result.is_decided:
            entry = _entry(reuse, rule, result, prior, date)
            entries[rule.id] = entry.model_copy(update={"held": rule.id in known.held and not result.is_covered})
        elif not rule.ignored and rule.id in reuse.entries:
            entries[rule.id] = _carried_over(reuse, reuse.entries[rule.id], reuse.is_settled(rule.id))

    taken = {entry.key for entry in entries.values()}
    others = [entry for entry in old.rules if entry.file in kept_prompts and entry.key not in taken]
    is_suite_unchanged = len(reuse.unchanged_evals) == len(old.evals)
    kept = [_carried_over(reuse, entry, is_suite_unchanged) for entry in others]
    left_out = {result.rule_id for result in results if not result.is_decided}
    untouched = {entry.key for entry in kept} | {entries[rule_id].key for rule_id in left_out & entries.keys()}
    # Cleared rules are stored only for rules that are not covered. So if a covered rule loses its detectors, every eval
    # is tried on it again.
    open_keys = {rule_id: entry.key for rule_id, entry in entries.items() if not entry.detected_by}
    evals, cleared = [], {}
    for case in snapshot.evals:
        now, fingerprint = known.evals.get(case.id) or prior.evals.get(case.id), snapshot.fingerprints[case.id]
        before = reuse.unchanged_evals.get(case.id)
        locked = LockedEval(
            id=stored_id(case.id, reuse.root),
            hash=fingerprint.definition,
            inputs=fingerprint.inputs,
            reads=sorted(snapshot.inputs.by_test.get(function_of(case.id), ())),
            sends=fingerprint.requests or (before.sends if before else None),
            steadiness=now.steadiness if now else None,
        )
        evals.append(locked)
        cleared[locked.id] = {open_keys[rule_id] for rule_id in open_keys.keys() & (now.cleared if now else ())}
        if before and case.id in reuse.cleared_evals:
            cleared[locked.id] |= old.cleared(before) & untouched
    header = {
        "version": LOCK_VERSION,
        "prompts": dict(sorted(({name: old.prompts[name] for name in kept_prompts} | reuse.prompt_hashes).items())),
        "most_removed": known.most_removed,
        "inputs": sorted(snapshot.inputs.shared),
    }
    return old.model_copy(update=header).with_entries([*entries.values(), *kept], evals, cleared)


def without_rules(lock: Lock, keys: Collection[str]) -> Lock:
    rules = [rule for rule in lock.rules if rule.key not in keys]
    return lock.with_entries(rules, lock.evals, {case.id: lock.cleared(case) for case in lock.evals})


def joined(shares: Sequence[Lock]) -> Lock:
    """Merge the locks of a run's shards, each of which lacks the other shards' rules.

    Where the shards differ on an eval, the more cautious entry is kept.
    """
    rules = {rule.key: rule for share in shares for rule in share.rules}
    versions, cleared = defaultdict(list), defaultdict[str, set[str]](set)
    # The first shard supplies both the list of inputs and the fingerprints, so that the two belong together.
    shares = sorted(shares, key=lambda share: -len(share.inputs))
    for share in shares:
        for case in share.evals:
            versions[case.id].append(case)
            cleared[case.id] |= share.cleared(case)
    models = sorted({model for share in shares for model in share.setup.watched_models})
    header = {
        "setup": shares[0].setup.model_copy(update={"watched_models": models}),
        "most_removed": min((share.most_removed for share in shares if share.most_removed), default=None),
    }
    evals = list(map(_most_cautious, versions.values()))
    return shares[0].model_copy(update=header).with_entries(list(rules.values()), evals, cleared)


def _entry(reuse: LockReuse, rule: Rule, result: CausalResult, prior: Prior, date: str) -> LockedRule:
    snapshot, before = reuse.snapshot, reuse.entries.get(rule.id)
    labels = snapshot.labels[rule.id]
    verdict: dict[str, object] = {"verdict": result.classification}
    if result.is_covered:
        # A run stops at the first test that still detects the removal, so the other known detectors are kept.
        untried = {eval_id for eval_id, is_proven in reuse.detectors(rule).items() if is_proven}
        untried = untried.intersection(prior.detectors.get(rule.id, ())) - {tally.eval_id for tally in result.per_eval}
        hashes = {
            stored_id(eval_id, reuse.root): snapshot.fingerprints[eval_id].definition
            for eval_id in (*result.killed_by, *untried)
        }
        verdict |= {"detected_by": dict(sorted(hashes.items())), "basis": reuse.settings_hash}
    elif before and rule.id in prior.settled and result.reused_from:
        verdict = {name: getattr(before, name) for name in ("verdict", "found", "diagnosis", "redundant_with", "basis")}
    else:
        redundant_with = sorted(other.stable_key for other in snapshot.rules if other.id in result.redundant_with)
        verdict |= {"diagnosis": result.diagnosis, "redundant_with": redundant_with, "basis": reuse.basis(rule.id)}
        verdict["found"] = _effect_of(rule, result)
    is_same = before and (before.verdict, before.detected_by) == (verdict["verdict"], verdict.get("detected_by", {}))
    return LockedRule.model_validate(
        {
            "key": rule.stable_key,
            "quote": redact(rule.quote),
            "condition": rule.condition and redact(rule.condition),
            "file": snapshot.occurrences[rule.id][0].file,
            "type": labels.type,
            "severity": labels.severity,
            "labelled_by_model": labels.by_model,
            "since": before.since if before and is_same else date,
        }
        | verdict
    )


def _effect_of(rule: Rule, result: CausalResult) -> LockedEffect | None:
    if result.effect is None or result.effect == "unknown":
        return None
    evidence = result.effect_evidence
    # The lock is committed, so it must not keep an assertion that quotes the model's answers.
    check = _ESCAPE_OR_KEY.sub(" ", json.dumps(evidence.check if evidence else None, ensure_ascii=False))
    own_words = _LONG_WORD.findall(redact(rule.statement).casefold())
    quotes_only_the_rule = set(_LONG_WORD.findall(check.casefold())).issubset(own_words)
    return LockedEffect(
        effect=result.effect,
        judge=evidence.judge if evidence else None,
        assertion_to_add=result.assertion_to_add if quotes_only_the_rule else None,
    )


def _carried_over(reuse: LockReuse, entry: LockedRule, is_miss_settled: bool) -> LockedRule:
    """Keep the entry of a rule that this run left out. If the entry was out of date, it is marked so."""
    if not entry.detected_by:
        return entry if is_miss_settled else entry.model_copy(update={"basis": None})
    successors = {stored_id(old_id, reuse.root): ids[0] for old_id, ids in reuse.comparison.evals.successors.items()}
    detected_by = {}
    for name, then in entry.detected_by.items():
        eval_id = successors.get(name, name)
        detected_by[stored_id(eval_id, reuse.root)] = then if eval_id in reuse.unchanged_evals else STALE
    return entry.model_copy(update={"detected_by": dict(sorted(detected_by.items()))})


def _most_cautious(versions: Sequence[LockedEval]) -> LockedEval:
    worst = max((case.steadiness for case in versions if case.steadiness), key=get_args(Steadiness).index, default=None)
    sends = next((case.sends for case in versions if case.sends), None)
    return versions[0].model_copy(update={"steadiness": worst, "sends": sends})
