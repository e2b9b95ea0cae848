"""Build the versions of the prompt that lie between two others, and a trial's arms for any two versions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import NamedTuple

from causeval.extractor.extract import extract
from causeval.model.edits import Edit
from causeval.model.mutant import Mutant
from causeval.model.prompt import PromptFile
from causeval.model.rules import Rule
from causeval.model.snapshot import Snapshot
from causeval.mutator.mutants import Mutator
from causeval.mutator.removal import removal_edits
from causeval.mutator.target import Target
from causeval.prompts.loading import reread
from causeval.verifier.arms import ENOUGH_SPARE, RuleArms, rule_arms
from causeval.verifier.lab import Lab
from causeval.verifier.runs import Variant
from causeval.verifier.trial import Arms
from causeval.verifier.versions.criteria import Criterion


class RuleEdit(NamedTuple):
    """An added rule has no old form, and a removed one no new form."""

    old: Rule | None
    new: Rule | None


class _OnlyRemovals(Mutator):
    def mutate(self, rule: Rule) -> Mutant:
        return self.remove(rule.id)

    def invert(self, rules: Sequence[Rule]) -> dict[str, Mutant]:
        return {}


def lab_of(files: Sequence[PromptFile], like: Lab, series: str = "") -> Lab:
    """The lab for these prompts. A rule that `like` has too gets the same id."""
    found, known = extract(files), {rule.stable_key: rule for rule in like.rules}
    rules = [known.get(rule.stable_key) or rule.model_copy(update={"id": f"other {rule.id}"}) for rule in found.rules]
    occurrences = {rule.id: found.occurrences[own.id] for rule, own in zip(rules, found.rules, strict=True)}
    return replace(like, rules=rules, mutations=_OnlyRemovals(files, occurrences), series=series)


def lab_of_mutant(mutant: Mutant, files: Sequence[PromptFile], like: Lab) -> Lab:
    return lab_of([reread(file, mutant.texts[file.name]) for file in files], like)


def undone(edits: Sequence[RuleEdit], old: Snapshot, new: Snapshot, new_ids: Mapping[str, str]) -> Mutant:
    """The new prompts with these edits undone. `new_ids` goes by old rule id. Raises Refusal as the mutator does."""
    added = [edit.new.id for edit in edits if edit.new and not edit.old]
    wordings = {edit.new.id: _as_written(edit.old, old)[1] for edit in edits if edit.new and edit.old}
    restored: defaultdict[str, str] = defaultdict(str)
    for rule in (edit.old for edit in edits if edit.old and not edit.new):
        # A removed rule goes back behind the nearest rule that is still there.
        place = old.rules.index(rule)
        neighbours = [*reversed(old.rules[:place]), *old.rules[place:]]
        neighbours.sort(key=lambda other: other.source.file != rule.source.file)
        anchors = [new_ids[other.id] for other in neighbours if other.id in new_ids] or list(new.occurrences)
        for anchor in anchors[:1]:
            restored[anchor] += "".join(_as_written(rule, old))
    wordings |= {rule_id: "" for rule_id in added if rule_id in restored}
    rewritten = [
        ([rule_id], partial(_rewrite, wordings.get(rule_id), restored.get(rule_id, "")))
        for rule_id in wordings | restored
    ]
    removed = [rule_id for rule_id in added if rule_id not in restored]
    return Mutator(new.files, new.occurrences).apply((removed, removal_edits), *rewritten)


def _as_written(rule: Rule, snapshot: Snapshot) -> tuple[str, str]:
    """What sets the rule off from the one before it, such as a new line and a bullet, and then its words."""
    place = snapshot.occurrences[rule.id][0]
    text = next(file for file in snapshot.files if file.name == place.file).passages[place.passage].text
    lead = text[: place.quote.start].rpartition("\n")[2]
    return " " if any(map(str.isalpha, lead)) else f"\n{lead}", place.quote.of(text)


def _rewrite(wording: str | None, following: str, target: Target) -> list[Edit]:
    return [
        (place.quote, (place.quote.of(target.text) if wording is None else wording) + following)
        for place in target.places
    ]


@dataclass
class VersionArms(Arms):
    """Both versions get the same unrelated edit, so that a test which any edit can upset proves nothing."""

    sides: Sequence[RuleArms]

    def draw(self, random: Random, number: int) -> tuple[Variant, Variant]:
        seed = random.random()
        # A remembered reply is one sample of one version, and the versions may differ in any call.
        before, after = (replace(side.draw(Random(seed), number)[0], recall="none") for side in self.sides)
        return before, after


def version_arms(before: Lab, after: Lab, criterion: Criterion) -> VersionArms:
    shared = {rule.id for rule in before.removable} & {rule.id for rule in after.removable}
    needed = {rule.id for rule in after.rules if criterion.eval_id in after.links.get(rule.id, ())}
    needed |= {rule.id for rule in after.rules if rule.id not in shared or rule.id == criterion.rule_id}
    template = rule_arms(after, [], [criterion.eval_id], needed)
    anchors = [rule_id for rule_id in template.anchors if rule_id in shared]
    # With few ways to edit the prompt, a touchy test could fail on most of one side's texts by chance. Pairs give more.
    arms = partial(RuleArms, rule_ids=[], spare=template.spare, anchors=anchors, spare_for_two=ENOUGH_SPARE)
    sides = [arms(lab.baseline, lab.baseline, lab, mutant=lab.mutations.remove()) for lab in (before, after)]
    return VersionArms(before.baseline, after.baseline, sides)
