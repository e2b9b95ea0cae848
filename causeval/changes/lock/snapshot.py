"""Build a snapshot from the lock."""

from pathlib import Path

from causeval.model.lock import Lock, LockedRule
from causeval.model.prompt import SEPARATOR, split_name
from causeval.model.rules import Rule, Source
from causeval.model.snapshot import Fingerprint, Snapshot
from causeval.redact import redact


def stored_id(eval_id: str, root: Path) -> str:
    """The eval's id as the lock stores it. A test's parameters can put a secret or a local folder into its id."""
    return redact(eval_id).replace(f"{root}/", "")


def snapshot_of_lock(lock: Lock, present: Snapshot, root: Path) -> Snapshot:
    """A snapshot of the lock's rules for the prompts that `present` has. Each rule's id is its stable key."""
    others = other_prompts(lock, present, root)
    entries = [entry for entry in lock.rules if entry.file not in others]
    # The lock is sorted by key, but matching needs the rules in the order of the prompt.
    places = {rule.stable_key: place for place, rule in enumerate(present.rules)}
    entries.sort(key=lambda entry: places.get(entry.key, len(places)))
    eval_ids = {case.id: case.id for case in lock.evals} | {stored_id(case.id, root): case.id for case in present.evals}
    hashes = {case.id: case.hash for case in lock.evals}
    return Snapshot(
        rules=list({entry.key: as_rule(entry) for entry in entries}.values()),
        evals=[],
        links=[],
        fingerprints={eval_ids[case.id]: Fingerprint(case.hash, case.inputs, case.sends) for case in lock.evals},
        detectors={
            entry.key: {eval_ids.get(name, name): hashes.get(name) == then for name, then in entry.detected_by.items()}
            for entry in entries
            if entry.detected_by
        },
    )


def other_prompts(lock: Lock, present: Snapshot, root: Path) -> set[str]:
    """The lock's prompts that this job leaves out. A prompt that is gone is not listed, as it may have been renamed."""
    texts = {file.path: file.text for file in present.files}
    keys = {rule.stable_key for rule in present.rules}
    shared = {entry.file for entry in lock.rules if entry.key in keys} | {file.name for file in present.files}

    def is_other(name: str) -> bool:
        path, *selectors = name.split(SEPARATOR)
        if path not in texts:
            return (root / path).exists() and all(rule.source.file != path for rule in present.rules)
        own = {selector for file in present.files if file.path == path for selector in file.name.split(SEPARATOR)[1:]}
        is_beside_ours = bool(own and selectors) and own.isdisjoint(selectors) and name not in shared
        return is_beside_ours and all(selector in texts[path] for selector in selectors)

    return set(filter(is_other, lock.prompts))


def as_rule(entry: LockedRule) -> Rule:
    source = Source(file=split_name(entry.file)[0], line_start=0, line_end=0, exact_quote=entry.quote)
    return Rule(
        id=entry.key,
        stable_key=entry.key,
        type=entry.type,
        severity=entry.severity,
        condition=entry.condition,
        source=source,
    )
