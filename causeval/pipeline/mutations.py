"""The mutants that a verification can ask for: the mutator, the extractor and the analyst together."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from causeval.extractor.extract import extract
from causeval.model.mutant import Mutant, Refusal
from causeval.model.rules import Rule
from causeval.model.snapshot import Snapshot
from causeval.mutator.inversion import inverting_editors
from causeval.mutator.kinds import MUTATIONS
from causeval.mutator.mutants import Mutator
from causeval.mutator.strict import check_only_target_changed
from causeval.mutator.target import Editor
from causeval.pipeline.project import Project
from causeval.prompts.loading import reread
from causeval.providers.analyst import Analyst


class ProjectMutations(Mutator):
    def __init__(
        self, project: Project, snapshot: Snapshot, selected: Sequence[Rule], analyst: Analyst | None = None
    ) -> None:
        super().__init__(snapshot.files, snapshot.occurrences)
        self._settings = project.config.causal
        self._kind = MUTATIONS[self._settings.mutation_type]
        self._snapshot = snapshot
        self._selected = selected
        self._analyst = analyst

    def mutate(self, rule: Rule) -> Mutant:
        mutant = self.change(rule.id, *self._editors[rule.id])
        if self._settings.strict_mutation_validation:
            files = [reread(file, mutant.texts[file.name]) for file in self._snapshot.files]
            rules = extract(files, self._analyst).rules
            check_only_target_changed(rule, self._snapshot.rules, rules, self._kind.may_quote_rule)
        return mutant

    def invert(self, rules: Sequence[Rule]) -> dict[str, Mutant]:
        mutants = {}
        for rule_id, editors in inverting_editors(rules, self._analyst).items():
            with suppress(Refusal):
                mutants[rule_id] = self.change(rule_id, *editors)
        return mutants

    @cached_property
    def _editors(self) -> dict[str, list[Editor]]:
        return self._kind.plan(self._selected, self._analyst)
