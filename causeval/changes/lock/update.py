"""Build the lock that follows from a finished verification, or from the locks of its shards."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import get_args

from causeval.changes.lock.alignment import stored_id
from causeval.changes.lock.recall import Recall
from causeval.changes.revision import is_covered, is_decided
from causeval.model.knowledge import Knowledge, Prior, Steadiness
from causeval.model.lock import Lock, LockedEval, LockedRule
from causeval.model.report import CausalResult
from causeval.model.rules import Rule
from causeval.redact import redact


def updated(
    recall: Recall,
    results: Sequence[CausalResult],
    prior: Prior,
    knowledge: Knowledge | None,
    keeps_other_prompts: bool,
) -> Lock:
    """A rule that this run left out keeps its entry, under its old words, so that it stays as stale as it was."""
    old, alignment, rules = recall.lock, recall.alignment, recall.found.rules
    known = knowledge or prior
    entries: dict[str, LockedRule] = {}
    for rule, result in zip(rules, results, strict=True):
        if is_decided(result):
            entry = _entry(recall, rule, result, is_reused=rule.id in prior.settled and bool(result.reused_from))
            entries[rule.id] = entry.model_copy(update={"held": rule.id in known.held and not is_covered(result)})
        elif not rule.ignored and rule.id in alignment.entries:
            entries[rule.id] = _with_present_names(recall, alignment.entries[rule.id])

    others = {name: old.prompts[name] for name in alignment.other_prompts if keeps_other_prompts}
    taken = {entry.key for entry in entries.values()}
    kept = [_with_present_names(recall, each) for each in old.rules if each.file in others and each.key not in taken]
    left_out = {result.rule_id for result in results if not is_decided(result)}
    untouched = {entry.key for entry in kept} | {entries[rule_id].key for rule_id in left_out & entries.keys()}
    # Once a covered rule loses its detectors, every eval gets another chance to take their place.
    open_keys = {rule_id: entry.key for rule_id, entry in entries.items() if not entry.detected_by}
    evals, cleared = [], {}
    for case in recall.project.suite.evals:
        now, before = known.evals.get(case.id) or prior.evals.get(case.id), recall.unchanged_evals.get(case.id)
        locked = LockedEval(
            id=stored_id(case.id, recall.project),
            hash=alignment.hashes[case.id],
            sends=recall.sends.get(case.id) or (before.sends if before else None),
            steadiness=now.steadiness if now else None,
        )
        evals.append(locked)
        cleared[locked.id] = {open_keys[rule_id] for rule_id in open_keys.keys() & (now.cleared if now else ())}
        cleared[locked.id] |= old.cleared(before) & untouched if before else set()
    # A model is forgotten only when every test that calls any was seen not to call it.
    is_all_seen = recall.models_seen and all(
        eval_id in recall.sends for eval_id, case in alignment.unedited.items() if case.sends
    )
    models = sorted(recall.models_seen.union(() if is_all_seen else old.setup.watched_models))
    header = {
        "setup": old.setup.model_copy(update={"watched_models": models}),
        "prompts": dict(sorted((others | recall.prompt_hashes).items())),
        "most_removed": known.most_removed,
    }
    return old.model_copy(update=header).with_entries([*entries.values(), *kept], evals, cleared)


def without_rules(lock: Lock, keys: Collection[str]) -> Lock:
    rules = [rule for rule in lock.rules if rule.key not in keys]
    return lock.with_entries(rules, lock.evals, {case.id: lock.cleared(case) for case in lock.evals})


def joined(shares: Sequence[Lock]) -> Lock:
    """Each shard's lock lacks the rules of the others. Where they differ on an eval, the warier one stands."""
    rules = {rule.key: rule for share in shares for rule in share.rules}
    versions, cleared = defaultdict(list), defaultdict[str, set[str]](set)
    for share in shares:
        for case in share.evals:
            versions[case.id].append(case)
            cleared[case.id] |= share.cleared(case)
    models = sorted({model for share in shares for model in share.setup.watched_models})
    header = {
        "setup": shares[0].setup.model_copy(update={"watched_models": models}),
        "most_removed": min((share.most_removed for share in shares if share.most_removed), default=None),
    }
    evals = list(map(_wariest, versions.values()))
    return shares[0].model_copy(update=header).with_entries(list(rules.values()), evals, cleared)


def _entry(recall: Recall, rule: Rule, result: CausalResult, is_reused: bool) -> LockedRule:
    project, before = recall.project, recall.alignment.entries.get(rule.id)
    labels = recall.found.labels[rule.id]
    verdict: dict[str, object] = {"verdict": result.classification}
    if is_covered(result):
        detectors = list(result.killed_by)
        # A recheck stops at the first detector that holds, which is no news of the others.
        detectors += [eval_id for eval_id, is_fresh in recall.detectors(rule.id).items() if is_fresh]
        failed = {tally.eval_id for tally in result.per_eval}.difference(result.killed_by)
        hashes = {stored_id(each, project): recall.alignment.hashes[each] for each in detectors if each not in failed}
        verdict |= {"detected_by": dict(sorted(hashes.items())), "basis": recall.settings_hash}
    elif before and is_reused:
        verdict = {name: getattr(before, name) for name in ("verdict", "diagnosis", "redundant_with", "basis")}
    else:
        redundant_with = sorted(each.stable_key for each in recall.found.rules if each.id in result.redundant_with)
        verdict |= {"diagnosis": result.diagnosis, "redundant_with": redundant_with, "basis": recall.basis(rule.id)}
    is_same = before and (before.verdict, before.detected_by) == (verdict["verdict"], verdict.get("detected_by", {}))
    return LockedRule.model_validate(
        {
            "key": rule.stable_key,
            "quote": redact(rule.quote),
            "condition": rule.condition and redact(rule.condition),
            "file": recall.found.occurrences[rule.id][0].file,
            "type": labels.type,
            "severity": labels.severity,
            "labelled_by_model": labels.by_model,
            "since": before.since if before and is_same else project.started_at.isoformat(timespec="seconds"),
        }
        | verdict
    )


def _with_present_names(recall: Recall, entry: LockedRule) -> LockedRule:
    ids, project = recall.alignment.eval_ids, recall.project
    renamed = {stored_id(ids.get(name, name), project): value for name, value in entry.detected_by.items()}
    return entry.model_copy(update={"detected_by": dict(sorted(renamed.items()))})


def _wariest(versions: Sequence[LockedEval]) -> LockedEval:
    worst = max((case.steadiness for case in versions if case.steadiness), key=get_args(Steadiness).index, default=None)
    sends = next((case.sends for case in versions if case.sends), None)
    return versions[0].model_copy(update={"steadiness": worst, "sends": sends})
