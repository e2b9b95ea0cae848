"""The `compare` job: run the suite on two versions, and tell real differences from noise."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache

from causeval.changes.comparison import Comparison
from causeval.errors import ExitCode, UsageError
from causeval.model.base import IGNORED_FILES_NEEDED, Notice
from causeval.model.eval_ids import file_of
from causeval.model.evals import Outcome
from causeval.model.report import Report
from causeval.model.versions import ChangedResult, CompareReport, EditedRule, SideResult, UsagePair, Version
from causeval.pipeline.assemble import assemble, publish
from causeval.pipeline.project import open_models
from causeval.pipeline.store import Store
from causeval.pipeline.versions.opening import open_sides
from causeval.pipeline.versions.results import changed_result, named, publish_result
from causeval.pipeline.versions.sides import Side
from causeval.pipeline.versions.user import User
from causeval.project.config import project_root
from causeval.project.options import Options
from causeval.suites.copy_runner import CopyRunner
from causeval.suites.watching.rule_texts import RuleTexts
from causeval.text import first_few
from causeval.verifier.effects.answers import SeenAnswer
from causeval.verifier.lab import Lab
from causeval.verifier.runs import Inquiry, Run, T, side_by_side
from causeval.verifier.versions.causes import cause_of, protected_by
from causeval.verifier.versions.criteria import Criterion, rule_criteria
from causeval.verifier.versions.differences import Difference, VersionComparison
from causeval.verifier.versions.labs import RuleEdit, lab_of, lab_of_mutant, undone
from causeval.verifier.versions.screening import USUAL_RUNS, could_miss, runs_needed

# The runs of the first side have this series, which is how each finds its way to that side.
_BEFORE = "before"
# A trial and a search take about this many runs of a test.
_RUNS_PER_DIFFERENCE = 35


def compare(ref: str | None, options: Options, user: User) -> CompareReport:
    store = Store(Store.at(options.out, project_root(options.config_path)).folder.absolute())
    with ExitStack() as stack:
        before, after = open_sides(ref, options, store, user, stack)
        result = _Job(before, after).carry_out(options.runs, user)
        return publish_result(result, store, _report_of(after, store, options))


class _Job:
    def __init__(self, before: Side, after: Side) -> None:
        self.before, self.after = before, after
        self.old_lab = lab_of(before.project.files, after.lab, _BEFORE)
        self.comparison = Comparison(before.snapshot, after.snapshot)
        rules = self.comparison.rules
        self.edits = [RuleEdit(None, rule) for rule in rules.added] + [RuleEdit(*pair) for pair in rules.changed]
        self.edits += [RuleEdit(rule, None) for rule in rules.removed]
        self._undone = cache(self._with_undone)

    def carry_out(self, runs: int | None, user: User) -> CompareReport:
        before, after, lab = self.before, self.after, self.after.lab
        shared = [eval_id for eval_id in lab.eval_ids if eval_id in before.lab.eval_ids]
        (old, old_usage), (new, new_usage) = (side.run_suite(side.lab.baseline, shared) for side in (before, after))
        old_ids, new_ids = _tests_that_run(before, old), _tests_that_run(after, new)
        tests = [Criterion(key, after.scheduler.runner.is_scored(key)) for key in new_ids if key in old_ids]
        if not tests:
            raise UsageError(f"No test runs both at {before.label} and in {after.label}, so nothing can be compared.")
        if user.confirm_cost:
            differing = sum(
                (one.status, one.score) != (two.status, two.score) for one, two in zip(old, new, strict=True)
            )
            suite_runs = (runs or USUAL_RUNS) + _RUNS_PER_DIFFERENCE * differing / len(tests)
            user.confirm_cost((new_usage.cost_usd or 0) * suite_runs)

        runs = runs or self._run(runs_needed(lab, [test.eval_id for test in tests]))
        comparison = VersionComparison(self.old_lab, lab, runs)
        differences = self._run(comparison.compare_tests(tests))
        results = self._run(side_by_side([self._explained(found) for found in differences if found.kind != "same"]))
        answers = {outcome.eval_id: answer for outcome in old if (answer := SeenAnswer.of(outcome))}
        kept_rules = [rule for _, rule in self.comparison.rules.unchanged if not rule.ignored]
        checks = rule_criteria(kept_rules, "\n".join(before.project.texts.values()), answers, ("binding", "value"))
        broken = {
            found.criterion.rule_id: found
            for found in self._run(comparison.compare_checks(list(checks)))
            if found.kind == "worse"
        }

        def of_kind(kind: str) -> list[ChangedResult]:
            return [result for found, result in results if found.kind == kind]

        unloaded = [*_unloaded(after, old_ids), *_unloaded(before, new_ids)]
        one_sided = (old_ids.keys() ^ new_ids.keys()) - {result.eval_id for result in unloaded}
        undecided, stale = of_kind("errors") + unloaded, [*_stale(before, after), *_stale(after, before)]
        warnings = list(dict.fromkeys([*stale, *_lost_runs(differences), *after.warnings, *before.warnings]))
        is_incomplete = (
            undecided or stale or any(notice.code in ("run-stopped", IGNORED_FILES_NEEDED) for notice in warnings)
        )
        return CompareReport(
            before=Version(label=before.label, models=before.model_names),
            after=Version(label=after.label, models=after.model_names),
            compared=len(tests),
            regressions=of_kind("worse"),
            improvements=of_kind("better"),
            noise=of_kind("noise"),
            undecided=undecided,
            broken_rules=[changed_result(found, lab) for found in broken.values()],
            edits=list(map(_edited_rule, self.edits)),
            only_before=[eval_id for eval_id in old_ids if eval_id in one_sided],
            only_after=[eval_id for eval_id in new_ids if eval_id in one_sided],
            least_runs=runs,
            could_miss=could_miss(runs),
            usage=UsagePair(before=old_usage, after=new_usage),
            executions=before.scheduler.executions + after.scheduler.executions,
            warnings=warnings,
            exit_code=ExitCode.FAILED if of_kind("worse") else ExitCode.INCOMPLETE if is_incomplete else ExitCode.OK,
        )

    def _run(self, inquiry: Inquiry[T]) -> T:
        """Give each run to its side. The sides take turns to go first, so that an outage does not always hit one."""
        outcomes: list[Outcome] | None = None
        for turn in itertools.count():
            try:
                batch = next(inquiry) if outcomes is None else inquiry.send(outcomes)
            except StopIteration as finished:
                conclusion: T = finished.value
                break
            old, new = {}, {}
            for place, run in enumerate(batch):
                if isinstance(run, Run) and run.variant.scope.startswith(_BEFORE):
                    old[place] = run._replace(
                        variant=replace(run.variant, scope=run.variant.scope.removeprefix(_BEFORE))
                    )
                else:
                    new[place] = run
            made: dict[int, Outcome] = {}
            for side, own in ((self.before, old), (self.after, new))[:: 1 if turn % 2 else -1]:
                made.update(zip(own, side.make(list(own.values())), strict=True))
            outcomes = [made[place] for place in range(len(batch))]
        return conclusion

    def _with_undone(self, *places: int) -> Lab:
        edits, comparison = [self.edits[place] for place in places], self.comparison
        mutant = undone(edits, comparison.before, comparison.after, comparison.new_ids)
        return lab_of_mutant(mutant, self.after.project.files, self.after.lab)

    def _explained(self, difference: Difference) -> Inquiry[tuple[Difference, ChangedResult]]:
        lab, result = self.after.lab, changed_result(difference, self.after.lab)
        if difference.kind not in ("worse", "better"):
            return difference, result
        places = range(len(self.edits))
        if cause := (yield from cause_of(difference, places, lambda chosen: self._undone(*sorted(chosen)), lab)):
            return difference, result.model_copy(update={"cause": [_edited_rule(self.edits[place]) for place in cause]})
        if difference.kind == "better":
            return difference, result
        links = (link for link in self.after.snapshot.links if link.source in ("declared", "measured"))
        rule_ids = [link.rule_id for link in links if link.eval_id == result.eval_id]
        if not (rule_ids or difference.criterion.by_score):
            rule_ids = yield from protected_by(result.eval_id, self.old_lab)
        protected = [named(rule) for rule in lab.rules if rule.id in rule_ids]
        return difference, result.model_copy(update={"protects": protected})


def _edited_rule(edit: RuleEdit) -> EditedRule:
    if edit.old and edit.new:
        return EditedRule(**dict(named(edit.new)), change="reworded", old_text=edit.old.quote)
    if edit.new:
        return EditedRule(**dict(named(edit.new)), change="added")
    assert edit.old
    return EditedRule(**dict(named(edit.old).model_copy(update={"rule_id": None})), change="removed")


def _tests_that_run(side: Side, outcomes: Sequence[Outcome]) -> dict[str, None]:
    skipped = {outcome.eval_id for outcome in outcomes if outcome.fault == "test-skipped"}
    return dict.fromkeys(eval_id for eval_id in side.lab.eval_ids if eval_id not in skipped)


def _unloaded(side: Side, others: Iterable[str]) -> Iterator[ChangedResult]:
    """The other side's tests whose file this side could not load. They must not pass for deleted or new ones."""
    files = side.suite_runner.uncollected if isinstance(side.suite_runner, CopyRunner) else {}
    unknown = SideResult(passes=0, runs=0)
    for eval_id in (eval_id for eval_id in others if file_of(eval_id) in files):
        detail = f"Its file does not load in {side.label}: {files[file_of(eval_id)]}"
        yield ChangedResult(eval_id=eval_id, before=unknown, after=unknown, detail=detail)


def _lost_runs(differences: Sequence[Difference]) -> Iterator[Notice]:
    compared = (found for found in differences if found.kind != "errors")
    if lost := [run for found in compared for run in (*found.before, *found.after) if run.status == "no-evidence"]:
        message = (
            f"{first_few(run.eval_id for run in lost)} had an error once, and ran when tried again: {lost[0].detail}. "
            "If the change may be the cause, add --runs 10."
        )
        yield Notice(code="runs-lost", message=message)


def _stale(side: Side, other: Side) -> Iterator[Notice]:
    """A suite that reads an installed copy, a build or an absolute path runs one version on both sides."""
    seen = side.project.watcher and side.project.watcher.first_pass
    if not seen:
        return

    def sent_only_of(owner: Side, rival: Side) -> frozenset[str]:
        rules = RuleTexts(owner.snapshot.rules, owner.project.files)
        rival_texts = (passage.text for file in rival.project.files for passage in file.passages)
        return rules.sent_in(seen.calls) - rules.held_by(rival_texts)

    if (foreign := sent_only_of(other, side)) and not sent_only_of(side, other):
        message = (
            f'In {side.label} the suite sent "{other.lab.rule(min(foreign)).quote}", which only the prompt of '
            f"{other.label} has. It likely reads an installed copy, a build folder or an absolute path, so the two "
            "sides did not differ. Make it read the project's own files."
        )
        yield Notice(code="version-not-sent", message=message)


def _report_of(side: Side, store: Store, options: Options) -> Report:
    """The user's last report if it is of the present prompts, and otherwise a scan of them."""
    project = replace(side.project, store=store, commands=options.stored_commands())
    with suppress(UsageError):
        if (report := store.latest()).run.prompt_hash == project.prompt_hash:
            return report
    models = open_models(project, replace(side.options, offline=True))
    return publish(project, side.snapshot, assemble(project, models, side.snapshot, None))
