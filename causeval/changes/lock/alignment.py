"""Match the lock's entries to the rules and evals of today, which may have been reworded, renamed or edited."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from causeval.changes.evals import function_of, unexpanded
from causeval.changes.lock.setup import short_hash
from causeval.changes.matching import match_rules
from causeval.model.evals import Eval
from causeval.model.lock import Lock, LockedEval, LockedRule
from causeval.model.prompt import split_name
from causeval.model.rules import Rule, Source
from causeval.pipeline.project import Project
from causeval.redact import redact

# These say what an eval is for, and change nothing that it does.
_NOT_CONTENT = {"id", "description", "covers", "tags", "causeval"}
_NO_CONTENT = short_hash({})


def eval_hash(case: Eval) -> str:
    """A parametrised test gets two parts, since a scan sees its function and not its parameters."""
    function = unexpanded(case)
    content = function.model_dump(mode="json", exclude=_NOT_CONTENT, exclude_defaults=True)
    if "::" in function.id and isinstance(source := function.vars.get("source"), str):
        # A test's source holds its name, and a test that was only renamed is the same test.
        content["vars"]["source"] = source.replace(function.id.rpartition("::")[2], "", 1)
    return short_hash(content) + ("" if function is case else f"-{short_hash(case.vars['parameters'])}")


def stored_id(eval_id: str, project: Project) -> str:
    """A test's parameters can put a secret or a folder of this machine in its name."""
    return redact(eval_id).replace(f"{project.loaded.root}/", "")


class Alignment:
    def __init__(self, lock: Lock, project: Project, rules: Sequence[Rule]) -> None:
        self.lock = lock
        self.hashes = {case.id: eval_hash(case) for case in project.suite.evals}
        self.eval_ids = self._match_evals(project)
        """Today's id of each locked eval that still exists."""
        # The lock is sorted by key, and matching wants the order of the prompt.
        places = {rule.stable_key: place for place, rule in enumerate(rules)}
        self.other_prompts = {name for name in lock.prompts if _is_another_prompt(name, project)}
        """Prompts that this job leaves out. Their rules are no earlier wording of its own."""
        own = (entry for entry in lock.rules if entry.file not in self.other_prompts)
        ordered = sorted(own, key=lambda entry: places.get(entry.key, len(places)))
        by_key = {entry.key: entry for entry in ordered}
        matching = match_rules(list(map(_as_rule, by_key.values())), rules)
        self.entries = {new.id: by_key[old.id] for old, new in matching.pairs}
        """By today's rule id."""
        self.reworded = {new.id for _, new in matching.changed}
        self.unmatched = [by_key[old.id] for old in matching.removed]

    def detectors(self, rule_id: str) -> dict[str, bool]:
        """The rule's detectors that still exist, and whether each is as it was when it detected the removal."""
        found: dict[str, bool] = {}
        entry = self.entries.get(rule_id)
        for locked_id, locked_hash in entry.detected_by.items() if entry else ():
            if eval_id := self.eval_ids.get(locked_id):
                found[eval_id] = rule_id not in self.reworded and self.is_unedited(eval_id, locked_hash)
        return found

    @cached_property
    def unedited(self) -> dict[str, LockedEval]:
        """By today's id."""
        existing = ((self.eval_ids[case.id], case) for case in self.lock.evals if case.id in self.eval_ids)
        return {eval_id: case for eval_id, case in existing if self.is_unedited(eval_id, case.hash)}

    def is_unedited(self, eval_id: str, locked_hash: str) -> bool:
        return self.hashes[eval_id] in (locked_hash, locked_hash.partition("-")[0])

    def _match_evals(self, project: Project) -> dict[str, str]:
        present = {stored_id(eval_id, project): eval_id for eval_id in self.hashes}
        found = {case.id: present[case.id] for case in self.lock.evals if case.id in present}
        newcomers = defaultdict(list)
        for eval_id in sorted(self.hashes.keys() - found.values()):
            newcomers[self.hashes[eval_id]].append(eval_id)
        for case in (case for case in self.lock.evals if case.id not in found):
            function_hash, is_parametrised, _ = case.hash.partition("-")
            if is_parametrised and (function := function_of(case.id)) in present:
                found[case.id] = present[function]
            elif function_hash != _NO_CONTENT and (twins := newcomers[case.hash] or newcomers[function_hash]):
                found[case.id] = twins[0]
        return found


def _is_another_prompt(name: str, project: Project) -> bool:
    """A prompt whose file is gone may have been renamed."""
    return name not in project.texts and (project.loaded.root / split_name(name)[0]).exists()


def _as_rule(entry: LockedRule) -> Rule:
    source = Source(file=entry.file, line_start=0, line_end=0, exact_quote=entry.quote)
    return Rule(
        id=entry.key,
        stable_key=entry.key,
        type=entry.type,
        severity=entry.severity,
        condition=entry.condition,
        source=source,
    )
